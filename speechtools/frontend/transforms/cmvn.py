"""Mean and variance normalization, (x - mean) / standard deviation. NaN is excluded from the moments and stays NaN."""

import numpy as np

from speechtools.arrays import Floats, Integers
from speechtools.kernels import kernel
from speechtools.kernels.signatures import Doubles3D, Floats2D, Integers1D

SLIDING_BLOCK_ROWS = 4096


def compute_moments(frames: Floats, offsets: Integers, *, variance: bool) -> Floats:
    """The count, the sum and, for `variance`, the sum of squares: [2 or 3, utterances, columns]. They are additive.

    `offsets` are the boundaries of the utterances in `frames`.
    """
    moments = _sum_powers(np.ascontiguousarray(frames), offsets.astype(np.int64))
    return moments if variance else moments[:2]


@kernel
def _sum_powers(frames: Floats2D, offsets: Integers1D) -> Doubles3D:
    moments = np.zeros((3, len(offsets) - 1, frames.shape[1]))
    for index in range(len(offsets) - 1):
        counts, sums, squares = moments[0, index], moments[1, index], moments[2, index]
        for row in frames[offsets[index] : offsets[index + 1]]:
            for column in range(len(row)):
                is_present = not np.isnan(row[column])
                value = np.float64(row[column] if is_present else 0)
                counts[column] += is_present
                sums[column] += value
                squares[column] += value * value
    return moments


def standardize_frames(frames: Floats, moments: Floats, offsets: Integers) -> Floats:
    """Subtract the mean, and divide by the standard deviation if `moments` has squares. A constant column becomes 0.

    Each of `moments` [2 or 3, groups, columns] applies to the rows from one of `offsets` to the next.
    """
    counts, result = np.maximum(moments[0], 1), np.empty(frames.shape, np.float32)
    means, gains = moments[1] / counts, np.ones(counts.shape)
    if len(moments) == 3:
        mean_squares = moments[2] / counts
        gains /= np.sqrt(np.maximum(mean_squares - means**2, 1e-12 * mean_squares + 1e-30))
    parameters = np.array([means, gains], np.float32, order="C")
    _shift_and_scale(np.ascontiguousarray(frames), parameters[0], parameters[1], offsets.astype(np.int64), result)
    return result


@kernel
def _shift_and_scale(frames: Floats2D, means: Floats2D, gains: Floats2D, offsets: Integers1D, result: Floats2D) -> None:
    for index in range(len(means)):
        rows, targets = frames[offsets[index] : offsets[index + 1]], result[offsets[index] :]
        for row in range(len(rows)):
            for column in range(frames.shape[1]):
                targets[row, column] = (rows[row, column] - means[index, column]) * gains[index, column]


def standardize_sliding(frames: Floats, window: int, *, variance: bool) -> Floats:
    """Standardize each row by the `window` rows around it. At the ends the window shifts inward, as in Kaldi."""
    window, result = min(window, len(frames)), np.empty_like(frames)
    window_starts = np.clip(np.arange(len(frames)) - window // 2, 0, len(frames) - window)
    block_rows = max(SLIDING_BLOCK_ROWS, window)
    for start in range(0, len(frames), block_rows):
        rows = slice(start, start + block_rows)
        origin = window_starts[start]
        cumulative = _compute_cumulative_moments(frames[origin : window_starts[rows][-1] + window], variance)
        moments = (cumulative[:, window:] - cumulative[:, :-window])[:, window_starts[rows] - origin]
        result[rows] = standardize_frames(frames[rows], moments, np.arange(moments.shape[1] + 1))
    return result


def _compute_cumulative_moments(frames: Floats, variance: bool) -> Floats:
    is_present = ~np.isnan(frames)
    values = np.where(is_present, frames, 0).astype(np.float64)
    terms = [is_present, values, values**2] if variance else [is_present, values]
    cumulative = np.zeros((len(terms), len(frames) + 1, frames.shape[1]))
    for output, term in zip(cumulative, terms, strict=True):
        np.cumsum(term, axis=0, out=output[1:])
    return cumulative
