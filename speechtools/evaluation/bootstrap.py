"""The speaker-level bootstrap. Trials that share a speaker are dependent, so speakers are resampled, not trials."""

from collections.abc import Iterator

import numpy as np

from speechtools.arrays import Floats, Integers, Mask
from speechtools.evaluation.detection import DetCurve


def draw_trial_weights(labels: Mask, speakers: Integers, round_count: int, seed: int) -> Iterator[Integers]:
    """Each trial's multiplicity in each round. `speakers` is [2, trials]. A round that lacks a class is skipped.

    A target trial's multiplicity is its speaker's draw count, and a non-target trial's is the product of both counts.
    """
    distinct, (enrolled, test) = np.unique(speakers, return_inverse=True)
    generator = np.random.default_rng(seed)
    for _ in range(round_count):
        draw_counts = np.bincount(generator.integers(len(distinct), size=len(distinct)), minlength=len(distinct))
        weights = draw_counts[enrolled] * np.where(labels, 1, draw_counts[test])
        if weights[labels].any() and weights[~labels].any():
            yield weights


def resample_det_curves(
    scores: Floats, labels: Mask, speakers: Integers, round_count: int, seed: int
) -> Iterator[DetCurve]:
    """The DET curve of each round of `draw_trial_weights`."""
    distinct, score_indices = np.unique(scores, return_inverse=True)
    bins = score_indices + len(distinct) * labels
    for weights in draw_trial_weights(labels, speakers, round_count, seed):
        nontarget_counts, target_counts = np.bincount(bins, weights, 2 * len(distinct)).astype(np.int64).reshape(2, -1)
        drawn = np.flatnonzero(target_counts + nontarget_counts)
        yield DetCurve(distinct[drawn], target_counts[drawn], nontarget_counts[drawn])
