"""plot --vowels, --contours and --curves: figures from tables."""

from collections.abc import Sequence

import numpy as np

from speechtools.arrays import Floats
from speechtools.errors import InputError, SettingError, format_truncated_list
from speechtools.features import match_columns
from speechtools.frontend.transforms.token_statistics import fit_robust_gaussian
from speechtools.io.filesystem.atomic_file import PathOrStdio
from speechtools.io.interchange.feature_table import check_summary_rows
from speechtools.io.tables.cells import UntypedTable, is_number
from speechtools.io.tables.parser import read_untyped_table
from speechtools.plots.contours import draw_contours
from speechtools.plots.curves import MAX_INSET_LEGEND_COUNT, draw_curves
from speechtools.plots.figure import create_figure
from speechtools.plots.panels import compute_grid_shape
from speechtools.plots.vowels import Vowel, draw_vowels
from speechtools.settings.phonetics import PlotSettings
from speechtools.workflows.corpus.alphabets import split_stress
from speechtools.workflows.phonetics import plot_table
from speechtools.workflows.phonetics.plot_table import format_axis_label, require_point_columns
from speechtools.workflows.progress import logger

MAX_PANEL_COUNT, MAX_VOWEL_COUNT, MAX_CONTOUR_COUNT = 64, 200, 32


def plot_vowels(
    source: PathOrStdio,
    target: PathOrStdio,
    settings: PlotSettings,
    *,
    columns: str | None = None,
    only: str | None = None,
    by: str | None = None,
    group: str | None = None,
    trajectories: str | None = None,
    title: str = "",
) -> None:
    """The vowel chart of a table from `measure`.

    `columns` names F1 and F2. Each value of the column `by` gets a panel, and `group` replaces the label column.
    `trajectories` selects the tokens whose vowel is drawn as an arrow through all measured points.
    """
    table = read_untyped_table(source)
    y_index, x_index = _find_formant_columns(table, columns)
    x_name, y_name = table.names[x_index], table.names[y_index]
    points = table.parse_numbers(x_index, y_index)
    rows = plot_table.select_rows(table, only, settings.max_outlier)
    is_complete = np.isfinite(points).all(axis=1)
    if not (rows := [row for row in rows if is_complete[row]]):
        raise InputError(f"No selected row of {table.name} has both {y_name} and {x_name}. Check the table.")
    groups = _group_rows(table, rows, by, group, settings.pool_stress, MAX_VOWEL_COUNT)
    trajectory_rows = set(plot_table.select_rows(table, trajectories)) if trajectories else set()
    paths = _read_trajectories(table, x_name, y_name) if trajectories else None

    def create_vowel(indices: list[int]) -> Vowel:
        if paths is None or trajectory_rows.isdisjoint(indices):
            return Vowel(points[indices])
        complete = paths[indices][np.isfinite(paths[indices]).all(axis=(1, 2))]
        centers = [fit_robust_gaussian(tokens)[0] for tokens in complete.transpose(1, 0, 2) if len(tokens)]
        return Vowel(points[indices], np.array(centers) if centers else None)

    panels = {
        name: {label: create_vowel(indices) for label, indices in rows_by_label.items()}
        for name, rows_by_label in groups.items()
    }
    width, height = _compute_figure_size(len(panels), (5.5, 4.6), (3, 2.7))
    with create_figure(target, settings.width or width, settings.height or height, title) as figure:
        axis_labels = format_axis_label(x_name), format_axis_label(y_name)
        clipped_count = draw_vowels(figure, panels, axis_labels, settings.ellipse / 100)
    logger.info(f"Drew {y_name} against {x_name}. {clipped_count} of {len(rows)} tokens lie outside the axes.")


def plot_contours(
    source: PathOrStdio,
    target: PathOrStdio,
    settings: PlotSettings,
    *,
    columns: str | None = None,
    only: str | None = None,
    by: str | None = None,
    group: str | None = None,
    ylabel: str | None = None,
    title: str = "",
) -> None:
    """The mean contour of each label in a table from `measure`, for the track `columns`: by default st_f0 or f0."""
    table = read_untyped_table(source)
    rows, tracks = plot_table.select_rows(table, only, settings.max_outlier), plot_table.find_point_columns(table)
    track = columns or next((name for name in ("st_f0", "f0", *tracks) if name in tracks), "f0")
    point_columns = require_point_columns(table, track)
    values = table.parse_numbers(*point_columns.values())
    has_value = np.isfinite(values).any(axis=1)
    if not (rows := [row for row in rows if has_value[row]]):
        raise InputError(f"No selected row of {table.name} has a value of {track}. Check the table.")
    groups = _group_rows(table, rows, by, group, settings.pool_stress, MAX_CONTOUR_COUNT)
    panels = {
        name: {label: values[indices] for label, indices in rows_by_label.items()}
        for name, rows_by_label in groups.items()
    }
    width, height = _compute_figure_size(len(panels), (4.6, 3.6), (2.4, 2.4))
    with create_figure(target, settings.width or width + 1.3, settings.height or height, title) as figure:
        y_label = ylabel or format_axis_label(track)
        draw_contours(figure, np.array(list(point_columns)), panels, settings.confidence / 100, y_label, group)
    logger.info(f"Drew the mean of {track} over {len(rows)} tokens.")


