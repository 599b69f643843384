"""Reader of Praat's TextGrids in long, short and chronological text format."""

import math
import unicodedata
from collections.abc import Iterator
from functools import lru_cache
from typing import NamedTuple

from speechtools.errors import InputError
from speechtools.io.filesystem.atomic_file import PathOrStdio
from speechtools.io.filesystem.readers import get_display_name, open_input
from speechtools.io.interchange.praat import tokenize_praat_file

CHRONOLOGICAL_FILE_TYPE = '"Praat chronological TextGrid text file"'


class Interval(NamedTuple):
    """Times are in seconds. A point has `start == end`."""

    start: float
    end: float
    label: str


class Tier(NamedTuple):
    """`number` counts from 1. `intervals` are sorted by time and include the unlabelled ones."""

    number: int
    name: str
    is_point_tier: bool
    intervals: list[Interval]


def read_textgrid(source: PathOrStdio) -> list[Tier]:
    """The tiers of a TextGrid in UTF-8 or UTF-16."""
    name = get_display_name(source)
    with open_input(source) as file:
        values = tokenize_praat_file(file.read(), name)
    is_chronological = values[:1] == [CHRONOLOGICAL_FILE_TYPE]
    if not is_chronological and values[1:2] != ['"TextGrid"']:
        raise InputError(f"{name} is not a TextGrid. Give one that Praat saved as a text file.")
    try:
        tiers = _parse_chronological(iter(values[3:])) if is_chronological else _parse_tiers(iter(values[4:]))
    except (ValueError, KeyError, StopIteration) as error:
        raise InputError(f"{name} is truncated or corrupt. Check that Praat opens it, and save it again.") from error
    for tier in tiers:
        tier.intervals.sort()
    return tiers


def _parse_tiers(values: Iterator[str]) -> list[Tier]:
    """Long and short format: the tier count, then each tier's header, interval count and intervals."""
    tiers = []
    for number in range(1, int(next(values)) + 1):
        tiers.append(tier := _parse_tier_header(values, number))
        tier.intervals.extend([_parse_interval(values, tier) for _ in range(int(next(values)))])
    if next(values, None) is not None:
        raise ValueError("values follow the last tier")
    return tiers


def _parse_chronological(values: Iterator[str]) -> list[Tier]:
    """The tier count, all tier headers, then the intervals, each preceded by its tier number."""
    tiers = {number: _parse_tier_header(values, number) for number in range(1, int(next(values)) + 1)}
    for number in values:
        tier = tiers[int(number)]
        tier.intervals.append(_parse_interval(values, tier))
    return list(tiers.values())


def _parse_tier_header(values: Iterator[str], number: int) -> Tier:
    tier_class, name = _parse_string(next(values)), _parse_string(next(values))
    _time_domain = float(next(values)), float(next(values))
    return Tier(number, name, {"IntervalTier": False, "TextTier": True}[tier_class], [])


def _parse_interval(values: Iterator[str], tier: Tier) -> Interval:
    start = float(next(values))
    end = start if tier.is_point_tier else float(next(values))
    if not math.isfinite(end - start):
        raise ValueError("a time is not finite")
    return Interval(start, end, _parse_string(next(values)))


@lru_cache(4096)
def _parse_string(quoted: str) -> str:
    """The unquoted text in NFC, with each run of white space collapsed to one space."""
    if quoted[0] != '"':
        raise ValueError("expected a quoted string")
    return " ".join(unicodedata.normalize("NFC", quoted[1:-1].replace('""', '"')).split())
