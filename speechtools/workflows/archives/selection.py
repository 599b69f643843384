"""select: some utterances, frames and columns of an archive."""

import unicodedata
from collections.abc import Callable
from dataclasses import replace
from fnmatch import fnmatchcase
from pathlib import Path

import numpy as np

from speechtools.arrays import Mask, take_columns
from speechtools.errors import InputError, format_truncated_list
from speechtools.features import BlockStream, UtteranceBlock, match_columns
from speechtools.frontend.transforms.row_filter import parse_condition
from speechtools.io.filesystem.atomic_file import PathOrStdio
from speechtools.io.hdf5.archive_reader import Archive
from speechtools.io.tables.kaldi_lists import read_keys
from speechtools.keys import resolve_key
from speechtools.selection import FrameFilter

type RowPredicate = Callable[[UtteranceBlock], Mask]


def select_features(
    archive: Archive,
    *,
    columns: str | None = None,
    drop: str | None = None,
    where: str | None = None,
    speech: bool = False,
    keys: PathOrStdio | None = None,
    match: str | None = None,
) -> BlockStream:
    """`columns`, `drop` and `match` are comma-separated shell patterns, and `keys` is a file with a key a line."""
    matched = match_columns(archive.columns, "*" if columns is None else columns, archive.name)
    dropped = [] if drop is None else match_columns(archive.columns, drop, archive.name)
    if not (column_indices := [index for index in matched if index not in dropped]):
        raise InputError(f"--drop {drop!r} leaves no columns of {archive.name}. Drop fewer.")
    predicates: dict[FrameFilter, RowPredicate] = {}
    if where is not None:
        condition = parse_condition(where, archive.columns, archive.name)
        predicates[FrameFilter.from_condition(where)] = lambda block: condition(block.frames)
    if speech:  # Only this option needs the detector, whose import loads llvmlite.
        from speechtools.frontend.vad.detector import DETECTOR_NAME
        from speechtools.workflows.archives.speech_selection import make_speech_predicate

        predicates[FrameFilter.from_detector(DETECTOR_NAME)] = make_speech_predicate(archive)

    def select_block(block: UtteranceBlock) -> UtteranceBlock:
        if predicates:
            is_selected = np.all([predicate(block) for predicate in predicates.values()], axis=0)
            block = block.take_rows(np.flatnonzero(is_selected))
        return block.with_frames(take_columns(block.frames, column_indices))

    selection = archive.header.selection.add_filters(*predicates)
    if keys is not None or match is not None:
        selection = replace(selection, is_subset=True)
    options = {"columns": columns, "drop": drop, "where": where, "speech": speech or None, "match": match}
    header = archive.header.append_history(
        "select",
        {**options, "keys": keys and Path(keys).name},
        columns=tuple(archive.header.columns[index] for index in column_indices),
        selection=selection,
    )
    subset = archive.select_keys(_filter_keys(archive, keys, match))
    return BlockStream(header, map(select_block, subset.iterate_utterance_blocks()))


def _filter_keys(archive: Archive, key_list: PathOrStdio | None, match: str | None) -> list[str]:
    """The archive's keys that are in `key_list` and fit `match`. A shard may lack those asked for."""
    keys, is_whole = list(archive), archive.header.shard is None
    if key_list is not None:
        listed = dict.fromkeys(resolve_key(name, archive) for name in read_keys(key_list, archive))
        if is_whole and (
            missing := [key for key in listed if key not in archive and key not in archive.header.skipped]
        ):
            raise InputError(
                f"{key_list} lists {format_truncated_list(missing)}, which {archive.name} lacks. List one of its keys "
                "a line."
            )
        keys = [key for key in keys if key in listed]
    if match is not None and (literal := resolve_key(unicodedata.normalize("NFC", match), archive)) in archive:
        keys = [key for key in keys if key == literal]
    elif match is not None:
        patterns = [pattern.strip() for pattern in unicodedata.normalize("NFC", match).split(",")]
        keys = [key for key in keys if any(fnmatchcase(key, pattern) for pattern in patterns)]
        if is_whole and not keys:
            raise InputError(
                f"--match {match!r} fits no key of {archive.name}, which has {format_truncated_list(archive)}. "
                "Check it."
            )
    return keys
