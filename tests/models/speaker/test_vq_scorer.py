import numpy as np

from speechtools.models.speaker.vq_scorer import VqBackend


def test_distortion_ratio_matches_known_codebooks():
    utterances = [np.float32([[0, 0], [4, 0]]), np.empty((0, 2), "f4"), np.float32([[0, 1]])]
    models = np.float32([[[0, 1], [4, 1]]])
    scores = VqBackend(np.float32([[2, 0]])).score(utterances, models.__getitem__, np.zeros(3, int), np.arange(3))
    np.testing.assert_allclose(scores, [4, np.nan, 1e6])
