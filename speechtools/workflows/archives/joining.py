"""paste joins archives by column, and merge concatenates their utterances."""

from collections.abc import Container, Sequence
from dataclasses import replace
from pathlib import Path

import numpy as np

from speechtools.arrays import Integers, concatenate_columns
from speechtools.errors import InputError, format_truncated_list
from speechtools.features import BlockStream, Shard, UtteranceBlock, align_frames, require_same_recording
from speechtools.io.filesystem.atomic_file import PathOrStdio
from speechtools.io.hdf5.archive_reader import Archive
from speechtools.io.hdf5.archive_writer import write_archive
from speechtools.io.hdf5.container import read_file_kind
from speechtools.io.hdf5.speakers_file import SpeakersFile, write_speakers
from speechtools.keys import find_duplicates
from speechtools.selection import intersect_selections
from speechtools.shards import combine_key_tables, merge_headers, require_same_grid


def merge_files(sources: Sequence[PathOrStdio], target: PathOrStdio) -> None:
    """Write several archives, or speakers files, as one. Shards give exactly what one job would have made."""
    if Path(sources[0]).is_file() and read_file_kind(sources[0], "features", "speakers") == "speakers":
        write_speakers(SpeakersFile(*sources).to_enrollment(), target)
    else:
        with Archive(*sources) as archive:
            header = merge_headers([archive.header], [archive.name])  # A single shard must be complete too.
            write_archive(BlockStream(header, archive.iterate_utterance_blocks()), target)


def paste_archives(archives: Sequence[Archive], *, common: bool = False, shard: Shard | None = None) -> BlockStream:
    """The frames that all archives have, with the columns of each. With `common`, only the keys that all have."""
    headers = [archive.header for archive in archives]
    columns = tuple(column for header in headers for column in header.columns)
    if duplicates := find_duplicates(column.name for column in columns):
        names = format_truncated_list(archive.name for archive in archives if duplicates[0] in archive.columns)
        raise InputError(
            f"The columns {format_truncated_list(duplicates)} are in each of {names}. Remove them with select --drop."
        )
    # A shard may be pasted to whole archives, and then determines the keys.
    primary = next((archive for archive in archives if archive.header.shard), archives[0])
    subset = primary.select_shard(shard)
    header = combine_key_tables(subset.header, headers)
    for archive in archives:
        require_same_grid(archive.header, archive.name, headers[0], archives[0].name)
        if not common:
            _require_keys(archive, primary, header.skipped)
            if archive.header.shard or not primary.header.shard:
                _require_keys(primary, archive, header.skipped)
    subset = subset.select_keys(key for key in subset if all(key in archive for archive in archives))
    header = replace(
        header,
        columns=columns,
        history=tuple(line for header in headers for line in header.history),
        selection=intersect_selections([header.selection for header in headers]),
    )
    blocks = (_paste_block(archives, keys) for keys in subset.group_keys(len(columns)))
    return BlockStream(header.append_history("paste", {"common": common or None}), blocks)


def _require_keys(archive: Archive, other: Archive, skipped_keys: Container[str]) -> None:
    if missing := [key for key in other if key not in archive and key not in skipped_keys]:
        raise InputError(
            f"{archive.name} lacks {format_truncated_list(missing)} of {other.name}. Add them, or give --common."
        )


def _paste_block(archives: Sequence[Archive], keys: Sequence[str]) -> UtteranceBlock:
    first, *others = blocks = [archive.read_utterance_block(keys) for archive in archives]
    for block, archive in zip(others, archives[1:], strict=True):
        for key, recording, other_recording in zip(keys, first.recordings, block.recordings, strict=True):
            require_same_recording(key, recording, archives[0].name, other_recording, archive.name)
    if not all(
        np.array_equal(block.offsets, first.offsets) and np.array_equal(block.frame_index, first.frame_index)
        for block in others
    ):
        common_rows = align_frames(*map(_compute_row_ids, blocks))
        blocks = [block.take_rows(rows) for block, rows in zip(blocks, common_rows, strict=True)]
    return blocks[0].with_frames(concatenate_columns([block.frames for block in blocks]))


def _compute_row_ids(block: UtteranceBlock) -> Integers:
    """Ascending numbers that combine each row's utterance and its 32-bit frame number."""
    return np.repeat(np.arange(len(block.keys), dtype=np.int64) << 32, np.diff(block.offsets)) + block.frame_index
