"""Sums and normalization of probabilities that are held as logarithms."""

from functools import reduce

import numpy as np

from speechtools.arrays import Floats

# exp() of less than this is negligible in a sum, and its products would be denormal numbers, which are slow.
MIN_EXPONENT = -40.0


def exponentiate_relative(log_values: Floats, axis: int = 0, min_exponent: float = MIN_EXPONENT) -> Floats:
    """Overwrite `log_values` with exp(x - max x) along `axis`, and return the maxima without that axis."""
    maxima = np.maximum.reduce(log_values, axis, keepdims=True)
    log_values -= maxima
    np.exp(np.maximum(log_values, min_exponent, out=log_values), out=log_values)
    return maxima.squeeze(axis)


def log_sum_exp(log_values: Floats, posteriors: Floats | None = None) -> Floats:
    """log sum exp(x) along the first axis. Overwrites `log_values`, and writes their softmax to `posteriors`.

    The terms are added in order, since the rounding of BLAS and of numpy's sum depends on the array's shape.
    """
    maxima = exponentiate_relative(log_values)
    totals = reduce(np.add, log_values)
    if posteriors is not None:
        np.divide(log_values, totals, out=posteriors)
    maxima += np.log(totals, out=totals)
    return maxima
