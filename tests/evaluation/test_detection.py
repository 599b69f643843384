import json
from itertools import product

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from sklearn.isotonic import IsotonicRegression
from sklearn.metrics import confusion_matrix, log_loss, roc_curve

from speechtools.evaluation.bootstrap import resample_det_curves
from speechtools.evaluation.detection import DetCurve
from speechtools.settings.scores import CostSettings

SCORES = st.lists(st.integers(-6, 6), min_size=1, max_size=30)


def join_classes(targets, nontargets):
    return np.array([*targets, *nontargets], float), np.arange(len(targets) + len(nontargets)) < len(targets)


@pytest.mark.parametrize(
    ("targets", "nontargets", "expected"),
    [
        ([0, 1, 2, 3], [-2, -1, 0, 0.5, 1.5], [0.25, 3 / 13, 0.5, 0.762642, 0.535394]),
        ([1, 3], [0, 2], [0.5, 0.25, 0.5, 1.147637, 0.5]),
        ([0, 0], [0, 0, 0], [0.5, 0.5, 1, 1, 1]),
        ([800], [-800], [0, 0, 0, 0, 0]),
    ],
)
def test_metrics_match_known_answers(targets, nontargets, expected):
    curve = DetCurve.from_scores(*join_classes(targets, nontargets))
    metrics = (
        curve.compute_eer(),
        curve.compute_hull_eer(),
        curve.compute_min_dcf(CostSettings()),
        curve.compute_cllr(),
        curve.compute_min_cllr(),
    )
    assert metrics == pytest.approx(expected, abs=1e-6)


@given(SCORES, SCORES)
def test_tied_scores_agree_with_scikit_learn(targets, nontargets):
    scores, labels = join_classes(targets, nontargets)
    curve, (false_alarm, hit, _) = DetCurve.from_scores(scores, labels), roc_curve(labels, scores)
    assert curve.compute_eer() == pytest.approx(np.interp(0, false_alarm + hit - 1, false_alarm))
    assert curve.compute_min_dcf(CostSettings(miss_cost=1, prior=0.5)) == pytest.approx((false_alarm + 1 - hit).min())
    weights = np.where(labels, 1 / len(targets), 1 / len(nontargets))
    posterior = IsotonicRegression().fit_transform(scores, labels, sample_weight=weights)
    assert curve.compute_min_cllr() == pytest.approx(-weights @ np.log2(np.where(labels, posterior, 1 - posterior)) / 2)


@given(SCORES, SCORES, st.floats(0, 0.99))
def test_threshold_meets_target_false_alarm_rate(targets, nontargets, rate):
    threshold, miss, false_alarm = DetCurve.from_scores(*join_classes(targets, nontargets)).find_threshold(rate)
    assert false_alarm == np.mean(np.array(nontargets) >= threshold) <= rate + 1e-9
    assert miss == np.mean(np.array(targets) < threshold)


def test_nist_sample_scores_match_published_metrics(run, data):
    lists = f"--targets {data}/scores/targets.txt --nontargets {data}/scores/nontargets.txt"
    report = json.loads(run(f"speechtools det {lists} --json").stdout)
    expected = {"eer": 9.86, "hull_eer": 9.826, "min_dcf": 0.3883, "cllr": 0.8006, "min_cllr": 0.3536}
    assert {name: report[name] for name in expected} == pytest.approx(expected, rel=2e-4)
    assert report["min_dcf_unnormalized"] == pytest.approx(0.03883, abs=1e-5)


@pytest.mark.parametrize("preset", CostSettings.PRESETS)
def test_actual_dcf_is_the_cost_of_minimum_risk_decisions(preset):
    costs, generator = CostSettings.from_preset(preset), np.random.default_rng(0)
    scores, labels = join_classes(generator.normal(5, 3, 300), generator.normal(-1, 3, 900))
    expected = []
    for prior in filter(None, (costs.prior, costs.second_prior)):
        posterior = prior * np.exp(scores) / (prior * np.exp(scores) + 1 - prior)
        accepted = costs.miss_cost * posterior >= costs.false_alarm_cost * (1 - posterior)
        (_, false_alarm), (miss, _) = confusion_matrix(labels, accepted, normalize="true")
        reject_all, accept_all = costs.miss_cost * prior, costs.false_alarm_cost * (1 - prior)
        expected.append((reject_all * miss + accept_all * false_alarm) / min(reject_all, accept_all))
    assert DetCurve.from_scores(scores, labels).compute_actual_dcf(costs) == pytest.approx(np.mean(expected))


@pytest.mark.parametrize("prior", [0.01, 0.5, 0.9])
def test_empirical_cross_entropy_matches_scikit_learn(prior):
    generator = np.random.default_rng(0)
    scores, labels = join_classes(generator.normal(1, 2, 50), generator.normal(-2, 2, 200))
    curve, weights = DetCurve.from_scores(scores, labels), np.where(labels, prior / 50, (1 - prior) / 200)
    posterior = 1 / (1 + (1 - prior) / prior * np.exp(-scores))
    pav_posterior = IsotonicRegression().fit_transform(scores, labels, sample_weight=weights)
    expected = [log_loss(labels, p, sample_weight=weights) / np.log(2) for p in (posterior, pav_posterior)]
    assert [curve.compute_cllr(prior), curve.compute_min_cllr(prior)] == pytest.approx(expected)


def test_bootstrap_equals_rebuilding_the_trial_list_from_drawn_speakers():
    table = np.random.default_rng(1).normal(2 * np.eye(6)[:, :, None], 1, (6, 6, 3))
    speakers = np.indices(table.shape).reshape(3, -1)[:2]
    curves = list(resample_det_curves(table.ravel(), speakers[0] == speakers[1], speakers, 20, seed=7))
    generator = np.random.default_rng(7)
    assert len(curves) == 20
    for curve in curves:
        drawn = generator.integers(6, size=6)
        targets = [score for a in drawn for score in table[a, a]]
        nontargets = [score for a, b in product(drawn, drawn) if a != b for score in table[a, b]]
        expected = DetCurve.from_scores(*join_classes(targets, nontargets))
        np.testing.assert_array_equal(curve.miss_rates, expected.miss_rates)
        np.testing.assert_array_equal(curve.false_alarm_rates, expected.false_alarm_rates)
