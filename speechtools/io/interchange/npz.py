"""NumPy's files. An exported .npz has an array per key, `__columns__`, `__times__/KEY` and `__header__`."""

import json
import zipfile
import zlib
from collections.abc import Iterator, Mapping
from dataclasses import asdict, astuple
from tokenize import TokenError
from typing import IO, Any

import numpy as np

from speechtools.arrays import Floats
from speechtools.errors import InputError
from speechtools.features import Column, Grid, Stream
from speechtools.io.interchange.matrix import ImportedMatrix
from speechtools.selection import Selection

COLUMNS_MEMBER, TIMES_PREFIX, HEADER_MEMBER = "__columns__", "__times__/", "__header__"
ZIP_ERRORS = zipfile.BadZipFile, zlib.error, EOFError, RuntimeError, OSError


def write_npz(features: Stream, file: IO[bytes]) -> None:
    """Write one utterance at a time and no timestamps, unlike numpy.savez."""
    header, recordings = features.header, {}
    with zipfile.ZipFile(file, "w") as bundle:

        def write_member(name: str, values: Any) -> None:
            with bundle.open(zipfile.ZipInfo(f"{name}.npy"), "w", force_zip64=True) as member:
                np.save(member, values, allow_pickle=False)

        for key, recording, frames, frame_index in features.utterances:
            if _is_reserved(key):
                raise InputError(f"The key {key!r} is a reserved name in an .npz. Export to another format.")
            write_member(key, frames)
            write_member(TIMES_PREFIX + key, header.grid.compute_times(frame_index))
            recordings[key] = recording
        metadata = {
            "columns": list(map(astuple, header.columns)),
            "grid": astuple(header.grid),
            "recordings": recordings,
        }
        write_member(COLUMNS_MEMBER, header.names)
        write_member(HEADER_MEMBER, json.dumps(metadata | {"selection": asdict(header.selection)}))


def read_numpy_file(file: IO[bytes], name: str, file_key: str) -> Iterator[ImportedMatrix]:
    """Yield the arrays of an .npz by name, or that of an .npy as `file_key`. A 1-D array is a single column."""
    try:
        contents = np.load(file, allow_pickle=False)
        yield from _read_arrays({file_key: contents} if isinstance(contents, np.ndarray) else contents, name)
    except (ValueError, KeyError, TypeError, SyntaxError, TokenError, *ZIP_ERRORS) as error:
        raise InputError(f"{name} is damaged, or holds Python objects. Save arrays of numbers with savez.") from error


def _read_arrays(arrays: Mapping[str, Any], name: str) -> Iterator[ImportedMatrix]:
    members = set(arrays)
    if len(members) == 2:  # An array of keys may name the rows of one matrix.
        keys, rows = sorted(map(np.asarray, arrays.values()), key=lambda array: array.dtype.kind not in "SU")
        if keys.dtype.kind in "SU" and keys.shape == rows.shape[:1] and not any(map(_is_reserved, members)):
            for key, row in zip(
                np.strings.decode(keys, "utf-8") if keys.dtype.kind == "S" else keys, rows, strict=True
            ):
                yield ImportedMatrix(str(key), _to_matrix(np.atleast_2d(row), key, name))
            return
    columns = tuple(Column(str(column)) for column in arrays[COLUMNS_MEMBER]) if COLUMNS_MEMBER in members else None
    grid, recordings, selection = None, {}, Selection(has_unknown_filters=True)
    if HEADER_MEMBER in members:
        metadata = json.loads(arrays[HEADER_MEMBER].item())
        columns = tuple(
            Column(str(column), str(unit), tuple((str(command), dict(values)) for command, values in steps))
            for column, unit, steps in metadata["columns"]
        )
        grid, recordings = Grid(*map(float, metadata["grid"])), dict(metadata["recordings"])
        selection = Selection.from_dict(metadata["selection"]) if "selection" in metadata else selection
    for key in (key for key in arrays if not _is_reserved(key)):
        frames, times_member = _to_matrix(np.asarray(arrays[key]), key, name), TIMES_PREFIX + key
        times = arrays[times_member].astype(float).reshape(len(frames)) if times_member in members else None
        yield ImportedMatrix(key, frames, columns, grid, times, str(recordings.get(key, key)), selection=selection)


def _to_matrix(array: Floats, key: str, name: str) -> Floats:
    """Return `array` as [rows, columns], without a leading batch axis of length 1."""
    array = array[0] if array.ndim == 3 and len(array) == 1 else array
    if array.ndim not in (1, 2) or array.dtype.kind not in "fiub":
        raise InputError(f"{str(key)!r} in {name} is not a matrix of numbers. Save it as [frames, columns].")
    return array[:, None] if array.ndim == 1 else array


def _is_reserved(key: str) -> bool:
    return key in (COLUMNS_MEMBER, HEADER_MEMBER) or key.startswith(TIMES_PREFIX)
