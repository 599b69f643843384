# Rebuilds the bundled networks: make -C training NAME DATA=DIRECTORY. README.md describes DATA.
MODELS := speech-detector f0-prior formant-prior formant-fusion
DATA ?= $(SPEECHTOOLS_TEST_DATA)
OUT ?= ../speechtools/bundled
PYTHON ?= $(abspath ../.venv)/bin/python

.PHONY: all $(MODELS)
all: $(MODELS)
# The target NAME-OF-MODEL runs name_of_model.py. One BLAS thread makes the result repeatable.
$(MODELS):
	@test -d "$(DATA)/training" || { echo "$(DATA)/training is not a directory. Set DATA as in README.md." >&2; exit 1; }
	mkdir -p "$(OUT)"
	PYTHONPATH=.. OPENBLAS_NUM_THREADS=1 $(PYTHON) -m training.$(subst -,_,$@) "$(DATA)" "$(OUT)/$@.npz"
