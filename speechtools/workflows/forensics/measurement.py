"""The measurements of each recording that the comparison systems and the checks need."""

import hashlib
from collections.abc import Sequence
from dataclasses import dataclass, replace
from itertools import groupby
from typing import Any, NamedTuple

import numpy as np

from speechtools.arrays import Floats, Integers
from speechtools.errors import InputError, format_truncated_list
from speechtools.frontend.formants.spectra import compute_spectra
from speechtools.frontend.transforms.deltas import append_deltas, find_gaps
from speechtools.frontend.vad.pauses import find_active_speech
from speechtools.frontend.waveform.matching import compute_fingerprint
from speechtools.frontend.waveform.telephone import TELEPHONE_RATE_HZ, simulate_telephone
from speechtools.io.tables.kaldi_lists import Segment
from speechtools.workflows.corpus.sources import Corpus, Recording
from speechtools.workflows.corpus.waveforms import Waveform, map_waveforms
from speechtools.workflows.extraction import in_memory
from speechtools.workflows.extraction.embeddings import (
    CHUNK_S,
    GRID,
    MIN_SPEECH_S,
    Embedder,
    SpeechEmbedding,
    find_speech_frames,
    pool_chunks,
)
from speechtools.workflows.forensics.cache import ArrayCache

MAX_MERGED_GAP_S = 0.05
MAX_BANDWIDTH_HZ = 7600.0  # No system uses higher frequencies.


class SpeechMeasurements(NamedTuple):
    """`features` is one embedding [1, dimension], or the GMM's speech frames. It has no rows without speech."""

    rate: int
    speech_duration_s: float
    bandwidth_hz: float
    features: Floats
    voiced_tracks_hz: Floats  # [frames, F0 to F3]
    fingerprint: Floats


@dataclass(frozen=True)
class MeasuredRecording:
    key: str
    speaker: str
    sha256: str
    segments: tuple[Segment, ...]
    channel_number: int | None
    cache_key: object
    speech: SpeechMeasurements


@dataclass(frozen=True)
class Measurer:
    """Without an `embedder`, the features are those of the bundled UBM."""

    embedder: Embedder | None
    jobs: int | None

    def measure_corpus(
        self, corpus: Corpus, speakers: Sequence[str], cache: ArrayCache | None, *, telephone: bool = False
    ) -> list[MeasuredRecording]:
        """`speakers` has one name for each recording. With `telephone`, the features include a simulated call."""
        corpus = _merge_speaker_turns(corpus)
        hashes = {recording.name: _compute_file_hash(recording) for recording in corpus.recordings}
        model = self.embedder and (self.embedder.network.sha256, self.embedder.front_end)
        cache_keys = {
            r.name: (hashes[r.name], [segment[2:] for segment in r.segments], corpus.channel, model, telephone)
            for r in corpus.recordings
        }
        entries = {name: cache and cache.load(key) for name, key in cache_keys.items()}
        measured = {name: _load_measurements(entry) for name, entry in entries.items() if entry}
        if pending := [recording for recording in corpus.recordings if recording.name not in measured]:
            results = map_waveforms(
                replace(corpus, recordings=pending),
                lambda waveform: self._measure_waveform(waveform, telephone=telephone),
                jobs=self.jobs,
                skipped={},
                chunk_seconds=CHUNK_S,
            )
            for name, utterances in groupby(results, lambda utterance: utterance.recording):
                measured[name] = self.pool_measurements([chunk for u in utterances for chunk in u.results])
                if cache:
                    cache.store(cache_keys[name], measured[name]._asdict())
        return [
            MeasuredRecording(
                r.name,
                speaker,
                hashes[r.name],
                r.cuts,
                _get_channel_number(r, corpus),
                cache_keys[r.name],
                measured[r.name],
            )
            for r, speaker in zip(corpus.recordings, speakers, strict=True)
        ]

    def pool_measurements(self, parts: Sequence[SpeechMeasurements]) -> SpeechMeasurements:
        """Several chunks or recordings as one. The bandwidth is the median over their speech."""
        by_bandwidth = sorted(parts, key=lambda part: part.bandwidth_hz)
        durations_s = np.cumsum([part.speech_duration_s for part in by_bandwidth])
        median = by_bandwidth[np.searchsorted(durations_s, durations_s[-1] / 2)]
        features = np.concatenate([part.features for part in parts])
        if self.embedder and len(features):
            chunks = [SpeechEmbedding(part.features[0], part.speech_duration_s) for part in parts if len(part.features)]
            features = pool_chunks(chunks).vector[None].astype(np.float32)
        return median._replace(
            speech_duration_s=float(durations_s[-1]),
            features=features,
            voiced_tracks_hz=np.concatenate([part.voiced_tracks_hz for part in parts]),
            fingerprint=np.concatenate([part.fingerprint for part in parts]),
        )

    def _measure_waveform(self, waveform: Waveform, *, telephone: bool) -> SpeechMeasurements:
        samples, rate = waveform.samples, waveform.rate
        cepstra, is_speech = _extract_cepstra(samples, rate), find_speech_frames(waveform)
        times = GRID.compute_times(np.flatnonzero(is_speech))
        fingerprint = compute_fingerprint(cepstra, is_speech)
        if len(times) * GRID.step < MIN_SPEECH_S:
            column_count = self.embedder.network.dimension if self.embedder else 2 * (cepstra.shape[1] - 1)
            features, tracks_hz = np.empty((0, column_count), np.float32), np.empty((0, 4), np.float32)
            return SpeechMeasurements(rate, 0.0, 0.0, features, tracks_hz, fingerprint)
        if self.embedder:
            features = (
                self.embedder.embed_speech(samples, rate, is_speech, telephone=telephone)
                .vector[None]
                .astype(np.float32)
            )
        else:
            if telephone:
                cepstra = _extract_cepstra(simulate_telephone(samples, rate), TELEPHONE_RATE_HZ)
            frame_count = min(len(cepstra), len(is_speech))
            is_active = find_active_speech(is_speech[:frame_count], cepstra[:frame_count, -1].copy())
            features = _compute_ubm_features(cepstra[:, :-1], np.flatnonzero(is_active))
        f0, formants = in_memory.get_f0(samples, rate)["f0"], in_memory.track_formants(samples, rate)
        tracks_hz = np.column_stack([f0, formants["F1"], formants["F2"], formants["F3"]])[is_speech & (f0 > 0)]
        bandwidth_hz = compute_spectra(
            samples, rate, times, step=GRID.step, max_frequency_hz=MAX_BANDWIDTH_HZ, window=0.025, window_power=1
        ).band_edge_hz
        return SpeechMeasurements(rate, len(times) * GRID.step, bandwidth_hz, features, tracks_hz, fingerprint)