def plot_curves(
    source: PathOrStdio,
    target: PathOrStdio,
    settings: PlotSettings,
    *,
    columns: str | None = None,
    ylabel: str | None = None,
    title: str = "",
) -> None:
    """A line for each column of a table, or for those that match `columns`, against its first column."""
    table = read_untyped_table(source)
    named_indices = [index for index, name in enumerate(table.names) if index and name]
    if not (indices := named_indices if columns is None else match_columns(table.names, columns, table.name)):
        raise InputError(f"{table.name} has one column. Give a table of x and a column for each curve.")
    curves = dict(zip([table.names[index] for index in indices], table.parse_numbers(*indices).T, strict=True))
    x_cells = table.get_text(0)
    if all(map(is_number, x_cells[:-1])):
        check_summary_rows(x_cells[1:][-1:], table.name)
    is_numeric = all(map(is_number, x_cells)) and np.isfinite(table.parse_numbers(0)).all()
    axis_labels = table.names[0], ylabel or (table.names[indices[0]] if len(indices) == 1 else "")
    width = settings.width or (7 if len(indices) > MAX_INSET_LEGEND_COUNT else 5.5)
    with create_figure(target, width, settings.height or 3.8, title) as figure:
        draw_curves(figure, table.parse_numbers(0)[:, 0] if is_numeric else x_cells, curves, axis_labels)


def _group_rows(
    table: UntypedTable, rows: Sequence[int], by: str | None, group: str | None, pool_stress: bool, max_label_count: int
) -> dict[str, dict[str, list[int]]]:
    """Panel title -> label -> row indices, with sorted keys."""
    labels = plot_table.read_text_column(table, group) if group else plot_table.read_labels(table)
    if pool_stress:
        labels = [split_stress(label)[0] for label in labels]
    titles = plot_table.read_text_column(table, by) if by else [""] * len(labels)
    groups: dict[str, dict[str, list[int]]] = {}
    for row in sorted(rows, key=lambda row: (titles[row], labels[row])):
        groups.setdefault(titles[row], {}).setdefault(labels[row], []).append(row)
    if len(groups) > MAX_PANEL_COUNT or len({labels[row] for row in rows}) > max_label_count:
        raise InputError(
            f"{table.name} gives {len(groups)} panels and {len({labels[row] for row in rows})} labels; the limits are "
            f"{MAX_PANEL_COUNT} and {max_label_count}. Select fewer with --only."
        )
    return groups


def _compute_figure_size(
    panel_count: int, single_size: tuple[float, float], panel_size: tuple[float, float]
) -> tuple[float, float]:
    row_count, column_count = compute_grid_shape(panel_count)
    return single_size if panel_count == 1 else (0.6 + panel_size[0] * column_count, 0.4 + panel_size[1] * row_count)


def _find_formant_columns(table: UntypedTable, columns: str | None) -> list[int]:
    """The indices of `columns`, or else of F1 and F2, preferring normalized values and the midpoint."""
    if columns is not None:
        if len(indices := match_columns(table.names, columns, table.name)) != 2:
            raise SettingError(f"--columns {columns!r} must match two columns of the table, such as 'F1_50,F2_50'.")
        return indices
    names = [name.casefold() for name in table.names]
    suffixes = "_50", "_median", "_mean", "", *(name[2:] for name in names if name.startswith("f1"))
    for prefix in plot_table.SCALE_UNITS:
        for pair in ([f"{prefix}f1{suffix}", f"{prefix}f2{suffix}"] for suffix in suffixes):
            if set(pair) <= set(names):
                return [names.index(name) for name in pair]
    raise InputError(
        f"{table.name} has no F1 and F2 among {format_truncated_list(table.names, 20)}. Name them with --columns."
    )


def _read_trajectories(table: UntypedTable, x_name: str, y_name: str) -> Floats:
    """[rows, points, 2] of the tracks that the columns `x_name` and `y_name` belong to."""
    x_columns, y_columns = (require_point_columns(table, name.rpartition("_")[0]) for name in (x_name, y_name))
    if list(x_columns) != list(y_columns):
        raise InputError(f"{table.name} has {x_name} and {y_name} at different points. Measure them together.")
    return np.stack([table.parse_numbers(*columns.values()) for columns in (x_columns, y_columns)], axis=2)
