"""The archive commands work on blocks of utterances, which must not show in their results."""

import numpy as np
import pytest

from speechtools import open_archive
from speechtools.features import Column, Header, Stream, Utterance
from speechtools.io.hdf5 import archive_reader
from speechtools.io.hdf5.archive_writer import write_archive
from speechtools.settings.archives import DeltaSettings, NormalizeSettings, RescaleSettings
from speechtools.workflows.archives.joining import paste_archives
from speechtools.workflows.archives.selection import select_features
from speechtools.workflows.archives.transforms import add_deltas, normalize_features, rescale_columns


def write_sparse_archive(path, names, seed):
    """Utterances of 0 to 80 rows, with dropped frames and with NaN in the first column."""
    rng, utterances = np.random.default_rng(seed), []
    for index, length in enumerate([0, 1, 80, 0, 0, 3, 40, 60, 2, 0]):
        frames = rng.normal(12, 4, (length, len(names))).astype(np.float32)
        frames[rng.random(length) < 0.1 * (index % 3 == 0), 0] = np.nan
        key = f"s{index // 4}/{index}"
        utterances.append(Utterance(key, key, frames, np.cumsum(1 + (rng.random(length) < 0.1))))
    write_archive(Stream(Header(tuple(map(Column, names))), utterances), path)
    return open_archive(path)


@pytest.fixture(scope="module")
def archives(tmp_path_factory):
    directory = tmp_path_factory.mktemp("blocks")
    return write_sparse_archive(directory / "a.h5", ["a", "b", "logE"], 0), write_sparse_archive(
        directory / "b.h5", "x", 1
    )


def read_result(stream):
    return {utterance.key: utterance for block in stream.blocks for utterance in block.iterate_utterances()}


COMMANDS = {
    "deltas": lambda first, _: add_deltas(first, DeltaSettings(order=2)),
    "drop_edges": lambda first, _: add_deltas(first, DeltaSettings(drop_edges=True), columns="logE,a"),
    "utterance": lambda first, _: normalize_features(first, NormalizeSettings(variance=True)),
    "speaker": lambda first, _: normalize_features(first, NormalizeSettings(per="speaker"), columns="a,logE"),
    "window": lambda first, _: normalize_features(first, NormalizeSettings(per="window", window=9), columns="b"),
    "select": lambda first, _: select_features(first, where="a>10", columns="logE,a,b"),
    "paste": lambda *both: paste_archives(both),
}


@pytest.mark.parametrize("command", COMMANDS)
def test_result_does_not_depend_on_block_size(archives, monkeypatch, tmp_path, command):
    write_archive(COMMANDS[command](*archives), tmp_path / "one_block.h5")
    monkeypatch.setattr(archive_reader, "BLOCK_BYTES", 1)
    write_archive(COMMANDS[command](*archives), tmp_path / "many_blocks.h5")
    assert (tmp_path / "one_block.h5").read_bytes() == (tmp_path / "many_blocks.h5").read_bytes()


def test_paste_keeps_frames_common_to_both_archives(archives):
    for key, actual in read_result(paste_archives(archives)).items():
        first, second = (archive.read_utterance(key) for archive in archives)
        common, first_rows, second_rows = np.intersect1d(first.frame_index, second.frame_index, return_indices=True)
        np.testing.assert_array_equal(actual.frame_index, common)
        np.testing.assert_array_equal(actual.frames, np.hstack([first.frames[first_rows], second.frames[second_rows]]))


def test_select_filters_rows_and_reorders_columns(archives):
    result = read_result(COMMANDS["select"](*archives))
    for key, frames in archives[0].items():
        np.testing.assert_array_equal(result[key].frames, frames[frames[:, 0] > 10][:, [2, 0, 1]])


def test_normalize_excludes_nan_from_moments(archives):
    frames = archives[0]["s1/6"]
    assert np.isnan(frames).any()
    expected = (frames - np.nanmean(frames, axis=0)) / np.nanstd(frames, axis=0)
    np.testing.assert_allclose(read_result(COMMANDS["utterance"](*archives))["s1/6"].frames, expected, atol=1e-5)


def test_sliding_window_shifts_inward_at_the_ends(archives):
    frames, actual = archives[0]["s0/2"], read_result(COMMANDS["window"](*archives))["s0/2"].frames
    for row, window in (0, slice(0, 9)), (30, slice(26, 35)), (78, slice(71, 80)):
        assert actual[row, 1] == pytest.approx(frames[row, 1] - frames[window, 1].mean(), abs=1e-5)
    np.testing.assert_array_equal(actual[:, [0, 2]], frames[:, [0, 2]])


def test_rescale_renames_and_converts_columns(archives):
    stream, frames = rescale_columns(archives[0], RescaleSettings(log="b", radians="a")), archives[0]["s0/2"]
    assert stream.header.names == ["rad_a", "log_b", "logE"]
    expected = np.column_stack([frames[:, 0] * np.pi / 4000, np.log(frames[:, 1]), frames[:, 2]])
    np.testing.assert_allclose(read_result(stream)["s0/2"].frames, expected, rtol=1e-6)
