"""The default search: a network estimates voicing and a distribution over F0, and NCCF peaks give the F0 values.

The network's own F0 estimate is one more candidate, for frames in which noise or reverberation displaces every peak.
Its input is the same for all settings, so that it always matches the training data.
"""

import math
from typing import NamedTuple

import numpy as np

from speechtools.arrays import Floats, Integers
from speechtools.frontend.pitch.candidates import (
    REFERENCE_F0_HZ,
    SUBHARMONIC_COST_PER_OCTAVE,
    Candidates,
    extract_band_signal,
    find_candidates,
)
from speechtools.frontend.pitch.network_features import (
    BINS_PER_OCTAVE,
    F0_BIN_COUNT,
    FIRST_BIN_OCTAVES,
    FRAME_STEP_S,
    MAX_F0_HZ,
    MIN_F0_HZ,
    FeaturePlan,
    compute_network_features,
    create_feature_plan,
    locate_f0_bin,
)
from speechtools.frontend.pitch.search import (
    COST_STEP_S,
    FREE_JUMP_OCTAVES,
    compute_transition_costs,
    convert_logit_to_voicing,
    extract_contour,
)
from speechtools.frontend.pitch.sustained_phonation import raise_sustained_logits
from speechtools.frontend.viterbi import find_viterbi_path
from speechtools.kernels import kernel, kernel_helper
from speechtools.kernels.elementary import LN_2, compute_exp, compute_log
from speechtools.kernels.sequences import find_max_index, locate_neighbors
from speechtools.kernels.signatures import Doubles1D, Floats1D, Floats2D
from speechtools.networks.inference import Network, run_network
from speechtools.networks.weight_files import load_bundled_network
from speechtools.settings.extraction import PitchSettings

# The network's outputs are the voicing logits of a row's two frames, then the logits of the F0 bins.
VOICING_OUTPUT_COUNT = 2

MIN_RELATIVE_LOGIT = np.float32(-20)  # keeps the probabilities from becoming slow denormals
PRIOR_COST_PER_NAT, PRIOR_FLOOR = 0.1, 1e-4
NETWORK_CANDIDATE_HEIGHT = 0.25  # the NCCF value that the network's own estimate is scored as
MAX_INTERPOLATED_OCTAVES = 0.3
# The network's estimate saturates in creak below its range. Under 57 Hz it becomes 47 Hz, which is unvoiced.
SATURATION_OCTAVES, BELOW_RANGE_OCTAVES = -1.5, -1.77
VOICING_COST_PER_LOGIT, VOICING_SWITCH_COST, JUMP_COST_PER_OCTAVE = 0.2, 0.1, 0.7

VOICING_DELAY_FRAMES = 0.2  # Voicing in a laryngograph starts and ends this much later than in the training labels.
CONCENTRATION_WEIGHT = 2.0  # A diffuse F0 distribution lowers the voicing logit.
LOGITS_PER_VOICING_BIAS = 7.0
RANGE_TOLERANCE = 1.02  # An F0 within this ratio of the search range is clipped to it.
MAX_BACKGROUND_LOGIT = -6.0  # Within its receptive field, the network cannot distinguish hum from a steady note.


def track_with_network(samples: Floats, rate: int, times: Floats, settings: PitchSettings) -> Floats:
    """[frames, 2]: F0 in Hz (NaN if unvoiced), from `MIN_F0_HZ` to `MAX_F0_HZ`, and the voicing probability."""
    search = _Search(settings.step, settings.min_f0, settings.max_f0, settings.voicing_bias)
    return _track_contour(samples, times, search, create_feature_plan(rate), load_bundled_network("f0-prior"))


class _Search(NamedTuple):
    """The fields of `PitchSettings`, in a form that a kernel takes."""

    step: float
    min_f0: float
    max_f0: float
    voicing_bias: float


