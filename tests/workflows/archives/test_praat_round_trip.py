import json
import os

import numpy as np
import parselmouth
import pytest
from parselmouth.praat import call

from speechtools.errors import InputError
from speechtools.io.hdf5.archive_reader import open_archive
from speechtools.workflows.archives.exporting import export_archive
from tests.workflows.archives.exchange_helpers import TRACKS, build_archive, import_files


def test_formant_and_pitch_tier_round_trip_through_praat(tmp_path):
    archive = build_archive(tmp_path, {"k": TRACKS}, "F1 F2 B1 B2 f0", np.array([10, 11, 12]))
    for name in "k.Formant", "k.PitchTier":
        export_archive(archive, tmp_path / name)
    formant, pitch = (parselmouth.read(str(tmp_path / name)) for name in ("k.Formant", "k.PitchTier"))
    assert formant.xs() == pytest.approx(archive.times("k"))
    assert (formant.get_value_at_time(1, 0.1175), formant.get_bandwidth_at_time(2, 0.1125)) == pytest.approx((505, 90))
    assert [call(pitch, "Get time from index", i) for i in (1, 2)] == pytest.approx([0.1125, 0.1325])
    call(formant, "Formula (frequencies)", "self + 1")
    call(pitch, "Formula", "self * 2")
    formant.save(str(tmp_path / "k.Formant"))
    pitch.save(str(tmp_path / "k.PitchTier"))
    formants, f0 = (import_files(tmp_path / name)[1]["k"] for name in ("k.Formant", "k.PitchTier"))
    assert formants.frame_index.tolist() == f0.frame_index.tolist() == [10, 11, 12]
    np.testing.assert_array_equal(formants.frames[:, [0, 1, 4, 5]], TRACKS[:, :4] + np.array([1, 1, 0, 0]))
    np.testing.assert_array_equal(f0.frames[:, 0], 2 * TRACKS[:, 4])


def test_corrected_files_are_not_replaced(tmp_path):
    archive = build_archive(tmp_path, {"a/k": TRACKS}, "F1 F2 B1 B2 f0")
    for _ in range(2):
        export_archive(archive, tmp_path / "out", "pitchtier")
    edited = tmp_path / "out/a/k.PitchTier"
    os.utime(edited, (0, edited.stat().st_mtime + 60))
    with pytest.raises(InputError, match="would be lost"):
        export_archive(archive, tmp_path / "out", "pitchtier")


def test_praat_formant_is_sampled_on_default_grid(corpus, tmp_path):
    formant = parselmouth.Sound(str(corpus / "audio/s01/01.wav")).to_formant_burg()
    formant.save(str(tmp_path / "k.Formant"))
    frames = import_files(tmp_path / "k.Formant")[1]["k"].frames
    assert len(frames) == len(open_archive(corpus / "mfcc.h5")["s01/01"])
    nearest = formant.xs()[np.abs(formant.xs() - 0.2125).argmin()]
    assert frames[20, 1] == pytest.approx(formant.get_value_at_time(2, nearest))


def test_formant_grid_edits_reach_measure(demo, run):
    """The documented sequence, with Praat's own editing commands and its long text format."""
    run("speechtools export formants.h5 --format formantgrid -o for-praat")
    key, recording, start, end = (demo / "segments").read_text().split("\n")[0].split("\t")
    path = str(demo / "for-praat" / f"{recording}.FormantGrid")
    grid = parselmouth.read(path)
    call(grid, "Remove formant points between", 2, float(start), float(end))
    for time, value in (float(start), 1000), (float(end), 2000):
        call(grid, "Add formant point", 2, time, value)
    grid.save_as_text_file(path)
    run("""
        speechtools import for-praat --like formants.h5 -o corrected.h5
        for name in formants corrected; do
            speechtools measure $name.h5 --segments segments --columns F1,F2 --json -o $name.json
        done
    """)
    before, after = (
        {row["key"]: (row["F1_50"], row["F2_50"]) for row in json.loads((demo / name).read_text())}
        for name in ("formants.json", "corrected.json")
    )
    assert after.pop(key) == pytest.approx((before.pop(key)[0], 1500), abs=1)
    assert after == before


