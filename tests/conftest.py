import os
import shutil
import subprocess
import sys
from functools import partial
from pathlib import Path

import pytest
from hypothesis import settings

from tests.embedding_model import write_embedding_model

settings.register_profile("seeded", derandomize=True, database=None, deadline=None, max_examples=60)
settings.load_profile("seeded")
os.environ.pop("PYTHONUNBUFFERED", None)  # commands must behave with the buffering that users have
os.environ["PATH"] = f"{Path(sys.executable).parent}{os.pathsep}{os.environ['PATH']}"


def run_shell(directory, script, status=0):
    """Run `script` in bash and check its exit status."""
    result = subprocess.run(
        ["bash", "-eo", "pipefail", "-c", script],
        cwd=directory,
        stdin=subprocess.DEVNULL,
        capture_output=True,
        text=True,
    )
    assert result.returncode == status, result.stderr
    assert "Traceback" not in result.stderr
    return result


@pytest.fixture
def run(tmp_path):
    return partial(run_shell, tmp_path)


@pytest.fixture(scope="session")
def corpus(tmp_path_factory):
    """Synthetic speech with its lists and features. Do not write here."""
    directory = tmp_path_factory.mktemp("corpus") / "synthetic"
    run_shell(directory.parent, "speechtools synthesize -o synthetic")
    for command, name in ("extract-mfcc", "mfcc"), ("get-f0", "f0"), ("track-formants", "formants"):
        run_shell(directory, f"speechtools {command} audio -o {name}.h5")
    write_embedding_model(directory / "model.onnx", {"framework": "wespeaker"})
    return directory


@pytest.fixture
def demo(corpus, tmp_path):
    """The directory in which the documented examples run."""
    shutil.copytree(corpus, tmp_path, dirs_exist_ok=True)
    return tmp_path


@pytest.fixture(scope="session")
def data():
    """The directory of real speech."""
    if not os.environ.get("SPEECHTOOLS_TEST_DATA"):
        pytest.skip("SPEECHTOOLS_TEST_DATA is not set")
    return Path(os.environ["SPEECHTOOLS_TEST_DATA"]).resolve()
