"""Tokens of TextGrids: matching files to recordings, selecting tiers, and building token keys.

A token's key is RECORDING_TIER_START, with the tier number and the start in milliseconds. It is independent of the
label selection, and after a boundary is edited it cannot resolve to another token.
"""

import math
import re
import unicodedata
from bisect import bisect_right
from collections.abc import Callable, Collection, Container, Iterator, Sequence
from itertools import pairwise
from operator import attrgetter
from pathlib import Path
from typing import NamedTuple

import numpy as np

from speechtools.errors import InputError, format_truncated_list, suggest_closest
from speechtools.io.filesystem.atomic_file import PathOrStdio
from speechtools.io.filesystem.search import find_files
from speechtools.io.interchange.textgrid import Interval, Tier, read_textgrid
from speechtools.keys import find_duplicates, normalize_key
from speechtools.workflows.corpus.alphabets import is_non_speech

SPEAKER_SEPARATOR = " - "  # the Montreal Forced Aligner names a speaker's tier `anna - phones`
PHONE_TIER_NAMES = "phones", "phone"
WORD_TIER_NAMES = "words", "word"
MAX_INTERVAL_OVERLAP_SECONDS = 1e-6
MAX_NEIGHBOR_GAP_SECONDS = 0.001


class Token(NamedTuple):
    """A labelled interval of a recording. Unknown text fields are empty.

    `overlap` is the fraction of the token during which another speaker's tier has speech. `joined_labels` are the
    labels of other tiers at the token's midpoint.
    """

    key: str
    recording: str
    start: float
    end: float
    label: str = ""
    speaker: str = ""
    previous: str = ""
    following: str = ""
    word: str = ""
    overlap: float = math.nan
    joined_labels: tuple[str, ...] = ()


def match_textgrids(source: PathOrStdio, recordings: Collection[str]) -> tuple[dict[str, str], list[str]]:
    """Recording -> TextGrid path, and the paths that match no recording.

    Names match if they are equal, or else if one is a path suffix of the other: `anna/one` and `corpus/anna/one`.
    """
    if not Path(source).is_dir():
        files = [(normalize_key(Path(source).stem), str(source))]
        if len(recordings) == 1:
            return dict.fromkeys(recordings, str(source)), []
    elif not (files := find_files(source, (".textgrid",))):
        raise InputError(f"{source} contains no .TextGrid files. Check the directory.")
    names = set(recordings)
    unmatched_names = names - {name for name, _ in files}
    names_by_suffix: dict[str, list[str]] = {}
    for recording in sorted(unmatched_names):
        for suffix in _list_path_suffixes(recording):
            names_by_suffix.setdefault(suffix, []).append(recording)
    pairs, unmatched_paths = [], []
    for name, path in files:
        matches = [name] if name in names else match_path_suffix(path, unmatched_names) or names_by_suffix.get(name, [])
        if len(matches) > 1:
            raise InputError(
                f"{path} matches the recordings {format_truncated_list(matches)}. "
                "Give its directory the name of its recording's directory."
            )
        pairs += [(recording, path) for recording in matches]
        unmatched_paths += [] if matches else [path]
    if duplicates := find_duplicates(recording for recording, _ in pairs):
        paths = format_truncated_list(path for recording, path in pairs if recording == duplicates[0])
        raise InputError(f"The TextGrids {paths} all match the recording {duplicates[0]!r}. Keep one of them.")
    return dict(pairs), unmatched_paths


def match_path_suffix(path: PathOrStdio, recordings: Container[str]) -> list[str]:
    """The longest of `recordings` that is a suffix of `path`, if any: `anna/one` for `/data/anna/one.wav`."""
    absolute_path = unicodedata.normalize("NFC", str(Path(path).absolute().with_suffix("")))
    return [suffix for suffix in _list_path_suffixes(absolute_path) if suffix in recordings][:1]


