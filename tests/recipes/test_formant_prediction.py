import json
from pathlib import Path

import numpy as np

from speechtools.io.hdf5.archive_reader import open_archive

RECIPE = Path(__file__).parents[2] / "examples/formant-prediction"


def read_errors(path):
    report = json.loads(path.read_text())
    return np.array([report["mean_error"], report["gross_errors"]])


def test_all_target_builds_every_output_and_is_then_up_to_date(corpus, tmp_path, run):
    make = (
        f"make -j2 -C {RECIPE} TRAIN={corpus}/audio/s02 TEST={corpus}/audio/s01 NOISE=white OUT=$PWD/out "
        "SNRS=0 CLUSTERS=2 GMM='--covariance full --iterations 1' PREDICTOR='--examples 2000'"
    )
    run(f"{make} all && {make} -q all")
    out = tmp_path / "out"
    assert len(list(out.glob("*.png"))) == 5
    figures = [f"{read_errors(out / f'{system}-0.json')[1]:.2f}" for system in ("paper", "matched", "best")]
    assert (out / "gross_errors.tsv").read_text().splitlines()[1].split() == ["0", *figures]
    with open_archive(out / "work/test/mfcc.h5") as mfcc, open_archive(out / "best-0.h5") as predicted:
        assert predicted.get_lengths() == mfcc.get_lengths()


def test_an4_errors_meet_thresholds(data, tmp_path, run):
    """Training is shortened, so the margin of `best` is smaller than in the docs."""
    variables = f"TRAIN={data}/an4/train TEST={data}/an4/test OUT=$PWD PREDICTOR='--examples 250000'"
    run(f"make -C {RECIPE} {variables} paper best")
    paper, best = read_errors(tmp_path / "paper.json"), read_errors(tmp_path / "best.json")
    assert (paper < [3.72, 2.5]).all()
    assert (best < [0.87, 0.75] * paper).all()
