from itertools import combinations

import numpy as np
import pytest
from scipy.linalg import solve_toeplitz

from speechtools.frontend.formants.assignment import assign_poles
from speechtools.frontend.formants.esps import ESPS_COSTS
from speechtools.frontend.formants.kalman import smooth_tracks
from speechtools.frontend.formants.pooling import pool_poles
from speechtools.frontend.formants.roots import PAIR_COUNT, find_resonances

NOMINAL_HZ = np.array([500, 1500, 2500, 3500], np.float32)


def pad_poles(analyses):
    return np.pad(analyses, [(0, 0), (0, PAIR_COUNT - analyses.shape[1]), (0, 0), (0, 0)], constant_values=np.nan)


def assign_formants(poles, costs):
    """For a ceiling whose uniform tube has `NOMINAL_HZ`."""
    ones = np.ones(poles.shape[-1], np.float32)
    return assign_poles(pad_poles(poles[:, :, None]), 5000 * ones, ones, 0.01, costs)


@pytest.mark.parametrize("order", [11, 12])
def test_resonances_match_numpy_roots(order):
    rng = np.random.default_rng(order)
    spectra = np.exp(np.cumsum(rng.normal(0, 0.6, (500, 65)), axis=1) / 2)
    lags = np.fft.irfft(spectra)[:, : order + 1].astype(np.float32)
    actual = find_resonances(lags[:, None].copy(), np.array([5000], "f4"), 5000.0)[:, :, 0]
    for r, poles in zip(lags.astype(float), actual.T, strict=True):
        roots = np.roots([1, *-solve_toeplitz(r[:-1], r[1:])])
        roots = sorted(roots[(roots.imag > 0) & (abs(roots) > 0.2)], key=np.angle)
        expected = np.column_stack([np.angle(roots), -2 * np.log(np.abs(roots))]) * 5000 / np.pi
        np.testing.assert_allclose(poles[: len(roots)], expected, rtol=0.005, atol=1)
        assert np.isnan(poles[len(roots) :]).all()


def test_silence_has_no_resonances():
    assert np.isnan(find_resonances(np.zeros((3, 2, 12), np.float32), np.array([5000, 6000], "f4"), 4000.0)).all()


def test_assignment_matches_exhaustive_search():
    rng = np.random.default_rng(0)
    costs, frame_count = ESPS_COSTS._replace(missing=100, beam=50, ranges=np.array([(0, 9000)] * 4, "f4")), 4
    choices = np.array(list(combinations(range(5), 4)))
    paths = np.indices((len(choices),) * frame_count).reshape(frame_count, -1).T
    for _ in range(10):
        poles = np.array(
            [np.sort(rng.uniform(200, 4500, (5, frame_count)), axis=0), rng.uniform(50, 600, (5, frame_count))], "f4"
        )
        f, b = poles[:, choices[paths], np.arange(frame_count)[:, None]]  # [path, frame, formant]
        jumps = 2 * np.diff(f, axis=1) / (f[:, 1:] + f[:, :-1])
        total = (0.002 * b + 0.3 * abs(f / NOMINAL_HZ - 1)).sum(axis=(1, 2)) + 20 * (jumps**2).sum(axis=(1, 2))
        np.testing.assert_array_equal(assign_formants(poles, costs).T, f[total.argmin()])


def test_formant_without_pole_is_nan():
    poles = np.array([[500, 1500, 2500], [80, 80, 80]], np.float32)[:, :, None]
    np.testing.assert_array_equal(assign_formants(poles, ESPS_COSTS)[:, 0], [500, 1500, 2500, np.nan])


def test_pooling_averages_near_poles_and_ignores_far_ones():
    formants = np.array([NOMINAL_HZ, [100] * 4], np.float32)[:, :, None].copy()
    analyses = np.stack([formants, formants], axis=2)
    analyses[0, :, 1, 0] += [10, 0, 0, 900]
    frequencies, _, support = pool_poles(formants[0], pad_poles(analyses))[..., 0]
    np.testing.assert_allclose(frequencies, [505, 1500, 2500, 3500], atol=0.1)
    np.testing.assert_allclose(support, [1, 1, 1, 0.5], atol=0.01)


def test_smoother_gives_the_gaussian_posterior():
    rng = np.random.default_rng(0)
    measurements, noise = rng.normal(500, 50, (2, 30)).astype("f4"), rng.uniform(100, 900, (2, 30)).astype("f4")
    measurements[0, [0, 1, 12, 13, 29]] = measurements[1] = np.nan
    process = rng.uniform(50, 400, (2, 30)).astype("f4")
    means, variances = smooth_tracks(measurements, noise, process)
    difference, weights = np.diff(np.eye(30), axis=0), np.isfinite(measurements[0]) / noise[0]
    covariance = np.linalg.inv(np.diag(weights) + difference.T / process[0, 1:] @ difference)
    np.testing.assert_allclose(means[:, 0], covariance @ (weights * np.nan_to_num(measurements[0])), rtol=1e-4)
    np.testing.assert_allclose(variances[:, 0], np.diag(covariance), rtol=1e-3)
    assert np.isnan(means[:, 1]).all()
