"""The figures of a forensic report, as SVG documents."""

import io
from collections.abc import Mapping, Sequence

import matplotlib
import numpy as np
from matplotlib.figure import Figure

from speechtools.arrays import Floats
from speechtools.evaluation.detection import DetCurve
from speechtools.plots.detection import draw_tippett
from speechtools.plots.figure import COLORS, FORMAT_METADATA, STYLE

TRACK_NAMES = "F0", "F1", "F2", "F3"
DENSITY_POINTS = 120
KERNEL_WIDTH_FRACTION = 0.025  # of the plotted range


def render_tippett(name: str, curve: DetCurve, case_log10_lrs: Sequence[float]) -> bytes:
    with matplotlib.rc_context(STYLE):
        figure = Figure((7, 3.3), layout="constrained")
        axes = figure.subplots()
        draw_tippett(axes, {name: curve})
        if case_log10_lrs:
            legend = axes.get_legend()
            assert legend is not None
            marks = axes.vlines(case_log10_lrs, 0, 1, COLORS[1], linewidth=2 if len(case_log10_lrs) < 5 else 0.6)
            labels = [text.get_text() for text in legend.get_texts()]
            axes.legend(
                [*legend.get_lines(), marks], [*labels, "This case"], fontsize="small", loc="upper center", frameon=True
            )
        return _encode_svg(figure)


def render_track_distributions(conditions: Mapping[str, tuple[Sequence[Floats], Mapping[str, Floats]]]) -> bytes:
    """A row for each condition, from the tracks [frames, F0 to F3] of each reference speaker and each case item."""
    with matplotlib.rc_context(STYLE):
        figure = Figure((7, 2.1 * len(conditions)), layout="constrained")
        all_frames = np.concatenate(
            [t for reference, case in conditions.values() for t in (*reference, *case.values())]
        )
        subfigures = figure.subfigures(len(conditions), squeeze=False)[:, 0]
        for subfigure, (title, (reference, case)) in zip(subfigures, conditions.items(), strict=True):
            subfigure.suptitle(title, x=0.01, ha="left", size="medium")
            for column, axes in enumerate(subfigure.subplots(1, len(TRACK_NAMES))):
                values = all_frames[np.isfinite(all_frames[:, column]), column]
                low, high = np.percentile(values, [0.5, 99.5]) if len(values) else (0, 1)
                grid = np.linspace(0.9 * low, 1.05 * high, DENSITY_POINTS)
                densities = np.transpose([_estimate_density(tracks[:, column], grid) for tracks in reference])
                lines = axes.plot(grid, densities, "-", color="0.75", linewidth=0.6)[:1]
                for tracks, color in zip(case.values(), (*COLORS[1:], COLORS[0]), strict=False):
                    lines += axes.plot(
                        grid, _estimate_density(tracks[:, column], grid), "-", color=color, linewidth=1.6
                    )
                axes.set(xlabel=f"{TRACK_NAMES[column]} (Hz)", yticks=[], xlim=grid[[0, -1]])
                axes.set_ylim(bottom=0)
                axes.tick_params(labelsize="small")
            names = ["Reference speakers", *(name[-24:] for name in case)]
            subfigure.legend(lines, names, loc="outside lower center", ncols=5, fontsize="small")
        return _encode_svg(figure)


def _estimate_density(values: Floats, grid: Floats) -> Floats:
    counts, edges = np.histogram(values[np.isfinite(values)], len(grid), (grid[0], grid[-1]))
    offsets = (grid[:, None] - (edges[:-1] + edges[1:]) / 2) / (KERNEL_WIDTH_FRACTION * np.ptp(grid))
    return np.exp(-0.5 * offsets**2) @ counts / max(1, int(counts.sum()))


def _encode_svg(figure: Figure) -> bytes:
    figure.savefig(file := io.BytesIO(), format="svg", metadata=FORMAT_METADATA["svg"])
    return file.getvalue()
