# Everything runs in .venv, which is built on first use from the pinned versions in constraints.txt.
PYTHON ?= python$(shell cat .python-version)
VENV ?= .venv
SHELL := /bin/bash
# Only the modules that are used get compiled, on first use.
RUN = PYTHONDONTWRITEBYTECODE= PATH="$(abspath $(VENV))/bin:$$PATH"
PIP = $(VENV)/bin/python -m pip install --quiet --disable-pip-version-check --no-compile -c constraints.txt

.PHONY: demo test test-slurm bench docs pin clean

demo: $(VENV)/installed
	@$(RUN) bash examples/demo.sh build/demo

# Each pytest worker has one core, on which idle BLAS threads would spin.
test: $(VENV)/installed-test
	$(RUN) ruff check
	$(RUN) ruff format --check
	$(RUN) mypy
	$(RUN) OPENBLAS_NUM_THREADS=1 OMP_NUM_THREADS=1 pytest -n auto --maxprocesses 4 --dist worksteal

# Needs root, and Debian's slurm-wlm and munge.
test-slurm: $(VENV)/installed-test
	$(RUN) bash tests/slurm/one-node.sh pytest tests/slurm/check_recipe.py

# Needs SPEECHTOOLS_TEST_DATA. docs/results/speed.md lists the peers and what BENCH can hold.
# fasttrackpy runs under this Python, though it does not declare so. Of silero-vad only the ONNX model is used.
bench: $(VENV)/installed-bench
	$(PIP) --ignore-requires-python --only-binary :all: fasttrackpy
	$(PIP) --no-deps silero-vad
	$(RUN) python -m tests.benchmarks.speed $(BENCH)

docs: $(VENV)/installed
	$(RUN) python docs/make_reference.py > docs/commands.md

# Needs uv.
pin:
	uv pip compile pyproject.toml --extra test --universal --upgrade --python-version $$(cat .python-version) --no-header --no-annotate -qo constraints.txt

clean:
	rm -rf build dist $(VENV)

$(VENV)/installed: pyproject.toml constraints.txt
	@command -v $(PYTHON) > /dev/null || { echo "$(PYTHON) is not installed. Install it, or give its path: make PYTHON=PATH" >&2; exit 1; }
	$(PYTHON) -m venv $(VENV)
	$(PIP) -e .
	@touch $@

$(VENV)/installed-%: $(VENV)/installed
	$(PIP) -e '.[$*]'
	@touch $@
