"""det: the error rates of one or several systems, overall and by condition."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

import numpy as np

from speechtools.arrays import Floats, Integers, Mask
from speechtools.errors import InputError, SettingError
from speechtools.evaluation.bootstrap import resample_det_curves
from speechtools.evaluation.detection import DetCurve
from speechtools.io.filesystem.atomic_file import PathOrStdio
from speechtools.io.filesystem.readers import shorten_names
from speechtools.io.tables.report import FormattedNumber, write_json, write_rows
from speechtools.io.tables.trials import read_score_list, read_scores
from speechtools.settings.scores import CostSettings, DetSettings
from speechtools.workflows.progress import logger
from speechtools.workflows.scores.trial_speakers import infer_trial_speakers, label_scores, read_trial_conditions

JSON_ONLY_KEYS = "presets", "conditions", "min_dcf_unnormalized"


@dataclass(frozen=True)
class DetInputs:
    """Score files with the tables that describe their trials, or else two lists of bare scores."""

    scores: Sequence[PathOrStdio] = ()
    trials: PathOrStdio | None = None
    utt2spk: PathOrStdio | None = None
    by: PathOrStdio | None = None
    targets: PathOrStdio | None = None
    nontargets: PathOrStdio | None = None


@dataclass(frozen=True)
class DetOutputs:
    output: PathOrStdio = "-"
    as_json: bool = False
    plot: PathOrStdio | None = None
    tippett: PathOrStdio | None = None
    ece: PathOrStdio | None = None
    points: PathOrStdio | None = None


@dataclass(frozen=True)
class System:
    """One system's trials, with NaN scores for no evidence. `speakers` is [2, trials]."""

    name: str
    scores: Floats
    labels: Mask
    speakers: Integers | None = None
    conditions: tuple[System, ...] = ()

    @cached_property
    def with_evidence(self) -> System:
        is_missing = np.isnan(self.scores)
        return self.select_rows(self.name, ~is_missing) if is_missing.any() else self

    @cached_property
    def curve(self) -> DetCurve | None:
        """None unless both classes have scores."""
        scores, labels = self.with_evidence.scores, self.with_evidence.labels
        return DetCurve.from_scores(scores, labels) if labels.any() and not labels.all() else None

    def select_rows(self, name: str, rows: Mask) -> System:
        speakers = None if self.speakers is None else self.speakers[:, rows]
        return System(name, self.scores[rows], self.labels[rows], speakers)


def report_detection(inputs: DetInputs, outputs: DetOutputs, costs: CostSettings, settings: DetSettings) -> None:
    systems = _read_systems(inputs, needs_speakers=settings.bootstrap > 0)
    for system in systems:
        if system.curve is None:
            raise InputError(
                f"All target or all non-target scores of {system.name} are NA. Give scores of both classes."
            )
        if missing_count := len(system.scores) - len(system.with_evidence.scores):
            logger.warning(f"{missing_count} scores of {system.name} are NA (no evidence). The metrics exclude them.")
    reports = {system.name: evaluate_system(system, costs, settings) for system in systems}
    curves = _collect_curves(systems)
    if outputs.plot or outputs.tippett or outputs.ece:
        from speechtools.plots import detection as plots

        if outputs.plot:
            plots.plot_det(curves, costs, outputs.plot)
        if outputs.tippett:
            plots.plot_tippett(curves, outputs.tippett)
        if outputs.ece:
            plots.plot_ece(curves, outputs.ece)
    if outputs.points:
        write_rows(_format_point_rows(curves), outputs.points)
    if outputs.as_json:
        write_json(reports if len(systems) > 1 else reports[systems[0].name], outputs.output)
    else:
        write_rows(_format_report_rows(reports), outputs.output)


