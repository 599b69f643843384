"""Tracks against time: over a spectrogram, as contours, and above the tiers of a TextGrid."""

from collections.abc import Mapping, Sequence
from typing import NamedTuple

import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.lines import Line2D

from speechtools.arrays import Floats
from speechtools.plots.figure import COLORS

# Vermilion is first because it has the highest contrast on a grayscale spectrogram.
TRACK_COLORS = COLORS[1], COLORS[0], *COLORS[2:]
MARKERS = "os^Dv"
MIN_MARKER_ALPHA = 0.12


class Track(NamedTuple):
    """`values` is [times, lines], with NaN where a line breaks. `source_index` selects the color and marker."""

    source_index: int
    times: Floats
    values: Floats


class Spectrogram(NamedTuple):
    """`darkness` is [times, frequencies], from 0 to 1."""

    times: Floats
    frequencies: Floats
    darkness: Floats


class Panel(NamedTuple):
    label: str
    tracks: list[Track]
    spectrogram: Spectrogram | None = None


type Tiers = Sequence[tuple[str, Sequence[tuple[float, float, str]]]]


def compute_panel_heights(panels: Sequence[Panel], tiers: Tiers) -> list[float]:
    """The height in inches of each panel, then of the tier panel if there are tiers."""
    tall_flags = [bool(p.spectrogram) or len(panels) == 1 or p.tracks[0].values.shape[1] > 1 for p in panels]
    return [2.6 if is_tall else 1.1 for is_tall in tall_flags] + [0.28 * len(tiers)] * bool(tiers)


def draw_tracks(
    figure: Figure, panels: Sequence[Panel], tiers: Tiers, span: tuple[float, float], names: Mapping[int, str]
) -> None:
    """Stacked panels with a shared time axis. `names` maps source indices to legend entries."""
    heights = compute_panel_heights(panels, tiers)
    all_axes = figure.subplots(len(heights), sharex=True, squeeze=False, height_ratios=heights)[:, 0]
    for axes, panel in zip(all_axes, panels, strict=False):
        if panel.spectrogram:
            _draw_spectrogram_tracks(axes, panel.spectrogram, panel.tracks)
        else:
            _draw_contours(axes, panel.tracks)
        axes.set_ylabel(panel.label)
    if tiers:
        _draw_tiers(all_axes[-1], tiers, span)
    all_axes[-1].set(xlim=span, xlabel="Time (s)")
    figure.align_ylabels()
    if len(names) > 1:
        handles = [Line2D([], [], color=_get_color(index), marker=_get_marker(index), markersize=4) for index in names]
        all_axes[0].legend(
            handles, names.values(), loc="lower center", bbox_to_anchor=(0.5, 1), ncols=min(len(names), 4)
        )


def _draw_spectrogram(axes: Axes, spectrogram: Spectrogram) -> None:
    times, frequencies, darkness = spectrogram
    half_bin = frequencies[1] / 2
    extent = times[0], times[-1], -half_bin, frequencies[-1] + half_bin
    axes.imshow(darkness.T, "gray_r", vmin=0, vmax=1, origin="lower", aspect="auto", extent=extent)
    axes.set_ylim(0, frequencies[-1])


def _get_color(source_index: int) -> str:
    return TRACK_COLORS[source_index % len(TRACK_COLORS)]


def _get_marker(source_index: int) -> str:
    return MARKERS[source_index % len(MARKERS)]


def _draw_spectrogram_tracks(axes: Axes, spectrogram: Spectrogram, tracks: Sequence[Track]) -> None:
    _draw_spectrogram(axes, spectrogram)
    times, _, darkness = spectrogram
    # Marker opacity follows the smoothed spectral peak level, since formants are unreliable in weak frames.
    level = np.convolve(np.pad(darkness.max(axis=1), 7, "edge"), np.ones(15) / 15, "valid")
    for order, track in enumerate(tracks):
        if len(track.times):
            alpha = np.clip(4 * np.interp(track.times, times, level) - 1.9, MIN_MARKER_ALPHA, 1)
            size = np.clip(1500 / len(track.times), 2, 12) * max(0.75**order, 0.4)
            for line in track.values.T:
                color, marker = _get_color(track.source_index), _get_marker(track.source_index)
                axes.scatter(track.times, line, size, color, marker=marker, alpha=alpha, linewidths=0)


def _draw_contours(axes: Axes, tracks: Sequence[Track]) -> None:
    for source_index, times, values in tracks:
        axes.plot(times, values, color=_get_color(source_index), linestyle="-", linewidth=1.1, marker=".", markersize=2)
    axes.grid(axis="y")


def _draw_tiers(axes: Axes, tiers: Tiers, span: tuple[float, float]) -> None:
    for row, (_, intervals) in enumerate(tiers):
        visible = [(start, end, label) for start, end, label in intervals if end >= span[0] and start <= span[1]]
        boundaries = [time for start, end, _ in visible if start < end for time in (start, end)]
        axes.vlines(boundaries, row, row + 1, "0.35", linewidth=0.6)
        axes.vlines([start for start, end, _ in visible if start == end], row, row + 0.2, "0.35", linewidth=0.6)
        axes.axhline(row, color="black", linewidth=0.6)
        for start, end, label in visible:
            midpoint = (max(start, span[0]) + min(end, span[1])) / 2
            axes.text(midpoint, row + 0.55, label, ha="center", va="center", fontsize=9, clip_on=True, in_layout=False)
    axes.set_ylim(len(tiers), 0)
    axes.set_yticks(np.arange(len(tiers)) + 0.5, [name for name, _ in tiers], fontsize=9)
    axes.tick_params(axis="y", length=0)
