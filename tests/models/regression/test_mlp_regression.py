import numpy as np
import pytest

from speechtools.models.regression.mlp_regression import MlpRegression, train_mlp_regression


def test_training_recovers_known_mean_and_sd_with_nan_targets():
    rng = np.random.default_rng(0)

    def generate_pool():
        inputs = rng.uniform(-1, 1, (20000, 40)).astype("f4")
        truth = np.float32([500, 1500]) * np.exp(0.5 * inputs[:, :2])
        noisy = truth * rng.normal(1, 0.05, truth.shape).astype("f4")
        noisy[::3, 1] = np.nan
        return inputs, noisy, truth

    predictor = train_mlp_regression((generate_pool()[:2] for _ in range(99)), 200000, rng)
    inputs, noisy, truth = generate_pool()
    frequencies_hz, deviations = predictor.decode_logits(predictor.compute_logits(inputs[:2000]))
    assert np.abs(frequencies_hz / truth[:2000] - 1).mean() < 0.02
    assert np.nanstd((noisy[:2000] - frequencies_hz) / deviations, axis=0) == pytest.approx([1, 1], abs=0.15)


def test_bimodal_distribution_decodes_to_larger_mode_with_wide_sd():
    bins = np.geomspace(500, 3000, 64, dtype="f4")[None]
    logits = np.full((1, 64), -30, "f4")
    logits[0, [20, 50]] = np.log([0.45, 0.55])
    frequencies_hz, deviation = MlpRegression(None, None, [], bins).decode_logits(logits)
    assert frequencies_hz[0, 0] == pytest.approx(bins[0, 50], rel=0.01)
    assert deviation[0, 0] == pytest.approx(0.45**0.5 * (bins[0, 50] - bins[0, 20]), rel=0.02)
