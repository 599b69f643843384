from functools import partial

import kaldiio
import numpy as np
import pytest

from speechtools.errors import InputError
from speechtools.io.hdf5.archive_reader import open_archive
from speechtools.workflows.archives.exporting import export_archive
from speechtools.workflows.archives.importing import import_embeddings
from tests.workflows.archives.exchange_helpers import build_archive, import_files, import_text

VECTORS = {"1001": np.array([0.5, -1, 2], "f4"), "1002": np.array([0.25, 0, 3], "f4")}
EXPECTED = {key: [vector.tolist()] for key, vector in VECTORS.items()}
import_vectors = partial(import_files, importer=import_embeddings)


def list_frames(utterances):
    return {key: utterance.frames.tolist() for key, utterance in utterances.items()}


@pytest.mark.parametrize("name", ["x.ark", "x.scp", "text.ark", "named.npz", "stacked.npz", "npy", "txt"])
def test_kaldi_and_numpy_vectors(tmp_path, name):
    kaldiio.save_ark(str(tmp_path / "x.ark"), VECTORS, scp=str(tmp_path / "x.scp"))
    kaldiio.save_ark(str(tmp_path / "text.ark"), VECTORS, text=True)
    np.savez(tmp_path / "named.npz", **VECTORS)
    np.savez(tmp_path / "stacked.npz", data=np.stack(list(VECTORS.values())), ids=list(VECTORS))
    for directory in "npy", "txt":
        (tmp_path / directory).mkdir()
    for key, vector in VECTORS.items():
        np.save(tmp_path / "npy" / key, vector[None, None])
        np.savetxt(tmp_path / "txt" / f"{key}.txt", vector)
    header, utterances = import_vectors(tmp_path / name)
    assert (header.names, list_frames(utterances)) == (["e1", "e2", "e3"], EXPECTED)


@pytest.mark.parametrize(
    "text",
    [
        "1001 0.5 -1 2\n1002 0.25 0 3\n",
        ",0,1,2\n1001,0.5,-1,2\n1002,0.25,0,3\n",
        "utt;a;b;c\n1001;0,5;-1;2\n1002;0,25;0;3\n",
        "x2,x0,x1,age,key\n2,0.5,-1,30,1001\n3,0.25,0,40,1002\n",
    ],
)
def test_table_vectors(tmp_path, text):
    header, utterances = import_text(tmp_path, text, importer=import_embeddings)
    assert (header.names, list_frames(utterances)) == (["e1", "e2", "e3"], EXPECTED)


def test_speech_duration_is_the_last_column(tmp_path, run):
    (tmp_path / "t.csv").write_text("key,speech_duration,x0,x1\na,7.5,1,2\nb,0,NA,NA\n")
    run("speechtools import --embeddings t.csv -o e.h5")
    archive = open_archive(tmp_path / "e.h5")
    assert [(c.name, c.unit) for c in archive.header.columns] == [("e1", ""), ("e2", ""), ("speech_duration", "s")]
    np.testing.assert_array_equal([archive["a"], archive["b"]], [[[1, 2, 7.5]], [[np.nan, np.nan, 0]]])


@pytest.mark.parametrize("kind", ["csv", "npz", "kaldi"])
def test_exported_embeddings_round_trip(tmp_path, kind):
    archive = build_archive(tmp_path, {key: x[None] for key, x in VECTORS.items()}, "e1 e2 speech_duration")
    export_archive(archive, tmp_path / kind, kind)
    header, utterances = import_vectors(tmp_path / kind, like=None if kind == "npz" else archive)
    assert (header.columns, list_frames(utterances)) == (archive.header.columns, EXPECTED)


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("0.5 1\n0.25 2\n", "2 rows of 2 values"),
        ("a [\n1 2\n3 4 ]\n", "2 rows of 2 values"),
        ("a [ 1 2 ]\nb [ 1 2 3 ]\n", "other columns"),
        ("a 1 2\nb 3 4\nmean 2 3\n", "summary"),
    ],
)
def test_anything_but_one_vector_per_key_is_refused(tmp_path, text, message):
    with pytest.raises(InputError, match=message):
        import_text(tmp_path, text, importer=import_embeddings)
