"""Calibration and fusion: prior-weighted logistic regression from scores to a natural-log likelihood ratio (LLR).

    llr = weights . s + offset + q (duration_weights . [s, 1])

s holds one score per system. q is the optional quality measure, the log of the effective duration 1 / (1/d1 + 1/d2) of
the speech on the two sides, so both the slope and the offset depend on it. A NaN score or LLR means no evidence.

Labels are smoothed by Laplace's rule, as in Platt scaling: each of the n trials of a class belongs to the other class
with probability 1 / (n + 2), which keeps the weights finite for separable scores.
"""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from itertools import combinations_with_replacement

import numpy as np

from speechtools.arrays import Floats, Integers, Mask

MAX_NEWTON_STEPS = 100
BOUND_STEP_LOG10 = 0.01
# A side with less than this fraction of its shortest training duration is no evidence.
MIN_DURATION_FRACTION = 0.5


@dataclass(frozen=True)
class Calibration:
    """The last three fields are None for a calibration that was fitted without durations."""

    weights: Floats  # [systems]
    offset: Floats  # [1]
    llr_bounds: Floats  # [2]
    score_ranges: Floats  # [systems, 2], the minimum and maximum training score
    score_moments: Floats  # [systems, 2, 2], the mean and standard deviation of non-target and of target scores
    duration_weights: Floats | None = None  # [systems + 1]
    duration_ranges: Floats | None = None  # [2, 2] seconds, the minimum and maximum of the enrolled and the test side
    quality_range: Floats | None = None  # [2], the range of q in training, to which q is clipped

    def compute_llrs(self, scores: Floats, durations: Floats | None = None, *, bounded: bool = True) -> Floats:
        """LLRs [trials] for `scores` [trials, systems] and, if it was fitted with them, `durations` [trials, 2]."""
        llrs = scores @ self.weights + self.offset[0]
        if self.duration_weights is not None:
            assert durations is not None and self.duration_ranges is not None and self.quality_range is not None
            quality = np.clip(_compute_quality(durations), *self.quality_range)
            llrs += quality * (scores @ self.duration_weights[:-1] + self.duration_weights[-1])
            llrs[~(durations >= MIN_DURATION_FRACTION * self.duration_ranges[:, 0]).all(axis=1)] = np.nan
        return np.clip(llrs, *self.llr_bounds) if bounded else llrs


def fit_calibration(
    scores: Floats, labels: Mask, *, durations: Floats | None = None, prior: float = 0.5
) -> Calibration:
    """Fit on the trials that `find_usable_trials` keeps, which must include both classes.

    `scores` is [trials, systems]. `durations` is [trials, 2] in seconds, with infinity for a side that is not used.
    """
    usable = find_usable_trials(scores, durations)
    scores, labels, system_count = scores[usable].astype(np.float64), labels[usable], scores.shape[1]
    predictors, duration_ranges, quality_range, mean_quality = scores, None, None, 0.0
    if durations is not None:
        durations = durations[usable]
        quality = _compute_quality(durations)
        duration_ranges, quality_range = _compute_ranges(durations), _compute_ranges(quality)
        # Centering keeps the products from being collinear with the scores, and makes them 0 if q is constant.
        mean_quality = float(np.clip(quality.mean(), *quality_range))
        predictors = np.column_stack([scores, scores * (quality - mean_quality)[:, None], quality - mean_quality])
    coefficients, intercept = _fit_logistic_regression(predictors, labels, prior)
    affine, duration_weights = np.append(coefficients[:system_count], intercept), None
    if durations is not None:
        duration_weights = coefficients[system_count:]
        affine -= mean_quality * duration_weights
    moments = np.array([[scores[rows].mean(axis=0), scores[rows].std(axis=0)] for rows in (~labels, labels)])
    calibration = Calibration(
        weights=affine[:-1],
        offset=affine[-1:],
        llr_bounds=np.array([-np.inf, np.inf]),
        score_ranges=_compute_ranges(scores),
        score_moments=moments.transpose(2, 0, 1),
        duration_weights=duration_weights,
        duration_ranges=duration_ranges,
        quality_range=quality_range,
    )
    return replace(
        calibration, llr_bounds=compute_empirical_bounds(calibration.compute_llrs(scores, durations), labels)
    )


def find_usable_trials(scores: Floats, durations: Floats | None) -> Mask:
    """The trials that have every system's score and, if `durations` is given, speech on both sides."""
    has_scores = ~np.isnan(scores).any(axis=1)
    return has_scores if durations is None else has_scores & (durations > 0).all(axis=1)


def cross_validate_calibration(
    scores: Floats,
    labels: Mask,
    folds: Integers,
    *,
    durations: Floats | None = None,
    prior: float = 0.5,
    bounded: bool = True,
) -> Floats:
    """Each trial's LLR, fitted and bounded on the trials that share no fold with it; NaN if those lack a class.

    `folds` is [2, trials], the fold of the speaker on each side.
    """
    llrs = np.full(len(scores), np.nan)
    for held_out, training in split_by_fold_pairs(folds, find_usable_trials(scores, durations)):
        if labels[training].any() and not labels[training].all():
            training_durations, test_durations = (
                None if durations is None else durations[r] for r in (training, held_out)
            )
            calibration = fit_calibration(scores[training], labels[training], durations=training_durations, prior=prior)
            llrs[held_out] = calibration.compute_llrs(scores[held_out], test_durations, bounded=bounded)
    return llrs


