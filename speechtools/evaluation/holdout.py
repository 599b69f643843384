"""Random splits for repeated hold-out, and an interval for the mean of their results.

The splits share their data, so the variance of the mean of J results is taken as s^2 (1 / J + tested / trained), and
not as s^2 / J, which more rounds would shrink to nothing.
"""

from collections.abc import Iterator

import numpy as np
from scipy.special import stdtrit

from speechtools.arrays import Floats, Integers, Mask
from speechtools.errors import SettingError

MAX_ATTEMPTS = 1000


def generate_splits(labels: Integers, groups: Integers, test_fraction: float, seed: int) -> Iterator[Mask]:
    """An infinite sequence of test masks. Groups stay whole, and every label keeps some items for training.

    Groups are stratified by their most frequent label, shuffled within each stratum and sampled systematically.
    """
    random = np.random.default_rng(seed)
    label_counts = np.zeros((groups.max() + 1, labels.max() + 1), np.int32)
    np.add.at(label_counts, (groups, labels), 1)
    strata, attempt_count = label_counts.argmax(axis=1), 0
    while attempt_count < MAX_ATTEMPTS:
        is_test = np.empty(len(label_counts), bool)
        steps = np.floor(random.random() + test_fraction * np.arange(len(label_counts) + 1))
        is_test[np.lexsort((random.random(len(label_counts)), strata))] = np.diff(steps) > 0
        attempt_count += 1
        if is_test.any() and label_counts[~is_test].any(axis=0).all():
            attempt_count = 0
            yield is_test[groups]
    raise SettingError(
        f"--held-out {test_fraction:g} leaves the test set empty, or a label with no training data. Change it."
    )


def compute_confidence_margin(results: Floats, test_fraction: float) -> Floats:
    """Half the width of the 95% interval for the mean of `results`, [rounds, ...], at `test_fraction`."""
    round_count = len(results)
    return stdtrit(round_count - 1, 0.975) * np.sqrt(
        results.var(axis=0, ddof=1) * (1 / round_count + test_fraction / (1 - test_fraction))
    )