def _extract_cepstra(samples: Floats, rate: int) -> Floats:
    return in_memory.extract_mfcc(samples, rate, "speaker", rate=TELEPHONE_RATE_HZ).frames


def _compute_ubm_features(cepstra: Floats, speech_rows: Integers) -> Floats:
    gaps = find_gaps(np.arange(len(cepstra)), np.array([0, len(cepstra)]))
    frames = append_deltas(cepstra, cepstra, gaps, order=1, window=2)[speech_rows]
    return frames - frames.mean(axis=0)


def _load_measurements(entry: dict[str, Any]) -> SpeechMeasurements:
    return SpeechMeasurements(**{name: array if array.ndim else array.item() for name, array in entry.items()})


def _get_channel_number(recording: Recording, corpus: Corpus) -> int | None:
    """The channel that the user selected, from 1."""
    index = recording.segments[0].channel
    return index + 1 if index is not None else corpus.channel if isinstance(corpus.channel, int) else None


def _compute_file_hash(recording: Recording) -> str:
    with recording.open_file() as file:
        file.seek(0)
        return hashlib.file_digest(file, "sha256").hexdigest()  # type: ignore[call-overload]


def _merge_speaker_turns(corpus: Corpus) -> Corpus:
    """Join adjacent or overlapping segments, so that a tier of words or phones gives whole turns."""
    recordings = []
    for recording in corpus.recordings:
        tier_speakers = {corpus.tier_speakers.get(segment.key, "") for segment in recording.cuts}
        if len(tier_speakers) > 1 or len({segment.channel for segment in recording.cuts}) > 1:
            parties = (
                f"the speakers {format_truncated_list(sorted(tier_speakers))}"
                if len(tier_speakers) > 1
                else "several channels"
            )
            raise InputError(
                f"The segments of {recording.name!r} cover {parties}. Select one speaker by the full name of a tier, "
                "or list only that speaker's segments."
            )
        turns: list[Segment] = []
        for segment in sorted(recording.cuts, key=lambda segment: segment.start):
            if turns and segment.start <= turns[-1].end + MAX_MERGED_GAP_S:
                turns[-1] = turns[-1]._replace(end=max(segment.end, turns[-1].end))
            else:
                turns.append(segment)
        recordings.append(recording._replace(cuts=tuple(turns)))
    return replace(corpus, recordings=recordings)
