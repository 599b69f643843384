"""DET, Tippett and empirical cross-entropy plots."""

from collections.abc import Mapping

import numpy as np
from matplotlib.axes import Axes
from scipy.special import entr, ndtri

from speechtools.arrays import Floats
from speechtools.evaluation.detection import DetCurve
from speechtools.io.filesystem.atomic_file import PathOrStdio
from speechtools.plots.figure import create_figure
from speechtools.settings.scores import CostSettings

TICKS_PERCENT = np.array([0.001, 0.01, 0.1, 0.2, 0.5, 1, 2, 5, 10, 20, 40, 60, 80, 95])
DET_POINTS_PER_DEVIATE = 400
MAX_TIPPETT_POINTS = 4000
PRIOR_LOG10_ODDS = np.linspace(-3, 3, 61)


def plot_det(curves: Mapping[str, DetCurve], costs: CostSettings, target: PathOrStdio) -> None:
    """Miss rate against false-alarm rate on probit axes, with a circle at the minimum detection cost."""
    with create_figure(target, 5.2, 5.2) as figure:
        axes, lines = figure.subplots(), []
        miss_weight, false_alarm_weight = costs.compute_weights()[0]
        for curve in curves.values():
            x, y = (_rates_to_probits(r[curve.corner_indices]) for r in (curve.false_alarm_rates, curve.miss_rates))
            # Points closer than the resolution of the figure would only enlarge the file.
            visible = np.unique(np.round((y - x) * DET_POINTS_PER_DEVIATE), return_index=True)[1]
            lines += axes.plot(x[visible], y[visible], linewidth=1.5)
            miss_rates, false_alarm_rates = curve.hull
            best = np.argmin(miss_weight * miss_rates + false_alarm_weight * false_alarm_rates)
            marker = _rates_to_probits(false_alarm_rates[best]), _rates_to_probits(miss_rates[best])
            axes.plot(*marker, "o", color=lines[-1].get_color(), mfc="none")
        min_percent = min(0.1, max(0.001, min(1000 / curve.nontarget_counts.sum() for curve in curves.values())))
        max_percent = 60 if max(curve.compute_eer() for curve in curves.values()) < 0.3 else 95
        ticks = TICKS_PERCENT[(min_percent / 2 <= TICKS_PERCENT) & (max_percent >= TICKS_PERCENT)]
        ticks = ticks if min_percent > 0.02 else ticks[~np.isin(ticks, (0.2, 0.5))]
        positions, tick_labels = _rates_to_probits(ticks / 100), [f"{tick:g}" for tick in ticks]
        limits = positions[[0, -1]]
        axes.plot(limits, limits, "-", color="0.75", linewidth=0.6, zorder=1)
        axes.set_xticks(positions, tick_labels)
        axes.set_yticks(positions, tick_labels)
        axes.set(xlim=limits, ylim=limits, xlabel="False alarms (%)", ylabel="Misses (%)", aspect=1)
        axes.grid()
        names = [f"{name}: EER {curve.compute_eer():.1%}" for name, curve in curves.items()]
        axes.legend(lines, names, loc="upper right", frameon=True, edgecolor="none", fontsize="small")


def plot_tippett(curves: Mapping[str, DetCurve], target: PathOrStdio) -> None:
    with create_figure(target, 6, 4) as figure:
        draw_tippett(figure.subplots(), curves)


def draw_tippett(axes: Axes, curves: Mapping[str, DetCurve]) -> None:
    """The fraction of target trials at or below each log10 likelihood ratio, and of non-target trials at or above."""
    lines = []
    for curve in curves.values():
        rows = np.linspace(0, len(curve.scores) - 1, min(len(curve.scores), MAX_TIPPETT_POINTS)).round().astype(int)
        x = curve.scores[rows] / np.log(10)
        lines += axes.step(x, curve.miss_rates[rows + 1], where="post")
        axes.step(x, curve.false_alarm_rates[rows], "--", where="pre", color=lines[-1].get_color())
    axes.axvline(0, color="0.5", linewidth=0.6)
    axes.set(xlabel="Log10 likelihood ratio", ylabel="Cumulative proportion", ylim=(0, 1))
    axes.set_title("Same speaker: solid, at or below.  Different speakers: dashed, at or above.", size="medium")
    axes.grid()
    axes.legend(lines, [f"{name}: Cllr {curve.compute_cllr():.3f}" for name, curve in curves.items()], fontsize="small")


def plot_ece(curves: Mapping[str, DetCurve], target: PathOrStdio) -> None:
    """Empirical cross-entropy against the prior odds: as scored, after the PAV transform, and with every LR = 1."""
    priors = 1 / (1 + 10**-PRIOR_LOG10_ODDS)
    with create_figure(target, 6, 4) as figure:
        axes, lines = figure.subplots(), []
        for curve in curves.values():
            lines += axes.plot(PRIOR_LOG10_ODDS, [curve.compute_cllr(prior) for prior in priors])
            minima = [curve.compute_min_cllr(prior) for prior in priors]
            axes.plot(PRIOR_LOG10_ODDS, minima, "--", color=lines[-1].get_color())
        lines += axes.plot(PRIOR_LOG10_ODDS, (entr(priors) + entr(1 - priors)) / np.log(2), ":", color="black")
        axes.set(xlabel="Prior log10 odds", ylabel="Empirical cross-entropy (bits)", xlim=PRIOR_LOG10_ODDS[[0, -1]])
        axes.set_ylim(bottom=0)
        axes.set_title("Solid: as scored.  Dashed: after the PAV transform.", size="medium")
        axes.grid()
        names = [f"{name}: Cllr {curve.compute_cllr():.3f}" for name, curve in curves.items()]
        axes.legend(lines, [*names, "LR = 1"], loc="upper right", fontsize="small")


def _rates_to_probits(rates: Floats) -> Floats:
    """Rates of 0 and 1 map to finite values outside the axes."""
    return np.clip(ndtri(rates), -6, 6)
