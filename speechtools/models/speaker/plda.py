"""Two-covariance PLDA on centered, length-normalized embeddings: x = y + e, with y ~ N(0, B) and e ~ N(0, W).

`transform` maps W to I and B to diag(psi). Given the mean u of n enrollment vectors, a test vector of the same speaker
has the distribution N(n psi u / (n psi + 1), 1 + psi / (n psi + 1)), and one of another speaker N(0, 1 + psi). The
score is the log ratio of the two densities, as in Kaldi.

A few speakers cannot determine a covariance in hundreds of dimensions, so W and B are shrunk toward multiples of I.
With both fully shrunk, the score is a linear function of the cosine of the centered embeddings.
"""

from dataclasses import dataclass

import numpy as np

from speechtools.arrays import Floats, Integers
from speechtools.models.speaker.cosine import normalize_length

CENTER_ITERATIONS = 5
MIN_VARIANCE_RATIO = 1e-6


@dataclass(frozen=True)
class Plda:
    """`condition_means` is [conditions, dimension], `transform` [dimension, dimension] and `psi` [dimension]."""

    condition_means: Floats
    transform: Floats
    psi: Floats

    def center_embeddings(self, embeddings: Floats, conditions: Integers | None = None) -> Floats:
        """Subtract from each row the mean of its condition, which defaults to the nearest, and normalize it."""
        return _center_embeddings(normalize_length(embeddings), self.condition_means, conditions)

    def project_models(self, means: Floats, counts: Floats) -> Floats:
        """[models, 2 dimension + 1], from each model's mean of `counts` centered embeddings."""
        counts, marginal = counts[:, None], 1 + self.psi
        gain = counts * self.psi / (counts * self.psi + 1)
        mean, variance = gain * self._whiten_rows(means, self.psi + 1 / counts), 1 + gain / counts
        constant = -0.5 * (np.log(variance / marginal) + mean**2 / variance).sum(axis=1, keepdims=True)
        return np.hstack([mean / variance, 0.5 / marginal - 0.5 / variance, constant])

    def project_tests(self, centered: Floats) -> Floats:
        """[tests, 2 dimension + 1], whose dot product with a model's vector is the log-likelihood ratio."""
        whitened = self._whiten_rows(centered, self.psi + 1)
        return np.hstack([whitened, whitened**2, np.ones((len(whitened), 1))])

    def _whiten_rows(self, centered: Floats, variances: Floats) -> Floats:
        """Transform each row, and scale it to the Mahalanobis length that `variances` predict."""
        whitened = centered @ self.transform
        return whitened / np.sqrt(np.maximum((whitened**2 / variances).mean(axis=1, keepdims=True), 1e-30))


def fit_plda(embeddings: Floats, speakers: Integers, conditions: Integers, *, prior_speakers: float) -> Plda:
    """`speakers` and `conditions` index each row, with no index unused.

    A covariance from S speakers has the weight S / (S + `prior_speakers`) against the isotropic one.
    """
    embeddings = normalize_length(embeddings.astype(np.float64))
    condition_means = np.array([_find_center(embeddings[conditions == i]) for i in range(conditions.max() + 1)])
    centered = _center_embeddings(embeddings, condition_means, conditions)
    counts, speaker_means = np.bincount(speakers), _average_groups(centered, speakers)
    residuals, speaker_count = centered - speaker_means[speakers], len(counts)
    within: Floats = residuals.T @ residuals / max(1, len(residuals) - speaker_count)
    # The mean of n embeddings has the covariance B + W / n.
    between: Floats = speaker_means.T @ speaker_means / speaker_count - within * np.mean(1 / counts)
    within = _shrink_covariance(within, int(np.sum(counts > 1)), prior_speakers)
    between = _shrink_covariance(between, speaker_count, prior_speakers)
    whitening = np.linalg.inv(np.linalg.cholesky(within))
    psi, rotation = np.linalg.eigh(whitening @ between @ whitening.T)
    return Plda(condition_means, whitening.T @ rotation, np.maximum(psi, 0))


def _center_embeddings(embeddings: Floats, condition_means: Floats, conditions: Integers | None) -> Floats:
    if conditions is None:
        conditions = (embeddings @ condition_means.T - 0.5 * (condition_means**2).sum(axis=1)).argmax(axis=1)
    return normalize_length(embeddings - condition_means[conditions])


def _average_groups(rows: Floats, groups: Integers) -> Floats:
    counts = np.bincount(groups)
    return np.add.reduceat(rows[np.argsort(groups, kind="stable")], np.cumsum(counts) - counts) / counts[:, None]


def _find_center(rows: Floats) -> Floats:
    """The geometric median, by Weiszfeld's iteration. The unit vectors from it to the rows have the mean 0."""
    center, squared_norms = rows.mean(axis=0), np.vecdot(rows, rows)
    for _ in range(CENTER_ITERATIONS):
        weights = np.maximum(squared_norms - 2 * rows @ center + center @ center, 1e-12) ** -0.5
        center = weights @ rows / weights.sum()
    return center


def _shrink_covariance(covariance: Floats, speaker_count: float, prior_count: float) -> Floats:
    """`covariance` is of unit vectors, so its trace is at most 1."""
    weight, dimension = speaker_count / (speaker_count + prior_count), len(covariance)
    isotropic_trace = max((1 - weight) * np.trace(covariance), MIN_VARIANCE_RATIO)
    return weight * covariance + isotropic_trace / dimension * np.eye(dimension)
