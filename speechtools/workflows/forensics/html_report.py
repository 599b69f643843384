"""The self-contained HTML report. It is built as an element tree, so every name in it is escaped as text."""

import base64
import math
from collections.abc import Iterable, Iterator, Mapping, Sequence
from importlib.resources import files
from typing import Any
from xml.etree.ElementTree import Element, tostring

import numpy as np

from speechtools.arrays import Floats
from speechtools.io.filesystem.atomic_file import PathOrStdio, open_atomic_output
from speechtools.models.speaker.long_term import MEASURES
from speechtools.plots.forensics import render_tippett, render_track_distributions
from speechtools.workflows.forensics.case import CaseSide
from speechtools.workflows.forensics.comparison import Comparison
from speechtools.workflows.forensics.evaluation import SystemResult

MAX_DETAILED_TRIALS = 4
TITLE = "Forensic voice comparison"
LIMITS = (
    "The ratio is not the probability that the known speaker spoke. That needs prior odds, which the "
    "recordings do not give.",
    "It holds only if the reference speakers represent the relevant population, and their recordings reflect "
    "the case in "
    "channel, noise, language, speaking style and time between sessions. The program checks bandwidth and duration; "
    "the rest is the practitioner's judgment.",
    "Each recording, or its selected part, is taken to hold one speaker.",
    "The two ratios come from the same speech. They are not independent, and must not be multiplied.",
    "The validation does not cover relatives, disguised voices or synthetic voices, unless the reference "
    "includes them.",
)
type Summary = Mapping[str, Any]


def write_html_report(comparison: Comparison, summary: Summary, target: PathOrStdio) -> None:
    head = _create_element(
        "head",
        Element("meta", charset="utf-8"),
        Element("meta", name="viewport", content="width=device-width, initial-scale=1"),
        _create_element("title", TITLE),
        _create_element("style", files(__package__).joinpath("report.css").read_text()),
    )
    body = _create_element(
        "body",
        _create_element("h1", TITLE),
        *_build_result(summary),
        *_build_section(
            "Validation", "Automatic system", comparison.automatic, summary["validation"], summary["trials"]
        ),
        *_build_phonetic_section(comparison, summary),
        _create_element("h2", "What the ratio does not support"),
        _create_element("ul", *(_create_element("li", limit) for limit in LIMITS)),
        *_build_method(summary),
        _create_element(
            "section", *_build_recordings(summary, "reference_known", "reference_questioned"), **{"class": "appendix"}
        ),
    )
    with open_atomic_output(target) as file:
        file.write(b"<!DOCTYPE html>\n" + tostring(_create_element("html", head, body, lang="en"), "utf-8", "html"))


def _build_result(summary: Summary) -> Iterator[Element]:
    hypotheses, trials = summary["hypotheses"], summary["trials"]
    yield _create_element("h2", "Hypotheses")
    yield _create_element("p", f"Same speaker: {hypotheses['same_speaker']}")
    yield _create_element("p", f"Different speakers: {hypotheses['different_speakers']}")
    yield _create_element("h2", "Result")
    for trial in trials if len(trials) <= MAX_DETAILED_TRIALS else ():
        yield _create_element("p", _format_conclusion(trial), **{"class": "conclusion"})
    yield _create_table(
        ["Known speaker", "Questioned", "log₁₀ LR", "95% interval", "F0 and formants alone", "95% interval"],
        (
            [
                t["speaker"],
                t["key"],
                *(["NA", t["cause"], "NA", ""] if t["cause"] else _format_ratio(t) + _format_ratio(t["phonetic"])),
            ]
            for t in trials
        ),
    )
    yield _create_element(
        "p",
        "The likelihood ratio (LR) is the probability of the evidence if the speakers are the same, over its "
        "probability "
        "if they differ. The validation supports a log₁₀ LR from "
        f"{_format_range(summary['validation']['log10_bounds'], '+.2f')}. A value beyond these bounds is reported as "
        "the bound. The interval shows how the calibration varies when the reference speakers are resampled.",
    )
    yield from _build_recordings(summary, "known", "questioned")


