"""The map over each utterance's waveform, for analyses whose results are not frames on the time grid."""

import math
from collections.abc import Callable, Iterable, Iterator, Sequence
from typing import NamedTuple

import numpy as np

from speechtools.arrays import Floats
from speechtools.io.audio.decoder import AudioDecoder
from speechtools.io.tables.kaldi_lists import Segment
from speechtools.workflows.corpus.channels import assign_channels, read_mono_blocks
from speechtools.workflows.corpus.chunks import check_segment_bounds
from speechtools.workflows.corpus.mapping import divide_jobs, map_recordings
from speechtools.workflows.corpus.sources import Corpus, Recording
from speechtools.workflows.parallel import parallel_map


class Waveform(NamedTuple):
    """An utterance, or one chunk of a long one. `samples` are float32 with full scale at 1, and may be empty."""

    key: str
    source_name: str  # the file, for messages
    samples: Floats
    rate: int
    first_sample: int  # the index of samples[0] in the recording


class UtteranceResults[Result](NamedTuple):
    key: str
    recording: str
    results: list[Result]  # one for each chunk, in time order; at least one


def map_waveforms[Result](
    corpus: Corpus,
    function: Callable[[Waveform], Result],
    *,
    jobs: int | None,
    skipped: dict[str, str],
    chunk_seconds: float = 60.0,
    fork: bool = False,
) -> Iterator[UtteranceResults[Result]]:
    """Apply `function` to each utterance, in order of recording and key, with --segments, --channel and --skip-bad.

    To bound memory, an utterance longer than 1.5 `chunk_seconds` is split into adjacent chunks of `chunk_seconds`, and
    the last takes the remainder. `skipped` and `fork` are those of `map_recording_batches`.
    """
    recording_jobs, chunk_jobs = divide_jobs(corpus, jobs)

    def process_waveform(waveform: Waveform) -> tuple[str, Result]:
        return waveform.key, function(waveform)

    def process_recording(recording: Recording, audio: AudioDecoder) -> list[UtteranceResults[Result]]:
        results: dict[str, list[Result]] = {segment.key: [] for segment in recording.segments}
        channels = assign_channels(audio, recording.segments, corpus.channel, corpus.tier_speakers)
        for channel in sorted(set(channels)):
            segments = [s for s, index in zip(recording.segments, channels, strict=True) if index == channel]
            waveforms = _cut_waveforms(audio, read_mono_blocks(audio, channel), segments, chunk_seconds)
            for key, result in parallel_map(process_waveform, waveforms, chunk_jobs, fork=fork):
                results[key].append(result)
        return [UtteranceResults(key, recording.name, chunk_results) for key, chunk_results in results.items()]

    for utterances in map_recordings(corpus, process_recording, jobs=recording_jobs, skipped=skipped, fork=fork):
        yield from utterances


def _cut_waveforms(
    audio: AudioDecoder, blocks: Iterable[Floats], segments: Sequence[Segment], chunk_seconds: float
) -> Iterator[Waveform]:
    """One pass over `blocks`, which keeps only the samples that unfinished segments still need."""
    rate, chunk_length = audio.rate, max(1, round(chunk_seconds * audio.rate))
    waiting = sorted(segments, key=lambda segment: segment.start, reverse=True)
    positions: dict[Segment, int] = {}  # the next sample of each segment that has started
    buffer, buffer_start = np.empty(0, np.float32), 0

    def cut_available(*, is_last: bool) -> Iterator[Waveform]:
        buffer_stop = buffer_start + len(buffer)
        while waiting and (is_last or round(waiting[-1].start * rate) <= buffer_stop):
            segment = waiting.pop()
            positions[segment] = round(segment.start * rate)
        for segment in list(positions):
            is_complete = is_last or segment.end * rate <= buffer_stop
            stop = buffer_stop if segment.end == math.inf else min(buffer_stop, round(segment.end * rate))
            while segment in positions and ((is_long := stop - positions[segment] > 1.5 * chunk_length) or is_complete):
                start = positions.pop(segment)
                if is_long:
                    positions[segment] = start + chunk_length
                samples = buffer[start - buffer_start : positions.get(segment, stop) - buffer_start]
                yield Waveform(segment.key, audio.name, samples.copy(), rate, start)

    for block in blocks:
        buffer = np.concatenate([buffer, block])
        yield from cut_available(is_last=False)
        needed_start = min(positions.values(), default=buffer_start + len(buffer))
        buffer, buffer_start = buffer[needed_start - buffer_start :], needed_start
    for segment in segments:
        check_segment_bounds(segment, (buffer_start + len(buffer)) / rate, audio.name)
    yield from cut_available(is_last=True)