@kernel
def _track_contour(
    samples: Floats1D, times: Doubles1D, search: _Search, plan: FeaturePlan, network: Network
) -> Floats2D:
    signal = extract_band_signal(samples, plan.band, True)
    frame_count = max(1, math.floor((len(samples) / plan.input_rate - 2 * times[0]) / FRAME_STEP_S + 1e-7) + 1)
    is_network_grid = search.step == FRAME_STEP_S and frame_count == len(times)
    network_times = np.empty(frame_count)
    for t in range(frame_count):
        network_times[t] = times[t] if is_network_grid else times[0] + FRAME_STEP_S * t
    candidates = find_candidates(signal, network_times, MIN_F0_HZ, MAX_F0_HZ)
    outputs = run_network(network, compute_network_features(samples, signal, candidates, network_times, plan), False)
    if not is_network_grid:
        candidates = find_candidates(signal, times, MIN_F0_HZ, MAX_F0_HZ)

    octaves, priors, logits = _score_candidates(outputs, candidates.octaves, search.step / FRAME_STEP_S)
    raise_sustained_logits(logits, octaves[0], octaves[1], candidates.heights[0], candidates.levels_db, search.step)
    is_background, windows_per_second = signal.noise.is_background, plan.band.rate / plan.band.hop_samples
    for t in range(len(times)):
        logits[t] += LOGITS_PER_VOICING_BIAS * search.voicing_bias
        if is_background[min(max(int(times[t] * windows_per_second + 0.5), 0), len(is_background) - 1)]:
            logits[t] = min(logits[t], MAX_BACKGROUND_LOGIT)
    path = _find_path(octaves, priors, logits, candidates, search.step / COST_STEP_S)
    return _convert_to_track(extract_contour(path, octaves, candidates.max_heights, True), logits, search)


@kernel_helper
def _summarize_distributions(outputs: Floats) -> tuple[Floats, Floats, Floats]:
    """Per row: the probability near each bin, the mode in octaves, and the log probability within two bins of it."""
    row_count = len(outputs)
    priors = np.empty((row_count, F0_BIN_COUNT), np.float32)
    modes, log_concentrations = np.empty(row_count, np.float32), np.empty(row_count, np.float32)
    padded = np.zeros(F0_BIN_COUNT + 4, np.float32)
    for row in range(row_count):
        mode, total = find_max_index(outputs[row, VOICING_OUTPUT_COUNT:]), np.float32(0)
        max_logit = outputs[row, VOICING_OUTPUT_COUNT + mode]
        for k in range(F0_BIN_COUNT):
            padded[k + 2] = compute_exp(max(outputs[row, VOICING_OUTPUT_COUNT + k] - max_logit, MIN_RELATIVE_LOGIT))
            total += padded[k + 2]
        for k in range(F0_BIN_COUNT):
            priors[row, k] = (padded[k + 2] + np.float32(0.5) * (padded[k + 1] + padded[k + 3])) / total
        central_weight = padded[mode + 1] + padded[mode + 2] + padded[mode + 3]
        position = mode + (padded[mode + 3] - padded[mode + 1]) / central_weight
        modes[row] = FIRST_BIN_OCTAVES + position / BINS_PER_OCTAVE
        log_concentrations[row] = np.log((padded[mode] + central_weight + padded[mode + 4]) / total)
    return priors, modes, log_concentrations


