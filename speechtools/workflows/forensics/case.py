"""From the four sets of recordings to a measured and checked case."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from speechtools.errors import InputError, format_truncated_list
from speechtools.frontend.waveform.telephone import TELEPHONE_RATE_HZ
from speechtools.io.filesystem.atomic_file import PathOrStdio
from speechtools.io.tables.kaldi_lists import map_keys_to_speakers
from speechtools.workflows.corpus.sources import Corpus
from speechtools.workflows.forensics import checks
from speechtools.workflows.forensics.cache import ArrayCache
from speechtools.workflows.forensics.measurement import MeasuredRecording, Measurer, SpeechMeasurements
from speechtools.workflows.forensics.systems import CASE_SPEAKER, Condition
from speechtools.workflows.progress import logger

MAX_NARROWBAND_HZ = 0.55 * TELEPHONE_RATE_HZ


class RecordingSets[Item](NamedTuple):
    known: Item
    questioned: Item
    reference_known: Item
    reference_questioned: Item


@dataclass(frozen=True)
class CaseSide:
    """The known speakers or the questioned recordings.

    `causes` maps the name of each case item to why it has no ratio, or to None. Those with None end `condition`.
    """

    condition: Condition
    causes: Mapping[str, str | None]

    @property
    def supported_names(self) -> list[str]:
        return [name for name, cause in self.causes.items() if cause is None]


@dataclass(frozen=True)
class Case:
    recordings: RecordingSets[list[MeasuredRecording]]
    reference_speakers: list[str]
    known: CaseSide
    questioned: CaseSide
    simulates_telephone: bool


def map_recordings_to_speakers(corpora: RecordingSets[Corpus], utt2spk: PathOrStdio | None) -> RecordingSets[list[str]]:
    """The speaker of each recording. This checks what can be checked before any audio is decoded."""

    def find_speakers(corpus: Corpus) -> list[str]:
        keys = [recording.name for recording in corpus.recordings]
        is_flat = utt2spk is None and not any("/" in key for key in keys)
        return keys if is_flat else list(map_keys_to_speakers(keys, utt2spk).values())

    questioned = [recording.name.partition("/")[0] for recording in corpora.questioned.recordings]
    speakers = RecordingSets(find_speakers(corpora.known), questioned, *map(find_speakers, corpora[2:]))
    checks.require_reference_speakers(sorted({*speakers.reference_known} & {*speakers.reference_questioned}), "are")
    checks.require_case_speakers_absent(
        speakers.known + questioned, speakers.reference_known + speakers.reference_questioned
    )
    return speakers


def measure_case(
    corpora: RecordingSets[Corpus], speakers: RecordingSets[list[str]], measurer: Measurer, cache: ArrayCache
) -> Case:
    questioned = measurer.measure_corpus(corpora.questioned, speakers.questioned, None)
    reference_questioned = measurer.measure_corpus(corpora.reference_questioned, speakers.reference_questioned, cache)
    bandwidths_hz = [r.speech.bandwidth_hz for r in reference_questioned if r.speech.bandwidth_hz]
    bandwidth_hz = float(np.median(bandwidths_hz or 0))
    telephone = bandwidth_hz < MAX_NARROWBAND_HZ < _find_median_rate(corpora.reference_known) / 2
    recordings = RecordingSets(
        measurer.measure_corpus(corpora.known, speakers.known, None, telephone=telephone),
        questioned,
        measurer.measure_corpus(corpora.reference_known, speakers.reference_known, cache, telephone=telephone),
        reference_questioned,
    )
    checks.require_distinct_audio(*recordings)

    known_speakers = _pool_by_speaker(recordings.reference_known, measurer)
    usable = [r for r in reference_questioned if len(r.speech.features)]
    names = sorted({name for name, item in known_speakers.items() if len(item.features)} & {r.speaker for r in usable})
    checks.require_reference_speakers(names, "have speech")
    if ignored := sorted({*speakers.reference_known, *speakers.reference_questioned} - {*names}):
        logger.warning(
            f"The reference speakers {format_truncated_list(ignored)} lack speech in one condition, and are ignored."
        )
    indices = {name: index for index, name in enumerate(names)}
    known_side = _build_side(
        [(indices[name], known_speakers[name]) for name in names], _pool_by_speaker(recordings.known, measurer), "known"
    )
    questioned_side = _build_side(
        [(indices[r.speaker], r.speech) for r in usable if r.speaker in indices],
        {r.key: r.speech for r in questioned},
        "questioned",
    )
    return Case(recordings, names, known_side, questioned_side, telephone)


def _find_median_rate(corpus: Corpus) -> float:
    rates = []
    for recording in corpus.recordings:
        with recording.open() as audio:
            rates.append(audio.rate)
    return float(np.median(rates))


def _pool_by_speaker(recordings: Sequence[MeasuredRecording], measurer: Measurer) -> dict[str, SpeechMeasurements]:
    parts: dict[str, list[SpeechMeasurements]] = {}
    for recording in recordings:
        parts.setdefault(recording.speaker, []).append(recording.speech)
    return {speaker: measurer.pool_measurements(speaker_parts) for speaker, speaker_parts in parts.items()}


def _build_side(
    reference: Sequence[tuple[int, SpeechMeasurements]], case_items: Mapping[str, SpeechMeasurements], role: str
) -> CaseSide:
    """An unsupported item gets NA. If every item has speech and none is supported, the case is refused."""
    speakers, items = map(list, zip(*reference, strict=True))
    ranges = checks.compute_reference_ranges(items)
    causes = {name: checks.find_unsupported_cause(item, ranges) for name, item in case_items.items()}
    if not {None, checks.NO_SPEECH} & set(causes.values()):
        name, cause = next(iter(causes.items()))
        raise InputError(
            f"The reference does not support the {role} speech {name!r}: {cause}. Give --reference-{role} recordings "
            f"like it, or select a part of it with --{role}-segments."
        )
    for name, cause in causes.items():
        if cause:
            logger.warning(f"The {role} speech {name!r} gets NA: {cause}.")
    supported = [case_items[name] for name, cause in causes.items() if cause is None]
    return CaseSide(Condition(items + supported, np.array(speakers + [CASE_SPEAKER] * len(supported))), causes)
