"""Mean time-normalized contours with confidence bands."""

from collections.abc import Mapping

import numpy as np
from matplotlib.figure import Figure

from speechtools.arrays import Floats
from speechtools.frontend.transforms.token_statistics import compute_mean_interval
from speechtools.plots.figure import COLORS
from speechtools.plots.panels import create_panels

LINE_STYLES = "-", "--", ":", "-."
MIN_BAND_TOKEN_COUNT = 5  # with fewer, the interval is so wide that it hides the other contours


def draw_contours(
    figure: Figure,
    percentages: Floats,
    panels: Mapping[str, Mapping[str, Floats]],
    confidence: float,
    y_label: str,
    legend_title: str | None,
) -> None:
    """A panel for each title in `panels`, with a line for each label's [tokens, points]."""
    labels = sorted({label for contours in panels.values() for label in contours})
    all_axes, lines = create_panels(figure, panels, "Normalized time (%)", y_label), {}
    for axes, contours in zip(all_axes, panels.values(), strict=True):
        for label, values in contours.items():
            index = labels.index(label)
            # Line styles differ too, for printing in grayscale.
            color, style = COLORS[index % len(COLORS)], LINE_STYLES[(index + index // len(COLORS)) % len(LINE_STYLES)]
            mean, half_width = compute_mean_interval(values, confidence)
            half_width[np.isfinite(values).sum(axis=0) < MIN_BAND_TOKEN_COUNT] = np.nan
            (lines[label],) = axes.plot(percentages, mean, color=color, linestyle=style, linewidth=1.7)
            axes.fill_between(percentages, mean - half_width, mean + half_width, color=color, alpha=0.16, linewidth=0)
    all_axes[0].set_xlim(percentages[0], percentages[-1])
    counts = {label: sum(len(contours.get(label, ())) for contours in panels.values()) for label in labels}
    names = [f"{label} (n = {counts[label]})".strip() for label in labels]
    figure.legend(
        [lines[label] for label in labels], names, title=legend_title, loc="outside right center", fontsize="small"
    )
