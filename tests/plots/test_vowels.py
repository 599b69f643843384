import numpy as np
import pytest

from speechtools.frontend.transforms.token_statistics import fit_robust_gaussian
from speechtools.plots.vowels import compute_ellipse_axes


def test_robust_ellipse_has_its_coverage_despite_outliers():
    points = np.random.default_rng(0).multivariate_normal([0, 0], [[4, 3], [3, 9]], 20000)
    center, covariance, _ = fit_robust_gaussian(np.vstack([points, points[:2000] + 30]))
    width, height, angle = compute_ellipse_axes(covariance, 0.68)
    rotated = ((points - center) @ [1, 1j]) * np.exp(-1j * np.radians(angle))
    assert np.mean(np.hypot(2 * rotated.real / width, 2 * rotated.imag / height) < 1) == pytest.approx(0.68, abs=0.01)
