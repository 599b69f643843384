"""Products with a constant matrix, for kernels, which have no BLAS.

A row of the left factor is any concatenation of windows of one flat array, so overlapping frames and the taps of a
convolution need no copy. Each row's result is the same whatever rows are multiplied with it.
"""

from typing import NamedTuple

import numpy as np
from numpy.typing import ArrayLike

from speechtools.arrays import Floats, Integers
from speechtools.kernels.decorators import kernel_helper
from speechtools.kernels.signatures import Floats3D
from speechtools.kernels.vectors import WIDE_LANES, load_wide_vector, store_wide_vector

TILE_ROWS = 6  # With AVX2, their sums fill 12 of the 16 registers.
BLOCK_ROWS = 16 * TILE_ROWS  # stay in the cache while every panel passes over them
ALIGNMENT_BYTES = 4 * WIDE_LANES


class PackedMatrix(NamedTuple):
    """`panels` is [panel, the bias and then each row, WIDE_LANES columns]. The last panel is padded with zeros."""

    panels: Floats3D
    column_count: int


def pack_matrix(matrix: Floats, bias: ArrayLike = 0) -> PackedMatrix:
    """The map from x to `x @ matrix + bias`."""
    row_count, column_count = matrix.shape
    padded = np.zeros((1 + row_count, -(-column_count // WIDE_LANES) * WIDE_LANES), np.float32)
    padded[0, :column_count], padded[1:, :column_count] = bias, matrix
    return PackedMatrix(copy_aligned(padded.reshape(len(padded), -1, WIDE_LANES).swapaxes(0, 1)), column_count)


def copy_aligned(values: Floats) -> Floats:
    """A C-contiguous copy in which no vector crosses a cache line."""
    memory = np.empty(values.size + WIDE_LANES, np.float32)
    copy = memory[-memory.ctypes.data % ALIGNMENT_BYTES // 4 :][: values.size].reshape(values.shape)
    copy[:] = values
    return copy


@kernel_helper
def multiply_rows(rows: Floats, matrix: PackedMatrix) -> Floats:
    """`rows @ matrix`, for C-contiguous `rows`."""
    return multiply_frames(np.ravel(rows), rows.shape[1], len(rows), matrix)


@kernel_helper
def multiply_frames(values: Floats, hop: int, frame_count: int, matrix: PackedMatrix) -> Floats:
    """The product whose row r is that of the window of `values` at `r * hop`."""
    starts = np.empty((frame_count, 1), np.int64)
    for row in range(frame_count):
        starts[row, 0] = row * hop
    return multiply_windows(values, starts, matrix, allocate_product(frame_count, matrix.column_count))


@kernel_helper
def allocate_product(row_count: int, column_count: int) -> Floats:
    """The memory for a product, and for the end of its last vector."""
    return np.empty(row_count * column_count + WIDE_LANES, np.float32)


@kernel_helper
def multiply_windows(values: Floats, starts: Integers, matrix: PackedMatrix, memory: Floats) -> Floats:
    """The product whose row r is that of the equally long windows of `values` at `starts[r]`, concatenated.

    It is a view of `memory`, from `allocate_product`.
    """
    row_count, last, column_count = len(starts), len(starts) - 1, matrix.column_count
    width = (matrix.panels.shape[1] - 1) // starts.shape[1]
    for block_start in range(0, row_count, BLOCK_ROWS):
        # The last panel comes first, because its padding overwrites the start of the next row.
        for index in range(len(matrix.panels) - 1, -1, -1):
            panel, column = matrix.panels[index], index * WIDE_LANES
            for first in range(block_start, min(block_start + BLOCK_ROWS, row_count), TILE_ROWS):
                a = b = c = d = e = f = load_wide_vector(panel, 0)
                for window in range(starts.shape[1]):
                    i, j = starts[first, window], starts[min(first + 1, last), window]
                    k, m = starts[min(first + 2, last), window], starts[min(first + 3, last), window]
                    n, p = starts[min(first + 4, last), window], starts[min(first + 5, last), window]
                    for x in range(width):
                        weights = load_wide_vector(panel, (1 + window * width + x) * WIDE_LANES)
                        a += weights * values[np.uint64(i + x)]
                        b += weights * values[np.uint64(j + x)]
                        c += weights * values[np.uint64(k + x)]
                        d += weights * values[np.uint64(m + x)]
                        e += weights * values[np.uint64(n + x)]
                        f += weights * values[np.uint64(p + x)]
                for row, sums in enumerate((a, b, c, d, e, f)):
                    store_wide_vector(memory, min(first + row, last) * column_count + column, sums)
    return np.reshape(memory, (row_count, column_count))


@kernel_helper
def transpose_matrix(matrix: Floats) -> Floats:
    """A C-contiguous copy of `matrix.T`."""
    transposed = np.empty((matrix.shape[1], len(matrix)), np.float32)
    for row in range(len(matrix)):
        for column in range(matrix.shape[1]):
            transposed[column, row] = matrix[row, column]
    return transposed
