import subprocess
import sys


def list_loaded_modules(*arguments, cwd=None):
    result = subprocess.run([sys.executable, "-X", "importtime", *arguments], capture_output=True, text=True, cwd=cwd)
    assert result.returncode == 0
    return {line.rpartition("|")[2].strip() for line in result.stderr.splitlines()}


def test_help_and_import_load_no_numpy():
    assert "numpy" not in list_loaded_modules("-m", "speechtools", "--help")
    assert "numpy" not in list_loaded_modules("-c", "import speechtools")


def test_extract_mfcc_loads_no_heavy_library(demo):
    modules = list_loaded_modules("-m", "speechtools", "extract-mfcc", "audio/s01/01.wav", "-o", "one.h5", cwd=demo)
    assert "h5py" in modules
    assert not modules & {"numba", "scipy", "matplotlib"}
