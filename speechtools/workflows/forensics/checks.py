"""The conditions under which a reference population supports a case."""

from collections.abc import Callable, Iterable, Mapping, Sequence
from typing import NamedTuple

import numpy as np

from speechtools.arrays import Floats
from speechtools.errors import InputError, format_truncated_list
from speechtools.frontend.waveform.matching import MIN_COPY_CORRELATION, FingerprintMatcher
from speechtools.workflows.extraction.embeddings import GRID
from speechtools.workflows.forensics.measurement import MeasuredRecording, SpeechMeasurements

MIN_REFERENCE_SPEAKERS = 8
NO_SPEECH = "no speech was detected"
RANGE_PERCENTILES = 5, 95


class RangeCheck(NamedTuple):
    """A case may exceed the reference's range between RANGE_PERCENTILES by `factor`. NaN is not checked."""

    quantity: str
    unit: str
    measure: Callable[[SpeechMeasurements], float]
    factor: float


def _compute_median_f0(speech: SpeechMeasurements) -> float:
    return float(np.median(speech.voiced_tracks_hz[:, 0])) if len(speech.voiced_tracks_hz) else np.nan


RANGE_CHECKS = (
    RangeCheck("speech duration", "s", lambda speech: speech.speech_duration_s, 2.0),
    RangeCheck("bandwidth", "Hz", lambda speech: speech.bandwidth_hz, 1.25),
    RangeCheck("voiced duration", "s", lambda speech: len(speech.voiced_tracks_hz) * GRID.step, 2.5),
    RangeCheck("median F0", "Hz", _compute_median_f0, 1.35),
)


def require_reference_speakers(speakers: Sequence[str], qualification: str) -> None:
    if len(speakers) < MIN_REFERENCE_SPEAKERS:
        raise InputError(
            f"There are too few reference speakers: {len(speakers)} {qualification} in both --reference-known and "
            f"--reference-questioned. Give at least {MIN_REFERENCE_SPEAKERS}, each in a directory of the same name."
        )


def require_case_speakers_absent(case_speakers: Iterable[str], reference_speakers: Iterable[str]) -> None:
    if shared := sorted(set(case_speakers) & set(reference_speakers)):
        raise InputError(
            f"The case speakers {format_truncated_list(shared)} are also in the reference. Remove them from it or, if "
            "they are other people, rename them."
        )


def require_distinct_audio(
    known: Sequence[MeasuredRecording],
    questioned: Sequence[MeasuredRecording],
    reference_known: Sequence[MeasuredRecording],
    reference_questioned: Sequence[MeasuredRecording],
) -> None:
    """Audio that occurs in two roles would be compared with itself."""
    matchers = {id(r): FingerprintMatcher(r.speech.fingerprint) for r in (*known, *questioned)}

    def require_distinct(first: MeasuredRecording, others: Iterable[MeasuredRecording], role: str, remedy: str) -> None:
        matcher = FingerprintMatcher(first.speech.fingerprint)
        for other in others:
            is_same_file = first.sha256 == other.sha256
            other_matcher = matchers.get(id(other)) or FingerprintMatcher(other.speech.fingerprint)
            if is_same_file or matcher.compute_correlation(other_matcher) > MIN_COPY_CORRELATION:
                form = "" if is_same_file else " (a copy or an excerpt)"
                raise InputError(f"The recording {other.key!r} is also {role} {first.key!r}{form}. {remedy}.")

    for recording in *reference_known, *reference_questioned:
        require_distinct(
            recording, [*known, *questioned], "in the reference as", "Remove its speaker from the reference"
        )
    remedy = "Give recordings from different sessions"
    for recording in known:
        require_distinct(recording, questioned, "given as the known recording", remedy)
    for recording in reference_known:
        same_speaker = (other for other in reference_questioned if other.speaker == recording.speaker)
        require_distinct(recording, same_speaker, "in --reference-known as", remedy)


def compute_reference_ranges(reference: Sequence[SpeechMeasurements]) -> dict[RangeCheck, Floats]:
    """The RANGE_PERCENTILES of each quantity that `reference` has a value of."""
    return {
        check: np.percentile(values, RANGE_PERCENTILES)
        for check in RANGE_CHECKS
        if (values := [value for value in map(check.measure, reference) if not np.isnan(value)])
    }


def find_unsupported_cause(item: SpeechMeasurements, ranges: Mapping[RangeCheck, Floats]) -> str | None:
    """Why a reference of the same condition, with `ranges`, supports no ratio for `item`; None if it does."""
    if not len(item.features):
        return NO_SPEECH
    for (quantity, unit, measure, factor), (low, high) in ranges.items():
        value = measure(item)
        if not np.isnan(value) and not low / factor <= value <= high * factor:
            return f"its {quantity} of {value:.4g} {unit} is outside the reference's {low:.4g} to {high:.4g} {unit}"
    return None
