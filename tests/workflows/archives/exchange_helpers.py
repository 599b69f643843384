import numpy as np

from speechtools.features import Column, Grid, Header, Stream, Utterance
from speechtools.io.hdf5.archive_reader import open_archive
from speechtools.io.hdf5.archive_writer import write_archive
from speechtools.workflows.archives.importing import import_features

TRACKS = np.array([[500, 1500, 60, 90, 120], [510, np.nan, 61, np.nan, np.nan], [np.nan, 1520, 62, 92, 122.1]], "f4")


def build_archive(directory, frames_by_key, names, frame_index=None, step=0.01, **header_fields):
    utterances = [
        Utterance(key, "r", frames, np.arange(len(frames)) if frame_index is None else frame_index)
        for key, frames in frames_by_key.items()
    ]
    columns = tuple(Column(name, "Hz").append_signature_step("extract", {"order": 1}) for name in names.split())
    write_archive(Stream(Header(columns, Grid(step), **header_fields), utterances), directory / "in.h5")
    return open_archive(directory / "in.h5")


def import_files(*sources, importer=import_features, **options):
    """Return the header and the utterances by key."""
    stream = importer(*sources, **options)
    return stream.header, {utterance.key: utterance for utterance in stream.utterances}


def import_text(directory, text, file_name="t.csv", **options):
    (directory / file_name).write_bytes(text.encode())
    return import_files(directory / file_name, **options)
