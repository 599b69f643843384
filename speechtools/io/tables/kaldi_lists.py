"""The lists that describe a corpus: wav.scp, segments, key lists, and tables that map each key to a value."""

import math
from collections.abc import Collection, Container, Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any, NamedTuple

from speechtools.errors import InputError, format_truncated_list
from speechtools.io.filesystem.atomic_file import PathOrStdio
from speechtools.io.filesystem.readers import get_display_name
from speechtools.io.tables.parser import Field, Table, read_table
from speechtools.keys import find_duplicates, get_tier_prefix, normalize_key, resolve_key

KEY_NAMES = "key utt utterance id segment token file"
KEY_FIELD = Field(KEY_NAMES)
SPEAKER_FIELD = Field("speaker spk talker subject participant")
LABEL_FIELD = Field("label class vowel word phone speaker spk talker")
RECORDING_FIELD = Field("recording reco rec file wav audio")
START_FIELD = Field("start begin onset tmin starttime from", number=True)
END_FIELD = Field("end stop offset tmax endtime to", number=True)
DURATION_FIELD = Field("duration dur length", number=True)
CHANNEL_FIELD = Field("channel chan", choices={**{str(i): i for i in range(64)}, "a": 0, "b": 1})


class Segment(NamedTuple):
    """An interval of a recording, in seconds. `channel` counts from 0."""

    key: str
    recording: str
    start: float = 0.0
    end: float = math.inf
    channel: int | None = None


@dataclass(frozen=True)
class _ExistingFiles:
    """The paths of the files that exist relative to the working directory or to `directory`."""

    directory: Path

    def __contains__(self, path: object) -> bool:
        return Path(str(path)).is_file() or (self.directory / str(path)).is_file()


def read_scp(source: PathOrStdio) -> dict[str, str]:
    """Map each key to the rest of its line. Where two separators fit, as in `u1 b,1.wav`, existing files decide."""
    path_field = Field("path file filename wav audio", rest=True, known=_ExistingFiles(Path(source).parent))
    table = read_table(source, (Field(f"{KEY_NAMES} recording reco"), path_field))
    return dict(zip(map(normalize_key, _get_unique_keys(table)), table.text["path"].tolist(), strict=True))


def read_keys(source: PathOrStdio, known_keys: Container[str] | None = None) -> list[str]:
    """Read one key per line. `known_keys` tell a first key such as `id` from a header."""
    return read_table(source, [Field(KEY_NAMES, rest=True, known=known_keys)]).text["key"].values


def read_segments(source: PathOrStdio) -> list[Segment]:
    """Read Kaldi's `key recording start end [channel]`, where an end of -1 is the recording's, or a named duration."""
    layouts = [(KEY_FIELD, RECORDING_FIELD, START_FIELD, end) for end in (END_FIELD, DURATION_FIELD)]
    table = read_table(source, *layouts, *((*layout, CHANNEL_FIELD) for layout in layouts))
    keys, numbers = map(normalize_key, _get_unique_keys(table)), table.numbers
    channels = numbers["channel"].tolist() if "channel" in numbers else [None] * len(table.lines)
    listed_ends = numbers["end"] if "end" in numbers else numbers["start"] + numbers["duration"]
    starts, ends = numbers["start"].tolist(), [math.inf if end == -1 else end for end in listed_ends.tolist()]
    segments = list(map(Segment, keys, table.text["recording"].tolist(), starts, ends, channels, strict=True))
    for row, (start, end) in enumerate(zip(starts, ends, strict=True)):
        if not 0 <= start <= end or math.isinf(start):
            raise table.make_error(row, f"it runs from {start:g} to {end:g} s. Give a start and a later end.")
    return segments


def read_mapping(source: PathOrStdio, key: Field, value: Field) -> dict[str, Any]:
    """Read a table of two columns, such as utt2spk."""
    table = read_table(source, (key, value))
    values = table.text[value.name] if value.name in table.text else table.numbers[value.name]
    return dict(zip(_get_unique_keys(table, key), values.tolist(), strict=True))


def read_values(source: PathOrStdio, keys: Collection[str], key: Field, value: Field) -> dict[str, Any]:
    """Return the value of each of `keys` in a table of two columns. Other rows are ignored."""
    known_keys = set(keys)
    rows = read_mapping(source, key.with_known(known_keys | {resolve_key(name, ()) for name in keys}), value)
    mapping = {resolve_key(name, known_keys): item for name, item in rows.items()}
    if missing := [name for name in keys if resolve_key(name, mapping) not in mapping]:
        example = f" (its first {key.name} is {next(iter(mapping))!r})" if len(missing) == len(keys) and mapping else ""
        raise InputError(
            f"{get_display_name(source)} has no {value.name} for {format_truncated_list(missing)}{example}. Add them."
        )
    return {name: mapping[resolve_key(name, mapping)] for name in keys}


def map_keys_to_speakers(
    keys: Collection[str], utt2spk: PathOrStdio | None, tier_speakers: Mapping[str, str] | None = None
) -> dict[str, str]:
    """Return each key's speaker: from a table or a Kaldi data directory, else its tier, else its first directory.

    `tier_speakers` maps a token's key, or its prefix RECORDING_TIER, to the speaker that its TextGrid tier names.
    """
    if utt2spk is not None:
        return read_values(_find_utt2spk(utt2spk), keys, KEY_FIELD, SPEAKER_FIELD)
    if tier_speakers:
        by_tier = {key: tier_speakers.get(key) or tier_speakers.get(get_tier_prefix(key), "") for key in keys}
        return by_tier | map_keys_to_speakers([key for key, speaker in by_tier.items() if not speaker], None)
    if flat_keys := [key for key in keys if "/" not in key]:
        raise InputError(
            f"The keys {format_truncated_list(flat_keys)} have no directory to name their speaker. Give --utt2spk."
        )
    speakers = {key: key.partition("/")[0] for key in keys}
    if len(directories := set(speakers.values())) == 1 and any(key.count("/") > 1 for key in keys):
        raise InputError(
            f"All keys are nested in the directory {directories.pop()!r}, which may not be a speaker. Give --utt2spk."
        )
    return speakers


def read_utt2spk(utt2spk: PathOrStdio, known_keys: Container[str] = ()) -> dict[str, str]:
    """Read all of a speaker table. A first line that names the columns is a row if its key is in `known_keys`."""
    return read_mapping(_find_utt2spk(utt2spk), KEY_FIELD.with_known(known_keys), SPEAKER_FIELD)


def _find_utt2spk(utt2spk: PathOrStdio) -> PathOrStdio:
    return Path(utt2spk, "utt2spk") if Path(utt2spk).is_dir() else utt2spk


def _get_unique_keys(table: Table, key: Field = KEY_FIELD) -> list[str]:
    keys = table.text[key.name].tolist()
    if duplicates := find_duplicates(keys):
        row = keys.index(duplicates[0], keys.index(duplicates[0]) + 1)
        raise table.make_error(
            row, f"the {key.name}s {format_truncated_list(duplicates)} are repeated. List each once."
        )
    return keys
