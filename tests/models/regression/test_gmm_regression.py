import numpy as np
import pytest
from scipy.stats import multivariate_normal

from speechtools.models.mixture.gmm import make_gmm
from speechtools.models.regression.gmm_regression import condition_gmm

INPUTS, OUTPUTS = [0, 2, 4], [3, 1]


def sample_gmm(rng):
    factors = rng.normal(size=(4, 5, 8))
    return make_gmm(rng.dirichlet([5] * 4), rng.normal(100, 3, (4, 5)), factors @ factors.mT)


def sample_frames(gmm, count, rng):
    counts = rng.multinomial(count, gmm.weights)
    return np.vstack([rng.multivariate_normal(*c) for c in zip(gmm.means, gmm.covariances, counts, strict=True)])


def test_weighted_and_closest_match_closed_form():
    rng = np.random.default_rng(0)
    gmm = sample_gmm(rng)
    x = sample_frames(gmm, 200, rng)[:, INPUTS]
    joint, component_means = [], []
    for weight, mean, covariance in zip(gmm.weights, gmm.means, gmm.covariances, strict=True):
        input_covariance, cross_covariance = covariance[np.ix_(INPUTS, INPUTS)], covariance[np.ix_(INPUTS, OUTPUTS)]
        joint.append(weight * multivariate_normal(mean[INPUTS], input_covariance).pdf(x))
        component_means.append(mean[OUTPUTS] + (x - mean[INPUTS]) @ np.linalg.inv(input_covariance) @ cross_covariance)
    posteriors, component_means = np.array(joint) / np.sum(joint, axis=0), np.array(component_means)

    regression = condition_gmm(gmm, INPUTS, OUTPUTS)
    assert regression.predict(x)[0] == pytest.approx((posteriors[..., None] * component_means).sum(axis=0))
    assert regression.predict(x, closest=True)[0] == pytest.approx(
        component_means[posteriors.argmax(axis=0), np.arange(200)]
    )


@pytest.mark.parametrize("closest", [False, True])
def test_deviations_are_calibrated_on_model_samples(closest):
    rng = np.random.default_rng(1)
    gmm = sample_gmm(rng)
    sample = sample_frames(gmm, 30000, rng)
    means, deviations = condition_gmm(gmm, INPUTS, OUTPUTS).predict(sample[:, INPUTS], closest=closest)
    assert (((sample[:, OUTPUTS] - means) / deviations) ** 2).mean(axis=0) == pytest.approx([1, 1], abs=0.05)


def test_diagonal_gmm_matches_equivalent_full_gmm():
    rng = np.random.default_rng(2)
    full = sample_gmm(rng)
    x = sample_frames(full, 100, rng)[:, INPUTS]
    covariance_types = full.variances, full.variances[..., None] * np.eye(5)
    actual, expected = (
        condition_gmm(make_gmm(full.weights, full.means, c), INPUTS, OUTPUTS).predict(x) for c in covariance_types
    )
    np.testing.assert_allclose(actual, expected, rtol=1e-4)
