"""Running a frame analysis over a corpus."""

import math
import sys
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from functools import partial
from typing import NamedTuple, Self

import numpy as np

from speechtools.arrays import Floats
from speechtools.errors import InputError
from speechtools.features import BlockStream, Grid, Header, UtteranceBlock
from speechtools.io.audio.decoder import AudioDecoder
from speechtools.keys import get_tier_prefix
from speechtools.selection import Selection
from speechtools.workflows.corpus.channels import assign_channels, read_mono_blocks
from speechtools.workflows.corpus.chunks import (
    MAX_LAST_CHUNK_SECONDS,
    Analyzer,
    Chunk,
    check_segment_bounds,
    split_into_chunks,
)
from speechtools.workflows.corpus.mapping import BatchBuilder, divide_jobs, is_skippable, map_recording_batches
from speechtools.workflows.corpus.sources import Corpus, Recording
from speechtools.workflows.parallel import parallel_map

type AnalyzerFactory = Callable[[AudioDecoder, str], Analyzer]
"""(open recording, utterance key) -> analyzer. Utterances with the same channel and analyzer share one pass."""


MAX_QUEUED_SAMPLES = 1 << 18


@dataclass(frozen=True, eq=False)
class BatchAnalyzer:
    """An analyzer that raises no `InputError`, spends its time in kernels, and takes many short recordings at once.

    `analyze_batch(signals, rate, times, frame_counts)` concatenates each signal's frames at `times[:frame_count]`.
    """

    analyze_batch: Callable[[Sequence[Floats], int, Floats, Sequence[int]], Floats]

    @classmethod
    def from_analyzer(cls, analyzer: Analyzer) -> Self:
        """One call for each signal, without the overhead of chunks and segments."""

        def analyze_batch(signals: Sequence[Floats], rate: int, times: Floats, frame_counts: Sequence[int]) -> Floats:
            pairs = zip(signals, frame_counts, strict=True)
            return np.concatenate([analyzer(samples, rate, times[:frame_count]) for samples, frame_count in pairs])

        return cls(analyze_batch)

    def __call__(self, samples: Floats, rate: int, times: Floats) -> Floats:
        return self.analyze_batch([samples], rate, times, [len(times)])


class _SegmentFrames(NamedTuple):
    """A segment's range of frame indices, and its frames so far, in one part for each chunk."""

    key: str
    start: int
    stop: int
    parts: list[Floats]


def record_corpus_selection(header: Header, corpus: Corpus) -> Header:
    """Add the shard, segmentation, channel and tier speakers of `corpus` to `header`."""
    channel = corpus.channel if isinstance(corpus.channel, int) else None
    selection = Selection(is_segmented=bool(corpus.options.get("segments")), channel=channel)
    tier_speakers = {get_tier_prefix(key): speaker for key, speaker in corpus.tier_speakers.items()}
    return replace(header, shard=corpus.shard, selection=selection, tier_speakers=tier_speakers)


def extract_feature_blocks(
    corpus: Corpus, header: Header, get_analyzer: AnalyzerFactory, jobs: int | None, *, fork: bool = True
) -> BlockStream:
    recording_jobs, chunk_jobs = divide_jobs(corpus, jobs)

    def start_batch() -> BatchBuilder[UtteranceBlock]:
        builder = _BlockBuilder(corpus, header, get_analyzer, chunk_jobs)
        return BatchBuilder(builder.add, builder.finish)

    skipped: dict[str, str] = {}
    blocks = map_recording_batches(corpus, start_batch, jobs=recording_jobs, skipped=skipped, fork=fork)
    return BlockStream(record_corpus_selection(header, corpus), blocks, skipped)


def find_reference_recording(corpus: Corpus) -> tuple[str, int]:
    """The name and rate of the first readable recording, from which every shard derives the same settings."""
    errors = []
    for recording in corpus.all_recordings:
        try:
            with recording.open() as audio:
                for _ in audio.read_blocks() if corpus.skip_bad else ():  # raises for one that will be skipped
                    pass
                return audio.name, audio.rate
        except InputError as error:
            if not is_skippable(error):
                raise
            errors.append(error)
    raise errors[0]


