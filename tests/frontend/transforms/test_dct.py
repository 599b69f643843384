import numpy as np

from speechtools.frontend.transforms.dct import compute_dct_coefficients


def test_dct_coefficients_of_known_trajectories():
    wave = np.cos(np.pi * (np.arange(20) + 0.5) / 20)
    np.testing.assert_allclose(
        compute_dct_coefficients((3 + 2 * wave)[:, None], np.arange(20), 3).ravel(), [3, 1, 0], atol=1e-12
    )
    ramp = np.arange(20.0)[:, None].repeat(3, axis=1)
    expected = compute_dct_coefficients(ramp, np.arange(20), 2)
    ramp[5:9, 0], ramp[1:, 1], ramp[:, 2] = np.nan, np.nan, np.nan
    observed = np.delete(np.arange(20), [12, 13])
    actual = compute_dct_coefficients(ramp[observed], observed + 100, 2)
    np.testing.assert_allclose(actual, [[expected[0, 0], 0, np.nan], [expected[1, 0], np.nan, np.nan]])
