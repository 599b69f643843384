import numpy as np
import pytest

from speechtools.evaluation.normalization import compute_cohort_moments


def test_adaptive_cohort_is_the_highest_other_scores():
    cohort, groups = np.array([1.0, 9, 4, 6]), np.zeros(4, int)
    mean, deviation = compute_cohort_moments(cohort, groups, groups, np.array([-1, 1, 2, 3]), top=2)
    assert mean == pytest.approx([7.5, 5, 7.5, 6.5])
    assert deviation == pytest.approx([1.5, 1, 1.5, 2.5])
