"""The record of which part of a corpus an archive holds, and the check that a model was built on the same frames."""

import logging
import re
import shlex
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any

from speechtools.errors import InputError

INPUT_FILTERS_KEY = "frames"
"""In a signature step whose result depends on neighboring rows, the commands that had dropped frames before it.

The key is absent if there were none, and its value is None if they are unknown.
"""


@dataclass(frozen=True, order=True)
class FrameFilter:
    """A command that dropped frames. `detector` names the speech detector of `select --speech`."""

    command: str
    detector: str = ""

    @classmethod
    def from_detector(cls, detector: str) -> FrameFilter:
        return cls("select --speech", detector)

    @classmethod
    def from_condition(cls, condition: str) -> FrameFilter:
        """Whitespace is normalized, so that `f0 > 0` and `f0>0` are one filter."""
        compact = re.sub(r" ?([^\w ]) ?", r"\1", " ".join(condition.split()))
        return cls(f"select --where {shlex.quote(compact)}")


DROP_EDGES_FILTER = FrameFilter("add-deltas --drop-edges")


@dataclass(frozen=True)
class Selection:
    """`frame_filters` is a sorted set. The other fields record the use of these options:

    `is_subset`, select --match or --keys; `is_segmented`, an extractor's --segments; `channel`, its --channel.
    `has_unknown_filters` marks imported features whose frames may have been filtered before they were exported.
    `has_mixed_channels` marks a combination of archives whose `channel` differed.
    """

    frame_filters: tuple[FrameFilter, ...] = ()
    is_subset: bool = False
    is_segmented: bool = False
    channel: int | None = None
    has_unknown_filters: bool = False
    has_mixed_channels: bool = False

    @classmethod
    def from_dict(cls, fields: Mapping[str, Any]) -> Selection:
        """The inverse of `dataclasses.asdict`."""
        frame_filters = tuple(FrameFilter(**frame_filter) for frame_filter in fields["frame_filters"])
        return replace(cls(**fields), frame_filters=frame_filters)

    @property
    def may_lack_utterances(self) -> bool:
        return self.is_subset or self.is_segmented

    @property
    def may_lack_frames(self) -> bool:
        return self.is_segmented or bool(self.frame_filters)

    @property
    def filter_commands(self) -> list[str]:
        return sorted({frame_filter.command for frame_filter in self.frame_filters})

    def add_filters(self, *frame_filters: FrameFilter) -> Selection:
        return replace(self, frame_filters=tuple(sorted({*self.frame_filters, *frame_filters})))

    def to_signature(self) -> dict[str, Any]:
        """What a command whose result depends on neighboring rows adds to its signature step."""
        if self.has_unknown_filters:
            return {INPUT_FILTERS_KEY: None}
        return {INPUT_FILTERS_KEY: self.filter_commands} if self.frame_filters else {}


def intersect_selections(selections: Sequence[Selection]) -> Selection:
    """The selection of archives that are joined by frame: each one's filters apply to all."""
    channels = {selection.channel for selection in selections}
    return Selection(
        is_subset=any(selection.is_subset for selection in selections),
        is_segmented=any(selection.is_segmented for selection in selections),
        channel=selections[0].channel if len(channels) == 1 else None,
        has_mixed_channels=len(channels) > 1 or any(selection.has_mixed_channels for selection in selections),
        has_unknown_filters=any(selection.has_unknown_filters for selection in selections),
    ).add_filters(*(frame_filter for selection in selections for frame_filter in selection.frame_filters))


def merge_selections(selections: Sequence[Selection]) -> Selection:
    """The selection of archives that are concatenated. A filter that some lack is marked, and so matches neither."""
    shared_commands = set.intersection(*(set(selection.filter_commands) for selection in selections))
    combined = intersect_selections(selections)
    return replace(combined, frame_filters=()).add_filters(
        *(
            frame_filter
            if frame_filter.command in shared_commands
            else replace(frame_filter, command=f"{frame_filter.command} (on some utterances)")
            for frame_filter in combined.frame_filters
        )
    )


def require_same_filters(actual: Selection, source: str, expected: Selection, model_name: str) -> None:
    """Raise `InputError` unless the frames of `source` passed the same filters as those of the model."""
    if actual.has_unknown_filters or expected.has_unknown_filters:
        return
    if missing := [command for command in expected.filter_commands if command not in actual.filter_commands]:
        raise InputError(
            f"{model_name} was built on frames selected by `{missing[0]}`, but those of {source} were not. "
            "Select the frames of both alike."
        )
    if extra := [command for command in actual.filter_commands if command not in expected.filter_commands]:
        raise InputError(
            f"The frames of {source} were selected by `{extra[0]}`, but those of {model_name} were not. "
            "Select the frames of both alike."
        )


def warn_if_detectors_differ(actual: Selection, source: str, expected: Selection, model_name: str) -> None:
    """Two speech detectors agree on most frames, so the model stays usable."""
    actual_names, expected_names = (
        " and ".join(frame_filter.detector for frame_filter in selection.frame_filters if frame_filter.detector)
        for selection in (actual, expected)
    )
    if actual_names and expected_names and actual_names != expected_names:
        logging.getLogger("speechtools").warning(
            f"Speech in {source} was selected by the {actual_names} detector, but in {model_name} by the "
            f"{expected_names} detector. For the best accuracy, make both with the same one."
        )