class _BlockBuilder:
    """Analyzes consecutive recordings into one block, since a worker returns one array far faster than many."""

    def __init__(self, corpus: Corpus, header: Header, get_analyzer: AnalyzerFactory, jobs: int) -> None:
        self._corpus, self._grid, self._get_analyzer, self._jobs = corpus, header.grid, get_analyzer, jobs
        self._rows: list[tuple[str, str, int, int]] = []  # key, recording, first frame index and frame count
        self._parts: list[Floats] = [np.empty((0, len(header.columns)), np.float32)]
        self._queue: list[Floats] = []  # the signals of the last rows, which are still to be analyzed
        self._queue_analysis: tuple[BatchAnalyzer, int] | None = None  # with their rate
        self._queued_sample_count = 0

    def add(self, recording: Recording, audio: AudioDecoder) -> None:
        blocks = audio.preloaded_blocks
        if blocks and len(blocks) == audio.channels == 1 and not (recording.cuts or self._corpus.channel):
            analyzer = self._get_analyzer(audio, recording.name)
            if isinstance(analyzer, BatchAnalyzer) and len(blocks[0]) <= MAX_LAST_CHUNK_SECONDS * audio.rate:
                self._enqueue_signal(recording.name, blocks[0][:, 0], audio.rate, analyzer)
                return
        self._analyze_queue()
        for segment in _analyze_recording(recording, audio, self._corpus, self._grid, self._get_analyzer, self._jobs):
            self._rows.append((segment.key, recording.name, segment.start, sum(map(len, segment.parts))))
            self._parts += segment.parts

    def finish(self) -> UtteranceBlock:
        self._analyze_queue()
        keys, recordings, starts, frame_counts = zip(*self._rows, strict=True) if self._rows else [()] * 4
        offsets = np.cumsum([0, *frame_counts])
        frame_index = (starts - offsets[:-1]).astype(np.int32).repeat(np.diff(offsets))
        frame_index += np.arange(offsets[-1], dtype=np.int32)
        return UtteranceBlock(keys, recordings, offsets, np.concatenate(self._parts), frame_index)

    def _enqueue_signal(self, name: str, samples: Floats, rate: int, analyzer: BatchAnalyzer) -> None:
        if (analyzer, rate) != self._queue_analysis or self._queued_sample_count > MAX_QUEUED_SAMPLES:
            self._analyze_queue()
            self._queue_analysis = analyzer, rate
        self._rows.append((name, name, 0, self._grid.count_frames(len(samples) / rate)))
        self._queue.append(samples)
        self._queued_sample_count += len(samples)

    def _analyze_queue(self) -> None:
        if self._queue and self._queue_analysis:
            analyzer, rate = self._queue_analysis
            frame_counts = [frame_count for *_, frame_count in self._rows[-len(self._queue) :]]
            times = self._grid.compute_times(np.arange(max(frame_counts)))
            self._parts.append(analyzer.analyze_batch(self._queue, rate, times, frame_counts))
            self._queue, self._queued_sample_count = [], 0


def _analyze_recording(
    recording: Recording, audio: AudioDecoder, corpus: Corpus, grid: Grid, get_analyzer: AnalyzerFactory, jobs: int
) -> list[_SegmentFrames]:
    segments, results = recording.segments, []
    passes: dict[tuple[int, Analyzer], list[_SegmentFrames]] = {}
    channels = assign_channels(audio, segments, corpus.channel, corpus.tier_speakers)
    for segment, channel in zip(segments, channels, strict=True):
        stop = sys.maxsize if segment.end == math.inf else grid.find_first_frame(segment.end)
        results.append(_SegmentFrames(segment.key, grid.find_first_frame(segment.start), stop, []))
        passes.setdefault((channel, get_analyzer(audio, segment.key)), []).append(results[-1])
    duration = 0.0
    for (channel, analyzer), members in passes.items():
        chunks = split_into_chunks(read_mono_blocks(audio, channel), audio.rate, grid)
        analyze = partial(_analyze_chunk, analyzer, grid, members, audio.name)
        # A batch analyzer releases the GIL, and is faster than the transfer of a chunk to a process.
        fork = not isinstance(analyzer, BatchAnalyzer)
        for end_seconds, parts in parallel_map(analyze, chunks, jobs, fork=fork) if jobs > 1 else map(analyze, chunks):
            duration = end_seconds
            for index, frames in parts:
                members[index].parts.append(frames)
    for segment in recording.cuts:
        check_segment_bounds(segment, duration, audio.name)
    return results


def _analyze_chunk(
    analyzer: Analyzer, grid: Grid, segments: Sequence[_SegmentFrames], source_name: str, chunk: Chunk
) -> tuple[float, list[tuple[int, Floats]]]:
    """The time at which `chunk` ends, and the index and frames of each of `segments` that has frames in it."""
    first, last = chunk.frame_indices.start, chunk.frame_indices.stop
    overlaps = [
        (index, slice(start - first, stop - first))
        for index, segment in enumerate(segments)
        if (start := max(segment.start, first)) < (stop := min(segment.stop, last))
    ]
    if not overlaps:
        return chunk.end_seconds, []
    try:
        frames = chunk.analyze(analyzer, grid)
    except InputError as error:  # an analyzer sees only samples, so its message names no file
        raise InputError(f"{source_name}: {error}") if is_skippable(error) else error from None
    return chunk.end_seconds, [(index, frames[rows]) for index, rows in overlaps]
