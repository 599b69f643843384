"""Selection and interpolation in a one-dimensional array, for kernels, which lack numpy's."""

import numpy as np

from speechtools.arrays import Floats
from speechtools.kernels.decorators import kernel_helper


@kernel_helper
def find_quantile(values: Floats, quantile: float) -> float:
    """`sorted(values)[int(quantile * len(values))]`, by Hoare's selection. It reorders the non-empty `values`."""
    rank, low, high = int(quantile * len(values)), 0, len(values) - 1
    while low < high:
        pivot, i, j = values[rank], low, high
        while i <= j:
            while values[i] < pivot:
                i += 1
            while pivot < values[j]:
                j -= 1
            if i <= j:
                values[i], values[j] = values[j], values[i]
                i, j = i + 1, j - 1
        low, high = i if j < rank else low, j if rank < i else high
    return values[rank]


@kernel_helper
def find_max_index(values: Floats) -> int:
    """The index of the first maximum of the non-empty `values`."""
    max_index, max_value = 0, values[0]
    for index in range(len(values)):
        if values[index] > max_value:
            max_index, max_value = index, values[index]
    return max_index


@kernel_helper
def locate_neighbors(position: float, count: int) -> tuple[int, int, np.float32]:
    """The two indices below `count` around `position`, and the interpolation weight of the second."""
    position = min(max(position, 0.0), count - 1.0)
    return int(position), min(int(position) + 1, count - 1), np.float32(position - int(position))


@kernel_helper
def interpolate_at(values: Floats, position: float) -> np.float32:
    """`np.interp(position, range(len(values)), values)`"""
    index, next_index, weight = locate_neighbors(position, len(values))
    return values[index] + weight * (values[next_index] - values[index])


@kernel_helper
def find_max_magnitude(values: Floats) -> float:
    """The largest absolute float32 value, or 0. Their bits order as integers, whose maximum vectorizes."""
    max_bits = np.int32(0)
    for index in range(len(values)):
        max_bits = max(max_bits, np.float32(abs(values[index])).view(np.int32))
    return float(np.int32(max_bits).view(np.float32))
