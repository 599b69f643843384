import itertools
from dataclasses import replace
from functools import partial

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from speechtools.models.classifiers import hmm
from speechtools.models.classifiers.hmm import HmmSet, SequenceBatch
from speechtools.models.mixture.gmm import DiagonalGMM
from speechtools.settings.classification import HmmSettings

VARIANCE_FLOOR = np.full(3, 1e-4)


def make_drifting_sequences(lengths, seed=0):
    """Two labels in turn, whose frames drift in opposite directions."""
    random = np.random.default_rng(seed)
    labels = np.arange(len(lengths)) % 2
    parts = [
        np.linspace(-1, 1, n)[:, None] * [2, 1, 0] * (2 * label - 1) for n, label in zip(lengths, labels, strict=True)
    ]
    frames = np.concatenate(parts) + random.normal(size=(sum(lengths), 3)) @ [[1, 0.5, 0], [0, 1, 0.3], [0, 0, 1]] + 5
    return SequenceBatch(frames.astype("f4"), np.array(lengths), labels)


def initialize_models(data, **options):
    return hmm.initialize_hmms(
        [data.select_sequences(data.labels == label) for label in (0, 1)], VARIANCE_FLOOR, HmmSettings(**options)
    )


def get_label_parameters(hmms, label, name):
    array = getattr(hmms.gmm, name)
    return array.reshape(*hmms.starts.shape, -1, *array.shape[1:])[label]


@pytest.mark.parametrize("topology", ["left-to-right", "ergodic"])
@pytest.mark.parametrize(("covariance", "components"), [("diagonal", 1), ("full", 1), ("diagonal", 2), ("full", 2)])
def test_likelihoods_and_one_step_agree_with_hmmlearn(topology, covariance, components):
    hmmlearn = pytest.importorskip("hmmlearn.hmm")
    data = make_drifting_sequences([30, 12, 1, 25, 2, 40, 18, 18, 33, 21, 27, 35])
    before = initialize_models(data, topology=topology, covariance=covariance, components=components, end="any")
    after = hmm.update_parameters(before, hmm.accumulate_statistics(before, data), VARIANCE_FLOOR)
    for label in 0, 1:
        options = {"covariance_type": covariance[:4], "init_params": "", "n_iter": 1}
        if components == 1:
            peer = hmmlearn.GaussianHMM(3, covars_prior=0, **options)
            peer.means_, peer.covars_ = (
                get_label_parameters(before, label, "means")[:, 0],
                get_label_parameters(before, label, "covariances")[:, 0],
            )
        else:
            peer = hmmlearn.GMMHMM(3, components, **options)
            peer.weights_, peer.means_, peer.covars_ = (
                get_label_parameters(before, label, name) for name in ("weights", "means", "covariances")
            )
        peer.startprob_, peer.transmat_ = before.starts[label], before.transitions[label]
        expected = [peer.score(frames) for frames in np.split(data.frames.astype(float), data.offsets[1:-1])]
        np.testing.assert_allclose(before.compute_log_likelihoods(data)[:, label], expected, rtol=1e-5)

        label_sequences = data.select_sequences(data.labels == label)
        peer.fit(label_sequences.frames.astype(float), label_sequences.lengths)
        np.testing.assert_allclose(after.starts[label], peer.startprob_, atol=1e-4)
        np.testing.assert_allclose(after.transitions[label], peer.transmat_, atol=1e-4)
        np.testing.assert_allclose(get_label_parameters(after, label, "means").squeeze(), peer.means_, atol=1e-4)
        covariances = get_label_parameters(after, label, "covariances")
        if components == 1:
            expected_covariances = peer.covars_ if covariance == "full" else np.diagonal(peer.covars_, axis1=1, axis2=2)
            np.testing.assert_allclose(covariances[:, 0], expected_covariances, atol=1e-4)
        else:
            # GMMHMM takes its covariances about the means that the step began with.
            mean_shift = get_label_parameters(after, label, "means") - get_label_parameters(before, label, "means")
            np.testing.assert_allclose(
                covariances + after.gmm.compute_outer(mean_shift, mean_shift), peer.covars_, atol=1e-3
            )
            np.testing.assert_allclose(get_label_parameters(after, label, "weights"), peer.weights_, atol=1e-4)


