import numpy as np
import pytest
from sklearn.linear_model import LogisticRegression

from speechtools.evaluation.calibration import (
    compute_empirical_bounds,
    cross_validate_calibration,
    fit_calibration,
)
from speechtools.evaluation.detection import DetCurve


def sample_llrs(target_count, nontarget_count, mean, seed=0):
    """True natural-log likelihood ratios of two Gaussian classes, and their labels."""
    labels = np.arange(target_count + nontarget_count) < target_count
    return np.random.default_rng(seed).normal(np.where(labels, mean, -mean), np.sqrt(2 * mean)), labels


def test_weights_match_scikit_learn():
    (first, labels), (second, _) = sample_llrs(4000, 8000, 1), sample_llrs(4000, 8000, 0.5, seed=1)
    scores = np.column_stack([3 * first + 1, second])
    calibration = fit_calibration(scores, labels)
    expected = LogisticRegression(alpha=0, class_weight="balanced", tol=1e-8).fit(scores, labels)
    assert calibration.weights == pytest.approx(expected.coef_[0], rel=0.01)
    assert calibration.offset == pytest.approx(expected.intercept_, rel=0.01)


def test_separable_and_constant_scores_give_finite_weights():
    labels = np.arange(4000) < 200
    calibration = fit_calibration(np.column_stack([labels, np.full(len(labels), 0.1)]), labels)
    assert 3 < calibration.weights[0] + calibration.offset[0] < 10
    assert calibration.weights[1] == 0


# The expected log10 bounds are the output of lir 1.8.0, lir.algorithms.bayeserror.elub, on the same samples.
@pytest.mark.parametrize(
    ("target_count", "nontarget_count", "mean", "scale", "expected"),
    [
        (48, 288, 6, 1, [-1.57, 1.98]),
        (500, 5000, 3, 1, [-1.54, 2.69]),
        (200, 200, 1, 3, [-0.64, 0.72]),
        (10, 30, 20, 1, [-1.02, 1.44]),
        (100, 1000, 2, 0.3, [-0.67, 0.78]),
        (100, 100, 2, -1, [0.0, 0.0]),
    ],
)
def test_empirical_bounds_match_lir(target_count, nontarget_count, mean, scale, expected):
    llrs, labels = sample_llrs(target_count, nontarget_count, mean)
    assert compute_empirical_bounds(scale * llrs, labels) / np.log(10) == pytest.approx(expected, abs=1e-9)


def test_llrs_are_bounded_by_default_and_nan_scores_stay_nan():
    scores, labels = sample_llrs(48, 288, 6)
    scores[[0, -1]] = np.nan
    calibration = fit_calibration(scores[:, None], labels)
    low, high, missing = calibration.compute_llrs(np.array([[-99], [99], [np.nan]]))
    assert -np.log(49) < low < 0 < high < np.log(289)
    assert np.isnan(missing)
    assert calibration.compute_llrs(np.array([[99]]), bounded=False)[0] > 30


def test_durations_recover_a_duration_dependent_llr():
    generator, labels = np.random.default_rng(0), np.arange(12000) % 3 == 0
    seconds = generator.choice([2.0, 4, 8, 16], len(labels))
    separation = np.log(seconds) + 0.2
    scores = generator.normal(separation * labels, 1)[:, None]
    true_llrs = separation * (scores[:, 0] - separation / 2)
    durations = np.column_stack([np.full(len(labels), np.inf), seconds])
    calibration = fit_calibration(scores, labels, durations=durations)
    with_durations, without, ideal = (
        DetCurve.from_scores(llrs, labels).compute_cllr()
        for llrs in (
            calibration.compute_llrs(scores, durations),
            fit_calibration(scores, labels).compute_llrs(scores),
            true_llrs,
        )
    )
    assert with_durations < ideal + 0.01 < without - 0.03
    cases = np.array([[np.inf, duration] for duration in (0, 0.5, 1.5, 2, 16, 600)])
    llrs = calibration.compute_llrs(np.full((len(cases), 1), 3.0), cases)
    assert np.isnan(llrs[:2]).all()
    assert llrs[2] == llrs[3] < llrs[4] == llrs[5]


def test_constant_durations_change_nothing():
    scores, labels = sample_llrs(50, 200, 2)
    durations = np.full((250, 2), 7.3)
    actual = fit_calibration(scores[:, None], labels, durations=durations).compute_llrs(scores[:, None], durations)
    np.testing.assert_allclose(actual, fit_calibration(scores[:, None], labels).compute_llrs(scores[:, None]))


def test_cross_validation_ignores_the_labels_of_a_trials_folds():
    scores, labels = sample_llrs(300, 900, 2)
    folds = np.random.default_rng(1).integers(5, size=(2, len(labels)))
    in_first_fold = (folds == 0).any(axis=0)
    original, flipped = (
        cross_validate_calibration(scores[:, None], y, folds) for y in (labels, labels ^ in_first_fold)
    )
    np.testing.assert_array_equal(original[in_first_fold], flipped[in_first_fold])
    assert (original[~in_first_fold] != flipped[~in_first_fold]).all()
