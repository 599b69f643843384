"""The parts of the Viterbi search that all cost functions share.

Costs are in units of correlation, for frames `COST_STEP_S` apart. State 0 is unvoiced, and state j is candidate j - 1.
"""

import math

import numpy as np

from speechtools.arrays import Floats
from speechtools.kernels import kernel, kernel_helper
from speechtools.kernels.signatures import Float32, Floats1D, Floats2D, Floats3D, Integers1D

COST_STEP_S = 0.01
FREE_JUMP_OCTAVES = 0.02  # With no free change, noise would favor long lags, whose relative error is smaller.
OCTAVE_JUMP_EQUIVALENT = 0.5  # A jump of exactly one octave costs as much as a jump of this many octaves.


def stack_local_costs(unvoiced_costs: Floats, voiced_costs: Floats) -> Floats:
    """[frames, states], from [frames] and [candidates, frames]."""
    local_costs = np.empty((len(unvoiced_costs), len(voiced_costs) + 1), np.float32)
    local_costs[:, 0], local_costs[:, 1:] = unvoiced_costs, voiced_costs.T
    return local_costs


@kernel
def compute_transition_costs(
    octaves: Floats2D, onset_costs: Floats1D, offset_costs: Floats1D, cost_per_octave: Float32, free_octaves: Float32
) -> Floats3D:
    """[frames, next state, previous state]. An F0 change of up to `free_octaves` has no cost."""
    candidate_count, frame_count = octaves.shape
    costs = np.zeros((frame_count, candidate_count + 1, candidate_count + 1), np.float32)
    for j in range(candidate_count):
        for t in range(frame_count):
            costs[t, j + 1, 0], costs[t, 0, j + 1] = onset_costs[t], offset_costs[t]
        for i in range(candidate_count):
            for t in range(frame_count - 1):
                change = max(abs(octaves[j, t + 1] - octaves[i, t]) - free_octaves, np.float32(0))
                octave_jump = np.float32(OCTAVE_JUMP_EQUIVALENT) + abs(change - np.float32(1))
                costs[t + 1, j + 1, i + 1] = cost_per_octave * min(change, octave_jump)
    return costs


@kernel
def extract_contour(path: Integers1D, octaves: Floats2D, max_heights: Floats1D, smooth: bool) -> Floats1D:
    """The F0 of `path` in octaves, NaN if unvoiced. `smooth` weights both neighbors by min(1 - max_heights, 1/3)."""
    raw_contour = np.empty(len(path), np.float32)
    for t in range(len(path)):
        raw_contour[t] = octaves[path[t] - 1, t] if path[t] else np.nan
    contour = np.copy(raw_contour)
    for t in range(1, len(path) - 1):
        previous_step, next_step = raw_contour[t - 1] - raw_contour[t], raw_contour[t + 1] - raw_contour[t]
        if smooth and abs(previous_step) + abs(next_step) < OCTAVE_JUMP_EQUIVALENT:
            contour[t] += min(1 - max_heights[t], 1 / 3) * (previous_step + next_step)
    return contour


@kernel_helper
def convert_logit_to_voicing(logit: float, is_voiced: bool) -> float:
    """The logistic function, clipped so that it exceeds 0.5 exactly if `is_voiced`."""
    return 1 / (1 + math.exp(-(max(logit, 0.01) if is_voiced else min(logit, -0.01))))
