import pickle
import shutil
import struct
from contextlib import suppress

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from hypothesis.extra.numpy import arrays

from speechtools.errors import InputError
from speechtools.io.hdf5.archive_reader import open_archive
from speechtools.selection import Selection
from speechtools.settings.extraction import MfccSettings
from speechtools.workflows.archives.exporting import export_archive
from speechtools.workflows.extraction.mfcc import build_mfcc_columns
from tests.workflows.archives.exchange_helpers import TRACKS, build_archive, import_files

needs_kaldi = pytest.mark.skipif(not shutil.which("copy-feats"), reason="Kaldi's copy-feats is not on PATH")
ODD_KEYS = [
    "007",
    "a/Zoë b",
    "=1+1",
    "'=1",
    'x,"y";z',
    "50%20",
    "@",
    "# 2",
    "#2",
    '"q"',
    '"',
    "'a'",
    "key",
    "NA",
    "Total",
]
ETSI = MfccSettings(rate=8000)


@pytest.fixture(scope="module")
def directory(tmp_path_factory):
    return tmp_path_factory.mktemp("exchange")


@pytest.mark.parametrize("kind", ["csv", "tsv", "npz", "kaldi", "htk"])
@settings(max_examples=15)
@given(
    frames=arrays("f4", (4, 2), elements=st.floats(width=32, allow_infinity=False)),
    key=st.sampled_from(ODD_KEYS),
    step=st.sampled_from([0.01, 0.005, 0.016]),
)
def test_round_trips_are_exact(directory, kind, frames, key, step):
    archive = build_archive(directory, {key: frames, "z": frames[::-1]}, "a b", np.array([3, 4, 9, 1_000_000]), step)
    export_archive(archive, directory / kind, kind)
    header, utterances = import_files(directory / kind, like=None if kind == "npz" else archive)
    assert (header.columns, header.grid, set(utterances)) == (archive.header.columns, archive.header.grid, {key, "z"})
    np.testing.assert_equal(utterances[key], archive.read_utterance(key))


def test_frame_selection_is_restored_or_marked_unknown(tmp_path):
    selection = Selection(is_segmented=True, channel=2)
    archive = build_archive(tmp_path, {"k": TRACKS}, "a b c d e", selection=selection)
    for name in "t.npz", "t.csv":
        export_archive(archive, tmp_path / name)
    assert import_files(tmp_path / "t.npz")[0].selection == selection
    assert import_files(tmp_path / "t.csv", like=archive)[0].selection == selection
    assert import_files(tmp_path / "t.csv")[0].selection.has_unknown_filters


@pytest.mark.parametrize("name", ["t.csv", "t.tsv"])
def test_odd_keys_round_trip_without_like(tmp_path, name):
    export_archive(build_archive(tmp_path, dict.fromkeys(ODD_KEYS, TRACKS[:1]), "a b c d e"), tmp_path / name)
    assert sorted(import_files(tmp_path / name)[1]) == sorted(ODD_KEYS)


@pytest.mark.parametrize("step", [0.01, 0.005, 0.02, 256 / 22050])
def test_table_round_trip_infers_grid(tmp_path, step):
    index = np.array([5, 6, 900_000])
    export_archive(build_archive(tmp_path, {"k": TRACKS}, "a b c d e", index, step), tmp_path / "t.csv")
    header, utterances = import_files(tmp_path / "t.csv")
    assert header.names == list("abcde") and header.grid.step == pytest.approx(step)
    assert utterances["k"].frame_index.tolist() == index.tolist()


@pytest.mark.parametrize("kind", ["npz", "kaldi", "htk"])
def test_empty_utterances_round_trip(tmp_path, kind):
    export_archive(build_archive(tmp_path, {"a": TRACKS[:0], "b": TRACKS}, "a b c d e"), tmp_path / kind, kind)
    assert [u.frames.shape for u in import_files(tmp_path / kind)[1].values()] == [(0, 5), (3, 5)]


def test_npz_interoperates_with_numpy(tmp_path):
    export_archive(build_archive(tmp_path, {"a/b": TRACKS}, "a b c d e"), tmp_path / "x.npz")
    with np.load(tmp_path / "x.npz") as exported:
        np.testing.assert_array_equal(exported["a/b"], TRACKS)
        assert (
            exported["__times__/a/b"] == pytest.approx([0.0125, 0.0225, 0.0325]) and exported["__columns__"][1] == "b"
        )
    np.savez_compressed(tmp_path / "y.npz", one=TRACKS.astype(float))
    np.testing.assert_array_equal(import_files(tmp_path / "y.npz")[1]["one"].frames, TRACKS)


@pytest.mark.parametrize("name", ["x.ark", "x.htk", "x.npz", "x.Formant", "x.FormantGrid", "x.PitchTier"])
@settings(max_examples=30)
@given(offset=st.integers(0, 2000), length=st.sampled_from([0, 1, 4, 5000]), replacement=st.binary(max_size=4))
def test_corrupt_file_gives_frames_or_input_error(directory, name, offset, length, replacement):
    if not (directory / name).exists():
        export_archive(build_archive(directory, {"k": TRACKS}, "F1 F2 B1 B2 f0"), directory / name)
    data = (directory / name).read_bytes()
    offset %= len(data)
    (directory / f"bad-{name}").write_bytes(data[:offset] + replacement + data[offset + length :])
    with suppress(InputError):
        header, utterances = import_files(directory / f"bad-{name}")
        assert all(u.frames.shape == (len(u.frame_index), len(header.columns)) for u in utterances.values())


