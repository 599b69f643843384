"""Files of format version 1 must open whole, and mean the same, in every later release."""

import shutil
from pathlib import Path

import pytest

V1 = Path(__file__).parents[2] / "fixtures/v1"
COMMANDS_BY_KIND = {
    "features": "export features.h5",
    "gmm": "predict-formants features.h5 --model gmm.h5 --predict c1 | speechtools export",
    "statistics": "update-gmm statistics.h5 --model gmm.h5 | speechtools enroll features.h5 --ubm - -o new.h5; "
    "speechtools verify features.h5 --speakers new.h5 --keep-enrolled",
    "codebook": "enroll features.h5 --ubm codebook.h5 -o new.h5; "
    "speechtools verify features.h5 --speakers new.h5 --keep-enrolled",
    "speakers": "verify features.h5 --speakers speakers.h5",
    "hmm": "classify features.h5 --model hmm.h5 -o labels --scores -",
    "lda": "classify features.h5 --model lda.h5 -o labels --scores -",
    "predictor": "predict-formants features.h5 --model predictor.h5 | speechtools export",
    "calibration": "calibrate speakers.txt --model calibration.h5",
}


def parse_cells(text, parse_number=float):
    return [parse_number(cell) if cell.lstrip("-")[0].isdigit() else cell for cell in text.split()]


@pytest.mark.parametrize("kind", COMMANDS_BY_KIND)
def test_version_1_file_gives_stored_output(run, tmp_path, kind):
    shutil.copytree(V1, tmp_path, dirs_exist_ok=True)
    assert run(f"speechtools info {kind}.h5").stdout.startswith(f"format\tspeechtools-{kind}\nversion\t1\n")
    expected = parse_cells(
        (V1 / f"{kind}.txt").read_text(), lambda cell: pytest.approx(float(cell), rel=1e-3, abs=1e-3)
    )
    assert parse_cells(run(f"speechtools {COMMANDS_BY_KIND[kind]}").stdout) == expected