def split_by_fold_pairs(folds: Integers, usable: Mask) -> Iterator[tuple[Mask, Mask]]:
    """For each pair of folds that has `usable` trials: those trials, and the usable ones that have neither fold."""
    low, high = np.sort(folds, axis=0)
    for a, b in combinations_with_replacement(np.unique(folds), 2):
        if (held_out := usable & (low == a) & (high == b)).any():
            yield held_out, usable & (low != a) & (low != b) & (high != a) & (high != b)


def compute_empirical_bounds(llrs: Floats, labels: Mask) -> Floats:
    """The empirical lower and upper bound (ELUB; Vergeer et al. 2016) as natural logarithms. NaN LLRs are ignored.

    They delimit the thresholds t around LR = 1 at which the expected cost P_miss + t P_fa is no higher than that of
    always reporting LR = 1, after one misleading trial is added to each class.
    """
    targets, nontargets = (np.sort(llrs[rows & ~np.isnan(llrs)]) / np.log(10) for rows in (labels, ~labels))
    lowest = max(min(targets[0], nontargets[0]), -np.log10(len(targets) + 1))
    highest = min(max(targets[-1], nontargets[-1]), np.log10(len(nontargets) + 1))
    steps = np.arange(min(0, lowest // BOUND_STEP_LOG10), max(0, highest // BOUND_STEP_LOG10 + 1) + 1)
    thresholds = steps * BOUND_STEP_LOG10
    miss_rates = (np.searchsorted(targets, thresholds, "right") + 1) / (len(targets) + 1)
    false_alarm_rates = 1 - np.searchsorted(nontargets, thresholds, "right") / (len(nontargets) + 1)
    unsupported = steps[miss_rates + 10**thresholds * false_alarm_rates > np.minimum(1, 10**thresholds)]
    lower = np.max(unsupported[unsupported <= 0] + 1, initial=steps[0])
    upper = np.min(unsupported[unsupported >= 0] - 1, initial=steps[-1])
    return np.array([min(lower, 0), max(upper, 0)]) * BOUND_STEP_LOG10 * np.log(10)


def compute_order_evidence(scores: Floats, score_moments: Floats) -> Floats:
    """[systems, systems]: the log-likelihood ratio of the columns of `scores` being in order, against i and j swapped.

    Each system's scores are modeled as an equal mixture of two Student's t distributions with 4 degrees of freedom,
    whose heavy tails tolerate a shift between the training and the test conditions.
    """
    system_count = len(score_moments)
    log_likelihoods = np.empty((system_count, system_count))
    for system, moments in enumerate(score_moments):
        means, scales = moments[:, 0], np.maximum(moments[:, 1], 0.1 * np.ptp(moments[:, 0]) + 1e-12)
        log_densities = -2.5 * np.log1p(((scores[..., None] - means) / scales) ** 2 / 4) - np.log(scales)
        log_likelihoods[system] = np.logaddexp(log_densities[..., 0], log_densities[..., 1]).sum(axis=0)
    in_order = log_likelihoods.diagonal()
    return in_order[:, None] + in_order - log_likelihoods - log_likelihoods.T


def _compute_quality(durations: Floats) -> Floats:
    with np.errstate(divide="ignore"):
        return -np.log((1 / durations).sum(axis=1))


def _compute_ranges(values: Floats) -> Floats:
    return np.stack([values.min(axis=0), values.max(axis=0)], axis=-1)


def _fit_logistic_regression(predictors: Floats, labels: Mask, prior: float) -> tuple[Floats, float]:
    """Coefficients and intercept by Newton's method. Targets weigh `prior` in total; a constant predictor gets 0.

    The least-squares step tolerates collinear systems. Importing scipy.optimize would cost more than a typical fit.
    """
    target_count, nontarget_count = labels.sum(), (~labels).sum()
    mean, scale = predictors.mean(axis=0), np.where(np.ptp(predictors, axis=0) > 0, predictors.std(axis=0), np.inf)
    design = np.column_stack([(predictors - mean) / scale, np.ones(len(predictors))])
    target_weights = (
        prior * np.where(labels, (target_count + 1) / target_count, 1 / nontarget_count) / (target_count + 2)
    )
    nontarget_weights = (1 - prior) * np.where(labels, 1 / target_count, (nontarget_count + 1) / nontarget_count)
    trial_weights = target_weights + nontarget_weights / (nontarget_count + 2)
    prior_log_odds = np.log(prior / (1 - prior))

    def compute_cross_entropy(solution: Floats) -> float:
        log_odds = design @ solution + prior_log_odds
        return float(trial_weights @ np.logaddexp(0, log_odds) - target_weights @ log_odds)

    solution = np.zeros(design.shape[1])
    loss = compute_cross_entropy(solution)
    for _ in range(MAX_NEWTON_STEPS):
        posteriors = (1 + np.tanh((design @ solution + prior_log_odds) / 2)) / 2
        gradient = (trial_weights * posteriors - target_weights) @ design
        hessian = (design.T * trial_weights * posteriors * (1 - posteriors)) @ design
        step = np.linalg.lstsq(hessian, gradient, 1e-12)[0]
        if gradient @ step < 1e-14 * min(prior, 1 - prior):
            break
        while (next_loss := compute_cross_entropy(solution - step)) > loss:
            step /= 2
        solution, loss = solution - step, next_loss
    coefficients = solution[:-1] / scale
    return coefficients, float(solution[-1] - coefficients @ mean)
