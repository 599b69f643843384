"""The cosine and PLDA back ends. A model and a test are vectors whose dot product is the score."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from speechtools.arrays import Floats, Integers
from speechtools.models.speaker.backend import ModelLookup
from speechtools.models.speaker.cosine import pool_embeddings
from speechtools.models.speaker.plda import Plda

# The vectors that are gathered for this many trials fit in the processor's cache.
BLOCK_TRIALS = 256
# Beyond this duration, session variability outweighs estimation noise, so enrollment utterances count equally.
MAX_ENROLLMENT_WEIGHT_S = 3.0


@dataclass(frozen=True)
class EmbeddingBackend:
    """Each input row is an embedding of `dimension` values, then its weight in pooling. With no `plda`, cosine."""

    dimension: int
    plda: Plda | None = None

    @property
    def model_shape(self) -> tuple[int, ...]:
        return (self.dimension if self.plda is None else 2 * self.dimension + 1,)

    def enroll(self, rows: Floats) -> Floats:
        if self.plda is None:
            return pool_embeddings(rows[:, :-1].astype(np.float64), np.minimum(rows[:, -1], MAX_ENROLLMENT_WEIGHT_S))
        mean = self.plda.center_embeddings(rows[:, :-1].astype(np.float64)).mean(axis=0, keepdims=True)
        return self.plda.project_models(mean, np.array([len(rows)], np.float64))[0]

    def score(
        self, tests: Sequence[Floats], get_model: ModelLookup, model_indices: Integers, test_indices: Integers
    ) -> Floats:
        # Double precision keeps the rounded vectors independent of how tests are batched.
        vectors = np.array([_pool_rows(rows) if len(rows) else np.full(self.dimension, np.nan) for rows in tests])
        if self.plda is not None:
            vectors = self.plda.project_tests(self.plda.center_embeddings(vectors))
        vectors, scores = vectors.astype(np.float32), np.empty(len(test_indices), np.float32)
        for start in range(0, len(scores), BLOCK_TRIALS):
            block = slice(start, start + BLOCK_TRIALS)
            np.einsum("ij,ij->i", get_model(model_indices[block]), vectors[test_indices[block]], out=scores[block])
        return scores


def _pool_rows(rows: Floats) -> Floats:
    return pool_embeddings(rows[:, :-1].astype(np.float64), rows[:, -1])
