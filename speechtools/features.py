"""Features in memory: utterances and streams of them, their time grid, and the signatures of their columns."""

import math
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from fnmatch import fnmatchcase
from itertools import zip_longest
from types import MappingProxyType
from typing import Any, NamedTuple

import numpy as np

from speechtools.arrays import Floats, Integers, edges_to_slices
from speechtools.errors import InputError, format_truncated_list, suggest_closest
from speechtools.selection import INPUT_FILTERS_KEY, Selection, require_same_filters
from speechtools.settings.base import format_command_line, format_flag

type Step = tuple[str, Mapping[str, Any]]
"""A command, and those of its settings that determine a column's values."""

REVISION_KEY = "revision"
"""In a step's settings, the version of the command's algorithm. It is absent for revision 1."""
SPEECH_DURATION = "speech_duration"
"""The column beside an embedding that holds its seconds of speech."""


@dataclass(frozen=True)
class Grid:
    """Frame i is centered at `first + i * step` seconds on its recording's clock, as in ETSI, HTK and Kaldi."""

    step: float = 0.01
    first: float = 0.0125

    def count_frames(self, duration: float) -> int:
        """The number of frames in a recording of `duration` seconds."""
        return max(0, math.floor((duration - 2 * self.first) / self.step + 1e-7) + 1)

    def compute_times(self, frame_index: Integers) -> Floats:
        return self.first + self.step * frame_index

    def find_first_frame(self, time: float) -> int:
        """The first frame that is centered at `time` or later."""
        return max(0, math.ceil((time - self.first) / self.step - 1e-7))


@dataclass(frozen=True)
class Column:
    name: str
    unit: str = ""
    signature: tuple[Step, ...] = ()

    def append_signature_step(self, command: str, settings: Mapping[str, Any], **changes: Any) -> Column:
        """This column after `command` has transformed its values, with `changes` to its fields."""
        return replace(self, signature=(*self.signature, (command, dict(settings))), **changes)


@dataclass(frozen=True)
class Shard:
    """Part `index` (from 1) of `count`. `plan` is a hash of the partition, so that two are never mixed."""

    index: int
    count: int
    plan: str = ""

    def __post_init__(self) -> None:
        if not 1 <= self.index <= self.count:
            raise InputError(f"There is no shard {self}. Shards count from 1 to N, as in 1/8.")

    def __str__(self) -> str:
        return f"{self.index}/{self.count}"


@dataclass(frozen=True)
class Header:
    """The metadata of an archive's or a model's features.

    `skipped` maps each key that --skip-bad left out to its error. `tier_speakers` maps the key prefix RECORDING_TIER
    of tokens to the speaker that their TextGrid tier names.
    """

    columns: tuple[Column, ...]
    grid: Grid = Grid()
    history: tuple[str, ...] = ()
    shard: Shard | None = None
    skipped: Mapping[str, str] = field(default_factory=dict)
    selection: Selection = field(default_factory=Selection)
    tier_speakers: Mapping[str, str] = field(default_factory=dict)

    @property
    def names(self) -> list[str]:
        return [column.name for column in self.columns]

    def append_history(self, command: str, options: Mapping[str, Any], **changes: Any) -> Header:
        """The header of the output of `command`, with `changes` to its fields."""
        return replace(self, history=(*self.history, format_command_line(command, options)), **changes)


class Utterance(NamedTuple):
    key: str
    recording: str
    frames: Floats
    frame_index: Integers

    def select_rows(self, rows: Any) -> Utterance:
        """The `rows`, given as any numpy index. They keep their frame numbers."""
        return Utterance(self.key, self.recording, self.frames[rows], self.frame_index[rows])

    def with_frames(self, frames: Floats) -> Utterance:
        return Utterance(self.key, self.recording, frames, self.frame_index)


class UtteranceBlock(NamedTuple):
    """Whole utterances end to end, so that one array operation serves many. `offsets` [utterances + 1] starts at 0."""

    keys: Sequence[str]
    recordings: Sequence[str]
    offsets: Integers
    frames: Floats
    frame_index: Integers

    def take_rows(self, rows: Integers) -> UtteranceBlock:
        """The `rows`, which are ascending. An utterance that has none of them stays, empty."""
        offsets = np.searchsorted(rows, self.offsets)
        return self._replace(offsets=offsets, frames=self.frames.take(rows, 0), frame_index=self.frame_index[rows])

    def with_frames(self, frames: Floats) -> UtteranceBlock:
        return self._replace(frames=frames)

    def iterate_utterances(self) -> Iterator[Utterance]:
        for key, recording, rows in zip(self.keys, self.recordings, edges_to_slices(self.offsets), strict=True):
            yield Utterance(key, recording, self.frames[rows], self.frame_index[rows])


class Stream(NamedTuple):
    """Lazily computed features, which can be iterated once.

    The producer adds to `skipped` as it goes, so that is complete only once `utterances` is exhausted.
    """

    header: Header
    utterances: Iterable[Utterance]
    skipped: Mapping[str, str] = MappingProxyType({})


