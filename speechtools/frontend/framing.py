"""Windows of samples centered on given instants. Sample n covers the time from n / rate to (n + 1) / rate.

Kernels process frames in blocks, [rows, LANES], which hold a frame in each lane, so that a row is a SIMD vector.
"""

import numpy as np

from speechtools.arrays import Floats, Integers
from speechtools.kernels import kernel_helper
from speechtools.kernels.vectors import LANES, Vector, create_zero_vector, load_row, transpose_tile

TILE_ROW_STARTS = LANES * np.arange(LANES)


def resample(samples: Floats, rate: float, new_rate: float, *, quality: str = "HQ") -> Floats:
    """The same signal at `new_rate`, with no delay. `quality` is one of soxr's."""
    if rate == new_rate:
        return samples
    import soxr

    return soxr.resample(samples, rate, new_rate, quality)


def compute_window_starts(times: Floats, rate: float, length: int) -> Integers:
    """The first sample of each window of `length` samples that is centered on one of `times` (seconds)."""
    # The epsilon makes exact halves round up in every frame, despite floating-point error.
    return np.floor(times * rate + (0.500001 - length / 2)).astype(np.int64)


@kernel_helper
def allocate_block(row_count: int) -> Floats:
    """At least `row_count` rows, in whole tiles."""
    return np.zeros((row_count + -row_count % LANES, LANES), np.float32)


@kernel_helper
def gather_frames(signal: Floats, starts: Integers, shift: int, row_count: int, block: Floats) -> None:
    """Set row n of `block` to signal[starts + shift + n], for at most `LANES` `starts`.

    Outside the signal, and in unused lanes, samples are zero. The rest of the last tile is overwritten.
    """
    min_start, max_start = min(starts) + shift, max(starts) + shift
    for row in range(0, row_count, LANES):
        if len(starts) == LANES and min_start + row >= 0 and max_start + row + LANES <= len(signal):
            transpose_tile(signal, starts, shift + row, block, row * LANES, LANES)
        else:
            for lane in range(LANES):
                start = starts[lane] + shift if lane < len(starts) else len(signal)
                for n in range(row, row + LANES):
                    block[n, lane] = signal[start + n] if 0 <= start + n < len(signal) else 0


@kernel_helper
def scatter_frames(block: Floats, frames: Floats) -> None:
    """Transpose the leading rows of `block` into `frames`, which is [at most LANES, columns]."""
    column_count = frames.shape[1]
    if len(frames) == LANES and column_count >= LANES:
        for start in range(0, column_count, LANES):
            column = min(start, column_count - LANES)
            transpose_tile(block, TILE_ROW_STARTS, column * LANES, frames, column, column_count)
    else:
        for lane in range(len(frames)):
            for column in range(column_count):
                frames[lane, column] = block[column, lane]


@kernel_helper
def compute_frame_means(block: Floats, length: int) -> Vector:
    """The mean of the first `length` rows."""
    a = b = c = d = create_zero_vector()
    for group in range(length // 4):  # Four sums hide the latency of an addition.
        a, b = a + load_row(block, 4 * group), b + load_row(block, 4 * group + 1)
        c, d = c + load_row(block, 4 * group + 2), d + load_row(block, 4 * group + 3)
    for row in range(length // 4 * 4, length):
        a += load_row(block, row)
    return (a + b + (c + d)) / np.float32(length)