def read_textgrid_tokens(
    path: str, recording: str, tier_name: str | None, word_tier: str | None = None, join_tiers: Sequence[str] = ()
) -> Iterator[Token]:
    """The labelled intervals or points of the tier `tier_name` of every speaker."""
    tiers = read_textgrid(path)
    word_tiers = select_tiers(tiers, word_tier, path) if word_tier else _find_named_tiers(tiers, *WORD_TIER_NAMES)
    context_tiers = [word_tiers, *(select_tiers(tiers, name, path) for name in join_tiers)]
    for tier in select_tiers(tiers, tier_name, path):
        _validate_interval_order(tier, path)
        speaker, intervals = get_tier_speaker(tier), tier.intervals
        words, *joined = (_create_label_lookup(find_speaker_tier(candidates, tier)) for candidates in context_tiers)
        # Some aligners omit pauses, where Praat writes an unlabelled interval.
        is_adjacent = [tier.is_point_tier or b.start - a.end < MAX_NEIGHBOR_GAP_SECONDS for a, b in pairwise(intervals)]
        overlaps = _compute_overlaps(tier, tiers)
        for index, (key, interval) in enumerate(map_keys_to_intervals(tier, recording).items()):
            if interval.label:
                previous = intervals[index - 1].label if index and is_adjacent[index - 1] else ""
                following = intervals[index + 1].label if index < len(is_adjacent) and is_adjacent[index] else ""
                labels = tuple([lookup(interval) for lookup in joined])
                yield Token(
                    key, recording, *interval, speaker, previous, following, words(interval), overlaps[index], labels
                )


def read_textgrid_labels(path: str, recording: str, label_tier: str | None) -> dict[str, str]:
    """Key -> label for the intervals of all tiers. With `label_tier`, the label of that tier at their midpoints."""
    tiers = read_textgrid(path)
    labels: dict[str, str] = {}
    label_tiers = select_tiers(tiers, label_tier, path) if label_tier else tiers
    for tier in tiers:
        intervals = map_keys_to_intervals(tier, recording).items()
        if any(tier is candidate for candidate in label_tiers):
            labels |= {key: interval.label for key, interval in intervals}
        else:
            lookup = _create_label_lookup(find_speaker_tier(label_tiers, tier))
            labels |= {key: lookup(interval) for key, interval in intervals}
    return labels


def read_tier_speakers(path: str) -> list[str]:
    """The distinct speakers that the tiers name, in tier order."""
    return list(dict.fromkeys(filter(None, map(get_tier_speaker, read_textgrid(path)))))


def map_keys_to_intervals(tier: Tier, recording: str) -> dict[str, Interval]:
    intervals, start_ms = {}, -1
    for interval in tier.intervals:
        start_ms = max(start_ms + 1, round(min(max(interval.start, 0), 1e9) * 1000))
        intervals[f"{recording}_{tier.number}_{start_ms:07d}"] = interval
    return intervals


def parse_key_recording(key: str) -> str | None:
    """The recording in a token key, or None if `key` does not have that format."""
    match = re.fullmatch(r"(.+)_\d+_\d{7,}", key)
    return match[1] if match else None


def select_tiers(tiers: Sequence[Tier], name: str | None, path: str) -> list[Tier]:
    """The tier with that name or number, or one per speaker. The default is `phones`, or the only interval tier."""
    names = [tier.name for tier in tiers]
    if name is None:
        candidates = [tier for tier in tiers if not tier.is_point_tier] or list(tiers)
        if not (selected := _find_named_tiers(tiers, *PHONE_TIER_NAMES) or (candidates * (len(candidates) == 1))):
            raise InputError(f"{path} has the tiers {format_truncated_list(names, 20)}. Choose one with --tier.")
    elif not (selected := _find_named_tiers(tiers, name) or [tier for tier in tiers if str(tier.number) == name]):
        raise InputError(
            f"{path} has no tier {name!r}; it has {format_truncated_list(names, 20)}.{suggest_closest(name, names)}"
        )
    if find_duplicates(map(get_tier_speaker, selected)):
        numbers = " and ".join(str(tier.number) for tier in selected)
        raise InputError(f"The tiers {numbers} of {path} all match {selected[0].name!r}. Choose one by its number.")
    return selected


