import numpy as np
import pytest
from sklearn.mixture import GaussianMixture

from speechtools.models.mixture import em
from speechtools.models.mixture.gmm import compute_unscaled_posteriors

SKLEARN_COVARIANCE_TYPES = {"diagonal": "diag", "full": "full"}


def compute_log_likelihood(gmm, frames):
    return compute_unscaled_posteriors(gmm.compute_log_joint(frames))[1]


@pytest.mark.filterwarnings("ignore::sklearn.exceptions.ConvergenceWarning")
@pytest.mark.parametrize("covariance", SKLEARN_COVARIANCE_TYPES)
def test_likelihoods_and_em_step_match_scikit_learn(covariance):
    rng = np.random.default_rng(0)
    frames = rng.normal(size=(4000, 5)) + 2 * rng.normal(size=(6, 5))[rng.integers(6, size=4000)]
    frames = (frames * [1, 1000, 0.01, 1, 1] + [0, 0, 0, 500, 0]).astype(np.float32)
    floor = np.full(5, 1e-12)
    start = em.initialize_gmm(frames, 6, covariance, floor, seed=0)
    precisions = np.linalg.inv(start.covariances) if covariance == "full" else 1 / start.covariances
    initial_parameters = {"weights_init": start.weights, "means_init": start.means, "precisions_init": precisions}
    oracle = GaussianMixture(
        6, covariance_type=SKLEARN_COVARIANCE_TYPES[covariance], reg_covar=0, max_iter=1, **initial_parameters
    ).fit(frames.astype(float))
    actual = em.update_parameters(start, em.accumulate_statistics(start, frames), floor)
    np.testing.assert_allclose(actual.weights, oracle.weights_, rtol=1e-4)
    np.testing.assert_allclose((actual.means - oracle.means_) / frames.std(axis=0), 0, atol=1e-4)
    np.testing.assert_allclose(
        (actual.covariances - oracle.covariances_) / actual.compute_outer(actual.scale, actual.scale), 0, atol=1e-4
    )
    np.testing.assert_allclose(
        compute_log_likelihood(actual, frames), oracle.score_samples(frames.astype(float)), atol=1e-3
    )


@pytest.mark.parametrize("covariance", SKLEARN_COVARIANCE_TYPES)
def test_constant_columns_and_repeated_frames_stay_finite(covariance):
    frames = np.tile(np.array([[0, 7, 1e6], [0, 7, 2e6], [0, 7, 4e6]], np.float32), (10, 1))
    floor = em.compute_variance_floor(frames.mean(axis=0), frames.var(axis=0), 1e-3)
    gmm = em.initialize_gmm(frames, 7, covariance, floor, seed=0)
    for _ in range(5):
        gmm = em.update_parameters(gmm, em.accumulate_statistics(gmm, frames), floor)
    assert np.isfinite(compute_log_likelihood(gmm, frames)).all()
    assert (gmm.variances >= 0.999 * floor).all()