def evaluate_system(system: System, costs: CostSettings, settings: DetSettings) -> dict[str, Any]:
    """A JSON-serialisable report with rates in percent. A condition that lacks a class has only its counts."""
    scored, curve = system.with_evidence, system.curve
    report: dict[str, Any] = {"targets": int(scored.labels.sum()), "nontargets": int((~scored.labels).sum())}
    if curve is not None:
        report |= _compute_metrics(curve, costs)
        if settings.bootstrap:
            assert scored.speakers is not None
            curves = resample_det_curves(
                scored.scores, scored.labels, scored.speakers, settings.bootstrap, settings.seed
            )
            rounds = [_compute_metrics(resampled, costs) for resampled in curves]
            for name in rounds[0] if rounds else ():
                low, high = np.percentile([metrics[name] for metrics in rounds], [2.5, 97.5]).tolist()
                report |= {f"{name}_low": low, f"{name}_high": high}
        if settings.false_alarm is not None:
            threshold, miss_rate, false_alarm_rate = curve.find_threshold(settings.false_alarm / 100)
            report |= {"threshold": threshold, "miss": 100 * miss_rate, "false_alarm": 100 * false_alarm_rate}
        report["min_dcf_unnormalized"] = curve.compute_min_dcf(costs, normalized=False)
        report["presets"] = {
            name: {"min_dcf": curve.compute_min_dcf(preset), "act_dcf": curve.compute_actual_dcf(preset)}
            for name in CostSettings.PRESETS
            for preset in [CostSettings.from_preset(name)]
        }
    if scored is not system:
        report["no_evidence"] = len(system.scores) - len(scored.scores)
    if system.conditions:
        report["conditions"] = {subset.name: evaluate_system(subset, costs, settings) for subset in system.conditions}
    return report


def _read_systems(inputs: DetInputs, *, needs_speakers: bool) -> list[System]:
    if inputs.targets or inputs.nontargets:
        if not (inputs.targets and inputs.nontargets) or inputs.scores or inputs.trials or inputs.by or needs_speakers:
            raise SettingError("Give --targets with --nontargets, and without SCORES, --trials, --by or --bootstrap.")
        classes = read_score_list(inputs.targets), read_score_list(inputs.nontargets)
        return [System("scores", np.concatenate(classes), np.repeat([True, False], list(map(len, classes))))]
    sources = inputs.scores or ("-",)
    names, files, systems = iter(shorten_names(sources)), list(map(read_scores, sources)), []
    # Anonymous trials cannot be aligned, so each such file is evaluated on its own labels.
    for group in [[file] for file in files] if any(file.trials.is_anonymous for file in files) else [files]:
        trials, scores, speakers = label_scores(group, inputs.trials, inputs.utt2spk)
        speaker_ids = infer_trial_speakers(trials, speakers) if needs_speakers else None
        codes, conditions = read_trial_conditions(trials, speakers, inputs.by) if inputs.by else (trials.test.codes, [])
        for column in scores.T:
            system = System(next(names), column, trials.get_labels(), speaker_ids)
            subsets = (system.select_rows(name, codes == code) for code, name in enumerate(conditions))
            systems.append(replace(system, conditions=tuple(subsets)))
    return systems


def _compute_metrics(curve: DetCurve, costs: CostSettings) -> dict[str, float]:
    return {
        "eer": 100 * curve.compute_eer(),
        "hull_eer": 100 * curve.compute_hull_eer(),
        "min_dcf": curve.compute_min_dcf(costs),
        "act_dcf": curve.compute_actual_dcf(costs),
        "cllr": curve.compute_cllr(),
        "min_cllr": curve.compute_min_cllr(),
    }


def _collect_curves(systems: Sequence[System]) -> dict[str, DetCurve]:
    """The curve of each system, and of each condition that has one."""
    curves = {}
    for system in systems:
        curves[system.name] = system.curve
        curves |= {f"{system.name} ({subset.name})": subset.curve for subset in system.conditions}
    return {name: curve for name, curve in curves.items() if curve is not None}


def _format_report_rows(reports: dict[str, dict[str, Any]]) -> Iterator[list[object]]:
    """A header, and a row for each system and condition."""
    names = list({name: None for report in reports.values() for name in report if name not in JSON_ONLY_KEYS})
    yield ["system", *names]
    for system, report in reports.items():
        subsets = {f"{system} ({name})": subset for name, subset in report.get("conditions", {}).items()}
        for label, row in {system: report, **subsets}.items():
            yield [label, *(_format_metric(name, ({"no_evidence": 0} | row).get(name)) for name in names)]


def _format_metric(name: str, value: object) -> object:
    """Four digits suffice for a rate, but a threshold must fall between the same two scores when it is read back."""
    digits = 10 if name == "threshold" else 4
    return FormattedNumber(f"{value:.{digits}g}") if isinstance(value, float) else value


def _format_point_rows(curves: dict[str, DetCurve]) -> Iterator[Sequence[object]]:
    """Each distinct threshold with its error rates in percent."""
    yield "system", "threshold", "miss", "false_alarm"
    for name, curve in curves.items():
        thresholds = map(FormattedNumber, np.append(curve.scores, np.inf))
        for row in zip(thresholds, 100 * curve.miss_rates, 100 * curve.false_alarm_rates, strict=True):
            yield name, *row