def _format_conclusion(trial: Summary) -> str:
    subject, log10_lr = f"{trial['speaker']} and {trial['key']}", trial["log10_lr"]
    if math.isnan(log10_lr):
        return f"{subject}: there is no evidence either way ({trial['cause'] or 'too little speech'})."
    factor = float(f"{10 ** abs(log10_lr):.2g}")
    favored, other = ("the same", "differ") if log10_lr >= 0 else ("different", "are the same")
    limit = " This is the most that the validation supports." if trial["at_bound"] else ""
    return (
        f"{subject}: the evidence is about {factor:,g} times as probable if the speakers are {favored} as if they "
        f"{other} (log₁₀ LR = {log10_lr:+.2f}).{limit}"
    )


def _build_section(
    title: str, name: str, result: SystemResult, validation: Summary, trials: Sequence[Summary]
) -> Iterator[Element]:
    yield _create_element("h2", title)
    yield _create_table(
        ["Speakers", "Same-speaker trials", "Different-speaker trials", "Cllr", "minCllr", "EER", "Bounds, log₁₀"],
        [[
            *(f"{validation[count]:,}" for count in ("speakers", "targets", "nontargets")),
            *(f"{validation[cost]:.3f}" for cost in ("cllr", "min_cllr")),
            f"{validation['eer']:.1f}%",
            _format_range(validation["log10_bounds"], "+.2f"),
        ]],
    )  # fmt: skip
    verdict = (
        "This system is informative" if validation["cllr"] < 1 else "Do not rely on this system: it is not informative"
    )
    yield _create_element(
        "p",
        f"{verdict} under the reference's conditions. A system with no information has a Cllr of 1, and a "
        "perfect one 0. "
        "minCllr is the Cllr after ideal calibration. Each trial was scored and calibrated with nothing fitted on "
        "either of its speakers.",
    )
    marks = [trial["log10_lr"] for trial in trials if not math.isnan(trial["log10_lr"])]
    yield _create_image(render_tippett(name, result.curve, marks), f"Tippett plot: {name}")


def _build_phonetic_section(comparison: Comparison, summary: Summary) -> Iterator[Element]:
    trials, population = summary["trials"], summary["phonetic_population"]
    if comparison.phonetic is None:
        yield _create_element("p", "The reference has too little voiced speech for a ratio from F0 and formants.")
        return
    ratios, validation = [trial["phonetic"] for trial in trials], summary["phonetic_validation"]
    yield from _build_section(
        "F0 and long-term formants alone", "F0 and formants", comparison.phonetic, validation, ratios
    )
    for trial in trials if len(trials) <= MAX_DETAILED_TRIALS else ():
        if measures := trial["phonetic"].get("measures"):
            yield _create_element("h3", f"{trial['speaker']} and {trial['key']}")
            yield _create_table(
                ["Measure", "Known", "Reference, 5 to 95%", "Questioned", "Reference, 5 to 95%", "Score"],
                (_format_measure(name, measures[name], population[name]) for name in MEASURES),
            )
    yield _create_element(
        "p",
        "A measure's score is positive if the questioned value is more probable given the known value than in the "
        "population. The ratio is the calibrated sum of the scores. A channel shifts formants, so each side is "
        "compared "
        "with the reference in its own condition.",
    )
    conditions = {"Known condition": comparison.case.known, "Questioned condition": comparison.case.questioned}
    svg = render_track_distributions({title: _collect_tracks(side) for title, side in conditions.items()})
    yield _create_image(svg, "Distributions of F0, F1, F2 and F3")


def _collect_tracks(side: CaseSide) -> tuple[list[Floats], dict[str, Floats]]:
    """The voiced frames of each reference speaker, and of the first few case items."""
    tracks, speakers = [item.voiced_tracks_hz for item in side.condition.items], side.condition.speakers
    reference = [np.concatenate([tracks[i] for i in np.flatnonzero(speakers == s)]) for s in range(speakers.max() + 1)]
    names = side.supported_names
    return reference, dict(zip(names[:MAX_DETAILED_TRIALS], tracks[len(tracks) - len(names) :], strict=False))


