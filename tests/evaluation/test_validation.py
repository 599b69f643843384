import numpy as np
import pytest

from speechtools.evaluation.validation import ValidationTrials, cross_validate_scorer

SPEAKER_COUNT = 13
SPEAKERS = np.indices((SPEAKER_COUNT, SPEAKER_COUNT, 3))[:2].reshape(2, -1)
TRIALS = ValidationTrials(SPEAKERS, np.full((SPEAKERS.shape[1], 2), 10.0))
RAW_SCORES = np.random.default_rng(0).normal(2.0 * TRIALS.labels)


def cross_validate_scores(raw_scores):
    """The scorer depends on its training trials, by subtracting their mean."""

    def score_held_out(is_held_out):
        is_inside = is_held_out[SPEAKERS]
        return raw_scores[is_inside.all(axis=0)] - raw_scores[~is_inside.any(axis=0)].mean()

    return cross_validate_scorer(score_held_out, TRIALS)


@pytest.mark.parametrize("pair", [(2, 7), (4, 4)])
def test_a_trial_depends_on_no_other_trial_of_its_speakers(pair):
    trial = np.flatnonzero(np.all(np.transpose(SPEAKERS) == pair, axis=1))[0]
    shares_speaker = np.isin(SPEAKERS, pair).any(axis=0) & (np.arange(len(RAW_SCORES)) != trial)
    original, perturbed = cross_validate_scores(RAW_SCORES), cross_validate_scores(RAW_SCORES + 3 * shares_speaker)
    assert [values[trial] for values in perturbed] == [values[trial] for values in original]
    assert np.mean(perturbed[1] != original[1]) > 0.5
    assert original[1][TRIALS.labels].mean() > 1 > -1 > original[1][~TRIALS.labels].mean()
