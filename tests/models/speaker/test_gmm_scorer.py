import numpy as np
import pytest
from scipy.special import logsumexp
from scipy.stats import multivariate_normal

from speechtools.models.mixture import em
from speechtools.models.speaker import map_adaptation
from speechtools.models.speaker.gmm_scorer import GmmBackend

FLOOR = np.full(3, 1e-6)


def sample_frames(count, seed, shift=0.0):
    values = np.random.default_rng(seed).normal(shift, 1, (count, 3))
    return (values @ [[1, 5, 0], [0, 10, 0], [0, 0, 0.1]] + [0, 500, -3]).astype(np.float32)


def compute_log_joint(gmm, x):
    parts = zip(gmm.weights, gmm.means, gmm.covariances, strict=True)
    return np.array([np.log(w) + multivariate_normal(mean, cov).logpdf(x) for w, mean, cov in parts])


def test_adaptation_follows_the_equations_of_reynolds():
    ubm, x = (
        em.initialize_gmm(sample_frames(2000, 0), 8, "diagonal", FLOOR, 0),
        sample_frames(150, 1, 0.5).astype(float),
    )
    gamma = np.exp(compute_log_joint(ubm, x) - logsumexp(compute_log_joint(ubm, x), axis=0))
    n = gamma.sum(axis=1, keepdims=True)
    alpha = n / (n + 16)
    means = alpha * (gamma @ x) / n + (1 - alpha) * ubm.means
    variances = alpha * (gamma @ x**2) / n + (1 - alpha) * (ubm.covariances + ubm.means**2) - means**2
    weights = (alpha * n / len(x)).ravel() + (1 - alpha).ravel() * ubm.weights
    stats = em.accumulate_statistics(ubm, x)
    speaker = map_adaptation.adapt_all(ubm, stats, relevance=16, floor=FLOOR)
    np.testing.assert_allclose(map_adaptation.adapt_means(ubm, stats, relevance=16).means, means, atol=1e-4)
    np.testing.assert_allclose(speaker.covariances, variances, rtol=1e-3)
    np.testing.assert_allclose(speaker.weights, weights / weights.sum(), rtol=1e-4)


@pytest.mark.parametrize("covariance", ["diagonal", "full"])
@pytest.mark.parametrize("adapts_all", [False, True])
@pytest.mark.parametrize("top", [2, 99])
def test_scores_equal_direct_likelihoods_on_the_top_components(covariance, adapts_all, top):
    ubm = em.initialize_gmm(sample_frames(2000, 0), 8, covariance, FLOOR, 0)
    stats = em.accumulate_statistics(ubm, sample_frames(300, 1, 0.5))
    speaker = map_adaptation.adapt_means(ubm, stats, relevance=16)
    if adapts_all:
        speaker = map_adaptation.adapt_all(ubm, stats, relevance=16, floor=FLOOR)

    def score_directly(x):
        best = np.argsort(-compute_log_joint(ubm, x), axis=0)[:top]
        speaker_term, ubm_term = (
            logsumexp(np.take_along_axis(compute_log_joint(g, x), best, 0), axis=0) for g in (speaker, ubm)
        )
        return np.mean(speaker_term - ubm_term)

    utterances = [sample_frames(40, 2, 0.5), sample_frames(0, 3), sample_frames(70, 4, -8)]
    backend = GmmBackend(ubm, top=top, variance_floor=FLOOR if adapts_all else None)
    model = backend.enroll(sample_frames(300, 1, 0.5))
    scores = backend.score(utterances, [model].__getitem__, np.zeros(3, int), np.array([2, 1, 0]))
    expected = [score_directly(utterances[2]), np.nan, score_directly(utterances[0])]
    np.testing.assert_allclose(scores, expected, rtol=1e-4, atol=1e-4)
