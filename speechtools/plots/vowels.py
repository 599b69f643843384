"""The vowel chart: F2 increases leftwards and F1 downwards, as in the IPA quadrilateral."""

import math
from collections.abc import Mapping
from typing import NamedTuple

import numpy as np
from matplotlib.axes import Axes
from matplotlib.colors import to_rgb
from matplotlib.figure import Figure
from matplotlib.patches import Ellipse
from matplotlib.patheffects import Stroke
from matplotlib.textpath import TextPath

from speechtools.arrays import Floats
from speechtools.frontend.transforms.token_statistics import fit_robust_gaussian
from speechtools.plots.figure import COLORS
from speechtools.plots.panels import create_panels

MIN_ELLIPSE_TOKEN_COUNT = 5
AXIS_MARGIN_FRACTION = 0.07
LABEL_PADDING_POINTS = 3
LABEL_SEARCH_RADII_POINTS = np.arange(0, 90, 3)


class Vowel(NamedTuple):
    """`tokens` is [tokens, 2] of x and y. `trajectory` is [points, 2], and replaces the ellipse."""

    tokens: Floats
    trajectory: Floats | None = None


def draw_vowels(
    figure: Figure, panels: Mapping[str, Mapping[str, Vowel]], axis_labels: tuple[str, str], coverage: float
) -> int:
    """A chart for each title in `panels`, with shared axes. Return the number of tokens outside the axis limits.

    An ellipse contains the fraction `coverage` of a robustly fitted Gaussian.
    """
    all_axes = create_panels(figure, panels, *axis_labels)
    colors = _assign_colors({label: vowel for vowels in panels.values() for label, vowel in vowels.items()})
    anchors: list[dict[str, Floats]] = []
    extents: list[Floats] = []
    for axes, vowels in zip(all_axes, panels.values(), strict=True):
        marker_size = np.clip(2500 / sum(len(vowel.tokens) for vowel in vowels.values()), 1.5, 12)
        anchors.append({})
        for label, (tokens, trajectory) in sorted(vowels.items(), key=lambda item: -len(item[1].tokens)):
            center, covariance, is_inlier = fit_robust_gaussian(tokens)
            extents.append(np.quantile(tokens[is_inlier], [0.02, 0.98], axis=0))
            axes.scatter(
                tokens[:, 0],
                tokens[:, 1],
                marker_size,
                colors[label],
                alpha=0.4,
                linewidths=0,
                rasterized=len(tokens) > 2000,
            )
            if trajectory is not None:
                _draw_trajectory(axes, trajectory, colors[label])
                center = trajectory[0]
                extents.append(trajectory)
            elif len(tokens) >= MIN_ELLIPSE_TOKEN_COUNT and coverage:
                extents.append(_draw_ellipse(axes, center, covariance, coverage, colors[label]))
            anchors[-1][label] = center
    lower, upper = np.concatenate(extents).min(axis=0), np.concatenate(extents).max(axis=0)
    margin = AXIS_MARGIN_FRACTION * np.where(upper > lower, upper - lower, np.abs(upper) + 1)
    lower, upper = lower - margin, upper + margin
    all_axes[0].set(xlim=(upper[0], lower[0]), ylim=(upper[1], lower[1]))
    figure.draw_without_rendering()  # label placement needs the final size of the axes
    for axes, panel_anchors, vowels in zip(all_axes, anchors, panels.values(), strict=True):
        arrowheads = np.reshape([path[-1] for _, path in vowels.values() if path is not None], (-1, 2))
        _draw_labels(axes, panel_anchors, arrowheads, colors, font_size=11 if len(panels) == 1 else 8.5)
    tokens = np.concatenate([vowel.tokens for vowels in panels.values() for vowel in vowels.values()])
    return int(((tokens < lower) | (tokens > upper)).any(axis=1).sum())


