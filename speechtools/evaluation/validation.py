"""Nested cross-validation of a trainable scorer and its calibration, with folds of speakers.

A trial between folds a and b is scored by a scorer fitted without a and b. Its calibration is fitted on the other
trials, and those are scored without a, b and their own folds. So nothing behind a trial's likelihood ratio has seen
either of its speakers, and the calibration is fitted on held-out scores, as it is for a case.
"""

from collections.abc import Callable, Iterable, Iterator
from itertools import combinations
from typing import NamedTuple

import numpy as np

from speechtools.arrays import Floats, Integers, Mask
from speechtools.evaluation.calibration import find_usable_trials, fit_calibration, split_by_fold_pairs

MAX_FOLD_COUNT = 10

type HeldOutScorer = Callable[[Mask], Floats]
"""Fits on the speakers outside the mask, and returns the scores of the trials between those inside it, in order."""


class ValidationTrials(NamedTuple):
    """`speakers` is [2, trials], with every index from 0 in use. `durations` is [trials, 2], in seconds of speech."""

    speakers: Integers
    durations: Floats

    @property
    def labels(self) -> Mask:
        return self.speakers[0] == self.speakers[1]


def cross_validate_scorer(
    score_held_out: HeldOutScorer,
    trials: ValidationTrials,
    map_function: Callable[[HeldOutScorer, Iterable[Mask]], Iterator[Floats]] = map,
) -> tuple[Floats, Floats]:
    """The held-out score and the held-out natural-log likelihood ratio of each trial."""
    speaker_folds = np.arange(trials.speakers.max() + 1) % MAX_FOLD_COUNT
    folds, labels = speaker_folds[trials.speakers], trials.labels
    # A set of folds is a bit mask. Two trials together involve at most four folds.
    trial_sets = 1 << folds[0] | 1 << folds[1]
    fold_bits = (1 << np.unique(speaker_folds)).tolist()
    excluded_sets = [sum(bits) for size in range(1, 5) for bits in combinations(fold_bits, size)]
    results = map_function(score_held_out, ((1 << speaker_folds & excluded) > 0 for excluded in excluded_sets))
    scores_by_set = dict(zip(excluded_sets, results, strict=True))
    rows_by_set = {excluded: np.flatnonzero(trial_sets & ~excluded == 0) for excluded in excluded_sets}

    def collect_scores(outer_set: int) -> Floats:
        """Each trial's score with its own folds and `outer_set` excluded from training."""
        scores = np.empty(len(labels))
        for trial_set in np.unique(trial_sets).tolist():
            rows = rows_by_set[trial_set | outer_set]
            is_member = trial_sets[rows] == trial_set
            scores[rows[is_member]] = scores_by_set[trial_set | outer_set][is_member]
        return scores[:, None]

    scores, llrs = collect_scores(0), np.full(len(labels), np.nan)
    for held_out, training in split_by_fold_pairs(folds, find_usable_trials(scores, trials.durations)):
        if labels[training].any() and not labels[training].all():
            inner_scores = collect_scores(int(trial_sets[held_out][0]))[training]
            calibration = fit_calibration(inner_scores, labels[training], durations=trials.durations[training])
            llrs[held_out] = calibration.compute_llrs(scores[held_out], trials.durations[held_out])
    return scores[:, 0], llrs
