"""The commands that the manual shows are run, in a copy of the synthetic corpus."""

import re
from pathlib import Path

import click
import pytest

from speechtools.cli.main import COMMAND_MODULES, program

ROOT = Path(__file__).parents[1]
PAGES = [
    *ROOT.glob("*.md"),
    *ROOT.glob("docs/**/*.md"),
    *ROOT.glob("examples/*/*.md"),
    *ROOT.glob("speechtools/*/*.md"),
]
EXAMPLES = {name: program.get_command(click.Context(program), name).example for name in COMMAND_MODULES}


def extract_script(page):
    """The page's `sh` blocks, and then its `python` blocks as one program."""
    shell, python = (
        "".join(re.findall(rf"^```{language}\n(.*?)^```", page.read_text(), re.MULTILINE | re.DOTALL))
        for language in ("sh", "python")
    )
    return shell + (python and f"python - <<'END'\n{python}END\n")


SCRIPTS = EXAMPLES | {str(page.relative_to(ROOT)): script for page in sorted(PAGES) if (script := extract_script(page))}


@pytest.mark.parametrize("name", SCRIPTS)
def test_examples_print_or_write_something(run, demo, name):
    def list_files():
        return {(path, path.stat().st_mtime_ns) for path in demo.rglob("*")}

    before = list_files()
    assert run(SCRIPTS[name]).stdout or list_files() != before


def test_the_command_reference_is_current(run):
    assert run(f"python {ROOT}/docs/make_reference.py").stdout == (ROOT / "docs/commands.md").read_text(), "make docs"


def test_link_targets_exist():
    links = [(page, link) for page in PAGES for link in re.findall(r"\]\(([^):#]+)[)#]", page.read_text())]
    assert [f"{page}: {link}" for page, link in links if not (page.parent / link).exists()] == []
