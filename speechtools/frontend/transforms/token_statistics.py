"""Auditory scales, speaker normalization and outlier scores of token measurements."""

from collections.abc import Hashable, Iterable

import numpy as np

from speechtools.arrays import Floats, Integers, Mask

MAD_TO_SD = 1.4826
MIN_OUTLIER_TOKEN_COUNT = 3
POOLED_SCALE_WEIGHT = 10  # in tokens
INLIER_PROBABILITY = 0.975
TRIMMING_ITERATION_COUNT = 3
SMALL_SAMPLE_TOKEN_COUNT = 10


def hertz_to_bark(frequencies: Floats) -> Floats:
    """Traunmüller's (1990) formula, 26.81 f / (1960 + f) - 0.53, without its end corrections."""
    return 26.81 * frequencies / (1960 + frequencies) - 0.53


def hertz_to_semitones(frequencies: Floats, reference_hz: float) -> Floats:
    return 12 * np.log2(np.where(frequencies > 0, frequencies, np.nan) / reference_hz)


def group_indices[Key: Hashable](keys: Iterable[Key]) -> dict[Key, Integers]:
    """The indices at which each distinct key occurs, in order of first occurrence."""
    groups: dict[Key, list[int]] = {}
    for index, key in enumerate(keys):
        groups.setdefault(key, []).append(index)
    return {key: np.array(indices) for key, indices in groups.items()}


def encode_keys(keys: Iterable[Hashable]) -> Integers:
    """A code from 0 for each key, in order of first occurrence."""
    codes: dict[Hashable, int] = {}
    return np.array([codes.setdefault(key, len(codes)) for key in keys])


def estimate_lobanov_parameters(reference: Floats) -> tuple[float, float]:
    """The offset and scale of z = (F - mean) / sd, from one speaker's values of one formant. NaN if undefined."""
    finite = reference[np.isfinite(reference)]
    return (float(finite.mean()), float(finite.std(ddof=1))) if len(finite) > 1 and np.ptp(finite) else (np.nan, np.nan)


def estimate_nearey_scale(f1: Floats, f2: Floats) -> float:
    """The geometric mean G of one speaker's F1 and F2. Nearey's shared log-mean normalization is F / G."""
    is_complete = (f1 > 0) & (f2 > 0)
    return np.exp(np.log([f1[is_complete], f2[is_complete]]).mean()) if is_complete.any() else np.nan


def compute_outlier_scores(values: Floats, speakers: Integers, categories: Integers, min_scales: Floats) -> Floats:
    """The Euclidean norm of each token's robust z-scores within its category, for `values` [tokens, columns].

    `speakers` and `categories` are codes from 0, and a category belongs to one speaker. A z-score is
    (x - median) / scale. The scale is the category's MAD, shrunk towards the MAD pooled over the speaker's categories,
    since that of a few tokens is unreliable. A token with no z-score gets NaN.
    """
    z_scores = np.empty(values.shape)
    for column, min_scale in enumerate(min_scales):
        counts = np.bincount(categories, np.isfinite(values[:, column]))[categories]
        samples = np.where(counts >= MIN_OUTLIER_TOKEN_COUNT, values[:, column], np.nan)
        residuals = np.abs(samples - _compute_group_medians(samples, categories))
        # The residual of the median token is 0 by construction, and would bias the MAD of a small category.
        nonzero = np.where(residuals > 0, residuals, np.nan)
        own_mad, pooled_mad = (
            np.nan_to_num(_compute_group_medians(nonzero, codes)) for codes in (categories, speakers)
        )
        weight = counts / (counts + POOLED_SCALE_WEIGHT)
        z_scores[:, column] = residuals / (MAD_TO_SD * (weight * own_mad + (1 - weight) * pooled_mad)).clip(min_scale)
    return np.where(np.isnan(z_scores).all(axis=1), np.nan, np.sqrt(np.nansum(z_scores**2, axis=1)))


def _compute_group_medians(values: Floats, codes: Integers) -> Floats:
    """For each element, the median of the `values` with its code that are not NaN."""
    ordered = values[np.lexsort((values, codes))]  # NaN sorts last within a group
    sizes, counts = np.bincount(codes), np.bincount(codes, ~np.isnan(values)).astype(np.intp)
    starts = np.cumsum(sizes) - sizes
    return ((ordered[starts + (counts - 1).clip(0) // 2] + ordered[starts + counts // 2]) / 2)[codes]


def fit_robust_gaussian(points: Floats) -> tuple[Floats, Floats, Mask]:
    """The mean, covariance and inlier mask of `points` [tokens, 2], by iterated trimming from the median and MAD.

    Each iteration refits to the points within the `INLIER_PROBABILITY` contour, and corrects for the truncation.
    """
    threshold = -2 * np.log1p(-INLIER_PROBABILITY)  # the chi-squared quantile for 2 degrees of freedom
    consistency_factor = INLIER_PROBABILITY / (1 - (1 - INLIER_PROBABILITY) * (1 + threshold / 2))
    mean = np.median(points, axis=0)
    covariance = np.diag((MAD_TO_SD * np.median(np.abs(points - mean), axis=0)) ** 2)
    is_inlier = np.ones(len(points), bool)
    # The scale estimate of a few tokens is often too small, so their contour is widened.
    threshold *= 1 + SMALL_SAMPLE_TOKEN_COUNT / len(points)
    for _ in range(TRIMMING_ITERATION_COUNT if len(points) > 2 else 0):
        residuals = points - mean
        is_inlier = ((residuals @ np.linalg.pinv(covariance)) * residuals).sum(axis=1) <= threshold
        if is_inlier.sum() < 3:
            return mean, covariance, np.ones(len(points), bool)
        mean, covariance = points[is_inlier].mean(axis=0), consistency_factor * np.cov(points[is_inlier].T)
    return mean, covariance, is_inlier


def compute_mean_interval(values: Floats, confidence: float) -> tuple[Floats, Floats]:
    """Each column's mean over the rows that are not NaN, and the half-width of its Student's t confidence interval."""
    from scipy.special import stdtrit

    counts = np.isfinite(values).sum(axis=0)
    mean = np.nansum(values, axis=0) / np.where(counts, counts, np.nan)
    degrees_of_freedom = np.where(counts > 1, counts - 1, np.nan)
    standard_error = np.sqrt(np.nansum((values - mean) ** 2, axis=0) / degrees_of_freedom / counts)
    return mean, stdtrit(degrees_of_freedom, (1 + confidence) / 2) * standard_error
