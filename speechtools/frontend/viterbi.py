"""The minimum-cost path through a lattice of candidates (Viterbi), for the F0 and formant trackers.

D(t, j) = local_costs(t, j) + min over i of [D(t - 1, i) + transition_costs(t, j, i)]
"""

import numpy as np

from speechtools.kernels import kernel
from speechtools.kernels.signatures import Floats2D, Floats3D, Integers1D


@kernel
def find_viterbi_path(local_costs: Floats2D, transition_costs: Floats3D, state_counts: Integers1D) -> Integers1D:
    """The state index of each frame. Frame t has `state_counts[t]` >= 1 states; costs at higher indices are ignored."""
    frame_count, max_state_count = local_costs.shape
    path = np.empty(frame_count, np.int64)
    if frame_count == 0:
        return path
    backpointers = np.empty((frame_count, max_state_count), np.int32)
    path_costs = np.empty((frame_count, max_state_count), np.float64)
    for j in range(state_counts[0]):
        path_costs[0, j] = local_costs[0, j]
    for t in range(1, frame_count):
        for j in range(state_counts[t]):
            best_index, min_cost = 0, np.inf
            for i in range(state_counts[t - 1]):
                cost = path_costs[t - 1, i] + transition_costs[t, j, i]
                if cost < min_cost:
                    best_index, min_cost = i, cost
            backpointers[t, j], path_costs[t, j] = best_index, min_cost + local_costs[t, j]
    path[-1] = 0
    for j in range(state_counts[-1]):
        if path_costs[-1, j] < path_costs[-1, path[-1]]:
            path[-1] = j
    for t in range(frame_count - 1, 0, -1):
        path[t - 1] = backpointers[t, path[t]]
    return path
