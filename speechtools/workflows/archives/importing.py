"""import: the features or embeddings of other programs as an archive."""

import re
from collections.abc import Iterator, Sequence
from itertools import chain
from pathlib import Path

import numpy as np

from speechtools.arrays import Floats, Integers, Mask
from speechtools.errors import InputError, SettingError, format_truncated_list
from speechtools.features import SPEECH_DURATION, Column, Grid, Header, Stream, Utterance
from speechtools.io.filesystem.atomic_file import PathOrStdio
from speechtools.io.hdf5.archive_reader import Archive
from speechtools.io.interchange.discovery import FeatureReader
from speechtools.io.interchange.frame_table import is_on_grid, is_time_column
from speechtools.io.interchange.matrix import ImportedMatrix
from speechtools.keys import find_duplicates, normalize_key
from speechtools.limits import MAX_COLUMNS
from speechtools.settings.extraction import MfccSettings
from speechtools.workflows.extraction.mfcc import build_mfcc_columns
from speechtools.workflows.progress import logger

NAME_RANGE = re.compile(r"(\D*)(\d{1,4})\.\.\1(\d{1,4})")
MIN_C0_MAGNITUDE_RATIO = 3

type NamedMatrix = tuple[str, ImportedMatrix]
"""An utterance after the name of its file."""


def import_features(
    *sources: PathOrStdio,
    names: str | None = None,
    step: float | None = None,
    mfcc: MfccSettings | None = None,
    like: Archive | None = None,
) -> Stream:
    """Read the utterances in tables and in Kaldi, HTK, NumPy or Praat files, or in directories of them.

    `names` lists the column names between commas, where c1..c12 is a range. `mfcc` says how MFCCs were computed.
    `like` supplies the metadata that the files lack: names, signatures, recordings and times.
    """
    requested_grid = like.header.grid if like is not None else Grid(step) if step else None
    given_names = [] if names is None else list(_expand_names(names))
    reader = FeatureReader(requested_grid or Grid(), given_names, () if like is None else like)
    (source, first), matrices = _peek_first_frames(reader.read_sources(sources), sources)
    grid = requested_grid or first.grid or Grid()
    if not (1e-6 < grid.step < 1e6 and 0 <= grid.first < 1e6):
        raise InputError(f"{source} has frames every {grid.step:g} s from {grid.first:g} s. Give --step.")
    if first.times is not None and len(given_names) > first.frames.shape[1]:
        given_names = [name for name in given_names if name != "key" and not is_time_column(name)]
    file_columns = _name_columns(first, source, given_names, mfcc, like)
    columns = _attach_signatures(file_columns, source, mfcc, like)
    column_order = [[column.name for column in file_columns].index(column.name) for column in columns]
    options = {"names": names, "step": step, "like": None if like is None else Path(like.name).name}
    header = _build_header(columns, grid, first, like).append_history(
        "import", options | (mfcc.get_changes() if mfcc else {})
    )

    def convert_matrix(name: str, matrix: ImportedMatrix) -> Utterance:
        key, frames = normalize_key(matrix.key), _convert_frames(matrix, name, first, source)[:, column_order]
        frame_index = _compute_frame_index(matrix, name, grid, snap=step is not None)
        if like is None or key not in like:
            return Utterance(key, matrix.recording or key, frames, frame_index)
        original = like.read_utterance(key)
        if matrix.times is None and len(original.frames) != len(frames):
            raise InputError(
                f"{key!r} has {len(frames)} frames in {name} but {len(original.frames)} in the archive of --like, so "
                "their times differ. Give --names instead."
            )
        utterance = Utterance(
            key, original.recording, frames, original.frame_index if matrix.times is None else frame_index
        )
        if matrix.is_interpolated is not None:
            _restore_gaps(utterance, header.names, matrix.is_interpolated[:, column_order], original, like.columns)
        return utterance

    return Stream(header, (convert_matrix(*item) for item in matrices))