class BlockStream(NamedTuple):
    """A `Stream` of blocks of utterances."""

    header: Header
    blocks: Iterable[UtteranceBlock]
    skipped: Mapping[str, str] = MappingProxyType({})

    @property
    def utterances(self) -> Iterator[Utterance]:
        return (utterance for block in self.blocks for utterance in block.iterate_utterances())


def align_frames(*frame_indices: Integers) -> list[Integers]:
    """For each ascending array of frame numbers, the rows that hold the numbers common to all arrays."""
    common = min(frame_indices, key=len)
    for frame_index in frame_indices:
        if frame_index is not common:
            common = common[frame_index.take(np.searchsorted(frame_index, common), mode="clip") == common]
    return [np.searchsorted(frame_index, common) for frame_index in frame_indices]


def require_same_recording(key: str, recording: str, source: str, other_recording: str, other_source: str) -> None:
    """Frame numbers count from the start of a recording, so only those of one recording can be aligned."""
    if recording != other_recording:
        raise InputError(
            f"{key!r} is timed from the start of {recording!r} in {source}, but of {other_recording!r} in "
            f"{other_source}. Make both with the same --segments."
        )


def match_columns(names: Sequence[str], patterns: str, source: str) -> list[int]:
    """The indices of the `names` that match comma-separated shell `patterns`, in the order of the patterns."""
    indices: dict[int, None] = {}
    for pattern in map(str.strip, patterns.split(",")):
        if pattern in names:
            matches = [names.index(pattern)]
        elif not (matches := [index for index, name in enumerate(names) if fnmatchcase(name, pattern)]):
            raise make_missing_column_error(pattern, names, source)
        indices |= dict.fromkeys(matches)
    return list(indices)


def make_missing_column_error(name: str, names: Sequence[str], source: str) -> InputError:
    return InputError(
        f"{source} has no column {name!r}; it has {format_truncated_list(names, 20)}.{suggest_closest(name, names)}"
    )


def resolve_model_columns(header: Header, source: str, model_header: Header, model_name: str) -> list[int]:
    """`find_compatible_columns` for a model that pools frames, and so needs them selected as in its training."""
    indices = find_compatible_columns(header.columns, source, model_header.columns, model_name, exact_deltas=True)
    require_same_filters(header.selection, source, model_header.selection, model_name)
    return indices


def find_compatible_columns(
    actual: Sequence[Column], source: str, expected: Sequence[Column], reference: str, *, exact_deltas: bool = False
) -> list[int]:
    """The index in `actual`, the columns of `source`, of each column of `reference`. Their signatures must agree.

    Dropping frames before add-deltas changes only the rows next to a gap, so that counts only with `exact_deltas`.
    """
    indices = {column.name: index for index, column in enumerate(actual)}
    if missing := [column for column in expected if column.name not in indices]:
        names = format_truncated_list(column.name for column in missing)
        commands = " | ".join(command for command, _ in missing[0].signature)
        raise InputError(f"{source} lacks the columns {names} of {reference}. Make them with: {commands}.")
    for column in expected:
        for actual_step, expected_step in zip_longest(actual[indices[column.name]].signature, column.signature):
            if actual_step != expected_step:
                _check_step(f"{column.name} in {source}", actual_step, expected_step, reference, exact_deltas)
    return [indices[column.name] for column in expected]


def _check_step(subject: str, actual: Step | None, expected: Step | None, reference: str, exact_deltas: bool) -> None:
    """Raise `InputError` that names the first significant difference between two signature steps."""
    if expected is None:
        raise InputError(
            f"{subject} went through {actual and actual[0]}, but in {reference} it did not. Make both alike."
        )
    command, expected_settings = expected
    if actual is None or actual[0] != command:
        instead = f", but through {actual[0]}" if actual else ""
        raise InputError(f"{subject} did not go through {command}, as in {reference}{instead}. Make both alike.")
    both_settings = actual[1], expected_settings
    actual_revision, expected_revision = (settings.get(REVISION_KEY, 1) for settings in both_settings)
    if actual_revision != expected_revision:
        raise InputError(
            f"{subject} was computed by revision {actual_revision} of {command}, but in {reference} by revision "
            f"{expected_revision}, which gives other values. Make both again with this release."
        )
    for option in {**expected_settings, **actual[1]}:
        if option != INPUT_FILTERS_KEY and actual[1].get(option) != expected_settings.get(option):
            used, needed = (
                format_command_line("", {option: settings.get(option)})[3:] or f"no {format_flag(option)}"
                for settings in both_settings
            )
            raise InputError(
                f"{subject} was made with {used}, but in {reference} with {needed}. Run {command} with {needed}."
            )
    filters = [settings.get(INPUT_FILTERS_KEY, []) for settings in both_settings]
    if None not in filters and filters[0] != filters[1] and (exact_deltas or command != "add-deltas"):
        used, needed = (f"after `{' | '.join(commands)}`" if commands else "on all frames" for commands in filters)
        raise InputError(
            f"{subject} went through {command} {used}, but in {reference} {needed}. Run {command} {needed}."
        )
