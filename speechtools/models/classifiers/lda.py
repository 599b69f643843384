"""A linear discriminant with an offset for each speaker: x = mu_label + s + e, with s ~ N(0, B) and e ~ N(0, W).

A new speaker's s is inferred from their other tokens, whose labels are inferred in turn. Unlike subtracting the
speaker's mean, that needs no balanced set of labels, and a single token is scored with the covariance W + B.
NaN features are marginalized out, as are outliers whose conditional z-score exceeds `OUTLIER_Z_THRESHOLD`.
"""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from speechtools.arrays import Floats, Integers, Mask
from speechtools.models.log_domain import exponentiate_relative
from speechtools.models.mixture.em import compute_variance_floor
from speechtools.models.mixture.lbg import sum_by_cell

FIT_ITERATIONS, INFERENCE_ITERATIONS = 10, 5
VARIANCE_FLOOR_FRACTION = 1e-3
# The floor on B in every direction, as a fraction of W, since few training speakers leave B rank-deficient.
MIN_BETWEEN_FRACTION = 0.05
# A feature with a greater z-score, given the token's other features, is treated as a tracking error.
OUTLIER_Z_THRESHOLD = 4.0


@dataclass(frozen=True)
class Discriminant:
    """`means` is [labels, values]. `within` is W, and `between` is B."""

    means: Floats
    within: Floats
    between: Floats

    def compute_log_likelihoods(self, tokens: Floats) -> Floats:
        """log p(token | label, the other tokens), [tokens, labels], for the tokens of one speaker."""
        observed = np.array([self._compute_inlier_mask(token) for token in tokens])
        patterns, pattern_indices = np.unique(observed, axis=0, return_inverse=True)
        pattern_rows = [
            np.flatnonzero(pattern_indices.ravel() == pattern_index) for pattern_index in range(len(patterns))
        ]
        tokens = np.where(observed, tokens, 0)
        precisions = [_compute_observed_precision(self.within, pattern)[0] for pattern in patterns]
        total_precision = np.linalg.inv(self.between) + sum(
            len(rows) * p for rows, p in zip(pattern_rows, precisions, strict=True)
        )
        # The covariance of s, given all tokens but one of that pattern.
        posterior_covariances = [np.linalg.inv(total_precision - precision) for precision in precisions]
        scores, weighted_residuals = np.empty((len(tokens), len(self.means))), np.empty(tokens.shape)
        for rows, pattern in zip(pattern_rows, patterns, strict=True):
            scores[rows] = self._compute_log_densities(tokens[rows], self.between, pattern)
        for _ in range(INFERENCE_ITERATIONS if len(tokens) > 1 else 0):
            exponentiate_relative(likelihoods := scores.copy(), axis=1)
            residuals = tokens - likelihoods @ self.means / likelihoods.sum(axis=1, keepdims=True)
            for rows, precision in zip(pattern_rows, precisions, strict=True):
                weighted_residuals[rows] = residuals[rows] @ precision
            leave_one_out_sums = weighted_residuals.sum(axis=0) - weighted_residuals
            for rows, pattern, posterior_covariance in zip(pattern_rows, patterns, posterior_covariances, strict=True):
                scores[rows] = self._compute_log_densities(
                    tokens[rows] - leave_one_out_sums[rows] @ posterior_covariance, posterior_covariance, pattern
                )
        return scores

    @cached_property
    def _marginal_precision(self) -> Floats:
        centered = self.means - self.means.mean(axis=0)
        return np.linalg.inv(self.within + self.between + centered.T @ centered / len(centered))

    def _compute_inlier_mask(self, token: Floats) -> Mask:
        """The finite features, minus at most a quarter that are outliers under the nearest label."""
        inliers, precision = np.isfinite(token), self._marginal_precision
        residuals, excluded = np.where(inliers, token - self.means, 0), np.flatnonzero(~inliers).tolist()
        for _ in range(len(token) // 4):
            for feature in excluded:  # the Schur complement marginalizes it out
                precision = precision - np.outer(precision[feature], precision[feature] / precision[feature, feature])
            gradients = residuals @ precision
            nearest = (gradients * residuals).sum(axis=1).argmin()
            squares = np.divide(gradients[nearest] ** 2, np.diag(precision), out=np.zeros(len(token)), where=inliers)
            if squares.max() < OUTLIER_Z_THRESHOLD**2:
                break
            excluded = [int(squares.argmax())]
            inliers[excluded], residuals[:, excluded] = False, 0
        return inliers

    def _compute_log_densities(self, tokens: Floats, posterior_covariance: Floats, observed: Mask) -> Floats:
        """log N(token; mu, W + posterior_covariance) over the observed features."""
        precision, log_normalizer = _compute_observed_precision(self.within + posterior_covariance, observed)
        center = self.means.mean(axis=0)
        x, means = tokens - center, self.means - center
        weights = means @ precision
        return (
            x @ weights.T
            - ((x @ precision * x).sum(axis=1)[:, None] + (weights * means).sum(axis=1) + log_normalizer) / 2
        )


def fit_discriminant(tokens: Floats, labels: Integers, speakers: Integers) -> Discriminant:
    """From tokens [tokens, values], and the label index and speaker index of each."""
    observed, single_group = np.isfinite(tokens), np.zeros_like(speakers)
    center = _compute_group_means(tokens, single_group, observed)[0]
    tokens = tokens - center
    floor = compute_variance_floor(
        center, _compute_group_means(tokens**2, single_group, observed)[0], VARIANCE_FLOOR_FRACTION
    )
    # With few tokens from each speaker, W and B are not identifiable.
    if len(tokens) - labels.max() - speakers.max() - 1 < (len(tokens) - labels.max() - 1) / 4:
        speakers = single_group
    offsets = np.zeros((speakers.max() + 1, tokens.shape[1]))
    for _ in range(FIT_ITERATIONS):
        means = _compute_group_means(tokens - offsets[speakers], labels, observed)
        offsets = _compute_group_means(tokens - means[labels], speakers, observed)
    degrees_of_freedom = max(1, len(tokens) - len(means) - len(offsets) + 1)
    within = (
        _estimate_shrunk_covariance(tokens - means[labels] - offsets[speakers], observed)
        * len(tokens)
        / degrees_of_freedom
    )
    within += np.diag(floor)

    # The fitted offsets include part of e: W / n for a speaker with n tokens.
    cholesky_factor = np.linalg.cholesky(within)
    whitening = np.linalg.inv(cholesky_factor)
    offset_covariance = _estimate_shrunk_covariance(offsets, sum_by_cell(observed * 1.0, speakers, len(offsets)) > 0)
    values, vectors = np.linalg.eigh(whitening @ offset_covariance @ whitening.T)
    factor = (
        cholesky_factor
        @ vectors
        * np.sqrt(np.maximum(values - np.mean(1 / np.bincount(speakers)), MIN_BETWEEN_FRACTION))
    )
    return Discriminant(center + means, within, factor @ factor.T)


def _compute_group_means(values: Floats, groups: Integers, observed: Mask) -> Floats:
    """The mean of the observed values in each group, or 0 if there are none."""
    group_count = int(groups.max()) + 1
    return sum_by_cell(np.where(observed, values, 0), groups, group_count) / np.maximum(
        sum_by_cell(observed * 1.0, groups, group_count), 1
    )


def _estimate_shrunk_covariance(residuals: Floats, observed: Mask) -> Floats:
    """Shrink the correlations by the fraction of their squares that is sampling noise (Ledoit and Wolf)."""
    scaled = np.where(observed, residuals, 0) / np.sqrt(np.maximum(observed.sum(axis=0), 1))
    covariance = scaled.T @ scaled
    normalized = scaled / np.sqrt(np.maximum(np.diag(covariance), 1e-300))
    off_diagonal = ~np.eye(len(covariance), dtype=bool)
    squares = ((normalized.T @ normalized)[off_diagonal] ** 2).sum()
    noise = ((normalized**2).T @ normalized**2)[off_diagonal].sum() - squares / len(normalized)
    # Few rows underestimate the noise, so W could be singular without the bound 1 / rows.
    shrinkage = np.clip(max(noise / max(squares, 1e-300), 1 / len(normalized)), 0, 1)
    return np.where(off_diagonal, (1 - shrinkage) * covariance, covariance)


def _compute_observed_precision(covariance: Floats, observed: Mask) -> tuple[Floats, float]:
    """The inverse of the observed submatrix, padded with zeros, and log |2 pi covariance| of that submatrix."""
    submatrix, precision = np.ix_(observed, observed), np.zeros(covariance.shape)
    precision[submatrix] = np.linalg.inv(covariance[submatrix])
    return precision, float(np.linalg.slogdet(2 * np.pi * covariance[submatrix])[1])
