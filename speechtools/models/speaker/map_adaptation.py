"""MAP adaptation of a universal background model to a speaker (Reynolds, Quatieri and Dunn 2000).

A component with n frames of the speaker is interpolated towards them with weight n / (n + r), for a relevance factor
r. That is an EM update in which the UBM supplies r more frames to each component.
"""

import numpy as np

from speechtools.arrays import Floats
from speechtools.models.mixture import em
from speechtools.models.mixture.gmm import GMM


def adapt_means(ubm: GMM, stats: em.GmmStatistics, *, relevance: float) -> GMM:
    means = (stats.first + relevance * ubm.means) / (stats.counts[:, None] + relevance)
    return type(ubm)(ubm.weights, means, ubm.covariances)


def adapt_all(ubm: GMM, stats: em.GmmStatistics, *, relevance: float, floor: Floats) -> GMM:
    """Adapt weights, means and covariances. `floor` is each column's minimum variance."""
    second_moments = ubm.covariances + ubm.compute_outer(ubm.means, ubm.means)
    prior = em.GmmStatistics(np.full(len(ubm.weights), relevance), relevance * ubm.means, relevance * second_moments)
    updated, adaptation_weights = (
        em.update_parameters(ubm, stats + prior, floor),
        stats.counts / (stats.counts + relevance),
    )
    weights = adaptation_weights * stats.counts / stats.counts.sum() + (1 - adaptation_weights) * ubm.weights
    return type(ubm)(weights / weights.sum(), updated.means, updated.covariances)


def compute_log_ratio_coefficients(speaker: GMM, ubm: GMM) -> Floats:
    """[components, terms], whose product with `ubm.compute_terms(x)` is log w_k N(x) of the speaker minus the UBM.

    The second-order terms are omitted if the two share their covariances, since they cancel.
    """
    term_count = 1 + ubm.means.shape[1] if speaker.covariances is ubm.covariances else None
    return (speaker.compute_coefficients(ubm) - ubm.coefficients)[:, :term_count].astype(np.float32, order="C")
