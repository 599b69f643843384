"""Reading a table of `measure` for plotting: its labels, row selection, and columns by track and point."""

import re

import numpy as np

from speechtools.errors import InputError, format_truncated_list
from speechtools.io.interchange.feature_table import SUMMARY_KEY
from speechtools.io.tables.cells import UntypedTable
from speechtools.io.tables.parser import Field, find_columns
from speechtools.workflows.corpus.labels import match_tokens

LABEL_FIELD = Field("label vowel phone")
POINT_COLUMN = re.compile(r"(.+)_(\d+(?:\.\d+)?)")
SCALE_UNITS = {"z_": "Lobanov z", "nearey_": "Nearey", "bark_": "Bark", "st_": "semitones", "": "Hz"}
TRACK_TITLES = {
    "hnr": "HNR (dB)",
    "cpp": "CPP (dB)",
    "h1h2c": "H1*-H2* (dB)",
    "jitter": "Jitter (%)",
    "shimmer": "Shimmer (%)",
    "intensity": "Intensity (dB)",
    "cog": "Center of gravity (Hz)",
    "spread": "Spectral spread (Hz)",
}


def read_labels(table: UntypedTable) -> list[str]:
    (index,) = find_columns(table.names, [LABEL_FIELD], table.name)
    return read_text_column(table, "label") if index is None else table.get_text(index)


def read_text_column(table: UntypedTable, name: str) -> list[str]:
    return table.get_text(table.get_column_index(name))


def select_rows(table: UntypedTable, only: str | None, max_outlier: float | None = None) -> list[int]:
    """The indices of the rows that `only` selects, as in `measure`, and whose outlier score is not above the limit."""
    if {"point", "time"} <= set(table.names):
        raise InputError(f"{table.name} is in long format. Run measure without --long for plotting.")
    _check_token_rows(table)
    rows = list(range(len(table.lines)))
    if only is not None:
        labels = read_labels(table)
        keys, recordings = (
            read_text_column(table, name) if name in table.names else labels for name in ("key", "file")
        )
        rows = match_tokens(only, table.name, keys, labels, recordings)
    if max_outlier is not None:
        scores = table.parse_numbers(table.get_column_index("outlier"))[:, 0]
        rows = np.array(rows)[~(scores[rows] > max_outlier)].tolist()
    return rows


def _check_token_rows(table: UntypedTable) -> None:
    """Refuse a summary row: it starts with a word such as `Total`, or it has no label while other rows do."""
    (index,) = find_columns(table.names, [LABEL_FIELD], table.name)
    first_cells = table.get_text(0)
    labels = first_cells if index is None else table.get_text(index)
    has_labels = index is not None and any(labels)
    for line, first_cell, label in zip(table.lines.tolist(), first_cells, labels, strict=True):
        if label in ("", first_cell) and SUMMARY_KEY.fullmatch(first_cell) and first_cells.count(first_cell) == 1:
            raise table.dialect.make_error(line, f"{first_cell!r} looks like a summary of the other rows. Delete it.")
        if has_labels and not label:
            raise table.dialect.make_error(line, "the label is empty. Fill it in, or delete the row.")


def find_point_columns(table: UntypedTable) -> dict[str, dict[float, int]]:
    """Track name -> percentage -> column index, for columns such as F1_20. The percentages ascend."""
    tracks: dict[str, dict[float, int]] = {}
    for index, name in enumerate(table.names):
        if (match := POINT_COLUMN.fullmatch(name)) and float(match[2]) <= 100:
            tracks.setdefault(match[1], {})[float(match[2])] = index
    return {track: dict(sorted(points.items())) for track, points in tracks.items()}


def require_point_columns(table: UntypedTable, track: str) -> dict[float, int]:
    """Percentage -> column index of `track`, which must have been measured at two points or more."""
    tracks = find_point_columns(table)
    if len(tracks.get(track, ())) < 2:
        available = format_truncated_list([name for name, points in tracks.items() if len(points) > 1], 20)
        raise InputError(
            f"{table.name} does not have {track!r} at two or more points; it has {available or 'no such track'}. "
            "Run measure with --at 0:100:10."
        )
    return tracks[track]


def format_axis_label(column: str) -> str:
    """The quantity and unit of a track or of one of its points: `z_F1_50` gives `F1 (Lobanov z)`."""
    match = re.fullmatch(rf"({'|'.join(SCALE_UNITS)})(F\d|f0)(_([\d.]+|mean|median))?", column)
    return f"{match[2].upper()} ({SCALE_UNITS[match[1]]})" if match else TRACK_TITLES.get(column, column)
