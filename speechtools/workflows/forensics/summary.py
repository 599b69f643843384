"""The figures of a comparison, as the JSON report holds them and the HTML report shows them."""

import hashlib
import math
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import numpy as np

from speechtools import __version__
from speechtools.evaluation.validation import MAX_FOLD_COUNT
from speechtools.models.speaker.long_term import MEASURES
from speechtools.workflows.forensics.case import CaseSide
from speechtools.workflows.forensics.comparison import Comparison
from speechtools.workflows.forensics.evaluation import SystemResult
from speechtools.workflows.forensics.measurement import MeasuredRecording
from speechtools.workflows.forensics.systems import CASE_SPEAKER
from speechtools.workflows.verification.enrollment import BUNDLED_UBM

LN_10 = math.log(10)


def summarize_comparison(comparison: Comparison) -> dict[str, Any]:
    """A number that does not exist is NaN."""
    case, settings = comparison.case, comparison.settings
    return {
        "version": __version__,
        "hypotheses": {
            "same_speaker": "The questioned speech is by the known speaker.",
            "different_speakers": "The questioned speech is by another speaker from this population: "
            f"{settings.population}.",
        },
        "trials": list(_summarize_trials(comparison)),
        "validation": _summarize_validation(comparison.automatic, len(case.reference_speakers)),
        "phonetic_validation": comparison.phonetic
        and _summarize_validation(comparison.phonetic, len(case.reference_speakers)),
        "phonetic_population": _summarize_population(comparison),
        "model": _summarize_model(comparison),
        "settings": {
            "system": "embeddings" if comparison.embedder else "gmm",
            "simulated_telephone": case.simulates_telephone,
            "folds": min(MAX_FOLD_COUNT, len(case.reference_speakers)),
            "bootstrap": settings.bootstrap,
            "seed": settings.seed,
        },
        "recordings": {
            role: list(map(_summarize_recording, items)) for role, items in case.recordings._asdict().items()
        },
    }


def _summarize_trials(comparison: Comparison) -> Iterator[dict[str, Any]]:
    known, questioned, system = comparison.case.known, comparison.case.questioned, comparison.phonetic_system
    known_measures = system.known_measures[known.condition.speakers == CASE_SPEAKER]
    questioned_measures = system.questioned_measures[questioned.condition.speakers == CASE_SPEAKER]
    model = system.fit_model(np.ones(len(comparison.case.reference_speakers), bool))
    measure_scores = model.score_measures(known_measures, questioned_measures) / LN_10
    known_indices, questioned_indices = map(_index_supported_names, (known, questioned))
    for speaker, known_cause in known.causes.items():
        for key, questioned_cause in questioned.causes.items():
            trial = {"speaker": speaker, "key": key}
            if known_cause or questioned_cause:
                cause = f"known speech: {known_cause}" if known_cause else f"questioned speech: {questioned_cause}"
                yield (
                    trial
                    | _summarize_ratio(None, (0, 0))
                    | {"cause": cause, "phonetic": _summarize_ratio(None, (0, 0))}
                )
                continue
            row, column = index = known_indices[speaker], questioned_indices[key]
            values = (np.exp(m).tolist() for m in (known_measures[row], questioned_measures[column]))
            measures = {
                name: {"known": known_value, "questioned": questioned_value, "log10_score": score}
                for name, known_value, questioned_value, score in zip(
                    MEASURES, *values, measure_scores[index].tolist(), strict=True
                )
            }
            phonetic = _summarize_ratio(comparison.phonetic, index) | {"measures": measures}
            yield trial | _summarize_ratio(comparison.automatic, index) | {"cause": None, "phonetic": phonetic}


def _index_supported_names(side: CaseSide) -> dict[str, int]:
    return {name: index for index, name in enumerate(side.supported_names)}


def _summarize_ratio(result: SystemResult | None, index: tuple[int, int]) -> dict[str, Any]:
    if result is None or math.isnan(llr := float(result.llrs[index])):
        return {"llr": math.nan, "log10_lr": math.nan, "log10_interval": [math.nan] * 2, "at_bound": False}
    return {
        "llr": llr,
        "log10_lr": llr / LN_10,
        "log10_interval": (result.intervals[:, *index] / LN_10).tolist(),
        "at_bound": llr in result.llr_bounds.tolist(),
    }


def _summarize_validation(result: SystemResult, speaker_count: int) -> dict[str, Any]:
    curve = result.curve
    return {
        "speakers": speaker_count,
        "targets": int(curve.target_counts.sum()),
        "nontargets": int(curve.nontarget_counts.sum()),
        "na_trials": result.na_trial_count,
        "cllr": curve.compute_cllr(),
        "min_cllr": curve.compute_min_cllr(),
        "eer": 100 * curve.compute_eer(),
        "log10_bounds": (result.llr_bounds / LN_10).tolist(),
    }


def _summarize_population(comparison: Comparison) -> dict[str, Any]:
    """The 5th and the 95th percentile of each measure in each condition of the reference."""
    system, population = comparison.phonetic_system, {name: dict[str, Any]() for name in MEASURES}
    for role, side, measures in (
        ("known", comparison.case.known, system.known_measures),
        ("questioned", comparison.case.questioned, system.questioned_measures),
    ):
        values = np.exp(measures[side.condition.speakers != CASE_SPEAKER])
        for name, column in zip(MEASURES, values.T, strict=True):
            finite = column[np.isfinite(column)]
            population[name][role] = np.percentile(finite if len(finite) else math.nan, [5, 95]).tolist()
    return population


def _summarize_model(comparison: Comparison) -> dict[str, Any]:
    if embedder := comparison.embedder:
        network = embedder.network
        return {"name": Path(network.name).name, "sha256": network.sha256, "front_end": embedder.front_end}
    digest = hashlib.sha256(BUNDLED_UBM.read_bytes()).hexdigest()
    return {"name": BUNDLED_UBM.name, "sha256": digest, "front_end": "extract-mfcc --preset speaker --rate 8000"}


def _summarize_recording(recording: MeasuredRecording) -> dict[str, Any]:
    speech = recording.speech
    return {
        "key": recording.key,
        "net_speech_s": round(speech.speech_duration_s, 2),
        "rate_hz": speech.rate,
        "bandwidth_hz": speech.bandwidth_hz or math.nan,
        "channel": recording.channel_number,
        "segments_s": [[segment.start, segment.end] for segment in recording.segments],
        "sha256": recording.sha256,
    }
