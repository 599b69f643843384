"""The formant ceiling over time: a Viterbi search over candidate ceilings that follows the prior and the LPC fit.

    cost = sum over strong frames of  seconds x (w ln^2(candidate / prior) + fit cost)
         + sum over changes of  c sqrt(distance)

The cost of a change keeps the ceiling constant until the speaker changes.
"""

import math

import numpy as np

from speechtools.arrays import Floats, Integers
from speechtools.frontend.formants.assignment import FORMANT_COUNT, UNIFORM_TUBE_RATIOS
from speechtools.frontend.formants.prior import denormalize_frequencies
from speechtools.frontend.formants.selective_lpc import LpcPlan, create_lpc_plan, find_poles
from speechtools.frontend.formants.spectra import Spectra
from speechtools.frontend.viterbi import find_viterbi_path
from speechtools.kernels import kernel, kernel_helper
from speechtools.kernels.elementary import compute_log
from speechtools.kernels.sequences import find_max_index
from speechtools.kernels.signatures import Floats1D, Floats2D, Floats3D

MAX_CEILING_HZ = 7600.0
CANDIDATE_CEILINGS_HZ = np.round(MAX_CEILING_HZ / 1.08 ** np.arange(7, -1, -1), -1).astype(np.float32)
PROBE_STEP_S, MIN_PROBE_STRENGTH = 0.08, 0.03
MISMATCH_WEIGHT = 5.0  # w
CHANGE_COST = 0.06  # c, in a pause; the distance is counted in candidates
MIN_PAUSE_S, MID_SPEECH_FACTOR = 0.2, 3.0  # the factor on c where there is no pause

BANDWIDTH_WEIGHTS, MAX_RELATIVE_BANDWIDTH = np.array([1.4, 1.3, 1.3, 0.3], np.float32), 0.65
SHIFT_WEIGHT, MAX_LOG_SHIFT = 0.8, 0.05
MISSING_POLE_COST = 0.125
F4_WEIGHT, TYPICAL_F4_HZ = 1.25, 3950.0

CANDIDATE_COUNT = len(CANDIDATE_CEILINGS_HZ)


def choose_ceilings(prior: Floats, spectra: Spectra, step: float) -> Floats:
    """One of `CANDIDATE_CEILINGS_HZ` for each frame. The maximum strength must exceed `MIN_PROBE_STRENGTH`."""
    return _search_ceilings(prior, spectra, step, create_candidate_plan(spectra))


def create_candidate_plan(spectra: Spectra) -> LpcPlan:
    return create_lpc_plan(tuple(CANDIDATE_CEILINGS_HZ.tolist()), spectra.band_edge_hz, spectra.axis)


@kernel
def _search_ceilings(prior: Floats3D, spectra: Spectra, step: float, plan: LpcPlan) -> Floats1D:
    hop = max(1, round(PROBE_STEP_S / step))
    probes, probe_power = _select_probes(spectra, hop)
    local_costs, estimates_hz = compute_fit_costs(probe_power, plan), denormalize_frequencies(prior[0])[-1]
    change_costs = np.empty((len(probes), CANDIDATE_COUNT, CANDIDATE_COUNT), np.float32)
    for n, t in enumerate(probes):
        weight = spectra.strength[t] ** 0.3 * hop * step
        is_mid_speech = n > 0 and t - probes[n - 1] < MIN_PAUSE_S / step
        for j in range(CANDIDATE_COUNT):
            mismatch = compute_log(estimates_hz[t] / CANDIDATE_CEILINGS_HZ[j])
            local_costs[n, j] = weight * (local_costs[n, j] + MISMATCH_WEIGHT * mismatch**2)
            for i in range(CANDIDATE_COUNT):
                change_costs[n, j, i] = CHANGE_COST * (MID_SPEECH_FACTOR if is_mid_speech else 1) * np.sqrt(abs(j - i))
    path = find_viterbi_path(local_costs, change_costs, np.full(len(probes), CANDIDATE_COUNT, np.int64))
    ceilings, nearest = np.empty_like(spectra.strength), 0
    for t in range(len(ceilings)):
        nearest += nearest + 1 < len(probes) and probes[nearest] + probes[nearest + 1] < 2 * t
        ceilings[t] = CANDIDATE_CEILINGS_HZ[path[nearest]]
    return ceilings


@kernel_helper
def _select_probes(spectra: Spectra, hop: int) -> tuple[Integers, Floats]:
    """The strong frames at multiples of `hop` from the strongest, and their power spectra."""
    frames = range(find_max_index(spectra.strength) % hop, len(spectra.strength), hop)
    probes, power, count = (
        np.empty(len(frames), np.int64),
        np.empty((len(frames), spectra.axis.bin_count), np.float32),
        0,
    )
    for t in frames:
        probes[count] = t
        for k in range(spectra.axis.bin_count):
            power[count, k] = spectra.power[t, k]
        count += spectra.strength[t] > MIN_PROBE_STRENGTH
    return probes[:count], power[:count]


@kernel
def compute_fit_costs(power: Floats2D, plan: LpcPlan) -> Floats2D:
    """[frame, candidate ceiling]: how badly LPC fits, with the plan from `create_candidate_plan`.

    Too high a ceiling merges two formants and too low a one adds a pole. Both give broad poles that shift with it.
    """
    poles, costs = find_poles(power, plan), np.zeros((len(power), CANDIDATE_COUNT), np.float32)
    log_frequencies = np.empty(CANDIDATE_COUNT, np.float32)
    for t in range(len(power)):
        for k in range(FORMANT_COUNT):
            for j in range(CANDIDATE_COUNT):
                nominal = max(np.float32(plan.band_edge_hz), CANDIDATE_CEILINGS_HZ[j] * UNIFORM_TUBE_RATIOS[k])
                log_frequencies[j] = compute_log(nominal if np.isnan(poles[0, k, j, t]) else poles[0, k, j, t])
            for j in range(CANDIDATE_COUNT):
                cost = BANDWIDTH_WEIGHTS[k] * min(poles[1, k, j, t] / poles[0, k, j, t], MAX_RELATIVE_BANDWIDTH)
                for lower in max(j - 1, 0), min(j, CANDIDATE_COUNT - 2):
                    cost += (
                        SHIFT_WEIGHT / 2 * min(abs(log_frequencies[lower + 1] - log_frequencies[lower]), MAX_LOG_SHIFT)
                    )
                costs[t, j] += MISSING_POLE_COST if np.isnan(poles[0, k, j, t]) else cost
                if k == FORMANT_COUNT - 1:
                    costs[t, j] += F4_WEIGHT * (log_frequencies[j] - math.log(TYPICAL_F4_HZ)) ** 2
    return costs