def test_nothing_is_unpickled_or_run(tmp_path):
    (tmp_path / "p.ark").write_bytes(b"k PKL" + pickle.dumps(TRACKS))
    (tmp_path / "p.scp").write_text(f"k {tmp_path}/p.ark:2\n")
    (tmp_path / "c.scp").write_text(f"k touch {tmp_path}/ran |\n")
    np.savez(tmp_path / "p.npz", k=np.array([{}], object))
    for name, message in {
        "p.ark": "not a matrix",
        "p.scp": "not a matrix",
        "c.scp": "never runs",
        "p.npz": "objects",
    }.items():
        with pytest.raises(InputError, match=message):
            import_files(tmp_path / name)
    assert not (tmp_path / "ran").exists()


def test_keys_cannot_escape_output_directory(tmp_path):
    with pytest.raises(InputError, match="cannot name files"):
        export_archive(build_archive(tmp_path, {"../k": TRACKS}, "a b c d e"), tmp_path / "out", "htk")


@needs_kaldi
def test_ark_interoperates_with_kaldi(tmp_path, run):
    frames = np.random.default_rng(0).normal(size=(30, 4)).astype("f4")
    frames[0, 0] = 0
    build_archive(tmp_path, {"a b": frames, "empty": frames[:0], "z": frames[:9]}, "a b c d")
    run("""
        speechtools export in.h5 -o out.ark --scp out.scp
        copy-feats scp:out.scp ark,scp:kaldi.ark,kaldi.scp
        cmp out.ark kaldi.ark
        copy-feats ark:out.ark ark,t:text.ark
        copy-feats ark:out.ark ark:- | speechtools import -o piped.h5
        for method in 2 3 5; do
            copy-feats --compress --compression-method=$method ark:out.ark ark,scp:packed$method.ark,packed$method.scp
            copy-feats scp:packed$method.scp ark:unpacked$method.ark
        done
        sed -n '1s/$/[2:5,1:2]/p' kaldi.scp > range.scp
    """)
    np.testing.assert_array_equal(open_archive(tmp_path / "piped.h5")["a b"], frames)
    np.testing.assert_array_equal(import_files(tmp_path / "range.scp")[1]["a b"].frames, frames[2:6, 1:3])
    pairs = [("text.ark", "kaldi.scp"), *((f"packed{method}.ark", f"unpacked{method}.ark") for method in (2, 3, 5))]
    for pair in pairs:
        one, other = (import_files(tmp_path / name)[1] for name in pair)
        assert list(one) == ["a b", "empty", "z"]
        for key in one:
            np.testing.assert_allclose(one[key].frames, other[key].frames, atol=2e-6)


@needs_kaldi
def test_htk_interoperates_with_kaldi(tmp_path, run):
    export_archive(build_archive(tmp_path, {"k": TRACKS}, "a b c d e"), tmp_path / "out.htk")
    run("echo k out.htk | copy-feats --htk-in scp:- ark:- | copy-feats-to-htk --output-dir=. --output-ext=fea ark:-")
    np.testing.assert_array_equal(import_files(tmp_path / "k.fea")[1]["k"].frames, TRACKS)


@pytest.mark.parametrize("order", "<>")
def test_etsi_columns_are_reordered_and_signed(tmp_path, order):
    expected = np.array([[*range(1, 13), 200, 15]] * 3, f"{order}f4")
    (tmp_path / "x.cep").write_bytes(struct.pack(f"{order}iihH", 3, 100000, 56, 8262) + expected.tobytes())
    np.savetxt(tmp_path / "x.txt", expected)
    for name in "x.cep", "x.txt":
        header, utterances = import_files(tmp_path / name, mfcc=ETSI)
        assert header.columns == build_mfcc_columns(ETSI) and utterances["x"].frames[0].tolist() == [
            200,
            *range(1, 13),
            15,
        ]


def test_compressed_htk_with_deltas_and_checksum(tmp_path):
    head = struct.pack(">iihH", 5, 50000, 4, 6 | 0x100 | 0x400 | 0x1000)
    (tmp_path / "x.mfc").write_bytes(head + struct.pack(">4f2hH", 2, 4, 10, -20, 30, 40, 0))
    header, utterances = import_files(tmp_path / "x.mfc")
    assert (header.names, header.grid.step, utterances["x"].frames.tolist()) == (["c1", "d_c1"], 0.005, [[20, 5]])


def test_formants_are_predicted_from_etsi_output(data, tmp_path, run):
    stem = data / "etsi/fsdd_7_jackson_0_8k"
    run(f"speechtools import {stem}.txt --preset etsi --rate 8000 | speechtools predict-formants -o received.h5")
    run(f"speechtools extract-mfcc {stem}.wav | speechtools predict-formants -o own.h5")
    from_text, from_audio = (open_archive(tmp_path / name)[stem.name] for name in ("received.h5", "own.h5"))
    np.testing.assert_allclose(from_text, from_audio, atol=1)
