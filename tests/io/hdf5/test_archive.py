import os
import shutil
from contextlib import suppress

import h5py
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from speechtools import InputError, open_archive
from speechtools.features import Column, Header, Stream, Utterance
from speechtools.io.hdf5 import pooled_file
from speechtools.io.hdf5.archive_writer import write_archive
from speechtools.io.hdf5.fletcher32 import compute_fletcher32

HEADER = Header((Column("a", "Hz"), Column("b")))


def write_random_archive(path, lengths):
    rng = np.random.default_rng(0)
    frames = {key: rng.random((length, 2), np.float32) for key, length in sorted(lengths.items())}
    write_archive(Stream(HEADER, [Utterance(k, k, f, 2 * np.arange(len(f))) for k, f in frames.items()]), path)
    return frames


def read_contents(path):
    with open_archive(path) as archive:
        return archive.header, [
            (u.key, u.recording, u.frames.tobytes(), list(u.frame_index)) for u in archive.iterate_utterances()
        ]


@given(st.dictionaries(st.text("a/. é漢", min_size=1), st.sampled_from([0, 1, 7, 32768, 140_000]), max_size=4))
def test_keys_and_frames_round_trip(tmp_path_factory, lengths):
    frames = write_random_archive(path := tmp_path_factory.getbasetemp() / "a.h5", lengths)
    with open_archive(path) as archive:
        assert archive.header == HEADER
        assert {k: f.tobytes() for k, f in archive.items()} == {k: f.tobytes() for k, f in frames.items()}
        assert b"".join(map(bytes, archive.iterate_blocks(50_000))) == b"".join(map(bytes, frames.values()))
    with h5py.File(path) as file:  # HDF5 verifies the checksums that we computed
        assert file["frames"][()].tobytes() == b"".join(map(bytes, frames.values()))


def test_flipped_bit_is_detected_or_harmless(tmp_path):
    write_random_archive(path := tmp_path / "a.h5", {"x": 30, "y": 20})
    content, expected, detected_count = path.read_bytes(), read_contents(path), 300
    for bit in np.random.default_rng(0).choice(8 * len(content), 300, replace=False):
        damaged = bytearray(content)
        damaged[bit // 8] ^= 1 << bit % 8
        path.write_bytes(damaged)
        with suppress(InputError):
            assert read_contents(path) == expected
            detected_count -= 1
    assert detected_count > 100


def test_invalid_files_are_identified(run, demo):
    with h5py.File(demo / "foreign.h5", "w") as file:
        file["x"] = 1
    with h5py.File(shutil.copy(demo / "f0.h5", demo / "newer.h5"), "r+") as file:
        file.attrs["version"] = 2
    with h5py.File(shutil.copy(demo / "f0.h5", demo / "huge.h5"), "r+") as file:
        del file["offsets"]
        file.create_dataset("offsets", (10**12,), "i8", chunks=(1000,))
    run("head -c 9000 mfcc.h5 > cut.h5")
    expected = {"foreign.h5": "another program", "newer.h5": "Upgrade", "cut.h5": "cut short", "huge.h5": "damaged"}
    for name, message in (expected | {"trials": "not an HDF5 file"}).items():
        with pytest.raises(InputError, match=message):
            open_archive(demo / name)
    error = run("speechtools accumulate-gmm mfcc.h5 --model f0.h5 -o x", 1).stderr
    assert error == "Error: f0.h5 is a feature archive. Give a GMM.\n"


@given(st.integers(1, 10_000), st.sampled_from([None, 0, 1, 0xFFFF]))
def test_checksum_equals_that_of_hdf5(word_count, fill_value):
    words = np.random.default_rng(word_count).integers(1 << 16, size=word_count, dtype=np.uint16)
    if fill_value is not None:
        words[:] = fill_value
    with h5py.File.in_memory() as file:
        _, stored = file.create_dataset("x", data=words, chunks=words.shape, fletcher32=True).id.read_direct_chunk((0,))
    assert compute_fletcher32(words) == int.from_bytes(stored[-4:], "little")


@pytest.mark.parametrize(("dataset", "chunk_index"), [("frames", 0), ("frames", 2), ("frame_index", 1)])
def test_flipped_bit_in_large_archive_is_detected(tmp_path, dataset, chunk_index):
    write_random_archive(path := tmp_path / "a.h5", {"x": 100, "y": 300_000})
    with h5py.File(path) as file:
        position = file[dataset].id.get_chunk_info(chunk_index).byte_offset + 1000
    content = bytearray(path.read_bytes())
    content[position] ^= 4
    path.write_bytes(content)
    with pytest.raises(InputError, match="damaged"):
        read_contents(path)


@pytest.mark.parametrize(
    "layout", [{}, {"compression": "gzip", "fletcher32": True}, {"dtype": ">f8", "chunks": (7, 1)}]
)
def test_repacked_archive_is_read(tmp_path, layout):
    write_random_archive(path := tmp_path / "a.h5", {"x": 30, "y": 0, "z": 20})
    expected = read_contents(path)
    with h5py.File(path, "r+") as file:
        file.create_dataset("frames", data=file.pop("frames")[()], **layout)
    assert read_contents(path) == expected


def test_unsorted_keys_are_read_in_linear_time(tmp_path, monkeypatch):
    rng = np.random.default_rng(0)
    frames = {f"{number:05}": rng.random((100, 2), np.float32) for number in rng.permutation(3000)}
    write_archive(Stream(HEADER, [Utterance(k, k, f, np.arange(100)) for k, f in frames.items()]), tmp_path / "a.h5")
    byte_counts, preadv = [], os.preadv
    monkeypatch.setattr(os, "preadv", lambda *arguments: byte_counts.append(n := preadv(*arguments)) or n)
    _, utterances = read_contents(tmp_path / "a.h5")
    assert [(key, content) for key, _, content, _ in utterances] == [(k, frames[k].tobytes()) for k in sorted(frames)]
    assert 0.5 < sum(byte_counts) / (tmp_path / "a.h5").stat().st_size < 2


def test_file_replaced_after_eviction_from_pool_is_rejected(tmp_path, monkeypatch):
    monkeypatch.setattr(pooled_file, "MAX_OPEN_FILES", 1)
    monkeypatch.setattr(pooled_file, "_pool", {})
    expected = write_random_archive(tmp_path / "x.h5", {"x": 3}) | write_random_archive(tmp_path / "y.h5", {"y": 4})
    with open_archive(tmp_path / "x.h5", tmp_path / "y.h5") as archive:
        np.testing.assert_equal(dict(archive), expected)
        write_random_archive(tmp_path / "x.h5", {"x": 5})
        with pytest.raises(InputError, match=r"x\.h5 changed while it was being read"):
            archive["x"]
