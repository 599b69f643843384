"""Assignment of poles to formants: a Viterbi search over each frame's order-preserving assignments, as in ESPS.

    frame cost = sum over formants of  a B + b x + c x^2 + d |rank of pole - rank of formant|,  x = |F / nominal - 1|
    step cost  = weight * sum over formants of  (2 (F - F') / (F + F'))^2

A formant may also be missing, at a fixed cost. The pole index `PAIR_COUNT` denotes a missing formant.
"""

from typing import NamedTuple

import numpy as np

from speechtools.arrays import Floats, Integers
from speechtools.frontend.formants.roots import PAIR_COUNT
from speechtools.frontend.viterbi import find_viterbi_path
from speechtools.kernels import kernel, kernel_helper
from speechtools.kernels.signatures import Float32, Floats1D, Floats2D, Floats4D

FORMANT_COUNT = 4
UNIFORM_TUBE_RATIOS = np.array([0.1, 0.3, 0.5, 0.7], np.float32)  # F1..F4 of a uniform tube over its ceiling


class AssignmentCosts(NamedTuple):
    """Weights for frames 10 ms apart."""

    bandwidth: Float32  # a, per Hz
    deviation: Float32  # b
    squared_deviation: Floats1D  # c, for each formant
    rank: Float32  # d
    missing: Float32
    jump: float  # the weight of a step in the strongest frames
    strength_exponent: float  # the power of a frame's strength that lowers that weight
    missing_jump: Float32  # replaces the squared jump to or from a missing formant
    beam: Float32  # assignments that cost this much more than the frame's best are dropped
    max_candidates: int  # per frame
    ranges: Floats2D  # [formant, min or max] in Hz


DEFAULT_COSTS = AssignmentCosts(
    bandwidth=0.0007, deviation=0.2, squared_deviation=np.array([0.4, 0, 3, 2], np.float32), rank=0.2, missing=1.4,
    jump=8, strength_exponent=0.25, missing_jump=0.13, beam=0.8, max_candidates=4,
    ranges=np.array([(50, 1500), (400, 4000), (1000, 5500), (2000, 8000)], np.float32),
)  # fmt: skip


@kernel
def assign_poles(
    analyses: Floats4D, ceilings: Floats1D, strength: Floats1D, step: float, costs: AssignmentCosts
) -> Floats2D:
    """[formant, frame]: the frequencies of the chosen poles of the first of `analyses`; NaN if missing.

    `analyses` is [frequency or bandwidth, pole, analysis, frame].
    """
    pole_costs = _compute_pole_costs(analyses, ceilings, costs)
    local_costs, candidates, counts = _find_candidates(analyses, pole_costs, costs.beam, costs.max_candidates)
    path = find_viterbi_path(local_costs, _compute_transition_costs(candidates, counts, strength, step, costs), counts)
    formants = np.empty((FORMANT_COUNT, len(path)), np.float32)
    for t in range(len(path)):
        for k in range(FORMANT_COUNT):
            formants[k, t] = candidates[t, path[t], k]
    return formants


@kernel_helper
def _compute_pole_costs(analyses: Floats, ceilings: Floats, costs: AssignmentCosts) -> Floats:
    """The frame cost of each choice, as [formant, pole, frame]."""
    pole_costs = np.empty((FORMANT_COUNT, PAIR_COUNT + 1, len(ceilings)), np.float32)
    for k in range(FORMANT_COUNT):
        low, high, c = costs.ranges[k, 0], costs.ranges[k, 1], costs.squared_deviation[k]
        for p in range(PAIR_COUNT):
            frequencies, bandwidths, rank_cost = (
                analyses[0, p, 0],
                analyses[1, p, 0],
                costs.rank * np.float32(abs(p - k)),
            )
            for t in range(len(ceilings)):
                x = abs(frequencies[t] / (UNIFORM_TUBE_RATIOS[k] * ceilings[t]) - np.float32(1))
                cost = costs.bandwidth * bandwidths[t] + (costs.deviation + c * x) * x + rank_cost
                is_in_range = (frequencies[t] >= low) & (frequencies[t] <= high)
                pole_costs[k, p, t] = cost if is_in_range else np.float32(np.inf)
        for t in range(len(ceilings)):
            pole_costs[k, PAIR_COUNT, t] = costs.missing
    return pole_costs


