from itertools import islice

import numpy as np
import pytest

from speechtools.errors import SettingError
from speechtools.evaluation.holdout import compute_confidence_margin, generate_splits


def test_splits_are_stratified_and_differ():
    labels = np.repeat([0, 1, 2], [100, 20, 10])
    masks = list(islice(generate_splits(labels, np.arange(130), 0.3, 0), 20))
    assert {tuple(np.bincount(labels[is_test])) for is_test in masks} == {(30, 6, 3)}
    assert len({is_test.tobytes() for is_test in masks}) == 20


def test_groups_stay_whole_and_a_rare_label_stays_in_training():
    groups, labels = np.repeat(np.arange(10), 5), np.tile([0, 0, 0, 1, 1], 10)
    labels[[4, 9]] = 2
    for is_test in islice(generate_splits(labels, groups, 0.5, 0), 50):
        assert is_test.sum() == 25 and not set(groups[is_test]) & set(groups[~is_test])
        assert set(labels[~is_test]) == {0, 1, 2}


def test_an_impossible_split_is_refused():
    with pytest.raises(SettingError, match="--held-out"):
        next(generate_splits(np.array([0, 0, 1, 1]), np.arange(4), 0.99999, 0))


def test_the_interval_is_the_corrected_t_interval():
    assert compute_confidence_margin(np.array([70.0, 72, 74, 76, 78]), 0.2) == pytest.approx(
        2.776445 * np.sqrt(10 * (1 / 5 + 1 / 4))
    )
