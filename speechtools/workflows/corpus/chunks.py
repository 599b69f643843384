"""Frame analysis of a recording of any length in bounded memory: a chunk at a time, with margins for context.

Chunks start on whole seconds, so they start on a sample at every rate. A segment gets exactly the frames that its
whole recording would have there.
"""

import math
from collections.abc import Callable, Iterable, Iterator
from functools import lru_cache
from typing import NamedTuple

import numpy as np

from speechtools.arrays import Floats
from speechtools.errors import InputError
from speechtools.features import Grid
from speechtools.io.tables.kaldi_lists import Segment

CHUNK_SECONDS, MARGIN_SECONDS = 60, 2
MAX_LAST_CHUNK_SECONDS = 75
MAX_OVERRUN_SECONDS = 0.5  # by which a segment may end after its recording, as in Kaldi

type Analyzer = Callable[[Floats, int, Floats], Floats]
"""(samples, rate, times) -> [times, columns]"""


class Chunk(NamedTuple):
    """`samples` begin at `start_seconds`, and cover the frames `frame_indices` and their margins."""

    samples: Floats
    rate: int
    start_seconds: int
    frame_indices: range

    @property
    def end_seconds(self) -> float:
        return self.start_seconds + len(self.samples) / self.rate

    def analyze(self, analyzer: Analyzer, grid: Grid) -> Floats:
        first, times = _compute_chunk_times(grid, self.start_seconds)
        frames = analyzer(self.samples, self.rate, times[: max(0, grid.count_frames(self.end_seconds) - first)].copy())
        return frames[self.frame_indices.start - first : self.frame_indices.stop - first]


@lru_cache(maxsize=1)
def _compute_chunk_times(grid: Grid, start_seconds: int) -> tuple[int, Floats]:
    """The index of a chunk's first frame, and the frame times from its start, for the longest possible chunk."""
    first = grid.find_first_frame(start_seconds + grid.first)
    stop = grid.find_first_frame(start_seconds + MARGIN_SECONDS + MAX_LAST_CHUNK_SECONDS + 1)
    return first, grid.compute_times(np.arange(first, stop)) - start_seconds


def split_into_chunks(blocks: Iterable[Floats], rate: int, grid: Grid) -> Iterator[Chunk]:
    """Yield at least one chunk. The last takes the remainder, so a recording never ends in a very short one."""
    buffered: list[Floats] = []
    buffer_start = frames_start = sample_count = 0  # the starts are in seconds
    for block in blocks:
        buffered.append(block)
        sample_count += len(block)
        while sample_count > (frames_start + MAX_LAST_CHUNK_SECONDS) * rate:
            samples, frames_end = _concatenate_blocks(buffered), frames_start + CHUNK_SECONDS
            indices = range(grid.find_first_frame(frames_start), grid.find_first_frame(frames_end))
            yield Chunk(samples[: (frames_end + MARGIN_SECONDS - buffer_start) * rate], rate, buffer_start, indices)
            buffered = [samples[(frames_end - MARGIN_SECONDS - buffer_start) * rate :]]
            buffer_start, frames_start = frames_end - MARGIN_SECONDS, frames_end
    indices = range(grid.find_first_frame(frames_start), grid.count_frames(sample_count / rate))
    yield Chunk(_concatenate_blocks(buffered), rate, buffer_start, indices)


def check_segment_bounds(segment: Segment, duration: float, source_name: str) -> None:
    if segment.start > duration or duration + MAX_OVERRUN_SECONDS < segment.end < math.inf:
        raise InputError(
            f"Segment {segment.key!r} runs from {segment.start:g} to {segment.end:g} s, but {source_name} ends at "
            f"{duration:g} s. Check that the times are seconds in this recording."
        )


def _concatenate_blocks(blocks: list[Floats]) -> Floats:
    return np.ascontiguousarray(blocks[0]) if len(blocks) == 1 else np.concatenate([np.empty(0, np.float32), *blocks])
