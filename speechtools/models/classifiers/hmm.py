"""One hidden Markov model for each label, with a Gaussian mixture in each state, trained by Baum-Welch.

The Gaussians of all labels and states are stored as one `GMM`. So an iteration accumulates `em` statistics, with
posteriors gamma_t(state) P(component | state, x_t), and one `em.update_parameters` re-estimates them all.
"""

from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from speechtools.arrays import Floats, Integers, Mask, edges_to_slices, find_run_edges
from speechtools.models.classifiers.forward_backward import (
    MarkovChains,
    compute_log_probabilities,
    run_forward_backward,
    score_sequences,
)
from speechtools.models.log_domain import MIN_EXPONENT, log_sum_exp
from speechtools.models.mixture import em
from speechtools.models.mixture.gmm import GMM, make_gmm
from speechtools.models.mixture.lbg import Quantizer, train_codebook
from speechtools.settings.classification import HmmSettings

# Added to the count of each start and transition that the topology allows, so that none reaches probability 0.
PRIOR_COUNT = 1e-4


@dataclass(frozen=True)
class SequenceBatch:
    """Concatenated utterances, with the length and the label index of each."""

    frames: Floats
    lengths: Integers
    labels: Integers

    @cached_property
    def offsets(self) -> Integers:
        return np.concatenate([[0], np.cumsum(self.lengths)])

    def select_sequences(self, selection: Integers | Mask) -> SequenceBatch:
        lengths = self.lengths[selection]
        rows = np.arange(lengths.sum()) + np.repeat(self.offsets[1:][selection] - np.cumsum(lengths), lengths)
        return SequenceBatch(self.frames.take(rows, axis=0), lengths, self.labels[selection])

    def iterate_label_runs(self) -> Iterator[tuple[int, slice]]:
        """The label and rows of each run of utterances with one label. Training is faster with fewer runs."""
        edges = find_run_edges(self.labels)
        return zip(self.labels[edges[:-1]].tolist(), edges_to_slices(self.offsets[edges]), strict=True)


@dataclass(frozen=True)
class HmmSet:
    """`starts` is [labels, states] and `transitions` [labels, from, to]. `gmm` runs over labels, states, components.

    A sequence may end in the states that are 1 in `ends`.
    """

    starts: Floats
    transitions: Floats
    ends: Floats
    gmm: GMM

    @cached_property
    def chains(self) -> MarkovChains:
        source_states, target_states = np.nonzero(self.transitions.any(axis=0))
        state_count = len(self.ends)
        states = np.arange(state_count)[:, None]
        sources = (states - np.unique((target_states - source_states) % state_count)) % state_count
        log_arcs = compute_log_probabilities(self.transitions[:, sources, states])
        return MarkovChains(sources, compute_log_probabilities(self.starts), log_arcs, self.ends.astype(np.float64))

    def compute_log_likelihoods(self, sequences: SequenceBatch, *, separately: bool = True) -> Floats:
        """log p(x | label), [sequences, labels]. With `separately`, each row is bit-identical in any batch."""
        emissions = np.empty((*self.starts.shape, len(sequences.frames)))
        for rows in edges_to_slices(sequences.offsets) if separately else [slice(0, len(sequences.frames))]:
            joint = self.gmm.compute_log_joint(sequences.frames[rows])
            by_component = joint.reshape(*self.starts.shape, -1, joint.shape[1]).transpose(2, 0, 1, 3)
            emissions[..., rows] = _sum_components(by_component)
        return score_sequences(self.chains, emissions, sequences.offsets)


@dataclass(frozen=True)
class HmmStatistics:
    """Expected start and transition counts, and the sufficient statistics of the Gaussians."""

    starts: Floats
    transitions: Floats
    gaussians: em.GmmStatistics

    def __add__(self, other: HmmStatistics) -> HmmStatistics:
        return HmmStatistics(
            self.starts + other.starts, self.transitions + other.transitions, self.gaussians + other.gaussians
        )


