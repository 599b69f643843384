"""Viterbi searches whose costs come from the NCCF and the signal level alone.

`search_rapt_costs` uses the costs of RAPT (Talkin 1995). `search_correlation_costs` raises the voicing threshold at low
level or low SNR, and makes a second pass with the local mean F0 of the first as a prior. Both return the contour in
octaves (NaN if unvoiced) and the voicing probability.
"""

import math

import numpy as np

from speechtools.arrays import Floats
from speechtools.frontend.pitch.candidates import REFERENCE_F0_HZ, SUBHARMONIC_COST_PER_OCTAVE, Candidates
from speechtools.frontend.pitch.search import (
    COST_STEP_S,
    FREE_JUMP_OCTAVES,
    compute_transition_costs,
    convert_logit_to_voicing,
    extract_contour,
    stack_local_costs,
)
from speechtools.frontend.viterbi import find_viterbi_path
from speechtools.kernels import kernel, kernel_helper
from speechtools.kernels.signatures import Floats1D, Floats2D, Integers1D
from speechtools.settings.extraction import PitchSettings

# The voicing threshold on the NCCF is BASE_THRESHOLD plus three terms, each proportional to a quantity in dB.
BASE_THRESHOLD = 0.27
THRESHOLD_PER_SNR_DEFICIT_DB = 0.04
THRESHOLD_PER_RISE_DB, MAX_RISE_DB = 0.007, 15.0  # Voicing lags the level, at onsets and at offsets.
THRESHOLD_PER_ATTENUATION_DB, FREE_ATTENUATION_DB = 0.022, 11.0  # Attenuation is relative to the decaying peak level.
PEAK_DECAY_DB_PER_S = 5.0

VOICING_SWITCH_COST = 0.45
JUMP_COST_PER_OCTAVE = 1.3
PRIOR_COST_PER_OCTAVE, PRIOR_FREE_OCTAVES, PRIOR_TIME_CONSTANT_S = 1.5, 0.2, 0.75

# Logistic regression of voicing on the path's state and on the cost margin of the best peak over the unvoiced state.
STATE_WEIGHT, MARGIN_WEIGHT = 1.0, 7.0
CORRELATION_MARGIN_OFFSET, RAPT_MARGIN_OFFSET = 0.1, 0.35
VOICING_TIME_CONSTANT_S = 0.012


def search_correlation_costs(candidates: Candidates, settings: PitchSettings) -> tuple[Floats, Floats]:
    step, octaves = settings.step, candidates.octaves
    thresholds = _compute_voicing_thresholds(candidates.levels_db, candidates.snr_deficits_db, step)
    voiced_costs = -SUBHARMONIC_COST_PER_OCTAVE * octaves - candidates.heights
    local_costs = stack_local_costs(settings.voicing_bias - thresholds, voiced_costs)
    switch_costs = np.full(len(thresholds), VOICING_SWITCH_COST, np.float32)
    free_octaves = FREE_JUMP_OCTAVES * step / COST_STEP_S
    transition_costs = compute_transition_costs(octaves, switch_costs, switch_costs, JUMP_COST_PER_OCTAVE, free_octaves)
    path = find_viterbi_path(local_costs * (step / COST_STEP_S), transition_costs, candidates.state_counts)
    _add_f0_prior_cost(local_costs, path, octaves, candidates.max_heights, math.exp(-step / PRIOR_TIME_CONSTANT_S))
    path = find_viterbi_path(local_costs * (step / COST_STEP_S), transition_costs, candidates.state_counts)
    voicing = _estimate_voicing(path, local_costs, CORRELATION_MARGIN_OFFSET, math.exp(-step / VOICING_TIME_CONSTANT_S))
    return extract_contour(path, octaves, candidates.max_heights, True), voicing


def search_rapt_costs(candidates: Candidates, times: Floats, settings: PitchSettings) -> tuple[Floats, Floats]:
    """Talkin's spectral stationarity is fixed at 1, its value for a stationary signal."""
    step, octaves, heights = settings.step, candidates.octaves, candidates.heights
    lag_fractions = settings.min_f0 / REFERENCE_F0_HZ * np.exp2(-octaves)
    voiced_costs = np.where(heights > 0.3 * candidates.max_heights, 1 - heights * (1 - 0.3 * lag_fractions), np.inf)
    local_costs = stack_local_costs(settings.voicing_bias + candidates.max_heights, voiced_costs)
    next_db, previous_db = (np.interp(times + shift_s, times, candidates.levels_db) for shift_s in (0.005, -0.015))
    rms_ratios = 10 ** ((next_db - previous_db).astype(np.float32) / 20)
    onset_costs, offset_costs = 0.505 + 0.5 / rms_ratios, 0.505 + 0.5 * rms_ratios
    transition_costs = compute_transition_costs(octaves, onset_costs, offset_costs, 2 * math.log(2), 0)
    path = find_viterbi_path(local_costs * (step / COST_STEP_S), transition_costs, candidates.state_counts)
    voicing = _estimate_voicing(path, local_costs, RAPT_MARGIN_OFFSET, math.exp(-step / VOICING_TIME_CONSTANT_S))
    return extract_contour(path, octaves, candidates.max_heights, False), voicing