def import_embeddings(*sources: PathOrStdio, like: Archive | None = None) -> Stream:
    """Read one vector per key into the columns e1..eN, with `speech_duration` in seconds if the files have it.

    `like` is an archive of embeddings from the same model, whose signatures the result takes.
    """
    rows = ((name, _to_row_vector(m, name)) for name, m in FeatureReader(embeddings=True).read_sources(sources))
    (source, first), vectors = _peek_first_frames(rows, sources)
    width = first.frames.shape[1]
    if first.columns and len(first.columns) == width and first.columns[0].signature:  # An .npz from export.
        columns = first.columns
    elif like is not None and not first.columns and len(like.columns) == width:
        columns = like.header.columns
    else:
        has_duration = bool(first.columns and first.columns[-1].name == SPEECH_DURATION)
        columns = tuple(Column(f"e{i + 1}") for i in range(width - has_duration))
        columns += (Column(SPEECH_DURATION, "s"),) * has_duration
    if like is not None:
        dimension, expected = (
            sum(name != SPEECH_DURATION for name in x) for x in ([c.name for c in columns], like.columns)
        )
        if dimension != expected:
            raise InputError(f"{source} has {dimension} dimensions, but {like.name} has {expected}. Omit --like.")
    options = {"embeddings": True, "like": None if like is None else Path(like.name).name}
    header = _build_header(_attach_signatures(columns, source, None, like), Grid(), first, like).append_history(
        "import", options
    )

    def convert_vector(name: str, matrix: ImportedMatrix) -> Utterance:
        key, frames = normalize_key(matrix.key), _convert_frames(matrix, name, first, source)
        return Utterance(key, matrix.recording or key, frames, np.arange(len(frames)))

    return Stream(header, (convert_vector(*item) for item in vectors))


def _peek_first_frames(
    matrices: Iterator[NamedMatrix], sources: Sequence[PathOrStdio]
) -> tuple[NamedMatrix, Iterator[NamedMatrix]]:
    """Return the first matrix with frames, since an empty one may have no width, and an iterator over all."""
    consumed = []
    for item in matrices:
        consumed.append(item)
        if item[1].frames.size:
            break
    if not consumed or not (width := consumed[-1][1].frames.shape[1]):
        raise InputError(f"{format_truncated_list(sources or ['-'])} holds no frames. Check it.")
    if width > MAX_COLUMNS:
        raise InputError(
            f"{consumed[-1][0]} has {width} columns, over the limit of {MAX_COLUMNS}. Give one row per frame."
        )
    return consumed[-1], chain(consumed, matrices)


def _build_header(columns: tuple[Column, ...], grid: Grid, first: ImportedMatrix, like: Archive | None) -> Header:
    if like is None:
        return Header(columns, grid, selection=first.selection)
    return Header(columns, grid, selection=like.header.selection, tier_speakers=like.header.tier_speakers)


def _to_row_vector(matrix: ImportedMatrix, name: str) -> ImportedMatrix:
    if min(matrix.frames.shape) > 1:
        raise InputError(
            f"{matrix.key!r} in {name} has {len(matrix.frames)} rows of {matrix.frames.shape[1]} values, not one "
            "vector. Give each vector its own key, in a table in a column named `key`."
        )
    return matrix._replace(frames=matrix.frames.reshape(1, -1)) if matrix.frames.size else matrix


def _name_columns(
    first: ImportedMatrix, source: str, names: list[str], mfcc: MfccSettings | None, like: Archive | None
) -> tuple[Column, ...]:
    """Return the columns in the order of the file."""
    width = first.frames.shape[1]
    if names:
        columns = tuple(map(Column, names))
    elif first.columns:
        columns = first.columns
    elif like is not None:
        columns = like.header.columns
    else:
        default_names = _infer_mfcc_order(mfcc, first.frames) if mfcc else [f"x{i + 1}" for i in range(width)]
        columns = tuple(map(Column, default_names))
    names = [column.name for column in columns]
    if len(names) != width:
        listed = format_truncated_list(names, 20)
        raise InputError(f"{source} has {width} columns, but the names are {listed}. Give --names.")
    if duplicates := find_duplicates(names):
        raise InputError(f"The column names {format_truncated_list(duplicates)} are repeated. Give distinct --names.")
    return columns


def _expand_names(names: str) -> Iterator[str]:
    for name in map(str.strip, names.split(",")):
        if match := NAME_RANGE.fullmatch(name):
            yield from (f"{match[1]}{i}" for i in range(int(match[2]), int(match[3]) + 1))
        elif not name or not name.isprintable():
            raise SettingError(f"--names holds {name!r}. Give names between commas, as in c1..c12,c0,logE.")
        else:
            yield name