def find_speaker_tier(candidates: Sequence[Tier], tier: Tier) -> Tier | None:
    """The candidate with the speaker of `tier`, or else one with no speaker."""
    speakers = get_tier_speaker(tier), ""
    return next((other for speaker in speakers for other in candidates if get_tier_speaker(other) == speaker), None)


def get_tier_speaker(tier: Tier) -> str:
    return tier.name.rpartition(SPEAKER_SEPARATOR)[0]


def _create_label_lookup(tier: Tier | None) -> Callable[[Interval], str]:
    """A function that gives the label of `tier` at an interval's midpoint, or the labels of its points within it."""
    intervals = tier.intervals if tier else []
    starts = list(map(attrgetter("start"), intervals))

    def get_midpoint_label(interval: Interval) -> str:
        midpoint = (interval.start + interval.end) / 2
        index = bisect_right(starts, midpoint) - 1
        return intervals[index].label if index >= 0 and midpoint <= intervals[index].end else ""

    def get_point_labels(interval: Interval) -> str:
        first = bisect_right(starts, interval.start - 1e-9 * (interval.start == interval.end))
        return " ".join(point.label for point in intervals[first : bisect_right(starts, interval.end)])

    return get_point_labels if tier and tier.is_point_tier else get_midpoint_label


def _compute_overlaps(tier: Tier, tiers: Sequence[Tier]) -> list[float]:
    """The fraction of each interval of `tier` during which another speaker has speech.

    A speaker's speech is that of their phone tier, else of their word tier, else of all their interval tiers.
    """
    speech: list[Interval] = []
    for speaker in {get_tier_speaker(other) for other in tiers} - {get_tier_speaker(tier), ""}:
        own = [other for other in tiers if get_tier_speaker(other) == speaker and not other.is_point_tier]
        for other in _find_named_tiers(own, *PHONE_TIER_NAMES) or _find_named_tiers(own, *WORD_TIER_NAMES) or own:
            speech += [interval for interval in other.intervals if not is_non_speech(interval.label)]
    if not speech or not tier.intervals or not get_tier_speaker(tier):
        return [0.0] * len(tier.intervals)
    # The cumulative duration of the union of `speech` is piecewise linear in time.
    speech_starts, speech_ends = np.array([interval[:2] for interval in sorted(speech)]).T
    speech_ends = np.maximum.accumulate(speech_ends)
    speech_starts[1:] = np.maximum(speech_starts[1:], speech_ends[:-1])
    cumulative = np.repeat(np.append(0, np.cumsum(speech_ends - speech_starts)), 2)[1:-1]
    starts, ends = np.array([interval[:2] for interval in tier.intervals]).T
    ends = np.maximum(ends, starts + 1e-4)  # a point overlaps fully or not at all
    before, after = np.interp([starts, ends], np.column_stack([speech_starts, speech_ends]).ravel(), cumulative)
    return ((after - before) / (ends - starts)).round(4).clip(0, 1).tolist()


def _validate_interval_order(tier: Tier, path: str) -> None:
    invalid = [interval for interval in tier.intervals if interval.end < interval.start]
    invalid += [b for a, b in pairwise(tier.intervals) if b.start < a.end - MAX_INTERVAL_OVERLAP_SECONDS]
    if invalid:
        raise InputError(
            f"In tier {tier.name!r} of {path}, the interval from {invalid[0].start:g} to {invalid[0].end:g} s has a "
            "negative duration or overlaps another. Correct its times."
        )


def _find_named_tiers(tiers: Sequence[Tier], *names: str) -> list[Tier]:
    """The tiers that have one of `names`, in any letter case, with or without a speaker prefix."""
    folded = {name.casefold() for name in names}
    return [tier for tier in tiers if {(name := tier.name.casefold()), name.split(SPEAKER_SEPARATOR)[-1]} & folded]


def _list_path_suffixes(name: str) -> list[str]:
    parts = name.split("/")
    return ["/".join(parts[index:]) for index in range(1, len(parts))]
