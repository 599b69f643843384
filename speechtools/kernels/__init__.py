"""Numeric loops that numba compiles once, and that later runs load as object code without importing numba."""

from speechtools.kernels.decorators import kernel, kernel_helper

__all__ = ["kernel", "kernel_helper"]
