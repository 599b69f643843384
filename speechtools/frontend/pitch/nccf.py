"""The highest peaks of the normalized cross-correlation function (NCCF), which are the candidate periods of a frame.

phi(k) = 2 sum u v / (sum u^2 + sum v^2), where u and v are windows k samples apart, centered together on the frame.

The signal must be oversampled by 2, because the sums skip every other sample. Every inner loop runs across frames,
so that it vectorizes.
"""

import numpy as np

from speechtools.arrays import Floats, Integers
from speechtools.frontend.framing import allocate_block, gather_frames
from speechtools.kernels import kernel, kernel_helper
from speechtools.kernels.signatures import Floats1D, Floats2D, Integers1D
from speechtools.kernels.vectors import LANES, Vector, create_zero_vector, load_row, store_row

BLOCK_FRAMES = 64
LAG_BITS = 12  # A peak's sort key is one integer, with the lag in these low bits and the score above them.
ENERGY_FLOOR = 1e-12  # for a signal with a peak amplitude near 1


@kernel_helper
def _compute_nccf(block: Floats, cumulative_energy: Floats, lag: int, length: int, width: int) -> Vector:
    """phi(lag) of frames of `length` rows. The window length `width` is a multiple of 4."""
    u = (length - width - lag + 1) // 2
    v = u + lag
    first_sum = second_sum = create_zero_vector()
    for group in range(width // 4):
        first_sum += load_row(block, u + 4 * group) * load_row(block, v + 4 * group)
        second_sum += load_row(block, u + 4 * group + 2) * load_row(block, v + 4 * group + 2)
    u_energy = load_row(cumulative_energy, u + width) - load_row(cumulative_energy, u)
    v_energy = load_row(cumulative_energy, v + width) - load_row(cumulative_energy, v)
    rounding_bound = load_row(cumulative_energy, v + width) * np.float32(1e-5) + np.float32(ENERGY_FLOOR)
    return (first_sum + second_sum) / ((u_energy + v_energy) * np.float32(0.5) + rounding_bound)


@kernel_helper
def _interpolate_peak(left: np.float32, center: np.float32, right: np.float32) -> tuple[np.float32, np.float32]:
    """The offset and height of a peak by parabolic interpolation, with a first-order correction towards a cosine."""
    curvature = center + center - left - right + np.float32(1e-9)
    offset = np.float32(0.5) * (right - left) / curvature
    clipped_curvature = np.minimum(curvature, np.float32(2))
    offset *= np.float32(1) + clipped_curvature * (np.float32(0.1) - np.float32(0.4) * offset * offset)
    return offset, center + (right - left) * offset * (np.float32(0.25) + np.float32(0.06) * clipped_curvature)


@kernel_helper
def _insert_peaks(nccf: Floats, lag: int, penalty: np.float32, sort_keys: Integers) -> None:
    """Insert the peaks at `lag` into the descending columns of `sort_keys`, whose last row is a scratch buffer."""
    new_keys = sort_keys[-1]
    for t in range(BLOCK_FRAMES):
        left, center, right = nccf[lag - 1, t], nccf[lag, t], nccf[lag + 1, t]
        score = np.int32((_interpolate_peak(left, center, right)[1] - penalty + np.float32(1)) * np.float32(1 << 16))
        new_keys[t] = (score << LAG_BITS | lag) if (center > left) & (center >= right) & (center > 0) else 0
    for rank in range(len(sort_keys) - 1):
        keys = sort_keys[rank]
        for t in range(BLOCK_FRAMES):
            keys[t], new_keys[t] = max(keys[t], new_keys[t]), min(keys[t], new_keys[t])


@kernel
def find_nccf_peaks(
    signal: Floats1D,
    centers: Integers1D,
    min_lag: int,
    max_lag: int,
    window_length: float,
    octave_penalty: float,
    peak_count: int,
) -> tuple[Floats2D, Floats2D, Floats1D]:
    """The lags and heights [peak_count, frames] of the best peaks in rank order, and the energy at each of `centers`.

    Lags and `window_length` are in samples. Peaks are ranked by height minus `octave_penalty` * log2(lag). A missing
    peak has lag `max_lag` and height -1. The signal is zero-padded.
    """
    frame_count, width = len(centers), 4 * max(1, int(window_length / 4 + 0.5))
    lags, heights = np.empty((peak_count, frame_count), np.float32), np.empty((peak_count, frame_count), np.float32)
    energies = np.empty(frame_count, np.float32)
    radius = (width + max_lag) // 2 + 2
    block = allocate_block(2 * radius)
    cumulative_energy = allocate_block(2 * radius + 2)  # row p sums the squares of rows p - 2, p - 4, ...
    nccf = np.zeros((max_lag + 2, BLOCK_FRAMES), np.float32)
    sort_keys = np.empty((peak_count + 1, BLOCK_FRAMES), np.int32)
    for first in range(0, frame_count, BLOCK_FRAMES):
        block_size = min(BLOCK_FRAMES, frame_count - first)
        for start in range(first, first + block_size, LANES):
            gather_frames(signal, centers[start : start + LANES], -radius, 2 * radius, block)
            for p in range(2 * radius):
                sample = load_row(block, p)
                store_row(cumulative_energy, p + 2, load_row(cumulative_energy, p) + sample * sample)
            for lag in range(min_lag - 1, max_lag + 2):
                values = _compute_nccf(block, cumulative_energy, lag, 2 * radius, width)
                store_row(nccf, (lag * BLOCK_FRAMES + start - first) // LANES, values)
            before, after = cumulative_energy[radius - width // 2 + 1], cumulative_energy[radius + width // 2 + 1]
            for lane in range(min(LANES, frame_count - start)):
                energies[start + lane] = max(after[lane] - before[lane], ENERGY_FLOOR)
        sort_keys.fill(0)
        for lag in range(min_lag, max_lag + 1):
            _insert_peaks(nccf, lag, np.float32(octave_penalty * np.log2(lag / max_lag)), sort_keys)
        for rank in range(peak_count):
            for t in range(block_size):
                lag = sort_keys[rank, t] & (1 << LAG_BITS) - 1
                if lag:
                    offset, height = _interpolate_peak(nccf[lag - 1, t], nccf[lag, t], nccf[lag + 1, t])
                    lags[rank, first + t], heights[rank, first + t] = lag + offset, np.minimum(height, 1)
                else:
                    lags[rank, first + t], heights[rank, first + t] = max_lag, -1
    return lags, heights, energies