@kernel_helper
def _score_candidates(outputs: Floats, peak_octaves: Floats, stride: float) -> tuple[Floats, Floats, Floats]:
    """The octaves and prior probabilities of the network's estimate and the peaks, and the voicing logits.

    The frames of `peak_octaves` are `stride` network frames apart.
    """
    row_priors, modes, log_concentrations = _summarize_distributions(outputs)
    shape = len(peak_octaves) + 1, peak_octaves.shape[1]
    octaves, priors, logits = np.empty(shape, np.float32), np.empty(shape, np.float32), np.empty(shape[1], np.float32)
    for t in range(shape[1]):
        frame, next_frame, weight = locate_neighbors(t * stride - VOICING_DELAY_FRAMES, 2 * len(outputs))
        logit, next_logit = outputs[frame // 2, frame % 2], outputs[next_frame // 2, next_frame % 2]
        logits[t] = logit + weight * (next_logit - logit)
        row, next_row, weight = locate_neighbors((t * stride - 0.5) / 2, len(outputs))
        nearest_row, change = row if weight < 0.499 else next_row, modes[next_row] - modes[row]
        logits[t] += CONCENTRATION_WEIGHT * log_concentrations[nearest_row]
        octaves[0, t] = modes[row] + weight * change if abs(change) < MAX_INTERPOLATED_OCTAVES else modes[nearest_row]
        for j in range(1, shape[0]):
            octaves[j, t] = peak_octaves[j - 1, t]
        for j in range(shape[0]):
            k, fraction = locate_f0_bin(octaves[j, t])
            lower = row_priors[row, k] + weight * (row_priors[next_row, k] - row_priors[row, k])
            upper = row_priors[row, k + 1] + weight * (row_priors[next_row, k + 1] - row_priors[row, k + 1])
            priors[j, t] = lower + fraction * (upper - lower) + np.float32(PRIOR_FLOOR)
        if octaves[0, t] < SATURATION_OCTAVES:
            octaves[0, t] = BELOW_RANGE_OCTAVES
    return octaves, priors, logits


@kernel_helper
def _compute_local_costs(octaves: Floats, priors: Floats, heights: Floats, logits: Floats, scale: float) -> Floats:
    """[frames, states]. The unvoiced state costs more than the best candidate in proportion to the voicing logit."""
    costs, log_priors = np.empty((len(logits), len(octaves) + 1), np.float32), np.empty_like(priors)
    for j in range(len(octaves)):
        for t in range(len(logits)):
            log_priors[j, t] = compute_log(priors[j, t])
    for t in range(len(logits)):
        min_cost = np.inf
        for j in range(len(octaves)):
            height = heights[j - 1, t] if j else NETWORK_CANDIDATE_HEIGHT
            cost = -height - PRIOR_COST_PER_NAT * log_priors[j, t] - SUBHARMONIC_COST_PER_OCTAVE * octaves[j, t]
            costs[t, j + 1], min_cost = scale * cost, min(min_cost, cost)
        costs[t, 0] = scale * (min_cost + VOICING_COST_PER_LOGIT * logits[t])
    return costs


@kernel_helper
def _find_path(octaves: Floats, priors: Floats, logits: Floats, candidates: Candidates, scale: float) -> Integers:
    """The state of each frame. The frames are `scale` times `COST_STEP_S` apart."""
    local_costs = _compute_local_costs(octaves, priors, candidates.heights, logits, scale)
    switch_costs, state_counts = np.empty_like(logits), np.empty_like(candidates.state_counts)
    for t in range(len(logits)):
        switch_costs[t] = VOICING_SWITCH_COST
        state_counts[t] = candidates.state_counts[t] + 1  # the network's own candidate
    free_octaves = FREE_JUMP_OCTAVES * scale
    transition_costs = compute_transition_costs(octaves, switch_costs, switch_costs, JUMP_COST_PER_OCTAVE, free_octaves)
    return find_viterbi_path(local_costs, transition_costs, state_counts)


@kernel_helper
def _convert_to_track(contour: Floats, logits: Floats, search: _Search) -> Floats:
    """A frame outside the range becomes unvoiced, since any candidate inside would be a harmonic or subharmonic."""
    track = np.empty((len(contour), 2), np.float32)
    for t in range(len(contour)):
        f0 = REFERENCE_F0_HZ * float(compute_exp(LN_2 * contour[t]))
        is_inside = max(search.min_f0, MIN_F0_HZ) / RANGE_TOLERANCE <= f0 <= search.max_f0 * RANGE_TOLERANCE
        voicing = convert_logit_to_voicing(logits[t], not np.isnan(f0))
        track[t, 0] = min(max(f0, search.min_f0), search.max_f0) if is_inside else np.nan
        track[t, 1] = voicing if is_inside or np.isnan(f0) else 1 - voicing
    return track
