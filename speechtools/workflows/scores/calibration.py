"""calibrate: from the scores of one or several systems to natural-log likelihood ratios (LLRs)."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np

from speechtools.arrays import Floats
from speechtools.errors import InputError, SettingError, format_truncated_list
from speechtools.evaluation.calibration import (
    MIN_DURATION_FRACTION,
    Calibration,
    cross_validate_calibration,
    find_usable_trials,
    fit_calibration,
    split_by_fold_pairs,
)
from speechtools.features import Column, Header
from speechtools.io.filesystem.atomic_file import PathOrStdio
from speechtools.io.filesystem.readers import shorten_names
from speechtools.io.hdf5.model_file import ModelFile
from speechtools.io.tables.trials import ScoredTrials, TrialList, look_up_scores, read_scores
from speechtools.settings.scores import CalibrationSettings
from speechtools.workflows.progress import logger
from speechtools.workflows.scores.durations import read_trial_durations
from speechtools.workflows.scores.fusion_order import check_fusion_order
from speechtools.workflows.scores.trial_speakers import infer_trial_speakers, label_scores

# A score that lies outside the training scores by more than this fraction of their range gets a warning.
MAX_EXTRAPOLATION_FRACTION = 0.25


@dataclass(frozen=True)
class CalibrationInputs:
    """Score files, the name of each file's system if given, and the tables that describe the trials."""

    scores: Sequence[PathOrStdio]
    systems: Sequence[str] = ()
    trials: PathOrStdio | None = None
    utt2spk: PathOrStdio | None = None
    enroll_durations: PathOrStdio | None = None
    test_durations: PathOrStdio | None = None

    def __post_init__(self) -> None:
        if self.systems and not len(self.scores) == len(self.systems) == len(set(self.systems)):
            raise SettingError(f"Give a different --system for each of the {len(self.scores)} score files, or none.")

    def read_durations(self, trials: TrialList) -> Floats | None:
        return read_trial_durations(trials, self.enroll_durations, self.test_durations)


def train_calibration(inputs: CalibrationInputs, settings: CalibrationSettings) -> ModelFile:
    names = inputs.systems or shorten_names(inputs.scores)
    trials, scores, _ = label_scores(list(map(read_scores, inputs.scores)), inputs.trials, inputs.utt2spk)
    labels, durations = trials.get_labels(), inputs.read_durations(trials)
    usable = find_usable_trials(scores, durations)
    if labels[usable].all() or not labels[usable].any():
        raise InputError(f"All target or all non-target trials of {trials.name} are NA. Give scores of both classes.")
    if not usable.all():
        logger.info(f"Ignored {(~usable).sum()} trials with no evidence.")
    calibration = fit_calibration(scores, labels, durations=durations, prior=settings.prior)
    terms = [f"{weight:+.4g} * {name}" for weight, name in zip(calibration.weights, names, strict=True)]
    terms += [f"{calibration.offset[0]:+.4g}", *["+ duration terms"] * (durations is not None)]
    logger.info("llr = {}, bounded to [{:.3g}, {:.3g}]".format(" ".join(terms), *calibration.llr_bounds))
    header = Header(tuple(map(Column, names))).append_history("calibrate", settings.get_changes())
    arrays = {name: array for name, array in vars(calibration).items() if array is not None}
    arrays["ranges"] = arrays.pop("score_ranges")
    return ModelFile("calibration", header, arrays)


def load_calibration(model: ModelFile) -> Calibration:
    weights, offset, ranges = model["weights"], model["offset"], model["ranges"]
    if "llr_bounds" not in model.arrays:
        # Release 1.0.0 stored only the score ranges. They give the bounds, and two classes that each span two thirds.
        bounds = np.sort(weights[:, None] * ranges, axis=1).sum(axis=0) + offset
        means = ranges @ [[2 / 3, 1 / 3], [1 / 3, 2 / 3]]
        moments = np.stack(np.broadcast_arrays(means, np.diff(ranges) / 6), axis=-1)
        return Calibration(weights, offset, bounds, ranges, moments)
    duration_names = ("duration_weights", "duration_ranges", "quality_range") * ("duration_weights" in model.arrays)
    duration_arrays = (model[name] for name in duration_names)
    return Calibration(weights, offset, model["llr_bounds"], ranges, model["score_moments"], *duration_arrays)


