"""Reading feature archives: one file or several as one, in bounded memory."""

import copy
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from dataclasses import replace
from itertools import groupby
from operator import attrgetter, itemgetter
from typing import Any, NamedTuple, Self

import numpy as np
from numpy.typing import DTypeLike, NDArray

from speechtools.arrays import Floats, Integers, find_runs
from speechtools.errors import InputError, format_truncated_list
from speechtools.features import Header, Shard, Stream, Utterance, UtteranceBlock
from speechtools.io.filesystem.atomic_file import PathOrStdio
from speechtools.io.hdf5.container import open_container, read_dataset, read_header
from speechtools.io.hdf5.pooled_file import PooledFile
from speechtools.io.hdf5.row_dataset import RowReader
from speechtools.keys import find_duplicates
from speechtools.shards import merge_headers, select_shard

BLOCK_BYTES = 1 << 22


class _ArchiveFile:
    """The header, the index and the row readers of one file."""

    def __init__(self, file: PooledFile) -> None:
        self.name = file.name
        with file.acquire() as opened, open_container(opened, file.name, ["features"]) as (root, _):
            self.header, offsets = read_header(root), read_dataset(root, "offsets")
            frames, frame_index = root["frames"], root["frame_index"]
            shapes_agree = frames.shape == (offsets[-1], len(self.header.columns)) and frame_index.shape == (
                offsets[-1],
            )
            if not shapes_agree or offsets[0] != 0 or (np.diff(offsets) < 0).any():
                raise ValueError("the shapes and offsets of the datasets are inconsistent")
            self.frames = RowReader(file, frames, np.float32)
            self.frame_index = RowReader(file, frame_index, np.int32)
            recordings, keys = read_dataset(root, "recordings"), read_dataset(root, "keys")
            self.index = list(zip(recordings, keys, offsets[:-1].tolist(), offsets[1:].tolist(), strict=True))


class _Entry(NamedTuple):
    """An utterance, or a run of adjacent ones: the rows from `start` to `stop` of `file`."""

    recording: str
    key: str
    start: int
    stop: int
    file: _ArchiveFile


