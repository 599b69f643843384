"""A contact sheet: a grid of small spectrograms, each with a token's tracks and measured points.

All panels of a page are drawn into one Axes whose unit is the inch, since an Axes per token is slow.
"""

from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.patches import Rectangle
from matplotlib.ticker import MaxNLocator
from matplotlib.transforms import Bbox, BboxTransform

from speechtools.arrays import Floats
from speechtools.plots.tracks import Spectrogram

TRACK_COLORS = "#FF5A1F", "#1E9BFF", "#00C48C", "#F078C0"  # brighter than `COLORS`, for a black background
POINT_COLOR = "#FFE100"
PANEL_WIDTH_INCHES, PANEL_HEIGHT_INCHES, HEADER_HEIGHT_INCHES = 2.05, 2.2, 0.35
LEFT_MARGIN_INCHES, RIGHT_MARGIN_INCHES, BOTTOM_MARGIN_INCHES, TOP_MARGIN_INCHES = 0.36, 0.06, 0.2, 0.33
FONT_SIZE_POINTS = 6.8


class TokenPanel(NamedTuple):
    """`tracks` is [track_times, lines] in Hz. `points` is [points, 2]: the time and value of each measurement."""

    title: str
    start: float
    end: float
    spectrogram: Spectrogram
    track_times: Floats
    tracks: Floats
    points: Floats


def draw_token_sheet(figure: Figure, panels: Sequence[TokenPanel], shape: tuple[int, int], title: str) -> None:
    """`panels` in row-major order on a grid of `shape` (rows, columns)."""
    figure.set_layout_engine("none")
    width, height = figure.get_size_inches()
    axes = figure.add_axes((0, 0, 1, 1), xlim=(0, width), ylim=(0, height), autoscale_on=False)
    axes.set_axis_off()
    axes.text(width / 2, height - HEADER_HEIGHT_INCHES / 2, title, ha="center", va="center", size=8)
    cell_width, cell_height = width / shape[1], (height - HEADER_HEIGHT_INCHES) / shape[0]
    for index, panel in enumerate(panels):
        row, column = divmod(index, shape[1])
        left, bottom = column * cell_width, (shape[0] - 1 - row) * cell_height
        box = Bbox.from_extents(
            left + LEFT_MARGIN_INCHES,
            bottom + BOTTOM_MARGIN_INCHES,
            left + cell_width - RIGHT_MARGIN_INCHES,
            bottom + cell_height - TOP_MARGIN_INCHES,
        )
        _draw_token(axes, box, panel)


def _draw_token(axes: Axes, box: Bbox, panel: TokenPanel) -> None:
    times, frequencies, darkness = panel.spectrogram
    data_box = Bbox.from_extents(times[0], 0, times[-1], frequencies[-1])
    to_inches = BboxTransform(data_box, box).transform
    extent = box.x0, box.x1, box.y0, box.y1
    # 32 gray levels halve the size of a PDF.
    pixels = np.repeat((np.rint(31 * (1 - darkness.T)) * (255 / 31)).astype(np.uint8)[..., None], 3, axis=2)
    axes.imshow(pixels, origin="lower", aspect="auto", extent=extent, interpolation="none")

    def draw_markers(points: Floats, **style: Any) -> None:
        x, y = to_inches(points[points[:, 1] <= frequencies[-1]]).T
        axes.plot(x, y, linestyle="none", **style)

    for index, track in enumerate(panel.tracks.T):
        color = TRACK_COLORS[index % len(TRACK_COLORS)]
        draw_markers(np.column_stack([panel.track_times, track]), marker=".", color=color, markersize=3)
    start_x, end_x = to_inches([[panel.start, 0], [panel.end, 0]])[:, 0].clip(box.x0, box.x1)
    for left, right, alpha in (box.x0, start_x, 0.45), (start_x, end_x, 0), (end_x, box.x1, 0.45):
        style: dict[str, Any] = {"facecolor": ("white", alpha), "edgecolor": "black", "linewidth": 0.5, "zorder": 3}
        axes.add_artist(Rectangle((left, box.y0), right - left, box.height, **style))
    draw_markers(panel.points, marker="o", fillstyle="none", color=POINT_COLOR, markersize=6.5, zorder=4)
    for frequency in MaxNLocator(5, steps=[1, 2, 5]).tick_values(0, frequencies[-1] * 0.95):
        if 0 < frequency <= frequencies[-1]:
            y = to_inches([0, frequency])[1]
            axes.text(box.x0, y, f"{frequency:g}\N{HYPHEN}", ha="right", va="center", size=FONT_SIZE_POINTS - 1)
    axes.text(box.x0, box.y1 + 0.03, panel.title, va="bottom", size=FONT_SIZE_POINTS)
    time_range = f"{panel.start:.3f} to {panel.end:.3f} s"
    axes.text((box.x0 + box.x1) / 2, box.y0 - 0.03, time_range, ha="center", va="top", size=FONT_SIZE_POINTS - 1)