def _build_method(summary: Summary) -> Iterator[Element]:
    model, settings = summary["model"], summary["settings"]
    scoring = {
        "embeddings": "Speaker embeddings of the detected speech, centered for each condition and scored by PLDA",
        "gmm": "A GMM-UBM on the MFCCs of the detected speech, with scores centered on the reference",
    }
    yield _create_element("h2", "Method")
    yield _create_table(
        ["Item", "Value"],
        [
            ["Program", f"speechtools {summary['version']}"],
            ["Automatic system", scoring[settings["system"]]],
            ["Model", f"{model['name']}; front end: {model['front_end']}"],
            ["Model SHA-256", _create_element("code", model["sha256"])],
            ["Simulated telephone channel on the known side", "Yes" if settings["simulated_telephone"] else "No"],
            ["Calibration", "Logistic regression on score and speech duration, with empirical bounds"],
            ["Validation", f"Nested cross-validation over {settings['folds']} folds of speakers"],
            ["Interval", f"{settings['bootstrap']} resamplings of the speakers, seed {settings['seed']}"],
        ],
    )


def _build_recordings(summary: Summary, *roles: str) -> Iterator[Element]:
    for role in roles:
        yield _create_element("h3", f"{role.replace('_', ' ').capitalize()} recordings")
        yield _create_table(
            ["Recording", "Net speech (s)", "Rate (Hz)", "Bandwidth (Hz)", "SHA-256 of the file"],
            (
                [
                    recording["key"] + _format_selection(recording),
                    f"{recording['net_speech_s']:.1f}",
                    str(recording["rate_hz"]),
                    _format_number(recording["bandwidth_hz"], ".0f"),
                    _create_element("code", recording["sha256"]),
                ]
                for recording in summary["recordings"][role]
            ),
        )


def _format_selection(recording: Summary) -> str:
    channel = f", channel {recording['channel']}" if recording["channel"] else ""
    return channel + (f", segments: {len(recording['segments_s'])}" if recording["segments_s"] else "")


def _format_measure(name: str, measure: Summary, population: Summary) -> list[str]:
    spec, cells = ".1f" if "semitones" in name else ".0f", [name]
    for role in "known", "questioned":
        cells += [_format_number(measure[role], spec), _format_range(population[role], spec)]
    return [*cells, _format_number(measure["log10_score"], "+.2f")]


def _format_ratio(ratio: Summary) -> list[str]:
    value = _format_number(ratio["log10_lr"], "+.2f") + " (bound)" * ratio["at_bound"]
    return [value, "" if math.isnan(ratio["log10_lr"]) else _format_range(ratio["log10_interval"], "+.2f")]


def _format_range(limits: Sequence[float], spec: str) -> str:
    return " to ".join(_format_number(limit, spec) for limit in limits)


def _format_number(value: float, spec: str) -> str:
    return "NA" if math.isnan(value) else format(value, spec).replace("-", "\N{MINUS SIGN}")


def _create_table(header: Sequence[str], rows: Iterable[Sequence[str | Element]]) -> Element:
    def create_row(tag: str, cells: Sequence[str | Element]) -> Element:
        return _create_element("tr", *(_create_element(tag, cell) for cell in cells))

    body = _create_element("tbody", *(create_row("td", row) for row in rows))
    return _create_element("table", _create_element("thead", create_row("th", header)), body)


def _create_image(svg: bytes, description: str) -> Element:
    return Element("img", src="data:image/svg+xml;base64," + base64.b64encode(svg).decode(), alt=description)


def _create_element(tag: str, *content: str | Element, **attributes: str) -> Element:
    """`content` is one text, or child elements."""
    element = Element(tag, attributes)
    element.text = "".join(part for part in content if isinstance(part, str))
    element.extend([part for part in content if isinstance(part, Element)])
    return element