class Archive(Mapping[str, Floats]):
    """A read-only mapping from key to frames [rows, columns], ordered by recording and key.

    Several files are read as if they had been merged.
    """

    def __init__(self, *sources: PathOrStdio) -> None:
        if sum(source == "-" for source in sources) > 1:
            raise InputError("Standard input is named twice. It can hold only one archive.")
        self._pooled_files: list[PooledFile] = []
        try:
            files = []
            for source in sources:
                self._pooled_files.append(PooledFile(source))
                files.append(_ArchiveFile(self._pooled_files[-1]))
            self._merge_indices(files)
        except BaseException:
            self.close()
            raise

    def _merge_indices(self, files: Sequence[_ArchiveFile]) -> None:
        names, headers = [file.name for file in files], [file.header for file in files]
        self.name = names[0] if len(names) == 1 else f"{names[0]} (with {len(names) - 1} more)"
        self.header: Header = headers[0] if len(headers) == 1 else merge_headers(headers, names)
        entries = sorted((_Entry(*row, file) for file in files for row in file.index), key=itemgetter(0, 1))
        for file in files:
            file.index.clear()
        self._entries = {entry.key: entry for entry in entries}
        if len(self._entries) < len(entries):
            duplicates = find_duplicates(entry.key for entry in entries)
            file_names = format_truncated_list(entry.file.name for entry in entries if entry.key == duplicates[0])
            raise InputError(
                f"The keys {format_truncated_list(duplicates)} are repeated, in {file_names}. Give each utterance once."
            )

    def __getitem__(self, key: str) -> Floats:
        frames = self._read_frames([self._entries[key]])
        frames.flags.writeable = False  # An assignment could not reach the file.
        return frames

    def __iter__(self) -> Iterator[str]:
        return iter(self._entries)

    def __len__(self) -> int:
        return len(self._entries)

    def __contains__(self, key: object) -> bool:
        return key in self._entries

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def close(self) -> None:
        for file in self._pooled_files:
            file.close()

    @property
    def columns(self) -> list[str]:
        return self.header.names

    def times(self, key: str) -> Floats:
        """The center of each of the utterance's frames, in seconds on its recording's clock."""
        return self.header.grid.compute_times(self._read_frame_index([self._entries[key]]))

    def get_lengths(self) -> list[int]:
        """Each utterance's number of rows."""
        return [entry.stop - entry.start for entry in self._entries.values()]

    def count_rows(self, keys: Iterable[str]) -> int:
        return sum(self._entries[key].stop - self._entries[key].start for key in keys)

    def get_recordings(self) -> dict[str, str]:
        """The recording that each key was cut from."""
        return {key: entry.recording for key, entry in self._entries.items()}

    def group_keys_by_recording(self) -> dict[str, list[str]]:
        keys: dict[str, list[str]] = {}
        for key, entry in self._entries.items():
            keys.setdefault(entry.recording, []).append(key)
        return keys

    def read_utterance(self, key: str) -> Utterance:
        entry = self._entries[key]
        return Utterance(key, entry.recording, self._read_frames([entry]), self._read_frame_index([entry]))

    def read_utterance_block(self, keys: Sequence[str]) -> UtteranceBlock:
        entries = [self._entries[key] for key in keys]
        offsets, runs = np.cumsum([0, *(entry.stop - entry.start for entry in entries)]), _merge_adjacent(entries)
        recordings = [entry.recording for entry in entries]
        return UtteranceBlock(keys, recordings, offsets, self._read_frames(runs), self._read_frame_index(runs))

    def group_keys(self, column_count: int) -> list[list[str]]:
        """The keys in order, in groups whose rows take about `BLOCK_BYTES` with `column_count` columns."""
        keys, block_rows = list(self._entries), max(1, BLOCK_BYTES // (4 * column_count))
        return [keys[run] for run in find_runs(np.cumsum(self.get_lengths(), dtype=np.int64) // block_rows)]

    def iterate_utterance_blocks(self) -> Iterator[UtteranceBlock]:
        return map(self.read_utterance_block, self.group_keys(len(self.header.columns)))

    def iterate_utterances(self) -> Iterator[Utterance]:
        for block in self.iterate_utterance_blocks():
            yield from block.iterate_utterances()

    def to_stream(self) -> Stream:
        return Stream(self.header, self.iterate_utterances())

    def iterate_blocks(self, row_count: int) -> Iterator[Floats]:
        """All rows in order, `row_count` at a time, regardless of the boundaries of utterances and files."""
        runs, free_rows = [], row_count
        for recording, key, start, stop, file in _merge_adjacent(self._entries.values()):
            while start < stop:
                length = min(stop - start, free_rows)
                runs.append(_Entry(recording, key, start, start + length, file))
                start, free_rows = start + length, free_rows - length
                if not free_rows:
                    yield self._read_frames(runs)
                    runs, free_rows = [], row_count
        if runs:
            yield self._read_frames(runs)

    def select_keys(self, keys: Iterable[str]) -> Self:
        """A view of some utterances, in the order given."""
        view = copy.copy(self)
        view._entries = {key: self._entries[key] for key in keys}
        return view

    def select_shard(self, shard: Shard | None) -> Self:
        """A view of one of several parts with about the same number of rows."""
        if shard is None:
            return self
        self.require_unsharded()
        keys = list(self)
        key_range, planned_shard = select_shard(keys, self.get_lengths(), shard)
        view = self.select_keys(keys[key_range])
        view.header = replace(self.header, shard=planned_shard)
        return view

    def require_unsharded(self) -> None:
        if self.header.shard:
            raise InputError(f"{self.name} is already shard {self.header.shard}. Drop --shard, or give all its shards.")

    def require_whole_speakers(self) -> None:
        if self.header.shard:
            raise InputError(
                f"{self.name} is a shard and may hold only part of a speaker. Give all shards, and --shard."
            )

    def _read_frames(self, runs: Sequence[_Entry]) -> Floats:
        return _read_runs(runs, attrgetter("frames"), np.float32, len(self.header.columns))

    def _read_frame_index(self, runs: Sequence[_Entry]) -> Integers:
        return _read_runs(runs, attrgetter("frame_index"), np.int32)


def _read_runs(
    runs: Sequence[_Entry], get_reader: Callable[[_ArchiveFile], RowReader], dtype: DTypeLike, *row_shape: int
) -> NDArray[Any]:
    rows, row_count = np.empty((sum(run.stop - run.start for run in runs), *row_shape), dtype), 0
    for file, file_runs in groupby(runs, attrgetter("file")):
        row_count += get_reader(file).read_into(((run.start, run.stop) for run in file_runs), rows[row_count:])
    return rows


def _merge_adjacent(entries: Iterable[_Entry]) -> list[_Entry]:
    """`entries`, with those that are adjacent in one file merged into one run."""
    starts: list[_Entry] = []
    stops: list[int] = []
    for entry in entries:
        if starts and starts[-1].file is entry.file and stops[-1] == entry.start:
            stops[-1] = entry.stop
        else:
            starts.append(entry)
            stops.append(entry.stop)
    return [
        entry if entry.stop == stop else entry._replace(stop=stop) for entry, stop in zip(starts, stops, strict=True)
    ]


def open_archive(*sources: PathOrStdio) -> Archive:
    """Open one feature archive, or several as one. With no argument, standard input."""
    return Archive(*(sources or ["-"]))
