"""Regression slopes, as in Kaldi: d[t] = sum over j of j x[t+j] / sum of j^2, for j from -W to W.

Higher orders convolve that filter with itself. A gap is an utterance boundary, dropped frames or NaN. The last value
before a gap is repeated instead of those beyond it.
"""

from functools import cache

import numpy as np

from speechtools.arrays import Floats, Integers, Mask, copy_rows
from speechtools.kernels import kernel, kernel_helper
from speechtools.kernels.signatures import Floats2D, Mask1D

MAX_BLOCK_ROWS = 1024


def find_gaps(frame_index: Integers, offsets: Integers) -> Mask:
    """Whether there is a gap before each row, [rows + 1]. `offsets` are the boundaries of the utterances."""
    is_gap = np.empty(len(frame_index) + 1, bool)
    is_gap[1:-1] = frame_index[1:] - frame_index[:-1] != 1
    is_gap[offsets] = True
    return is_gap


def compute_interior_mask(is_gap: Mask) -> Mask:
    """Which rows have a neighbor on both sides."""
    return ~(is_gap[:-1] | is_gap[1:])


def append_deltas(frames: Floats, sources: Floats, is_gap: Mask, *, order: int, window: int) -> Floats:
    """The columns of `frames`, and then the deltas of those of `sources` for each order from 1."""
    result = np.empty((len(frames), frames.shape[1] + order * sources.shape[1]), np.float32)
    copy_rows(result[:, : frames.shape[1]], frames)
    _fill_deltas(np.ascontiguousarray(sources, np.float32), is_gap, _design_filters(order, window), result)
    return result


@kernel
def _fill_deltas(sources: Floats2D, is_gap: Mask1D, filters: Floats2D, result: Floats2D) -> None:
    """Fill the last columns of `result`. Each run of rows between gaps is filtered in blocks with margins."""
    order_count, max_lag, width = len(filters), filters.shape[1] - 1, sources.shape[1]
    capacity = min(len(sources), MAX_BLOCK_ROWS + 2 * max_lag) * width
    neighbors, deltas = np.empty((2, 2, capacity), np.float32), np.empty((order_count, capacity), np.float32)
    run_start = 0
    for run_stop in range(1, len(sources) + 1):
        if not is_gap[run_stop]:
            continue
        for start in range(run_start, run_stop, MAX_BLOCK_ROWS):
            stop, first = min(start + MAX_BLOCK_ROWS, run_stop), max(start - max_lag, run_start)
            _filter_run(np.ravel(sources[first : min(stop + max_lag, run_stop)]), width, filters, neighbors, deltas)
            for order in range(order_count):
                for row in range(start, stop):
                    source, target = (
                        deltas[order, (row - first) * width :],
                        result[row, (order - order_count) * width :],
                    )
                    for column in range(width):
                        target[column] = source[column]
        run_start = run_stop


@kernel_helper
def _filter_run(values: Floats, width: int, filters: Floats, neighbors: Floats, deltas: Floats) -> None:
    """`values` are rows of `width`. `neighbors` is scratch memory, [parity of the lag, ahead or behind, value]."""
    ahead = behind = values
    for lag in range(filters.shape[1]):
        if lag:
            ahead = _shift_values(values, ahead, width, neighbors[lag % 2, 0])
            behind = _shift_values(values, behind, -width, neighbors[lag % 2, 1])
        for order in range(len(filters)):
            weight, sign = filters[order, lag], np.float32(1 if order % 2 else -1)
            for n in range(len(values) if weight or not lag else 0):
                total = deltas[order, n] if lag else np.float32(0)
                deltas[order, n] = total + weight * (ahead[n] + sign * behind[n])


@kernel_helper
def _shift_values(values: Floats, neighbors: Floats, shift: int, result: Floats) -> Floats:
    """The neighbors at the next lag: those of the adjacent value, unless there is none or either is NaN."""
    edge, first = len(values) - shift if shift > 0 else 0, max(-shift, 0)
    for n in range(edge, edge + abs(shift)):
        result[n] = values[n]
    own, adjacent, target = values[first:], neighbors[first + shift :], result[first:]
    for n in range(len(values) - abs(shift)):
        own_value, adjacent_value = own[n], adjacent[n]
        target[n] = own_value if np.isnan(own_value) | np.isnan(adjacent_value) else adjacent_value
    return result


@cache
def _design_filters(order: int, window: int) -> Floats:
    """[order, lag from 0]: the weights on x[t + lag] - x[t - lag] for odd orders, and on their sum for even ones."""
    lags, max_lag = np.arange(-window, window + 1), order * window
    filters = [lags / np.sum(lags**2)]
    while len(filters) < order:
        filters.append(np.convolve(filters[-1], filters[0]))
    weights = np.array([np.pad(taps, max_lag - len(taps) // 2)[max_lag:] for taps in filters], np.float32)
    weights[:, 0] /= 2
    return weights