def apply_calibration(inputs: CalibrationInputs, model: ModelFile, *, bounded: bool = True) -> ScoredTrials:
    """The trials of the first score file, with their LLRs."""
    calibration, systems = load_calibration(model), model.header.names
    if len(inputs.scores) != len(systems) or not set(inputs.systems) <= set(systems):
        raise InputError(
            f"{model.name} was trained on the systems {format_truncated_list(systems, 20)}, but is given "
            f"{format_truncated_list(inputs.systems or shorten_names(inputs.scores), 20)}. Give the same systems."
        )
    _check_duration_options(inputs, calibration, model.name)
    files = list(map(read_scores, inputs.scores))
    trials = files[0].trials
    if inputs.systems:
        files = [files[inputs.systems.index(name)] for name in systems]
    scores = np.column_stack([look_up_scores(trials, file) for file in files])
    if len(systems) > 1 and not inputs.systems:
        check_fusion_order(inputs.scores, scores, systems, calibration.score_moments, model.name)
    for file, column, (low, high) in zip(files, scores.T, calibration.score_ranges, strict=True):
        excess = np.abs(column - np.clip(column, low, high))
        if len(outliers := np.flatnonzero(excess > MAX_EXTRAPOLATION_FRACTION * (high - low))):
            logger.warning(
                f"{file.trials.name} scores {trials.format_rows(outliers)} far outside the training range of "
                f"{model.name}, {low:.3g} to {high:.3g}, where it has no support. Check that the system is the same."
            )
    llrs = calibration.compute_llrs(scores, inputs.read_durations(trials), bounded=bounded)
    _warn_of_short_trials(trials, llrs, scores)
    return ScoredTrials(trials, llrs)


def cross_validate_scores(
    inputs: CalibrationInputs, settings: CalibrationSettings, *, bounded: bool = True
) -> ScoredTrials:
    """Each trial's LLR from a calibration that was fitted without its speakers. Labelled scores keep their labels."""
    files = list(map(read_scores, inputs.scores))
    trials, scores, speakers = label_scores(files, inputs.trials, inputs.utt2spk)
    labels, durations = trials.get_labels(), inputs.read_durations(trials)
    folds = np.unique(infer_trial_speakers(trials, speakers), return_inverse=True)[1] % settings.folds
    for held_out, training in split_by_fold_pairs(folds, find_usable_trials(scores, durations)):
        if labels[training].all() or not labels[training].any():
            raise InputError(
                f"{trials.name} has too few speakers to cross-validate: without those of "
                f"{trials.format_rows(np.flatnonzero(held_out))} it lacks target or non-target trials. Add speakers."
            )
    llrs = cross_validate_calibration(scores, labels, folds, durations=durations, prior=settings.prior, bounded=bounded)
    _warn_of_short_trials(trials, llrs, scores)
    return ScoredTrials(replace(trials, labels=None) if files[0].trials.labels is None else trials, llrs)


def _check_duration_options(inputs: CalibrationInputs, calibration: Calibration, model_name: str) -> None:
    options = {"--enroll-durations": inputs.enroll_durations, "--test-durations": inputs.test_durations}
    for side, (option, source) in enumerate(options.items()):
        is_used = calibration.duration_ranges is not None and np.isfinite(calibration.duration_ranges[side, 0])
        if is_used and source is None:
            raise SettingError(f"{model_name} was trained with {option}. Give it for these trials too.")
        if not is_used and source is not None:
            raise SettingError(f"{model_name} was trained without {option}. Omit it, or train with it.")


def _warn_of_short_trials(trials: TrialList, llrs: Floats, scores: Floats) -> None:
    if len(rows := np.flatnonzero(np.isnan(llrs) & ~np.isnan(scores).any(axis=1))):
        logger.warning(
            f"The LLRs of {trials.format_rows(rows)} are NA: one side has less than {MIN_DURATION_FRACTION:.0%} of the "
            "shortest duration in training."
        )