@pytest.mark.parametrize("length", [1, 2, 3, 6])
def test_likelihood_sums_only_paths_that_end_in_the_last_state(length):
    hmms, data = (
        initialize_models(make_drifting_sequences([20] * 6), end="last"),
        make_drifting_sequences([length], seed=1),
    )
    emissions = np.exp(hmms.gmm.compute_log_joint(data.frames)[:3].astype(float))
    paths = [np.array(p) for p in itertools.product(range(3), repeat=length) if p[-1] == min(length, 3) - 1]
    total = sum(
        hmms.starts[0, p[0]] * hmms.transitions[0, p[:-1], p[1:]].prod() * emissions[p, range(length)].prod()
        for p in paths
    )
    assert hmms.compute_log_likelihoods(data)[0, 0] == pytest.approx(np.log(total), rel=1e-6)


def test_forward_pass_prunes_no_low_probability_path():
    gmm = DiagonalGMM(np.ones(2), np.array([[0.0], [50.0]]), np.ones((2, 1)))
    hmms = HmmSet(np.array([[1.0, 0]]), np.array([[[0.5, 0.5], [0, 1]]]), np.ones(2), gmm)
    data = SequenceBatch(np.array([0, 50, 50, 0, 0, 0], "f4")[:, None], np.array([6]), np.array([0]))
    first_state_log_likelihood = -2 * 1250 - 3 * np.log(2 * np.pi) + 5 * np.log(0.5)
    assert hmms.compute_log_likelihoods(data)[0, 0] == pytest.approx(first_state_log_likelihood, rel=1e-6)
    np.testing.assert_allclose(hmm.accumulate_statistics(hmms, data).gaussians.counts, [6, 0], atol=1e-6)


def test_training_recovers_a_known_ergodic_chain():
    random, truth = np.random.default_rng(0), np.array([[0.9, 0.1], [0.3, 0.7]])
    states = [0]
    for draw in random.random(5999):
        states.append(int(draw > truth[states[-1], 0]))
    frames = (3 * np.array(states)[:, None] + random.normal(size=(6000, 3))).astype("f4")
    data, settings = (
        SequenceBatch(frames, np.full(60, 100), np.zeros(60, int)),
        HmmSettings(states=2, topology="ergodic"),
    )
    start = hmm.initialize_hmms([data], VARIANCE_FLOOR, settings)
    hmms, history = hmm.run_baum_welch(
        start, partial(hmm.accumulate_statistics, sequences=data), VARIANCE_FLOOR, replace(settings, tolerance=0)
    )
    order = np.argsort(hmms.gmm.means[:, 0])
    np.testing.assert_allclose(hmms.transitions[0][np.ix_(order, order)], truth, atol=0.03)
    assert np.diff(history).min() > -1e-5


@given(
    st.lists(st.integers(1, 6), min_size=2, max_size=8),
    st.sampled_from(["diagonal", "full"]),
    st.sampled_from([{}, {"end": "any"}, {"topology": "ergodic"}]),
    st.integers(1, 3),
)
def test_short_tokens_unvisited_states_and_a_constant_column_give_finite_models(lengths, covariance, shape, components):
    data = make_drifting_sequences(lengths)
    data = replace(data, frames=data.frames * np.float32([1, 1, 0]))
    options = {"states": 5, "covariance": covariance, "components": components, "iterations": 3, **shape}
    hmms, _ = hmm.run_baum_welch(
        initialize_models(data, **options),
        partial(hmm.accumulate_statistics, sequences=data),
        VARIANCE_FLOOR,
        HmmSettings(**options),
    )
    np.testing.assert_allclose(hmms.transitions.sum(axis=2), 1)
    scores = hmms.compute_log_likelihoods(make_drifting_sequences([1, 3, 40], seed=2))
    assert np.abs(scores).max() < 1e9


@given(st.lists(st.integers(1, 30), min_size=2, max_size=10), st.data())
def test_scores_are_batch_independent_and_statistics_are_additive(lengths, draws):
    hmms, data = initialize_models(make_drifting_sequences([20] * 6), components=2), make_drifting_sequences(lengths)
    first = np.arange(len(lengths)) < draws.draw(st.integers(1, len(lengths) - 1))
    np.testing.assert_array_equal(
        hmms.compute_log_likelihoods(data)[first], hmms.compute_log_likelihoods(data.select_sequences(first))
    )
    whole = hmm.accumulate_statistics(hmms, data)
    parts = hmm.accumulate_statistics(hmms, data.select_sequences(first)) + hmm.accumulate_statistics(
        hmms, data.select_sequences(~first)
    )
    np.testing.assert_allclose(parts.transitions, whole.transitions, atol=1e-3)
    np.testing.assert_allclose(parts.gaussians.first, whole.gaussians.first, atol=1e-2)