@kernel
def _compute_voicing_thresholds(levels_db: Floats1D, snr_deficits_db: Floats1D, step: float) -> Floats1D:
    """The NCCF value at which the voiced and unvoiced states have equal cost."""
    frame_count, radius = len(levels_db), round(COST_STEP_S / step)
    peaks_db, thresholds = np.copy(levels_db), np.empty(frame_count, np.float32)
    for t in range(1, frame_count):
        peaks_db[t] = max(levels_db[t], peaks_db[t - 1] - PEAK_DECAY_DB_PER_S * step)
    for t in range(frame_count - 1, -1, -1):
        peaks_db[t] = max(peaks_db[t], peaks_db[min(t + 1, frame_count - 1)] - PEAK_DECAY_DB_PER_S * step)
        difference_db = levels_db[min(t + radius, frame_count - 1)] - levels_db[max(t - radius, 0)]
        rise_db = min(max(difference_db * COST_STEP_S / (radius * step), -MAX_RISE_DB), MAX_RISE_DB)
        thresholds[t] = (
            BASE_THRESHOLD + THRESHOLD_PER_SNR_DEFICIT_DB * snr_deficits_db[t] + THRESHOLD_PER_RISE_DB * rise_db
        )
        thresholds[t] += THRESHOLD_PER_ATTENUATION_DB * max(peaks_db[t] - FREE_ATTENUATION_DB - levels_db[t], 0)
    return thresholds


@kernel_helper
def _compute_moving_average(values: Floats, weights: Floats, decay: float) -> Floats:
    """The two-sided average with weights `weights[i] * decay ** |t - i|`, or 0 where they all vanish."""
    frame_count = len(values)
    averages, forward_weights = np.empty(frame_count), np.empty(frame_count)
    value_sum = weight_sum = 0.0
    for t in range(frame_count):
        value_sum, weight_sum = decay * value_sum + weights[t] * values[t], decay * weight_sum + weights[t]
        averages[t], forward_weights[t] = value_sum, weight_sum
    value_sum = weight_sum = 0.0
    for t in range(frame_count - 1, -1, -1):
        averages[t] = (averages[t] + value_sum) / (forward_weights[t] + weight_sum + 1e-30)
        value_sum, weight_sum = decay * (value_sum + weights[t] * values[t]), decay * (weight_sum + weights[t])
    return averages


@kernel
def _add_f0_prior_cost(
    local_costs: Floats2D, path: Integers1D, octaves: Floats2D, max_heights: Floats1D, decay: float
) -> None:
    """Penalize distance from the local mean F0, in proportion to aperiodicity so that a speaker change is followed."""
    contour, is_voiced = np.empty(len(path)), np.empty(len(path))
    for t in range(len(path)):
        contour[t], is_voiced[t] = octaves[path[t] - 1, t], path[t] > 0
    mean_octaves = _compute_moving_average(contour, is_voiced, decay)
    for j in range(len(octaves)):
        for t in range(len(path)):
            distance = min(max(abs(octaves[j, t] - mean_octaves[t]) - PRIOR_FREE_OCTAVES, 0), 2)
            local_costs[t, j + 1] += PRIOR_COST_PER_OCTAVE * (1.02 - max_heights[t]) * distance


@kernel
def _estimate_voicing(path: Integers1D, local_costs: Floats2D, margin_offset: float, decay: float) -> Floats1D:
    """The voicing probability, from the logits averaged with `decay` per frame."""
    logits, voicing = np.empty(len(path)), np.empty(len(path), np.float32)
    for t in range(len(path)):
        min_cost = local_costs[t, 0] + 1
        for j in range(1, local_costs.shape[1]):
            min_cost = min(min_cost, local_costs[t, j])
        state_term = STATE_WEIGHT if path[t] else -STATE_WEIGHT
        logits[t] = MARGIN_WEIGHT * (local_costs[t, 0] - min_cost - margin_offset) + state_term
    smoothed_logits = _compute_moving_average(logits, np.ones(len(path)), decay)
    for t in range(len(path)):
        voicing[t] = convert_logit_to_voicing(smoothed_logits[t], path[t] > 0)
    return voicing
