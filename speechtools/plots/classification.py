"""F-ratios as bars, accuracy against the number of columns, and a confusion matrix."""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np

from speechtools.io.filesystem.atomic_file import PathOrStdio
from speechtools.plots.figure import COLORS, create_figure

# With more labels than these, a confusion matrix omits its counts, and then its tick labels.
MAX_ANNOTATED_LABELS, MAX_TICK_LABELS = 30, 80


def plot_fratios(
    ranking: Sequence[Mapping[str, Any]], columns: Sequence[str], top: int | None, target: PathOrStdio
) -> None:
    """Bars in the order of `columns`, in gray if their rank exceeds `top`."""
    rows = sorted(ranking, key=lambda row: columns.index(row["column"]))
    with create_figure(target, min(30, max(5, 0.8 + 0.3 * len(rows))), 3.2) as figure:
        axes = figure.subplots()
        positions, names = np.arange(len(rows)), [row["column"] for row in rows]
        for is_selected, color, label in (True, COLORS[0], f"best {top}"), (False, "0.7", "others"):
            if bars := [i for i, row in enumerate(rows) if (row["rank"] <= (top or len(rows))) == is_selected]:
                axes.bar(bars, [rows[i]["f_ratio"] for i in bars], color=color, label=label if top else None)
        if "partial_f" in rows[0]:
            axes.plot(positions, [row["partial_f"] for row in rows], "D", color=COLORS[1], ms=4, label="partial F")
        axes.set_xticks(positions, names, rotation=90 if max(map(len, names)) > 3 else 0)
        axes.set(xlabel="Column", ylabel="F-ratio")
        axes.grid(axis="y")
        if axes.get_legend_handles_labels()[0]:
            axes.legend()


def plot_holdout(table: Sequence[Mapping[str, Any]], target: PathOrStdio) -> None:
    sizes, accuracy, low, high = ([row[name] for row in table] for name in ("columns", "accuracy", "low", "high"))
    with create_figure(target, 5, 3.2) as figure:
        axes = figure.subplots()
        axes.plot(sizes, accuracy, "o-", label="mean")
        axes.fill_between(sizes, low, high, color=COLORS[0], alpha=0.2, linewidth=0, label="95% interval")
        axes.set(xlabel="Columns, best first", ylabel="Accuracy (%)", xticks=sizes[:: 1 + len(sizes) // 16])
        axes.grid()
        axes.legend(loc="lower right")


def plot_confusion_matrix(report: Mapping[str, Any], target: PathOrStdio) -> None:
    """Counts, shaded by their percentage of the row's total."""
    confusions = report["confusions"]
    predicted_labels = list(next(iter(confusions.values())))
    counts = np.array([list(row.values()) for row in confusions.values()])
    percentages = 100 * counts / np.maximum(counts.sum(axis=1, keepdims=True), 1)
    side_inches = min(12, max(3.5, 1 + 0.32 * max(counts.shape)))
    with create_figure(target, side_inches + 0.8, side_inches) as figure:
        axes = figure.subplots()
        figure.colorbar(
            axes.imshow(percentages, cmap="Blues", vmin=0, vmax=100), label="% of the true label", shrink=0.8
        )
        if max(counts.shape) <= MAX_TICK_LABELS:
            axes.set_xticks(
                range(len(predicted_labels)),
                predicted_labels,
                rotation=90 if max(map(len, predicted_labels)) > 3 else 0,
            )
            axes.set_yticks(range(len(confusions)), list(confusions))
        for row, column in np.argwhere(counts) if max(counts.shape) <= MAX_ANNOTATED_LABELS else ():
            color = "white" if percentages[row, column] > 55 else "black"
            axes.text(column, row, str(counts[row, column]), ha="center", va="center", color=color, fontsize=8)
        title = f"{report['accuracy']:.1f}% of {report['utterances']} correct"
        axes.set(xlabel="Predicted label", ylabel="True label", title=title)
