import numpy as np
import pytest
from scipy.stats import multivariate_normal

from speechtools.models.classifiers import lda

MEANS = np.random.default_rng(0).normal(size=(5, 8)) * 1.5
WITHIN, BETWEEN = 0.2 * np.eye(8) + 0.3, 2 * np.eye(8) + 1
TRUE_MODEL = lda.Discriminant(MEANS, WITHIN, BETWEEN)


def sample_tokens(speaker_count, tokens_per_speaker, seed, label_priors=None):
    random = np.random.default_rng(seed)
    labels, speaker_indices = (
        random.choice(5, speaker_count * tokens_per_speaker, p=label_priors),
        np.repeat(np.arange(speaker_count), tokens_per_speaker),
    )
    offsets = random.multivariate_normal(np.zeros(8), BETWEEN, speaker_count)
    return (
        MEANS[labels] + offsets[speaker_indices] + random.multivariate_normal(np.zeros(8), WITHIN, len(labels)),
        labels,
        speaker_indices,
    )


def compute_accuracy(model, tokens, labels, tokens_per_speaker):
    scores = np.concatenate(
        [
            model.compute_log_likelihoods(speaker_tokens)
            for speaker_tokens in tokens.reshape(-1, tokens_per_speaker, tokens.shape[1])
        ]
    )
    return np.mean(scores.argmax(axis=1) == labels)


def test_fit_recovers_known_parameters_from_unbalanced_labels():
    model = lda.fit_discriminant(*sample_tokens(1500, 6, 1, [0.5, 0.2, 0.1, 0.1, 0.1]))
    np.testing.assert_allclose(model.means - model.means[0], MEANS - MEANS[0], atol=0.1)
    np.testing.assert_allclose(model.within, WITHIN, atol=0.03)
    np.testing.assert_allclose(model.between, BETWEEN, atol=0.35)


def test_single_speaker_fit_agrees_with_scikit_learn():
    analysis = pytest.importorskip("sklearn.discriminant_analysis")
    tokens, labels, _ = sample_tokens(3000, 1, 2)
    model = lda.fit_discriminant(tokens, labels, np.zeros_like(labels))
    peer = analysis.LinearDiscriminantAnalysis(priors=[0.2] * 5).fit(tokens, labels)
    assert compute_accuracy(model, tokens[:300], peer.predict(tokens[:300]), 1) > 0.99


def test_single_token_score_is_its_marginal_density():
    token = MEANS[2] + 0.5
    token[[1, 4]] = np.nan
    observed = np.isfinite(token)
    expected = [
        multivariate_normal(m[observed], (WITHIN + BETWEEN)[np.ix_(observed, observed)]).logpdf(token[observed])
        for m in MEANS
    ]
    np.testing.assert_allclose(TRUE_MODEL.compute_log_likelihoods(token[None])[0], expected)


def test_speaker_adaptation_improves_accuracy_with_unbalanced_labels_and_nan():
    tokens, labels, _ = sample_tokens(40, 10, 3, [0.6, 0.1, 0.1, 0.1, 0.1])
    tokens[np.random.default_rng(0).random(tokens.shape) < 0.2] = np.nan
    centered = tokens - np.nanmean(tokens.reshape(40, 10, 8), axis=1).repeat(10, axis=0) + MEANS.mean(axis=0)
    centering_accuracy = compute_accuracy(lda.Discriminant(MEANS, WITHIN, BETWEEN / 1000), centered, labels, 1)
    assert (
        compute_accuracy(TRUE_MODEL, tokens, labels, 10)
        > max(centering_accuracy, compute_accuracy(TRUE_MODEL, tokens, labels, 1)) + 0.05
    )


def test_a_gross_error_is_treated_as_missing():
    wrong, missing = (sample_tokens(1, 6, 4)[0] for _ in range(2))
    wrong[3, 5], missing[3, 5] = 100, np.nan
    np.testing.assert_allclose(TRUE_MODEL.compute_log_likelihoods(wrong), TRUE_MODEL.compute_log_likelihoods(missing))


@pytest.mark.parametrize(("speaker_count", "tokens_per_speaker"), [(20, 10), (200, 1), (1, 12), (2, 6)])
def test_nan_constant_and_duplicate_columns_preserve_accuracy(speaker_count, tokens_per_speaker):
    tokens, labels, speaker_indices = sample_tokens(speaker_count, tokens_per_speaker, 5)
    labels = np.unique(labels, return_inverse=True)[1]
    baseline_accuracy = compute_accuracy(
        lda.fit_discriminant(tokens, labels, speaker_indices), tokens, labels, tokens_per_speaker
    )
    tokens = np.column_stack([tokens, tokens[:, 0], np.full((len(tokens), 3), [np.nan, 0, 5000])])
    model = lda.fit_discriminant(tokens, labels, speaker_indices)
    assert all(np.isfinite(array).all() for array in (model.means, model.within, model.between))
    assert compute_accuracy(model, np.nan_to_num(tokens, nan=7), labels, tokens_per_speaker) == pytest.approx(
        baseline_accuracy, abs=0.03
    )
    assert np.isfinite(model.compute_log_likelihoods(np.full((2, 12), np.nan))).all()