@kernel_helper
def _find_candidates(
    analyses: Floats, pole_costs: Floats, beam: float, max_candidates: int
) -> tuple[Floats, Floats, Integers]:
    """Each frame's lowest-cost assignments: their costs, frequencies [frame, candidate, formant], and count."""
    frame_count = pole_costs.shape[2]
    costs = np.empty((frame_count, max_candidates), np.float32)
    candidates = np.empty((frame_count, max_candidates, FORMANT_COUNT), np.float32)
    counts = np.empty(frame_count, np.int64)
    # The minimum cost of the formants from k on, with the poles from p on.
    suffix_costs = np.zeros((FORMANT_COUNT + 1, PAIR_COUNT + 1), np.float32)
    chosen_poles, first_free_pole = np.empty(FORMANT_COUNT, np.int64), np.zeros(FORMANT_COUNT + 1, np.int64)
    prefix_costs = np.zeros(FORMANT_COUNT + 1, np.float32)
    for t in range(frame_count):
        for k in range(FORMANT_COUNT - 1, -1, -1):
            missing = pole_costs[k, PAIR_COUNT, t]
            suffix_costs[k, PAIR_COUNT] = missing + suffix_costs[k + 1, PAIR_COUNT]
            for p in range(PAIR_COUNT - 1, -1, -1):
                suffix_costs[k, p] = min(
                    suffix_costs[k, p + 1],
                    pole_costs[k, p, t] + suffix_costs[k + 1, p + 1],
                    missing + suffix_costs[k + 1, p],
                )
        # Depth-first search, pruned where the prefix cost plus `suffix_costs` exceeds the beam.
        limit, count, k, p = suffix_costs[0, 0] + beam, 0, 0, 0
        while k > 0 or p <= PAIR_COUNT:
            if p > PAIR_COUNT:
                k, p = k - 1, chosen_poles[k - 1] + 1
                continue
            cost, next_pole = prefix_costs[k] + pole_costs[k, p, t], p + 1 if p < PAIR_COUNT else first_free_pole[k]
            chosen_poles[k], p = p, p + 1
            if not cost + suffix_costs[k + 1, next_pole] <= limit:
                continue
            if k < FORMANT_COUNT - 1:
                k, p = k + 1, next_pole
                prefix_costs[k], first_free_pole[k] = cost, next_pole
                continue
            slot = count
            if count == max_candidates:
                slot = 0
                for j in range(max_candidates):
                    slot = j if costs[t, j] > costs[t, slot] else slot
                if costs[t, slot] <= cost:
                    continue
            costs[t, slot], count = cost, min(count + 1, max_candidates)
            for j in range(FORMANT_COUNT):
                is_missing = chosen_poles[j] == PAIR_COUNT
                candidates[t, slot, j] = np.float32(np.nan) if is_missing else analyses[0, chosen_poles[j], 0, t]
        counts[t] = count
    return costs, candidates, counts


@kernel_helper
def _compute_transition_costs(
    candidates: Floats, counts: Integers, strength: Floats, step: float, costs: AssignmentCosts
) -> Floats:
    transition_costs = np.empty((len(counts), costs.max_candidates, costs.max_candidates), np.float32)
    for t in range(1, len(counts)):
        weight = np.float32(costs.jump * 0.01 / step) * strength[t] ** np.float32(costs.strength_exponent)
        for j in range(counts[t]):
            for i in range(counts[t - 1]):
                total = np.float32(0)
                for k in range(FORMANT_COUNT):
                    new, old = candidates[t, j, k], candidates[t - 1, i, k]
                    jump = np.float32(2) * (new - old) / (new + old)
                    total += costs.missing_jump if np.isnan(jump) else jump * jump
                transition_costs[t, j, i] = weight * total
    return transition_costs