def compute_ellipse_axes(covariance: Floats, coverage: float) -> tuple[float, float, float]:
    """Width, height and angle in degrees. The squared radius is the chi-squared quantile, -2 ln(1 - coverage)."""
    variances, directions = np.linalg.eigh(covariance)
    height, width = 2 * np.sqrt(-2 * math.log1p(-coverage) * variances.clip(0))
    return width, height, math.degrees(math.atan2(directions[1, 1], directions[0, 1]))


def _draw_ellipse(axes: Axes, center: Floats, covariance: Floats, coverage: float, color: str) -> Floats:
    """Return the corners of the ellipse's bounding box."""
    width, height, angle = compute_ellipse_axes(covariance, coverage)
    axes.add_patch(
        Ellipse(
            tuple(center), width, height, angle=angle, facecolor=(color, 0.06), edgecolor=(color, 0.75), linewidth=0.9
        )
    )
    half_size = np.sqrt(-2 * math.log1p(-coverage) * covariance.diagonal())
    return np.array([center - half_size, center + half_size])


def _draw_trajectory(axes: Axes, trajectory: Floats, color: str) -> None:
    axes.plot(*trajectory[:-1].T, color=color, linestyle="-", linewidth=1.8, zorder=3)
    arrow = {"arrowstyle": "-|>", "color": color, "linewidth": 1.8, "shrinkA": 0, "shrinkB": 0}
    axes.annotate("", tuple(trajectory[-1]), tuple(trajectory[-2]), arrowprops=arrow, zorder=3)


def _draw_labels(
    axes: Axes, anchors: Mapping[str, Floats], obstacles: Floats, colors: Mapping[str, str], font_size: float
) -> None:
    """Move each label, in order, to the nearest free position. A displaced label gets a leader line to its anchor."""
    pixels_per_point = axes.figure.dpi / 72
    directions = np.exp(2j * np.pi * np.arange(16) / 16)
    offsets = np.outer(LABEL_SEARCH_RADII_POINTS, directions).reshape(-1, 1).view(np.float64) * pixels_per_point
    centers, half_sizes = axes.transData.transform(obstacles), np.full(obstacles.shape, 4 * pixels_per_point)
    for label, anchor in anchors.items():
        text_width = TextPath((0, 0), label.replace("$", "S") + ".", size=font_size).vertices[:, 0].max()
        half_size = (np.array([text_width, 0.8 * font_size]) + LABEL_PADDING_POINTS) / 2 * pixels_per_point
        candidates = axes.transData.transform(anchor) + offsets
        collides = (np.abs(candidates[:, None] - centers) < half_sizes + half_size).all(axis=2).any(axis=1)
        is_outside = ((candidates - half_size < axes.bbox.min) | (candidates + half_size > axes.bbox.max)).any(axis=1)
        index = np.argmin(collides | is_outside)
        centers, half_sizes = np.vstack([centers, candidates[index]]), np.vstack([half_sizes, half_size])
        x, y = axes.transData.inverted().transform(candidates[index]) if index else anchor
        color = tuple(0.7 * np.array(to_rgb(colors[label])))
        if (np.abs(offsets[index]) > half_size).any():
            axes.plot([anchor[0], x], [anchor[1], y], "o-", color=color, linewidth=0.6, markersize=2.5, markevery=[0])
        # The halo is a separate artist, since path effects turn the text of a PDF into outlines.
        for zorder, effects in (4, [Stroke(linewidth=2.5, foreground="white")]), (5, []):
            axes.text(
                x,
                y,
                label,
                ha="center",
                va="center",
                size=font_size,
                color=color,
                path_effects=effects,
                zorder=zorder,
                in_layout=False,
            )


def _assign_colors(vowels: Mapping[str, Vowel]) -> dict[str, str]:
    """Cycle through the palette by angle around the chart, so that adjacent vowels differ in color."""
    centers = np.array([np.median(vowel.tokens, axis=0) for vowel in vowels.values()])
    x, y = ((centers - centers.mean(axis=0)) / (centers.std(axis=0) + 1e-12)).T
    order = sorted(zip(np.arctan2(x, -y).tolist(), vowels, strict=True))
    return {label: COLORS[index % len(COLORS)] for index, (_, label) in enumerate(order)}
