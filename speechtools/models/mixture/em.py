"""Expectation-maximization for Gaussian mixtures, as additive sufficient statistics and an update from their sum.

With posteriors gamma_kt, the statistics are n = sum gamma, f = sum gamma x and s = sum gamma x x'.
The update is w = n / sum n, mu = f / n and Sigma = s / n - mu mu'.
"""

from dataclasses import dataclass

import numpy as np

from speechtools.arrays import Floats
from speechtools.models.mixture.gmm import COVARIANCE_TYPES, GMM, compute_unscaled_posteriors
from speechtools.models.mixture.lbg import Quantizer, train_codebook

# A component whose occupancy, in frames, is below this keeps its mean and covariance.
MIN_OCCUPANCY_FRAMES = 1e-3
SPLIT_OFFSET_SD = 0.2
PRIOR_FRAMES = 4


@dataclass(frozen=True)
class GmmStatistics:
    """Sums over frames, in the frames' own units. `second` has the shape of the covariances."""

    counts: Floats
    first: Floats
    second: Floats
    log_likelihood: float = 0.0

    def __add__(self, other: GmmStatistics) -> GmmStatistics:
        total = self.log_likelihood + other.log_likelihood
        return GmmStatistics(self.counts + other.counts, self.first + other.first, self.second + other.second, total)

    @property
    def mean_log_likelihood(self) -> float:
        return self.log_likelihood / float(self.counts.sum())

    @classmethod
    def from_sums(cls, gmm: GMM, sums: Floats, log_likelihood: float = 0.0) -> GmmStatistics:
        """From `posteriors @ gmm.compute_terms(frames).T`, [components, terms]."""
        counts, z, products = np.split(sums.astype(np.float64), [1, 1 + len(gmm.center)], axis=1)
        centered, shift = z * gmm.scale, counts * gmm.center
        second = gmm.unpack_products(products) * gmm.compute_outer(gmm.scale, gmm.scale)
        second += gmm.compute_outer(centered + shift, gmm.center) + gmm.compute_outer(gmm.center, centered)
        return cls(counts[:, 0], centered + shift, second, log_likelihood)


def accumulate_statistics(gmm: GMM, frames: Floats) -> GmmStatistics:
    """The E step."""
    sums, log_likelihood = np.zeros(gmm.coefficients.shape), 0.0
    for block in gmm.split_into_blocks(frames):
        terms = gmm.compute_terms(block)
        posteriors = gmm.coefficients @ terms
        total, log_likelihoods = compute_unscaled_posteriors(posteriors)
        # Normalize through the smaller factor of the matrix product.
        smaller = min(terms, posteriors, key=len)
        smaller *= 1 / total
        sums += posteriors @ terms.T
        log_likelihood += float(log_likelihoods.sum())
    return GmmStatistics.from_sums(gmm, sums, log_likelihood)


def update_parameters(gmm: GMM, stats: GmmStatistics, floor: Floats) -> GMM:
    """The M step. `floor` is each column's minimum variance."""
    is_occupied = stats.counts > MIN_OCCUPANCY_FRAMES
    counts = np.maximum(stats.counts, MIN_OCCUPANCY_FRAMES)
    means, covariances = gmm.means.copy(), gmm.covariances.copy()
    means[is_occupied] = (stats.first.T / counts).T[is_occupied]
    estimates = (stats.second.T / counts).T - gmm.compute_outer(means, means)
    covariances[is_occupied] = gmm.apply_floor(estimates, floor)[is_occupied]
    return type(gmm)(counts / counts.sum(), means, covariances)


def compute_variance_floor(mean: Floats, variance: Floats, fraction: float) -> Floats:
    """`fraction` of each column's variance. A constant column gets a small one that float32 frames can resolve."""
    return fraction * np.where(variance > 1e-12 * mean**2, variance, 1e-4 * mean**2 + 1e-6)


def initialize_gmm(sample: Floats, component_count: int, covariance: str, floor: Floats, seed: int) -> GMM:
    """A mixture with a component on each cell of an LBG codebook of the standardized `sample`.

    Each covariance is shrunk towards the pooled one, so that a cell of few frames does not start near singular.
    """
    gmm_type, center = COVARIANCE_TYPES[covariance], sample.mean(axis=0, dtype=np.float64)
    if component_count == 1:  # as in the thousands of HMM states that holdout initializes
        covariances = gmm_type.compute_scatter(sample - center)[None] / len(sample)
        return gmm_type(np.ones(1), center[None], gmm_type.apply_floor(covariances, floor))
    scale = np.sqrt(np.maximum(sample.var(axis=0, dtype=np.float64), floor))
    standardized = ((sample - center.astype("f4")) / scale.astype("f4")).astype(np.float32)
    codewords = train_codebook(standardized, component_count, seed)
    cells = Quantizer(codewords).find_nearest(standardized)[0]
    order = np.argsort(cells, kind="stable")
    counts = np.bincount(cells, minlength=component_count)
    residuals = np.split((standardized - codewords[cells])[order] * scale, np.cumsum(counts)[:-1])
    scatters = np.array([gmm_type.compute_scatter(residual) for residual in residuals])
    covariances = ((scatters + scatters.sum(axis=0) / len(sample) * PRIOR_FRAMES).T / (counts + PRIOR_FRAMES)).T
    return gmm_type(
        (counts + 1) / (counts + 1).sum(), center + scale * codewords, gmm_type.apply_floor(covariances, floor)
    )


def split_components(gmm: GMM, component_count: int, seed: int) -> GMM:
    """Split the components of largest weight until there are `component_count`."""
    rng = np.random.default_rng(seed)
    while (split_count := component_count - len(gmm.weights)) > 0:
        split_indices = np.argsort(-gmm.weights, kind="stable")[:split_count]
        deviations = np.sqrt(gmm.variances[split_indices])
        shift = SPLIT_OFFSET_SD * deviations * rng.choice([-1, 1], deviations.shape)
        weights, means = gmm.weights.copy(), gmm.means.copy()
        weights[split_indices] /= 2
        means[split_indices] -= shift
        gmm = type(gmm)(
            np.concatenate([weights, weights[split_indices]]),
            np.concatenate([means, gmm.means[split_indices] + shift]),
            np.concatenate([gmm.covariances, gmm.covariances[split_indices]]),
        )
    return gmm
