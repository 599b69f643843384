"""Cosine scoring of speaker embeddings. A model and a test are unit vectors, so their dot product is the score."""

import numpy as np

from speechtools.arrays import Floats


def normalize_length(embeddings: Floats) -> Floats:
    """Scale each vector along the last axis to unit length. A zero vector stays zero, and NaN stays NaN."""
    return embeddings / np.maximum(np.linalg.norm(embeddings, axis=-1, keepdims=True), 1e-30)


def pool_embeddings(embeddings: Floats, durations_s: Floats) -> Floats:
    """The unit vector along the duration-weighted mean direction of `embeddings` [rows, dimension]."""
    return normalize_length(durations_s @ normalize_length(embeddings))
