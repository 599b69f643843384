"""The GMM-UBM back end: log p(x | speaker) / p(x | UBM) = log sum over k of gamma_k exp(d_k . terms(x)).

k runs over the UBM's top components for frame x, gamma is their posterior, and d_k is a row of the speaker's model,
from `compute_log_ratio_coefficients`. A frame's top components are found once, for all speakers.
"""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from speechtools.arrays import Floats, Integers
from speechtools.kernels import kernel
from speechtools.kernels.signatures import Floats2D, Integers1D, Integers2D
from speechtools.models.log_domain import log_sum_exp
from speechtools.models.mixture import em
from speechtools.models.mixture.gmm import GMM
from speechtools.models.speaker.backend import ModelLookup, group_rows
from speechtools.models.speaker.map_adaptation import adapt_all, adapt_means, compute_log_ratio_coefficients


@dataclass(frozen=True)
class GmmBackend:
    """With a `variance_floor`, weights and covariances are adapted as well as means."""

    ubm: GMM
    relevance: float = 16.0
    top: int = 5
    variance_floor: Floats | None = None

    @property
    def model_shape(self) -> tuple[int, ...]:
        component_count, column_count = self.ubm.means.shape
        return (component_count, 1 + column_count) if self.variance_floor is None else self.ubm.coefficients.shape

    def enroll(self, rows: Floats) -> Floats:
        statistics = em.accumulate_statistics(self.ubm, rows)
        if self.variance_floor is None:
            speaker = adapt_means(self.ubm, statistics, relevance=self.relevance)
        else:
            speaker = adapt_all(self.ubm, statistics, relevance=self.relevance, floor=self.variance_floor)
        return compute_log_ratio_coefficients(speaker, self.ubm)

    def score(
        self, tests: Sequence[Floats], get_model: ModelLookup, model_indices: Integers, test_indices: Integers
    ) -> Floats:
        """The mean log-likelihood ratio of each test's frames."""
        offsets = np.cumsum([0, *map(len, tests)])
        terms, components, log_posteriors = self._select_components(tests, offsets[-1])
        scores, frame_counts = np.full(len(test_indices), np.nan), np.diff(offsets)
        for model_index, trials in group_rows(model_indices):
            if not len(scored := trials[frame_counts[test_indices[trials]] > 0]):
                continue
            lengths = frame_counts[test_indices[scored]]
            starts = np.cumsum(lengths) - lengths
            rows = np.arange(lengths.sum()) + np.repeat(offsets[test_indices[scored]] - starts, lengths)
            ratios = log_sum_exp(_compute_log_terms(get_model(model_index), terms, components, log_posteriors, rows))
            scores[scored] = np.add.reduceat(ratios.astype(np.float64), starts) / lengths
        return scores

    def _select_components(self, tests: Sequence[Floats], frame_count: int) -> tuple[Floats, Integers, Floats]:
        """Each frame's terms [frames, terms], and its top components and their log posteriors [top, frames]."""
        ubm, term_count, top = self.ubm, self.model_shape[1], min(self.top, len(self.ubm.weights))
        terms = np.empty((frame_count, term_count), np.float32)
        components, log_joint = np.empty((top, frame_count), np.intp), np.empty((top, frame_count), ubm.PRECISION)
        start, coefficients = 0, np.ascontiguousarray(ubm.coefficients.T)
        for block in (block for frames in tests for block in ubm.split_into_blocks(frames)):
            rows, block_terms = slice(start, start := start + len(block)), ubm.compute_terms(block).T
            terms[rows] = block_terms[:, :term_count]
            _extract_top_values(block_terms @ coefficients, components[:, rows], log_joint[:, rows])
        return terms, components, (log_joint - log_sum_exp(log_joint.copy())).astype(np.float32)


def _extract_top_values(log_joint: Floats, components: Integers, values: Floats) -> None:
    """Fill [top, frames] from [frames, components], overwriting it. Repeated argmax is far faster than a partition."""
    flat, row_starts = log_joint.ravel(), np.arange(0, log_joint.size, log_joint.shape[1])
    for component, value in zip(components, values, strict=True):
        indices = row_starts + log_joint.argmax(axis=1, out=component)
        value[:], flat[indices] = flat[indices], -np.inf


@kernel
def _compute_log_terms(
    model: Floats2D, terms: Floats2D, components: Integers2D, log_posteriors: Floats2D, rows: Integers1D
) -> Floats2D:
    """log gamma_k + d_k . terms(x), [top, rows]."""
    result = np.empty((len(components), len(rows)), np.float32)
    for i, row in enumerate(rows):
        for rank in range(len(components)):
            component, total = components[rank, row], log_posteriors[rank, row]
            for term in range(terms.shape[1]):
                total += model[component, term] * terms[row, term]
            result[rank, i] = total
    return result
