"""Score normalization: (s - mean) / standard deviation of the cohort scores in the trial's group.

The group is the enrolled speaker in Z-norm, that speaker and the test's handset in Hnorm, and the test utterance in
T-norm. S-norm is the mean of Z-norm and T-norm. Adaptive normalization uses only the highest scores of each group.
"""

import numpy as np

from speechtools.arrays import Floats, Integers


def compute_cohort_moments(
    cohort_scores: Floats, cohort_groups: Integers, trial_groups: Integers, excluded_rows: Integers, top: int | None
) -> tuple[Floats, Floats]:
    """The mean and standard deviation of each trial's cohort scores. The latter is 0 unless two of them differ.

    `excluded_rows` is each trial's own row in the cohort, or -1: a trial is never its own impostor.
    """
    order = np.lexsort((-cohort_scores, cohort_groups))
    starts, stops = (np.searchsorted(cohort_groups[order], trial_groups, side) for side in ("left", "right"))
    excluded_ranks = np.append(np.argsort(order), len(cohort_scores))[excluded_rows]
    if top is not None:
        stops = np.minimum(stops, starts + top + (excluded_ranks < starts + top))
    has_excluded = excluded_ranks < stops
    counts, global_mean = np.maximum(stops - starts - has_excluded, 1), cohort_scores.mean()

    def average_groups(values: Floats) -> Floats:
        totals = np.append(0, np.cumsum(values[order]))
        return (totals[stops] - totals[starts] - has_excluded * values[excluded_rows]) / counts

    mean = average_groups(cohort_scores - global_mean)
    variance = average_groups((cohort_scores - global_mean) ** 2) - mean**2
    return global_mean + mean, np.sqrt(np.where(variance > 1e-9 * cohort_scores.var(), variance, 0))
