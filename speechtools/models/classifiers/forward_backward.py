"""The forward-backward algorithm: alpha_t(j) = b_j(x_t) sum over i of alpha_t-1(i) a_ij.

Each alpha is stored as mantissa * exp(exponent). Like logarithms, that loses no path to underflow, and it needs no
logarithm per step. The normalized terms of the sum are r_t(i, j) = P(i at t-1 | j at t, x). With them the backward pass
is linear: xi_t(i, j) = r_t(i, j) gamma_t(j), and gamma_t-1(i) = sum over j of xi_t(i, j).
"""

from typing import NamedTuple

import numpy as np

from speechtools.arrays import Floats, Integers
from speechtools.kernels import kernel, kernel_helper
from speechtools.kernels.signatures import Doubles1D, Doubles2D, Doubles3D, Integers1D, Integers2D
from speechtools.models.log_domain import MIN_EXPONENT

# A finite substitute for log 0, since the difference of two infinities is NaN.
LOG_ZERO = -1e30
MAX_MANTISSA = 1e3


class MarkovChains(NamedTuple):
    """One chain for each label, stored as the diagonals of its transition matrix. A left-to-right topology has two.

    Arc k enters state j from `sources[j, k]`. A sequence may end in the states that are 1 in `ends`. If it is too
    short to reach one, it ends in the last reachable state.
    """

    sources: Integers2D  # [states, arcs]
    log_starts: Doubles2D  # [labels, states]
    log_arcs: Doubles3D  # [labels, states, arcs]
    ends: Doubles1D  # [states]


def compute_log_probabilities(probabilities: Floats) -> Floats:
    return np.log(probabilities, out=np.full(probabilities.shape, LOG_ZERO), where=probabilities > 0)


@kernel_helper
def _run_forward(
    sources: Integers,
    log_starts: Floats,
    log_arcs: Floats,
    ends: Floats,
    emissions: Floats,
    start: int,
    stop: int,
    work: Floats,
    arc_terms: Floats,
) -> float:
    """log p(x) for the columns `start` to `stop` of `emissions` [states, frames].

    `work` is [4, states], and its first row becomes gamma at the last frame. If `arc_terms` [frames, states, arcs] has
    more than one row, it becomes r, up to a factor for each frame and state.
    """
    state_count, arc_count = sources.shape
    for j in range(state_count):
        work[0, j], work[1, j] = 1, log_starts[j] + emissions[j, start]
    for t in range(1, stop - start):
        old, new, row = 2 * ((t - 1) % 2), 2 * (t % 2), min(t, len(arc_terms) - 1)
        for j in range(state_count):
            exponent, mantissa = -np.inf, 0.0
            for k in range(arc_count):
                exponent = max(exponent, work[old + 1, sources[j, k]] + log_arcs[j, k])
            for k in range(arc_count):
                gap = work[old + 1, sources[j, k]] + log_arcs[j, k] - exponent
                factor = 1.0 if gap >= 0 else np.exp(gap) if gap > MIN_EXPONENT else 0.0
                arc_terms[row, j, k] = work[old, sources[j, k]] * factor
                mantissa += arc_terms[row, j, k]
            if mantissa > MAX_MANTISSA:
                mantissa, exponent = 1.0, exponent + np.log(mantissa)
            work[new, j], work[new + 1, j] = mantissa, exponent + emissions[j, start + t]
    last, exponent, total = 2 * ((stop - start - 1) % 2), -np.inf, 0.0
    for j in range(state_count):
        work[last + 1, j] += 0 if ends[j] or j == stop - start - 1 else LOG_ZERO
        exponent = max(exponent, work[last + 1, j])
    for j in range(state_count):
        work[0, j] = work[last, j] * np.exp(work[last + 1, j] - exponent)
        total += work[0, j]
    for j in range(state_count):
        work[0, j] /= total
    return exponent + np.log(total)


@kernel
def score_sequences(chains: MarkovChains, emissions: Doubles3D, offsets: Integers1D) -> Doubles2D:
    """log p(x | label), [sequences, labels], from log b_j(x_t), [labels, states, frames]. No sequence may be empty."""
    sources, log_starts, log_arcs, ends = chains
    scores = np.empty((len(offsets) - 1, len(log_starts)))
    work, arc_terms = np.empty((4, len(ends))), np.empty((1, *sources.shape))
    for n in range(len(scores)):
        for label in range(len(log_starts)):
            scores[n, label] = _run_forward(
                sources,
                log_starts[label],
                log_arcs[label],
                ends,
                emissions[label],
                offsets[n],
                offsets[n + 1],
                work,
                arc_terms,
            )
    return scores


@kernel
def run_forward_backward(
    chains: MarkovChains,
    emissions: Doubles2D,
    offsets: Integers1D,
    labels: Integers1D,
    start_counts: Doubles2D,
    arc_counts: Doubles3D,
) -> float:
    """The total log-likelihood of each sequence under its own label.

    Overwrites `emissions` [states, frames] with gamma, and adds the expected counts to the last two arguments.
    """
    sources, log_starts, log_arcs, ends = chains
    (state_count, arc_count), log_likelihood = sources.shape, 0.0
    max_length = 0
    for n in range(len(labels)):
        max_length = max(max_length, offsets[n + 1] - offsets[n])
    work, arc_terms = np.empty((4, state_count)), np.empty((max_length, state_count, arc_count))
    for n, label in enumerate(labels):
        start, stop = offsets[n], offsets[n + 1]
        log_likelihood += _run_forward(
            sources, log_starts[label], log_arcs[label], ends, emissions, start, stop, work, arc_terms
        )
        for t in range(stop - start - 1, -1, -1):
            for j in range(state_count):
                emissions[j, start + t], work[0, j] = work[0, j], 0
            for j in range(state_count if t else 0):
                total = 0.0
                for k in range(arc_count):
                    total += arc_terms[t, j, k]
                scale = emissions[j, start + t] / total if emissions[j, start + t] > 1e-30 else 0.0
                for k in range(arc_count):
                    work[0, sources[j, k]] += scale * arc_terms[t, j, k]
                    arc_counts[label, j, k] += scale * arc_terms[t, j, k]
        for j in range(state_count):
            start_counts[label, j] += emissions[j, start]
    return log_likelihood
