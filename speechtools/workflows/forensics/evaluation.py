"""One system on one case: its validation on the reference, and its calibrated ratios for the case."""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass

import numpy as np

from speechtools.arrays import Floats, Integers, Mask
from speechtools.evaluation.bootstrap import draw_trial_weights
from speechtools.evaluation.calibration import Calibration, fit_calibration
from speechtools.evaluation.detection import DetCurve
from speechtools.evaluation.validation import HeldOutScorer, ValidationTrials, cross_validate_scorer
from speechtools.settings.forensics import CompareSettings
from speechtools.workflows.forensics.cache import ArrayCache
from speechtools.workflows.forensics.case import Case
from speechtools.workflows.forensics.systems import CASE_SPEAKER, Condition, System
from speechtools.workflows.parallel import parallel_map

INTERVAL_PERCENTILES = 2.5, 97.5


@dataclass(frozen=True)
class SystemResult:
    """Ratios are natural logarithms. `llrs` is [known, questioned] over the supported case items.

    `intervals` is [2, known, questioned]. `curve` holds the validation trials that have a ratio.
    """

    llrs: Floats
    intervals: Floats
    llr_bounds: Floats
    curve: DetCurve
    na_trial_count: int


def evaluate_system(
    system: System, case: Case, settings: CompareSettings, cache: ArrayCache, cache_key: object, jobs: int | None
) -> SystemResult | None:
    """None if the system has no score for the target or for the non-target trials of the reference."""
    known, questioned = case.known.condition, case.questioned.condition
    all_speakers = np.ones(len(case.reference_speakers), bool)
    rows = known.select_speakers(all_speakers), questioned.select_speakers(all_speakers)
    trials = ValidationTrials(
        np.array(np.meshgrid(known.speakers[rows[0]], questioned.speakers[rows[1]], indexing="ij")).reshape(2, -1),
        _pair_durations(known, questioned, *rows),
    )

    def score_held_out(is_held_out: Mask) -> Floats:
        return system.score(~is_held_out, *(side.select_speakers(is_held_out) for side in (known, questioned))).ravel()

    def map_in_parallel(function: HeldOutScorer, masks: Iterable[Mask]) -> Iterator[Floats]:
        return parallel_map(function, masks, jobs)

    if (validation := cache.load(cache_key)) is None:
        validation = dict(
            zip(("scores", "llrs"), cross_validate_scorer(score_held_out, trials, map_in_parallel), strict=True)
        )
        cache.store(cache_key, validation)
    has_ratio, labels = ~np.isnan(validation["llrs"]), trials.labels
    if len(np.unique(labels[has_ratio])) < 2:
        return None

    case_rows = known.speakers == CASE_SPEAKER, questioned.speakers == CASE_SPEAKER
    scores, durations = system.score(all_speakers, *case_rows), _pair_durations(known, questioned, *case_rows)

    def fit_on_resample(weights: Integers) -> Calibration:
        drawn = np.repeat(np.arange(len(labels)), weights)
        return fit_calibration(validation["scores"][drawn, None], labels[drawn], durations=trials.durations[drawn])

    def compute_case_llrs(calibration: Calibration) -> Floats:
        return calibration.compute_llrs(scores.reshape(-1, 1), durations).reshape(scores.shape)

    calibration = fit_on_resample(np.ones(len(labels), int))
    resamples = draw_trial_weights(labels, trials.speakers, settings.bootstrap, settings.seed)
    rounds = list(map(compute_case_llrs, parallel_map(fit_on_resample, resamples, jobs)))
    return SystemResult(
        compute_case_llrs(calibration),
        np.clip(np.percentile(np.nan_to_num(rounds), INTERVAL_PERCENTILES, axis=0), *calibration.llr_bounds),
        calibration.llr_bounds,
        DetCurve.from_scores(validation["llrs"][has_ratio], labels[has_ratio]),
        int(np.sum(~has_ratio)),
    )


def _pair_durations(known: Condition, questioned: Condition, known_rows: Mask, questioned_rows: Mask) -> Floats:
    """[pairs, 2] seconds of speech, with the questioned side varying fastest."""
    first, second = (np.array([item.speech_duration_s for item in side.items]) for side in (known, questioned))
    return np.stack(np.meshgrid(first[known_rows], second[questioned_rows], indexing="ij"), axis=-1).reshape(-1, 2)
