"""Small multiples: a grid of titled panels with shared axes."""

import math
from collections.abc import Collection

from matplotlib.axes import Axes
from matplotlib.figure import Figure


def compute_grid_shape(panel_count: int) -> tuple[int, int]:
    column_count = panel_count if panel_count < 4 else math.ceil(math.sqrt(panel_count))
    return math.ceil(panel_count / column_count), column_count


def create_panels(figure: Figure, titles: Collection[str], x_label: str, y_label: str) -> list[Axes]:
    row_count, column_count = compute_grid_shape(len(titles))
    panels = list(figure.subplots(row_count, column_count, sharex=True, sharey=True, squeeze=False).ravel())
    for index in range(len(titles), len(panels)):
        panels[index].remove()
        panels[index - column_count].tick_params(labelbottom=True)
    for axes, title in zip(panels, titles, strict=False):
        axes.set_title(title, fontsize="medium")
        axes.grid(color="0.93")
    if len(titles) == 1:
        panels[0].set(xlabel=x_label, ylabel=y_label)
    else:
        figure.supxlabel(x_label, fontsize="medium")
        figure.supylabel(y_label, fontsize="medium")
    return panels[: len(titles)]
