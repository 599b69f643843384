"""Model-labelled formants of clean recordings of one speaker each, from LPC and fixed costs alone.

The speaker's ceiling is the one with the narrowest and most stable poles that fits the median F0. Each label is the
median of three tracks at ceilings near it, and its weight falls where they disagree. A track counts only where it has a
narrow pole: interpolated values would teach the prior to put F2 in the spectral valley above a merged F1 and F2.
"""

from pathlib import Path
from typing import NamedTuple

import numpy as np

from speechtools.arrays import Floats, Integers
from speechtools.frontend.formants.assignment import DEFAULT_COSTS, assign_poles
from speechtools.frontend.formants.ceilings import (
    CANDIDATE_CEILINGS_HZ,
    MAX_CEILING_HZ,
    compute_fit_costs,
    create_candidate_plan,
)
from speechtools.frontend.formants.kalman import VarianceScales, smooth_poles
from speechtools.frontend.formants.pooling import pool_poles
from speechtools.frontend.formants.prior import PRIOR_STEP_S, PRIOR_WINDOW_S
from speechtools.frontend.formants.selective_lpc import find_poles_around
from speechtools.frontend.formants.spectra import Spectra, compute_spectra
from speechtools.frontend.pitch.tracker import track_pitch
from speechtools.settings.extraction import PitchSettings
from training.augmentation import read_audio

RATE_HZ = 16000
ENSEMBLE_CEILING_RATIOS = 0.86, 0.95, 1.04
MAX_LABEL_BANDWIDTHS_HZ = np.array([[450], [500], [600], [700]])  # a broader pole is probably not a formant
DISAGREEMENT_SCALE = 0.15  # the range of ln F over the ensemble that halves a label's weight
MAX_F3_F4_RATIOS = 0.68, 0.87  # of the ceiling; above either, a formant has probably been skipped
MIN_LABEL_WEIGHT = 0.02  # keeps the prior defined in unvoiced frames
MAX_LOG_CEILING_MISMATCH = 0.13  # from the ceiling that F0 predicts; other speakers are excluded

F0_WEIGHT = 2.4
CEILING_TEMPERATURE = 0.02  # of the soft minimum over the candidate ceilings


class LabeledSpeech(NamedTuple):
    samples: Floats  # at `RATE_HZ`
    times: Floats
    frequencies_hz: Floats  # [F1..F4 and ceiling, frame]
    weights: Floats  # the same shape, 0 to about 1


def label_corpus(data_directory: Path) -> list[LabeledSpeech]:
    paths = sorted((data_directory / "training").glob("*.opus"))
    return [speech for path in paths if (speech := label_recording(read_audio(path, RATE_HZ)))]


def compute_training_spectra(samples: Floats, rate: int, times: Floats) -> Spectra:
    return compute_spectra(
        samples, rate, times, step=PRIOR_STEP_S, max_frequency_hz=MAX_CEILING_HZ, window=PRIOR_WINDOW_S, window_power=1
    )


def label_recording(samples: Floats) -> LabeledSpeech | None:
    """None if the ceiling is implausible for the speaker's F0."""
    times = np.arange(PRIOR_WINDOW_S / 2, len(samples) / RATE_HZ - PRIOR_WINDOW_S / 2, PRIOR_STEP_S)
    spectra = compute_training_spectra(samples, RATE_HZ, times)
    f0 = track_pitch(samples, RATE_HZ, times, PitchSettings())[:, 0]
    expected_ceiling_hz = 4820 * (float(np.clip(np.nanmedian(f0), 110, 300)) / 120) ** 0.24
    probes = np.flatnonzero((f0 > 0) & (spectra.strength > 0.03))[::3]
    ceiling_hz = _estimate_ceiling(spectra, probes, expected_ceiling_hz)
    if abs(np.log(ceiling_hz / expected_ceiling_hz)) > MAX_LOG_CEILING_MISMATCH:
        return None

    voiced_weights = (f0 > 0) * np.minimum(1, np.sqrt(spectra.strength / 0.03))
    formants_hz, confidence = _label_formants(spectra, ceiling_hz)
    frequencies_hz = np.vstack([formants_hz, np.full(len(times), ceiling_hz)])
    weights = np.vstack([(voiced_weights + MIN_LABEL_WEIGHT) * confidence, voiced_weights])
    return LabeledSpeech(samples, times, frequencies_hz, weights)


def _label_formants(spectra: Spectra, ceiling_hz: float) -> tuple[Floats, Floats]:
    """Frequencies in Hz and confidences from 0 to 1, each [F1..F4, frame]."""
    ensemble = [_track_formants(spectra, ratio * ceiling_hz) for ratio in ENSEMBLE_CEILING_RATIOS]
    tracks, bandwidths = np.stack(ensemble, axis=1)
    is_measured = bandwidths < MAX_LABEL_BANDWIDTHS_HZ
    measured = np.ma.masked_array(tracks, ~is_measured & is_measured.any(axis=0))
    formants_hz, disagreement = np.ma.median(measured, axis=0).data, np.log(measured.max(0) / measured.min(0)).data
    confidence = np.sqrt(is_measured.mean(axis=0)) / (1 + (disagreement / DISAGREEMENT_SCALE) ** 2)
    confidence[:, (np.multiply(MAX_F3_F4_RATIOS, ceiling_hz) < formants_hz[2:].T).any(axis=1)] *= 0.1
    return formants_hz, confidence


def _estimate_ceiling(spectra: Spectra, probes: Integers, expected_hz: float) -> float:
    fit_costs = compute_fit_costs(spectra.power[probes], create_candidate_plan(spectra))
    costs = np.average(fit_costs, axis=0, weights=spectra.strength[probes] ** 0.3)
    costs += F0_WEIGHT * np.log(CANDIDATE_CEILINGS_HZ / expected_hz) ** 2
    weights = np.exp((costs.min() - costs) / CEILING_TEMPERATURE)
    return float(np.exp(np.average(np.log(CANDIDATE_CEILINGS_HZ), weights=weights)))


def _track_formants(spectra: Spectra, ceiling_hz: float) -> Floats:
    """[smoothed frequency or unsmoothed bandwidth, F1..F4, frame] in Hz."""
    ceilings = np.full(len(spectra.power), ceiling_hz, np.float32)
    analyses = find_poles_around(ceilings, spectra)
    pooled = pool_poles(assign_poles(analyses, ceilings, spectra.strength, PRIOR_STEP_S, DEFAULT_COSTS), analyses)
    return np.stack([smooth_poles(pooled, spectra.strength, VarianceScales(1, 1))[0, :, :4].T, pooled[1]])
