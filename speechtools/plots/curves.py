"""A line chart of results."""

from collections.abc import Mapping
from itertools import cycle

import numpy as np
from matplotlib.figure import Figure

from speechtools.arrays import Floats

MAX_MARKER_COUNT, MAX_EXPLICIT_TICK_COUNT, MAX_INSET_LEGEND_COUNT = 30, 14, 5


def draw_curves(figure: Figure, x: Floats | list[str], curves: Mapping[str, Floats], labels: tuple[str, str]) -> None:
    """A line for each of `curves`. Categorical `x` values are evenly spaced in the order given."""
    axes = figure.subplots()
    positions = np.arange(len(x)) if isinstance(x, list) else x
    order = np.argsort(positions, kind="stable")
    lines = []
    for values, marker in zip(curves.values(), cycle("os^Dv<>P" if len(x) <= MAX_MARKER_COUNT else [""])):
        finite = order[np.isfinite(values[order])]
        lines += axes.plot(positions[finite], values[finite], marker=marker, markersize=4.5, linewidth=1.3)
    if isinstance(x, list):
        rotate = len(x) * max(map(len, x)) > 60
        axes.set_xticks(positions, x, rotation=40 if rotate else 0, ha="right" if rotate else "center")
    else:
        is_doubling = len(x) > 3 and x.min() > 0 and np.allclose(x[order][1:] / x[order][:-1], 2)
        if is_doubling:
            axes.set_xscale("log", base=2)
        is_spaced = is_doubling or np.diff(x[order]).min(initial=np.inf) > np.ptp(x) / 20
        if len(x) <= MAX_EXPLICIT_TICK_COUNT and is_spaced:
            axes.set_xticks(x, [f"{value:g}" for value in x])
    axes.set(xlabel=labels[0], ylabel=labels[1])
    axes.grid()
    if len(curves) > MAX_INSET_LEGEND_COUNT:
        figure.legend(lines, curves, loc="outside right center")
    elif len(curves) > 1:
        axes.legend(lines, curves)
