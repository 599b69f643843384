import numpy as np

from speechtools.evaluation.rivals import subtract_rival_scores


def test_only_a_rival_above_the_threshold_is_subtracted():
    scores = np.array([[0.5, -0.2, 0.3], [0.2, 0.05, 0.3], [-1.0, -0.4, 0.0]])
    expected = [[0.4, -0.2, 0.1], [-0.2, 0.05, 0.1], [-1.4, -0.4, -0.2]]
    np.testing.assert_allclose(subtract_rival_scores(scores, 0.1), expected)
    np.testing.assert_allclose(subtract_rival_scores(scores[:1], 0.1), scores[:1])
