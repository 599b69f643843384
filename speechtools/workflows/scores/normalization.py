"""norm-scores: Z-norm, Hnorm, T-norm and S-norm from files of cohort scores."""

import numpy as np

from speechtools.arrays import Floats, Integers
from speechtools.errors import InputError, SettingError
from speechtools.evaluation.normalization import compute_cohort_moments
from speechtools.io.filesystem.atomic_file import PathOrStdio
from speechtools.io.tables.kaldi_lists import KEY_FIELD, read_values
from speechtools.io.tables.trials import ScoredTrials, find_trial_rows, map_codes, read_scores
from speechtools.workflows.scores.trial_speakers import CONDITION_FIELD


def normalize_scores(
    source: PathOrStdio,
    *,
    z_cohort: PathOrStdio | None = None,
    t_cohort: PathOrStdio | None = None,
    handsets: PathOrStdio | None = None,
    top: int | None = None,
) -> ScoredTrials:
    """`z_cohort` scores the enrolled speakers on impostor utterances, and `t_cohort` other speakers on the tests."""
    if z_cohort is None and (t_cohort is None or handsets is not None):
        raise SettingError("Give --z-cohort, --t-cohort or both. --handsets needs --z-cohort.")
    scored = read_scores(source)
    trials, results = scored.trials, []
    if z_cohort is not None:
        cohort = _read_cohort(z_cohort)
        groups, cohort_groups = map_codes(trials.enrolled, cohort.trials.enrolled), cohort.trials.enrolled.codes
        if handsets is not None:
            table = read_values(handsets, {*trials.test.values, *cohort.trials.test.values}, KEY_FIELD, CONDITION_FIELD)
            names = sorted(set(table.values()))
            groups, cohort_groups = (
                np.int64(len(names)) * speakers
                + np.searchsorted(names, [table[key] for key in test.values])[test.codes]
                for speakers, test in ((groups, trials.test), (cohort_groups, cohort.trials.test))
            )
        group_name = "speaker and handset" if handsets else "speaker"
        results.append(_standardize_scores(scored, groups, cohort, cohort_groups, top, group_name))
    if t_cohort is not None:
        cohort = _read_cohort(t_cohort)
        groups = map_codes(trials.test, cohort.trials.test)
        results.append(_standardize_scores(scored, groups, cohort, cohort.trials.test.codes, top, "test utterance"))
    return ScoredTrials(trials, np.mean(results, axis=0))


def _read_cohort(source: PathOrStdio) -> ScoredTrials:
    """Read the scores that are not NA."""
    trials, scores = read_scores(source)
    return ScoredTrials(trials.select_rows(~np.isnan(scores)), scores[~np.isnan(scores)])


def _standardize_scores(
    scored: ScoredTrials,
    groups: Integers,
    cohort: ScoredTrials,
    cohort_groups: Integers,
    top: int | None,
    group_name: str,
) -> Floats:
    excluded_rows = find_trial_rows(scored.trials, cohort.trials)
    mean: Floats = np.zeros(len(groups))
    deviation = mean
    if len(cohort.scores):
        mean, deviation = compute_cohort_moments(cohort.scores, cohort_groups, groups, excluded_rows, top)
    if len(degenerate := np.flatnonzero((deviation == 0) & ~np.isnan(scored.scores))):
        raise InputError(
            f"{cohort.trials.name} has fewer than two distinct impostor scores for the {group_name} of "
            f"{scored.trials.format_rows(degenerate)}. Compute them with verify and no --trials."
        )
    return (scored.scores - mean) / deviation
