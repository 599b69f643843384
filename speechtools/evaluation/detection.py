"""The detection error trade-off (DET) curve and its metrics. A trial is accepted if score >= threshold.

The curve has one point for each distinct score, so tied trials count together and their order cannot matter. Its
convex hull is the curve of the PAV transform, the best monotonic map of the scores to likelihood ratios.
"""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from speechtools.arrays import Floats, Integers, Mask
from speechtools.settings.scores import CostSettings


@dataclass(frozen=True)
class DetCurve:
    """The sorted distinct `scores`, and the number of trials of each class at each. Point i accepts `scores[i:]`."""

    scores: Floats
    target_counts: Integers
    nontarget_counts: Integers

    @classmethod
    def from_scores(cls, scores: Floats, labels: Mask) -> DetCurve:
        """`scores` holds no NaN, and `labels` is true for target trials."""
        distinct, counts = np.unique(scores, return_counts=True)
        target_counts = np.bincount(np.searchsorted(distinct, np.sort(scores[labels])), minlength=len(distinct))
        return cls(distinct, target_counts, counts - target_counts)

    @cached_property
    def miss_rates(self) -> Floats:
        return _compute_cumulative_fractions(self.target_counts)

    @cached_property
    def false_alarm_rates(self) -> Floats:
        return _compute_cumulative_fractions(self.nontarget_counts[::-1])[::-1]

    @cached_property
    def corner_indices(self) -> Integers:
        """The points at which the curve may change direction, and both end points."""
        has_targets, has_nontargets = self.target_counts > 0, self.nontarget_counts > 0
        is_straight = ~(has_targets[1:] | has_targets[:-1]) | ~(has_nontargets[1:] | has_nontargets[:-1])
        return np.flatnonzero(np.r_[True, ~is_straight, True])

    @cached_property
    def hull(self) -> tuple[Floats, Floats]:
        """The miss and false-alarm rates at the vertices of the convex hull, by Quickhull.

        Importing SciPy's isotonic regression would double the run time of `det` on an ordinary trial list.
        """
        x, y = self.miss_rates[self.corner_indices], self.false_alarm_rates[self.corner_indices]
        vertices, edges = [0, len(x) - 1], [(0, len(x) - 1)]
        while edges:
            a, b = edges.pop()
            distances = (x[a:b] - x[a]) * (y[b] - y[a]) - (y[a:b] - y[a]) * (x[b] - x[a])
            if farthest := int(distances.argmax()):
                vertices.append(a + farthest)
                edges += (a, a + farthest), (a + farthest, b)
        return x[sorted(vertices)], y[sorted(vertices)]

    def compute_eer(self) -> float:
        """The equal error rate, interpolated linearly between adjacent points."""
        return _interpolate_eer(self.miss_rates[self.corner_indices], self.false_alarm_rates[self.corner_indices])

    def compute_hull_eer(self) -> float:
        return _interpolate_eer(*self.hull)

    def compute_min_dcf(self, costs: CostSettings, *, normalized: bool = True) -> float:
        """The minimum detection cost over thresholds; if `normalized`, divided by that of the best fixed decision."""
        miss_rates, false_alarm_rates = self.hull
        minima = [
            (miss_weight * miss_rates + false_alarm_weight * false_alarm_rates).min()
            / (min(miss_weight, false_alarm_weight) if normalized else 1)
            for miss_weight, false_alarm_weight in costs.compute_weights()
        ]
        return float(np.mean(minima))

    def compute_actual_dcf(self, costs: CostSettings) -> float:
        """The normalized detection cost at the Bayes threshold, for scores that are natural-log likelihood ratios."""
        normalized_costs = []
        for miss_weight, false_alarm_weight in costs.compute_weights():
            point = np.searchsorted(self.scores, np.log(false_alarm_weight / miss_weight))
            cost = miss_weight * self.miss_rates[point] + false_alarm_weight * self.false_alarm_rates[point]
            normalized_costs.append(cost / min(miss_weight, false_alarm_weight))
        return float(np.mean(normalized_costs))

    def compute_cllr(self, prior: float = 0.5) -> float:
        """The empirical cross-entropy in bits at a target `prior`. At 0.5 it is Cllr."""
        log_odds = self.scores + np.log(prior / (1 - prior))
        softplus_tail = np.log1p(np.exp(-np.abs(log_odds)))
        target_loss = (self.target_counts / self.target_counts.sum()) @ (softplus_tail - np.minimum(log_odds, 0))
        nontarget_loss = (self.nontarget_counts / self.nontarget_counts.sum()) @ (
            softplus_tail + np.maximum(log_odds, 0)
        )
        return float((prior * target_loss + (1 - prior) * nontarget_loss) / np.log(2))

    def compute_min_cllr(self, prior: float = 0.5) -> float:
        """The same after the PAV transform, which gives each score the likelihood ratio of its edge of the hull."""
        joint = np.abs(np.diff(self.hull)) * [[prior], [1 - prior]]
        mixed = joint[:, joint.all(axis=0)]
        return float((mixed * np.log2(mixed.sum(axis=0) / mixed)).sum())

    def find_threshold(self, max_false_alarm_rate: float) -> tuple[float, float, float]:
        """The threshold, midway between two scores, with the fewest misses; and its miss and false-alarm rates."""
        point = max(1, int(np.argmax(self.false_alarm_rates <= max_false_alarm_rate * (1 + 1e-12))))
        below = self.scores[point - 1]
        above = self.scores[point] if point < len(self.scores) else below + 1e-6 * max(1, abs(below))
        return float((below + above) / 2), float(self.miss_rates[point]), float(self.false_alarm_rates[point])


def _compute_cumulative_fractions(counts: Integers) -> Floats:
    """Element i is the fraction of the total in `counts[:i]`."""
    totals = np.zeros(len(counts) + 1)
    np.cumsum(counts, out=totals[1:])
    return np.divide(totals, totals[-1], out=totals)


def _interpolate_eer(miss_rates: Floats, false_alarm_rates: Floats) -> float:
    return float(np.interp(0, miss_rates - false_alarm_rates, miss_rates))
