import shutil

import numpy as np
import pytest
from scipy.stats import multivariate_normal

from speechtools.evaluation.detection import DetCurve
from speechtools.models.speaker.cosine import normalize_length
from speechtools.models.speaker.plda import Plda, fit_plda


def sample_embeddings(speaker_count, utterance_count, dimension, seed):
    """[speakers, utterances, dimension], with more within-speaker variance in some directions."""
    generator = np.random.default_rng(seed)
    noise = generator.normal(size=(speaker_count, utterance_count, dimension)) * np.geomspace(0.4, 2, dimension)
    return generator.normal(size=(speaker_count, 1, dimension)) + noise


def fit_speaker_array(embeddings, prior_speakers, conditions=0):
    speakers = np.arange(len(embeddings)).repeat(embeddings.shape[1])
    rows = embeddings.reshape(len(speakers), -1)
    return fit_plda(rows, speakers, np.resize(conditions, len(speakers)), prior_speakers=prior_speakers)


def score_pairs(plda, enrollment, tests):
    """`enrollment` is [speakers, utterances, dimension]."""
    means = np.array([plda.center_embeddings(rows).mean(axis=0) for rows in enrollment])
    return (
        plda.project_models(means, np.full(len(means), enrollment.shape[1]))
        @ plda.project_tests(plda.center_embeddings(tests)).T
    )


def compute_eer(scores):
    return DetCurve.from_scores(scores.ravel(), np.eye(len(scores), dtype=bool).ravel()).compute_eer()


def test_score_is_the_ratio_of_joint_gaussian_densities():
    psi, (model, test) = np.array([3.0, 1.0, 0.2]), np.random.default_rng(0).normal(size=(2, 3))
    model, test = (x / np.sqrt(np.mean(x**2 / (psi + 1 / n))) for x, n in ((model, 4), (test, 1)))
    plda, between = Plda(np.zeros((1, 3)), np.eye(3), psi), np.diag(psi)
    same = np.block([[between + np.eye(3) / 4, between], [between, between + np.eye(3)]])
    log_densities = [multivariate_normal(cov=cov).logpdf(np.r_[model, test]) for cov in (same, np.diag(np.diag(same)))]
    score = plda.project_models(model[None], np.array([4]))[0] @ plda.project_tests(test[None])[0]
    assert score == pytest.approx(log_densities[0] - log_densities[1])


@pytest.mark.skipif(not shutil.which("ivector-compute-plda"), reason="Kaldi is not installed")
def test_scores_without_shrinkage_match_kaldi(tmp_path, run):
    training, held_out = sample_embeddings(300, 6, 10, 0) + 1, sample_embeddings(12, 4, 10, 1) + 1
    plda = fit_speaker_array(training, 0)

    def write_vectors(name, keys, vectors):
        lines = (f"{key} [ {' '.join(map(str, vector))} ]\n" for key, vector in zip(keys, vectors, strict=True))
        (tmp_path / name).write_text("".join(lines))

    write_vectors("training", range(1800), plda.center_embeddings(training.reshape(-1, 10)))
    write_vectors("models", range(12), [plda.center_embeddings(rows).mean(axis=0) for rows in held_out[:, :3]])
    write_vectors("tests", range(12), plda.center_embeddings(held_out[:, 3]))
    output = run("""
        for s in $(seq 0 299); do echo $s $(seq $((6 * s)) $((6 * s + 5))); done > spk2utt
        for m in $(seq 0 11); do echo $m 3 >> counts; for t in $(seq 0 11); do echo $m $t; done; done > trials
        ivector-compute-plda --num-em-iters=100 ark:spk2utt ark:training plda
        ivector-plda-scoring --num-utts=ark:counts plda ark:models ark:tests trials -
    """).stdout
    expected = np.array(output.split()[2::3], float).reshape(12, 12)
    np.testing.assert_allclose(score_pairs(plda, held_out[:, :3], held_out[:, 3]), expected, rtol=0.01, atol=0.05)


def test_fifteen_speakers_remove_a_condition_offset_without_overfitting():
    training, held_out = sample_embeddings(15, 6, 192, 2), sample_embeddings(150, 2, 192, 3)
    matched_eer = compute_eer(normalize_length(held_out[:, 0]) @ normalize_length(held_out[:, 1]).T)
    offsets = np.random.default_rng(4).normal(0, 1.5, (2, 192)) + 1
    plda, shifted = fit_speaker_array(training + np.tile(offsets, (3, 1)), 200, [0, 1]), held_out + offsets
    assert compute_eer(score_pairs(plda, shifted[:, :1], shifted[:, 1])) < matched_eer + 0.01
