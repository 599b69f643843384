"""Closed-set scoring (`--rivals`): s - max(0, r - threshold), where r is the best other speaker's score on the test.

The alternative hypothesis is then the background model or another enrolled speaker, whichever fits better. Unlike
T-norm on the enrolled speakers, it does not change the scores of an open-set impostor who resembles none of them.
"""

import numpy as np

from speechtools.arrays import Floats


def subtract_rival_scores(scores: Floats, threshold: float) -> Floats:
    """`scores` is [speakers, tests]. A NaN score stays NaN and is no rival."""
    candidates = np.vstack([np.fmax(scores, threshold), np.full(scores.shape[1], threshold)])
    second_best, best = np.sort(candidates, axis=0)[-2:]
    return scores + threshold - np.where(np.equal(scores, best), second_best, best)
