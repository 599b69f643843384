import json

import numpy as np
import pytest
import soundfile

from speechtools.features import Column, Header, Stream, Utterance
from speechtools.io.hdf5.archive_reader import open_archive
from speechtools.io.hdf5.archive_writer import write_archive
from speechtools.workflows.prediction import inference as prediction


def write_test_archive(path, names, **utterances):
    """Each utterance is a mapping from frame number to row."""
    rows = [Utterance(k, k, np.float32(list(u.values())), np.array(list(u))) for k, u in utterances.items()]
    write_archive(Stream(Header(tuple(map(Column, names))), rows), path)


def predict_all_frames(stream):
    return np.vstack([utterance.frames for utterance in prediction.predict_formants(stream, jobs=1).utterances])


def test_formant_error_matches_manual_calculation(run, tmp_path):
    truth = {0: [500, 1000], 2: [500, np.nan], 3: [500, 1000], 4: [500, 1000]}
    write_test_archive(tmp_path / "truth.h5", ["F1", "F2"], a=truth, b={0: [500, 1000]})
    write_test_archive(
        tmp_path / "actual.h5", ["F2", "F1"], a={0: [1020, 550], 1: [1, 1], 2: [7, 400], 3: [1300, np.nan]}
    )
    result = run("speechtools formant-error actual.h5 --reference truth.h5 --json")
    report = json.loads(result.stdout)
    assert report["formants"]["F1"] == pytest.approx({"mean_error": 15, "gross_errors": 60, "frames": 5, "missing": 3})
    assert report["formants"]["F2"] == pytest.approx({"mean_error": 2, "gross_errors": 75, "frames": 4, "missing": 2})
    assert [report["mean_error"], report["gross_errors"], report["frames"]] == pytest.approx([8.5, 67.5, 5])
    assert "lacks 'b'" in result.stderr
    write_test_archive(tmp_path / "other.h5", ["F1"], c={0: [500]})
    assert "same audio" in run("speechtools formant-error other.h5 --reference truth.h5", 1).stderr


def test_any_column_can_be_predicted(run, demo):
    run("speechtools paste mfcc.h5 f0.h5 | speechtools select --where 'f0>0' --drop voicing -o joint.h5")
    run("speechtools train-gmm joint.h5 --components 16 --covariance full -o gmm.h5")
    run("speechtools predict-formants mfcc.h5 --model gmm.h5 --predict f0 --deviations -o predicted.h5")
    report = json.loads(run("speechtools formant-error predicted.h5 --reference f0.h5 --columns f0 --json").stdout)
    assert report["gross_errors"] < 15
    with open_archive(demo / "predicted.h5") as archive:
        assert archive.columns == ["f0", "sd_f0"]
    assert "no column 'F[1-4]'" in run("speechtools predict-formants mfcc.h5 --model gmm.h5", 1).stderr


def test_bundled_model_predicts_synthetic_formants_and_rejects_other_mfccs(run, demo):
    run("speechtools extract-mfcc --rate 8000 audio | speechtools predict-formants -o predicted.h5")
    report = json.loads(run("speechtools formant-error predicted.h5 --reference truth.h5 --json").stdout)
    assert list(report["formants"]) == ["F1", "F2", "F3"]
    assert report["mean_error"] < 6
    assert report["gross_errors"] < 8
    assert "with --rate 8000" in run("speechtools predict-formants mfcc.h5", 1).stderr
    assert "needs clusters" in run("speechtools predict-formants mfcc.h5 --method closest", 2).stderr


def test_prediction_is_finite_and_independent_of_block_size(run, tmp_path, monkeypatch):
    noise = np.random.default_rng(0).normal(0, 0.1, 48000)
    for name, samples in {"long": np.r_[0 * noise, noise], "silent": 0 * noise[:800], "empty": noise[:0]}.items():
        soundfile.write(tmp_path / f"{name}.wav", samples, 8000)
    run("speechtools extract-mfcc . -o mfcc.h5")
    with open_archive(tmp_path / "mfcc.h5") as archive:
        expected = predict_all_frames(archive)
        monkeypatch.setattr(prediction, "BLOCK_FRAMES", 37)
        assert len(expected) == sum(archive.get_lengths())
        assert np.isfinite(expected).all()
        assert np.mean(predict_all_frames(archive) != expected) < 0.002
    assert "silent" in run("speechtools train-predictor silent.wav empty.wav -o model.h5", 1).stderr


def test_trained_model_is_independent_of_job_count(run, demo):
    run("for j in 1 2; do speechtools train-predictor audio --examples 2000 --rate 8000 -j $j -o $j.h5; done")
    assert (demo / "1.h5").read_bytes() == (demo / "2.h5").read_bytes()
