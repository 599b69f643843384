"""The network's inputs: envelopes relative to the local peak and noise floor, so that the gain has no effect."""

import numpy as np

from speechtools.arrays import Floats
from speechtools.frontend.vad.envelope import ENVELOPE_POINT_COUNT
from speechtools.kernels import kernel, kernel_helper
from speechtools.kernels.signatures import Floats2D

ENVELOPE_STEP_S = 0.01
NETWORK_STEP_S = 2 * ENVELOPE_STEP_S
BLOCK_ROWS = 4  # network rows that are averaged before the peak and the floor are taken
WINDOW_BLOCKS = 32  # a power of two; 2.56 s
MAX_DIFFERENCE = np.float32(3)
DYNAMIC_RANGE = np.float32(65 * np.log(10) / 10)  # 65 dB, as a natural logarithm of power


@kernel
def compute_network_inputs(envelope: Floats2D, step_s: float) -> Floats2D:
    """One row per `NETWORK_STEP_S`, from a pair of envelopes. `envelope` has at least one frame, every `step_s`.

    A row holds the pair's mean relative to the peak, its mean relative to each point's floor, and its difference.
    """
    row_count = int((len(envelope) - 1) * step_s / NETWORK_STEP_S + 1e-6) + 1
    block_count = -(-row_count // BLOCK_ROWS)
    frames = np.empty(2 * BLOCK_ROWS * block_count, np.int64)
    # The maxima of the last column are the peaks, and those of the others are the negated floors.
    levels = np.zeros((block_count, ENVELOPE_POINT_COUNT + 1), np.float32)
    for index in range(len(frames)):
        frames[index] = min(round(index * (ENVELOPE_STEP_S / step_s)), len(envelope) - 1)
        for point in range(ENVELOPE_POINT_COUNT):
            levels[index // (2 * BLOCK_ROWS), point] -= envelope[frames[index], point] / np.float32(2 * BLOCK_ROWS)
    for block in range(block_count):
        levels[block, -1] = -min(levels[block, :-1])
    levels, inputs = _compute_sliding_maximum(levels), np.empty((row_count, 3, ENVELOPE_POINT_COUNT), np.float32)
    for row in range(row_count):
        negated_floors, peak = levels[row // BLOCK_ROWS], levels[row // BLOCK_ROWS, -1]
        first_envelope, second_envelope = envelope[frames[2 * row]], envelope[frames[2 * row + 1]]
        for point in range(ENVELOPE_POINT_COUNT):
            floor = max(-negated_floors[point] - peak, -DYNAMIC_RANGE)
            first, second = (
                max(first_envelope[point] - peak, -DYNAMIC_RANGE),
                max(second_envelope[point] - peak, -DYNAMIC_RANGE),
            )
            mean = (first + second) / np.float32(2)
            # The constants bring each part to about zero mean and unit variance.
            inputs[row, 0, point] = mean / np.float32(3) + np.float32(1.5)
            inputs[row, 1, point] = (mean - floor) / np.float32(2.5) - np.float32(0.8)
            inputs[row, 2, point] = min(max(second - first, -MAX_DIFFERENCE), MAX_DIFFERENCE)
    return np.reshape(inputs, (row_count, 3 * ENVELOPE_POINT_COUNT))


@kernel_helper
def _compute_sliding_maximum(values: Floats) -> Floats:
    """The maximum over `WINDOW_BLOCKS` centered rows, by doubling the window."""
    row_count, width = values.shape
    maxima = np.empty((row_count + WINDOW_BLOCKS - 1, width), np.float32)
    for row in range(len(maxima)):
        source_row = min(max(row + 1 - WINDOW_BLOCKS // 2, 0), row_count - 1)
        for column in range(width):
            maxima[row, column] = values[source_row, column]
    window = 1
    while window < WINDOW_BLOCKS:
        earlier, later, maxima = np.ravel(maxima), np.ravel(maxima[window:]), np.empty_like(maxima[window:])
        result = np.ravel(maxima)
        for n in range(len(result)):
            result[n] = max(earlier[n], later[n])
        window *= 2
    return maxima