def _infer_mfcc_order(mfcc: MfccSettings, frames: Floats) -> list[str]:
    """Locate c0 by its magnitude: extract-mfcc writes it first, and ETSI and HTK after the other cepstra."""
    names, last = mfcc.get_column_names(), mfcc.coefficients
    if names[0] != "c0" or len(names) != frames.shape[1] or not len(frames):
        return names
    magnitudes = np.abs(frames[:, [0, last]]).mean(axis=0)
    if not magnitudes.max() > MIN_C0_MAGNITUDE_RATIO * magnitudes.min():
        raise InputError(f"It is unclear which column is c0. Give --names, such as c1..c{last},c0,logE.")
    if magnitudes.argmax():
        names.insert(last, names.pop(0))
    logger.info(f"Taking the columns as {' '.join(names)}.")
    return names


def _attach_signatures(
    columns: Sequence[Column], source: str, mfcc: MfccSettings | None, like: Archive | None
) -> tuple[Column, ...]:
    """Return `columns` with signatures. Those that `mfcc` or `like` defines come first, in its order."""
    defined = build_mfcc_columns(mfcc) if mfcc else like.header.columns if like is not None else ()
    others = {c.name: c if c.signature else c.append_signature_step("import", {}) for c in columns}
    matched = [column for column in defined if others.pop(column.name, None)]
    if defined and not matched:
        raise InputError(
            f"{source} has the columns {format_truncated_list(others)}, and none of "
            f"{format_truncated_list(column.name for column in defined)}. Give --names."
        )
    return *matched, *others.values()


def _convert_frames(matrix: ImportedMatrix, name: str, first: ImportedMatrix, source: str) -> Floats:
    """Return the frames as float32, provided that they have the columns of `first`, which is in the file `source`."""
    width = first.frames.shape[1]
    if not matrix.frames.size:
        return np.empty((0, width), np.float32)
    if matrix.frames.shape[1] != width or matrix.columns != first.columns:
        raise InputError(
            f"{matrix.key!r} in {name} has other columns ({matrix.frames.shape[1]}) than {first.key!r} in {source} "
            f"({width}). Import them separately."
        )
    with np.errstate(all="ignore"):
        frames = matrix.frames.astype(np.float32, copy=False)
    if np.isinf(frames).any():
        raise InputError(f"{matrix.key!r} in {name} holds infinite values. Make them finite, or NaN if unmeasured.")
    return frames


def _compute_frame_index(matrix: ImportedMatrix, name: str, grid: Grid, *, snap: bool) -> Integers:
    """Return each row's frame on `grid`. With `snap`, a time off the grid goes to the nearest frame."""
    if matrix.times is None or not matrix.frames.size:
        if matrix.grid and abs(matrix.grid.step - grid.step) > 1e-7 and not snap:
            raise InputError(f"{name} has a step of {matrix.grid.step:g} s, not {grid.step:g}. Import it separately.")
        return np.arange(len(matrix.frames) if matrix.frames.size else 0)
    frame_index = np.rint((matrix.times - grid.first) / grid.step).clip(0)
    if not (frame_index < 2**31).all():
        raise InputError(f"The times of {matrix.key!r} in {name} reach {matrix.times.max():g}. Give them in seconds.")
    if not snap and not is_on_grid(grid, matrix.times):
        raise InputError(
            f"The times of {matrix.key!r} in {name} are not all on one grid of {grid.step:g} s. "
            "Give --step to move each row to the nearest frame."
        )
    if len(duplicates := np.flatnonzero(np.diff(frame_index) <= 0)):
        raise InputError(
            f"{matrix.key!r} in {name} has two rows for the frame at {matrix.times[duplicates[0]]:g} s. "
            "Remove one, give each utterance a key, or give a smaller --step."
        )
    return frame_index.astype(np.int32)


def _restore_gaps(
    utterance: Utterance, names: list[str], is_interpolated: Mask, original: Utterance, original_names: list[str]
) -> None:
    """Set to NaN each run of frames that has no value in `original` and in which no point was added in Praat."""
    for column, name in enumerate(names):
        if name in original_names:
            measured = original.frame_index[~np.isnan(original.frames[:, original_names.index(name)])]
            is_gap = ~np.isin(utterance.frame_index, measured)
            gap_ids = np.cumsum(~is_gap)
            is_edited = np.isin(gap_ids, gap_ids[is_gap & ~is_interpolated[:, column]])
            utterance.frames[is_gap & ~is_edited, column] = np.nan
