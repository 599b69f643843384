"""The vector quantization back end: the squared error under the background codebook over that under a speaker's."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from speechtools.arrays import Floats, Integers
from speechtools.models.mixture.lbg import KMEANS_ITERATIONS, Quantizer, run_kmeans, train_codebook
from speechtools.models.speaker.backend import ModelLookup, group_rows

# A codebook with more codewords than frames has no distortion on them, so the ratio needs a limit.
MAX_DISTORTION_RATIO = 1e6


@dataclass(frozen=True)
class VqBackend:
    codebook: Floats
    seed: int = 0

    @property
    def model_shape(self) -> tuple[int, ...]:
        return self.codebook.shape

    def enroll(self, rows: Floats) -> Floats:
        """A new codebook of the background's size."""
        return run_kmeans(rows, train_codebook(rows, len(self.codebook), self.seed), KMEANS_ITERATIONS)

    def score(
        self, tests: Sequence[Floats], get_model: ModelLookup, model_indices: Integers, test_indices: Integers
    ) -> Floats:
        background, speaker = _compute_distortions(self.codebook, tests)[test_indices], np.empty(len(test_indices))
        for model_index, trials in group_rows(model_indices):
            speaker[trials] = _compute_distortions(get_model(model_index), [tests[i] for i in test_indices[trials]])
        return background / np.maximum(speaker, background / MAX_DISTORTION_RATIO)


def _compute_distortions(codebook: Floats, tests: Sequence[Floats]) -> Floats:
    """Each test's total squared error, which is positive; NaN for a test with no frames."""
    quantizer = Quantizer(codebook)
    totals = [quantizer.find_nearest(frames)[1].sum(dtype=np.float64) if len(frames) else np.nan for frames in tests]
    return np.array(totals) + 1e-30