def accumulate_statistics(hmms: HmmSet, sequences: SequenceBatch) -> HmmStatistics:
    """The E step."""
    (label_count, state_count), gmm, chains = hmms.starts.shape, hmms.gmm, hmms.chains
    coefficients = gmm.coefficients.reshape(label_count, -1, gmm.coefficients.shape[1])
    runs = [(label, rows, gmm.compute_terms(sequences.frames[rows])) for label, rows in sequences.iterate_label_runs()]
    joint = np.concatenate([coefficients[label] @ terms for label, _, terms in runs], axis=1)
    by_component = joint.reshape(state_count, -1, joint.shape[1]).swapaxes(0, 1)
    gamma = np.ascontiguousarray(_sum_components(by_component), np.float64)
    start_counts, arc_counts = np.zeros(hmms.starts.shape), np.zeros(chains.log_arcs.shape)
    log_likelihood = run_forward_backward(chains, gamma, sequences.offsets, sequences.labels, start_counts, arc_counts)

    by_component *= gamma.astype(joint.dtype) / by_component.sum(axis=0)
    np.maximum(joint, np.exp(MIN_EXPONENT, dtype=joint.dtype), out=joint)
    sums = np.zeros(coefficients.shape)
    for label, rows, terms in runs:
        sums[label] += joint[:, rows] @ terms.T
    transitions = np.zeros(hmms.transitions.shape)
    transitions[:, chains.sources, np.arange(state_count)[:, None]] = arc_counts
    gaussians = em.GmmStatistics.from_sums(gmm, sums.reshape(gmm.coefficients.shape), log_likelihood)
    return HmmStatistics(start_counts, transitions, gaussians)


def update_parameters(hmms: HmmSet, counts: HmmStatistics, variance_floor: Floats) -> HmmSet:
    """The M step. A state that was never visited keeps its Gaussians."""
    gmm = em.update_parameters(hmms.gmm, counts.gaussians, variance_floor)
    return HmmSet(
        _normalize_rows((counts.starts + PRIOR_COUNT) * (hmms.starts > 0)),
        _normalize_rows((counts.transitions + PRIOR_COUNT) * (hmms.transitions > 0)),
        hmms.ends,
        replace(gmm, weights=_normalize_rows(gmm.weights.reshape(hmms.starts.size, -1)).ravel()),
    )


def run_baum_welch(
    hmms: HmmSet, run_e_step: Callable[[HmmSet], HmmStatistics], variance_floor: Floats, settings: HmmSettings
) -> tuple[HmmSet, list[float]]:
    """Baum-Welch, where `run_e_step` covers all data. Also returns each iteration's log-likelihood per frame."""
    history: list[float] = []
    for _ in range(settings.iterations):
        statistics = run_e_step(hmms)
        hmms = update_parameters(hmms, statistics, variance_floor)
        history.append(statistics.gaussians.mean_log_likelihood)
        if settings.tolerance and len(history) > 1 and history[-1] - history[-2] < settings.tolerance:
            break
    return hmms, history


def initialize_hmms(samples: Iterable[SequenceBatch], variance_floor: Floats, settings: HmmSettings) -> HmmSet:
    """Initialize from a sample of each label: by uniform segmentation or, if ergodic, by LBG cells."""
    states, ergodic = settings.states, settings.topology == "ergodic"
    mixtures, transitions = [], []
    for sample in samples:
        frames, lengths = sample.frames, sample.lengths
        if ergodic:
            scaled = (frames / np.sqrt(variance_floor)).astype(np.float32)
            frame_states = Quantizer(train_codebook(scaled, states, settings.seed)).find_nearest(scaled)[0]
        else:
            times = np.arange(len(frames)) - np.repeat(sample.offsets[:-1], lengths)
            frame_states = times * states // np.repeat(np.maximum(lengths, states), lengths)
        for state in range(states):
            state_frames = frames[frame_states == state]
            mixtures.append(
                em.initialize_gmm(
                    state_frames if len(state_frames) else frames,
                    settings.components,
                    settings.covariance,
                    variance_floor,
                    settings.seed,
                )
            )
        exit_weights = np.ones((states, states)) / states if ergodic else np.eye(states, k=1)
        transitions.append(np.eye(states) * max(1, lengths.mean() / states - 1) + exit_weights)
    gmm = make_gmm(*(np.concatenate([vars(m)[part] for m in mixtures]) for part in ("weights", "means", "covariances")))
    starts = np.ones(states) / states if ergodic else np.eye(states)[0]
    ends = np.eye(states)[-1] if settings.end == "last" and not ergodic else np.ones(states)
    return HmmSet(np.tile(starts, (len(transitions), 1)), _normalize_rows(np.array(transitions)), ends, gmm)


def _sum_components(joint: Floats) -> Floats:
    """log b_j(x_t) from log w_k N(x_t), [components, ...]. Overwrites `joint` with unscaled posteriors."""
    if len(joint) > 1:
        return log_sum_exp(joint)
    emissions, joint[0] = joint[0].copy(), 1
    return emissions


def _normalize_rows(counts: Floats) -> Floats:
    return counts / counts.sum(axis=-1, keepdims=True)