def test_formant_grid_is_interpolated_as_in_praat(tmp_path):
    grid = call("Create FormantGrid", "k", 0, 0.5, 5, 550, 1100, 60, 50)
    for time, value in (0.1, 300), (0.333, 800):
        call(grid, "Add formant point", 1, time, value)
    grid.save_as_short_text_file(str(tmp_path / "k.FormantGrid"))
    header, utterances = import_files(tmp_path / "k.FormantGrid")
    formant = call(grid, "To Formant", 0.0001, 0.1)
    times = header.grid.compute_times(utterances["k"].frame_index)
    getters = formant.get_value_at_time, formant.get_bandwidth_at_time
    expected = [[get(number, time) for get in getters for number in range(1, 5)] for time in times]
    np.testing.assert_allclose(utterances["k"].frames, expected, atol=0.2)


def test_like_keeps_gaps_in_which_no_point_was_added(tmp_path):
    frames = np.array([[500, 1500], *[[np.nan, np.nan]] * 3, [540, 1540]], "f4")
    archive = build_archive(tmp_path, {"s/k": frames, "s/other": frames}, "F1 F2")
    export_archive(archive, tmp_path / "out", "formantgrid")
    path = tmp_path / "out/s/k.FormantGrid"
    grid = parselmouth.read(str(path))
    call(grid, "Add formant point", 1, 0.0325, 600)
    grid.save_as_text_file(str(path))
    frames[1:4, 0] = 550, 600, 570
    np.testing.assert_allclose(import_files(path, like=archive)[1]["s/k"].frames[:, :2], frames)


def test_formant_grid_supersedes_its_formant(tmp_path):
    archive = build_archive(tmp_path, {"s/a b": TRACKS, "s/c": TRACKS}, "F1 F2 B1 B2 f0")
    export_archive(archive, tmp_path / "out", "formant")
    grid = call(parselmouth.read(str(tmp_path / "out/s/a b.Formant")), "Down to FormantGrid")
    call(grid, "Remove formant points between", 1, 0.01, 0.015)
    grid.save_as_text_file(str(tmp_path / "out/s/a_b.FormantGrid"))  # The name that Praat offers.
    utterances = import_files(tmp_path / "out", like=archive)[1]
    assert list(utterances) == ["s/a b", "s/c"]
    np.testing.assert_array_equal(utterances["s/a b"].frames[:, :2], [[510, 1500], *TRACKS[1:, :2]])
    np.testing.assert_array_equal(utterances["s/c"].frames[:, :2], TRACKS[:, :2])


def save_pitch_tier(path, times, values, command="Save as text file"):
    tier = call("Create PitchTier", "k", 0, 1)
    for time, value in zip(times, values, strict=True):
        call(tier, "Add point", time, value)
    call(tier, command, str(path))
    return path


@pytest.mark.parametrize("form", ["text", "PitchTier spreadsheet", "headerless spreadsheet"])
@pytest.mark.parametrize("step", [0.005, 0.01, 0.015, 0.03])
def test_pitch_tier_is_voiced_throughout_its_runs_at_any_step(tmp_path, step, form):
    times = np.concatenate([start + step * (np.arange(round(0.3 / step)) + 0.5) for start in (0.1, 0.6)])
    path = save_pitch_tier(tmp_path / "k.PitchTier", times, np.full(len(times), 100.0), f"Save as {form} file")
    header, utterances = import_files(path)
    voiced = header.grid.compute_times(utterances["k"].frame_index[utterances["k"].frames[:, 0] == 100])
    interiors = np.concatenate([start + 0.01 * np.arange(28) for start in (0.1125, 0.6125)])
    assert header.names == ["f0"] and 60 <= len(voiced) <= 62 and set(interiors.round(4)) <= set(voiced.round(4))


def test_stylized_pitch_tier_is_interpolated(tmp_path):
    f0 = import_files(save_pitch_tier(tmp_path / "k.PitchTier", [0.2, 0.7], [100, 200]))[1]["k"].frames[:, 0]
    assert np.isfinite(f0).sum() == 50 and f0[44] == pytest.approx(150.5)


@pytest.mark.parametrize(("name", "voiced_count"), [("floor50", 171), ("headerless", 153)])
def test_real_pitch_tiers(data, name, voiced_count):
    frames = import_files(data.parent / f"cases/tables/{name}.PitchTier")[1][name].frames
    assert np.isfinite(frames).sum() == pytest.approx(voiced_count, abs=3)


def test_other_praat_objects_get_their_own_remedy(tmp_path):
    parselmouth.Sound(np.zeros(8000), 8000).to_pitch().save_as_text_file(str(tmp_path / "k.Pitch"))
    with pytest.raises(InputError, match=r"Praat 'Pitch'.* Down to PitchTier"):
        import_files(tmp_path / "k.Pitch")
