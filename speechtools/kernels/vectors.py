"""SIMD vectors of float32, for the loops that must keep their values in registers.

These are declarations, which `vector_intrinsics` implements for compiled functions. None checks its bounds. LLVM
divides a vector among as many registers as the processor needs.
"""

from typing import Protocol

import numpy as np

from speechtools.arrays import Floats, Integers

LANES, WIDE_LANES = 8, 16


class Vector(Protocol):
    """Arithmetic is lane by lane, and a scalar applies to every lane."""

    def __add__(self, other: Vector | np.float32) -> Vector: ...
    def __sub__(self, other: Vector | np.float32) -> Vector: ...
    def __mul__(self, other: Vector | np.float32) -> Vector: ...
    def __truediv__(self, other: Vector | np.float32) -> Vector: ...


def create_zero_vector() -> Vector:
    """`np.zeros(LANES)`"""
    raise NotImplementedError


def load_row(block: Floats, row: int) -> Vector:
    """`block.reshape(-1, LANES)[row]`"""
    raise NotImplementedError


def store_row(block: Floats, row: int, vector: Vector) -> None:
    """`block.reshape(-1, LANES)[row] = vector`"""
    raise NotImplementedError


def load_wide_vector(array: Floats, offset: int) -> Vector:
    """`array.flat[offset : offset + WIDE_LANES]`"""
    raise NotImplementedError


def store_wide_vector(array: Floats, offset: int, vector: Vector) -> None:
    """`array.flat[offset : offset + WIDE_LANES] = vector`"""
    raise NotImplementedError


def transpose_tile(source: Floats, starts: Integers, shift: int, target: Floats, offset: int, stride: int) -> None:
    """`target.flat[offset + j * stride + i] = source.flat[starts[i] + shift + j]` for all i and j below `LANES`."""
    raise NotImplementedError
