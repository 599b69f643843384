"""Fisher's ratio, F = variance of the class means / mean variance within a class, with the classes weighted equally.

The partial F of a column is T / W - 1, where W and T are its within-class and total variances after the
higher-ranked columns are regressed out. Taking the greatest in turn is forward selection by Wilks' lambda.
A NaN is excluded from the statistics of its own column only.
"""

from collections.abc import Callable, Iterable
from typing import NamedTuple

import numpy as np

from speechtools.arrays import Floats, Integers, Mask

# A column with less than this fraction of its variance remaining is a function of others, up to float32 rounding.
MIN_RESIDUAL_FRACTION = 1e-9


class Ranking(NamedTuple):
    """`order` lists the columns, best first. The ratios are by column, and NaN where a class has no value."""

    order: Integers
    ratios: Floats
    partial: Floats | None


def rank_by_fratio(
    read_chunks: Callable[[], Iterable[tuple[int, Floats]]], shape: tuple[int, int], *, partial: bool
) -> Ranking:
    """Each call of `read_chunks` yields (class, frames) in any number of chunks. `shape` is (classes, columns)."""
    counts, sums = np.zeros(shape), np.zeros(shape)
    for label, frames in read_chunks():
        observed = np.isfinite(frames)
        counts[label] += observed.sum(axis=0)
        sums[label] += frames.sum(axis=0, dtype=np.float64, where=observed)
    is_defined, weights = counts.min(axis=0) > 0, 1 / np.maximum(counts, 1)
    means = sums * weights
    within = np.zeros((shape[1], shape[1]) if partial else shape[1])
    for label, frames in read_chunks():
        residuals = np.where(np.isfinite(frames), frames - means[label], 0) * np.sqrt(weights[label] / shape[0])
        within += residuals.T @ residuals if partial else np.einsum("ij,ij->j", residuals, residuals)
    between = means.var(axis=0)
    # Keeps F finite for a column that is constant in each class, and zero for one that is constant in all.
    min_variance = MIN_RESIDUAL_FRACTION * between + 1e-20 * (means**2).mean(axis=0) + 1e-300
    ratios = np.where(is_defined, between / np.maximum(np.diag(within) if partial else within, min_variance), np.nan)
    if not partial:
        return Ranking(np.argsort(-ratios, kind="stable"), ratios, None)
    np.fill_diagonal(within, np.maximum(np.diag(within), min_variance))
    order, partial_ratios = _run_forward_selection(within, within + np.cov(means, rowvar=False, bias=True), is_defined)
    return Ranking(order, ratios, partial_ratios)


def _run_forward_selection(within: Floats, total: Floats, is_defined: Mask) -> tuple[Integers, Floats]:
    min_within, min_total = MIN_RESIDUAL_FRACTION * np.diag(within), MIN_RESIDUAL_FRACTION * np.diag(total)
    order, partial_ratios, remaining = [], np.full(len(within), np.nan), np.flatnonzero(is_defined)
    while len(remaining):
        w, t = np.maximum(np.diag(within), min_within)[remaining], np.diag(total)[remaining]
        partial_ratios[remaining] = np.where(t > min_total[remaining], np.maximum(t / w - 1, 0), 0)
        order.append(best := remaining[partial_ratios[remaining].argmax()])
        remaining = remaining[remaining != best]
        for matrix, min_variance in (within, min_within), (total, min_total):
            if matrix[best, best] > min_variance[best]:
                matrix -= np.outer(matrix[best], matrix[best] / matrix[best, best])
    return np.array([*order, *np.flatnonzero(~is_defined)]), partial_ratios
