"""Frames as a table with one row per frame: key, time and values."""

import logging
import math
import re
import tempfile
from collections.abc import Iterator, Sequence
from dataclasses import replace
from itertools import chain
from typing import IO, NamedTuple

import numpy as np

from speechtools.arrays import Floats, Integers, Mask
from speechtools.errors import InputError, format_truncated_list
from speechtools.features import Column, Grid, Stream
from speechtools.io.interchange.feature_table import KEY_FIELD, check_summary_rows, find_key_column, read_feature_blocks
from speechtools.io.interchange.matrix import ImportedMatrix
from speechtools.io.tables.cells import UntypedTable, is_number
from speechtools.io.tables.parser import Field, find_columns
from speechtools.io.tables.report import escape_cell

CENTER_FIELD = Field("time t times timestamp timestamps seconds secs sec ms msec milliseconds")
# openSMILE gives the start of a frame's window, and its Python package the end too.
START_FIELD, END_FIELD = Field("frametime start starttime"), Field("end endtime")
INDEX_FIELD = Field("frameindex frame")
TIME_UNIT = re.compile(r"(?<=\w)[\W_]+(in[\W_])?(s|secs?|seconds|ms|msec)\W*$", re.IGNORECASE)
MILLISECONDS = re.compile(r"(?<![a-z])(ms|msec|milliseconds)\W*$", re.IGNORECASE)
TIMEDELTA = re.compile(r"(\d+) days(?: (\d\d):(\d\d):(\d\d(?:\.\d+)?))?")
MIN_FRAME_STEP_S, MAX_FRAME_STEP_S = 0.0005, 0.05
BLOCK_ROWS = 4096


class ColumnRoles(NamedTuple):
    """Column indexes. `order` sorts the rows of an utterance: it is `time`, or else a column of frame indexes."""

    key: int | None
    time: int | None
    order: int | None
    values: list[int]
    has_start_times: bool = False


def write_frame_table(features: Stream, file: IO[bytes], separator: str) -> None:
    """Write each value with the fewest digits that restore it exactly, and NaN as NA."""
    names = "key", "time", *features.header.names
    file.write((separator.join(escape_cell(name, separator) for name in names) + "\n").encode())
    for key, _, frames, frame_index in features.utterances:
        key_cell, times = escape_cell(key, separator).encode(), features.header.grid.compute_times(frame_index)
        for start in range(0, len(frames), BLOCK_ROWS):
            block = frames[start : start + BLOCK_ROWS]
            cells = np.where(np.isnan(block), b"NA", block.astype("S20")).tolist()
            rows = zip(times[start : start + BLOCK_ROWS].tolist(), cells, strict=True)
            file.writelines(separator.encode().join([key_cell, b"%.13g" % time, *row]) + b"\n" for time, row in rows)


def read_frame_table(path: str, name: str, file_key: str, names: Sequence[str] = ()) -> Iterator[ImportedMatrix]:
    """Yield the utterances of a table whose rows come in any order. With no key column, it is the one `file_key`.

    `names`, from --names, stands in for a missing header if it includes a time column.
    """
    blocks = read_feature_blocks(path, name, (KEY_FIELD, CENTER_FIELD, START_FIELD, INDEX_FIELD))
    head = next(blocks)
    if not head.names and len(names) == head.dialect.width and any(map(is_time_column, names)):
        head = replace(head, names=list(names))
    roles = _assign_roles(head)
    key_codes: dict[str, int] = {}
    code_parts, time_parts = [], []
    with tempfile.TemporaryFile() as spool:
        for block in chain([head], blocks):
            keys = [file_key] * len(block.lines) if roles.key is None else block.get_text(roles.key)
            if "" in keys:
                raise block.dialect.make_error(block.lines[keys.index("")], "the key is empty. Fill it in.")
            code_parts.append(np.array([key_codes.setdefault(key, len(key_codes)) for key in keys], np.int32))
            time_parts.append(np.zeros(len(keys)) if roles.order is None else _parse_times(block, roles.order))
            with np.errstate(over="ignore"):
                spool.write(block.parse_numbers(*roles.values).astype(np.float32).tobytes())
        spool.flush()
        codes, times = np.concatenate(code_parts), np.concatenate(time_parts)
        frames = np.memmap(spool, np.float32, "r", shape=(len(codes), len(roles.values)))
        order = np.lexsort((times, codes))
        is_same_key = np.diff(codes[order]) == 0
        rows_by_key = dict(zip(key_codes, np.split(order, np.flatnonzero(~is_same_key) + 1), strict=True))
        if roles.key is not None:
            single_rows = {key: rows[0] for key, rows in rows_by_key.items() if len(rows) == 1}
            earliest = -1 if roles.time is None else times.min()
            check_summary_rows((key for key, row in single_rows.items() if times[row] != earliest), name)
        if roles.order != roles.time and (np.diff(times[order])[is_same_key] != 1).any():
            raise InputError(f"The frame indexes of {name} skip or repeat. Add a column `time`, in seconds.")
        if roles.key is roles.order is None:
            for line in (line for line in head.dialect.empty_lines if head.lines[0] < line < block.lines[-1]):
                raise head.dialect.make_error(line, "this may be a frame or a gap. Write NA in it, or delete it.")
        if roles.time is None and not names:
            _check_unnamed_times(head, roles.values, frames, max(rows_by_key.values(), key=len))
        grid = None if roles.time is None else fit_grid(times[order], is_same_key)
        if grid and roles.has_start_times:
            times, usual_grid = times + Grid().first, Grid(grid.step)
            grid = usual_grid if is_on_grid(usual_grid, times) else fit_grid(times[order], is_same_key)
        columns = tuple(Column(head.names[i]) for i in roles.values) if head.names else None
        is_opensmile = roles.key is not None and head.names[roles.key :][:1] == ["name"]
        for key, rows in rows_by_key.items():
            if is_opensmile:  # It puts names in single quotes, and writes 'unknown' by default.
                key = file_key if key == "'unknown'" else re.sub(r"^'(.+)'$", r"\1", key)
            yield ImportedMatrix(key, np.asarray(frames[rows]), columns, grid, times[rows] if grid else None)


def is_time_column(name: str) -> bool:
    return bool(CENTER_FIELD.rank_header(TIME_UNIT.sub("", name)))


def fit_grid(times: Floats, is_same_key: Mask) -> Grid:
    """Return the default grid if `times` lie on it, else their own. `is_same_key` marks neighbors in an utterance."""
    gaps = np.diff(times)[is_same_key & (np.diff(times) > 1e-6)]
    gaps = gaps[gaps < 1.5 * gaps.min()] if len(gaps) else np.array([Grid().step])
    step = float(gaps.mean())
    is_exact = np.ptp(gaps) < 1e-7 and abs(step - round(step, 4)) > 1e-5  # Such as Praat's 6.25 ms.
    steps = [round(step, digits) or step for digits in ((12,) if is_exact else (4, 12))]
    grids = [grid for s in steps for grid in (Grid(s), Grid(s, round(float(times.min() + 1e-9) % s - 1e-9, 8) + 0.0))]
    if step > Grid().step:  # The rows may be a selection of frames on the default grid.
        grids.insert(0 if step > 0.1 else len(grids), Grid())
    return next((grid for grid in grids if is_on_grid(grid, times)), grids[-1])


def is_on_grid(grid: Grid, times: Floats) -> bool:
    """Whether `times` are frame centers of `grid`, allowing for rounding to milliseconds."""
    positions = (times - grid.first) / grid.step
    return bool((np.abs(positions - np.rint(positions).clip(0)) <= min(0.00051 / grid.step, 0.2)).all())


def _assign_roles(table: UntypedTable) -> ColumnRoles:
    key, names = find_key_column(table), table.names
    if not names:
        if not (values := [i for i in range(table.dialect.width) if i != key and _has_cells(table, i)]):
            raise InputError(f"{table.name} has no columns of values. Give a table of key, time and features.")
        return ColumnRoles(key, None, None, values)
    fields = CENTER_FIELD, START_FIELD, END_FIELD, INDEX_FIELD
    # A feature named time_s must not tie with the column `time`.
    center, start, end, index = find_columns(
        names if "time" in names else [TIME_UNIT.sub("", name) for name in names], fields, table.name
    )
    time = start if center is None else center
    if time is not None and MILLISECONDS.search(names[time]):
        raise InputError(f"The column {names[time]!r} of {table.name} is in milliseconds. Give the times in seconds.")
    values = [i for i, name in enumerate(names) if name and i not in (key, time, end, index)]
    # An unnamed first column holds the row numbers of R or pandas.
    if unnamed := [i + 1 for i in range(1, len(names)) if not names[i] and _has_cells(table, i)]:
        raise InputError(f"Column {unnamed[0]} of {table.name} has values but no name. Name it or remove it.")
    text_columns = [names[i] for i in values if _is_text_column(table, i)]
    if text_columns and key is None:
        raise InputError(
            f"The column {text_columns[0]!r} of {table.name} holds text. Name it `key` if it identifies the "
            "utterances, or remove it."
        )
    if text_columns:
        message = f"Ignoring the text columns {format_truncated_list(text_columns)} of {table.name}."
        logging.getLogger("speechtools").warning(message)
    if not (values := [i for i in values if names[i] not in text_columns]):
        raise InputError(f"{table.name} has no columns of values. Give a table of key, time and features.")
    return ColumnRoles(key, time, index if time is None else time, values, center is None)


def _has_cells(table: UntypedTable, column: int) -> bool:
    return any(table.get_text(column))


def _is_text_column(table: UntypedTable, column: int) -> bool:
    """Whether a column starts with words and no numbers. One with both is damaged, and fails when it is parsed."""
    cells = set(replace(table, starts=table.starts[:1000], ends=table.ends[:1000]).get_text(column))
    return not all(map(is_number, cells)) and not any(re.match(r"[-+.]*\d", c) for c in table.get_text(column))


def _check_unnamed_times(table: UntypedTable, columns: list[int], frames: Floats, rows: Integers) -> None:
    """Refuse a column that rises like frame times in the utterance `rows`: evenly or, if it is the first, at all."""
    steps = np.diff(frames[rows[:1000]], axis=0)
    if len(steps) < 2:
        return
    with np.errstate(invalid="ignore"):
        median_step, is_even = np.median(steps, axis=0), np.ptp(steps, axis=0) <= 0.0011
    is_even[0] |= len(steps) >= 10
    is_time = is_even & (steps > 0).all(axis=0) & (median_step >= MIN_FRAME_STEP_S) & (median_step <= MAX_FRAME_STEP_S)
    for column in np.array(columns)[is_time].tolist():
        raise InputError(
            f"Column {repr(table.names[column]) if table.names else column + 1} of {table.name} rises like frame "
            "times. If it holds seconds, name it `time` in a header; if it is a feature, give --names."
        )


def _parse_times(table: UntypedTable, column: int) -> Floats:
    """Parse seconds, or pandas' `0 days 00:00:01.5`."""
    if b"days" in table.data[table.starts[0, column] : table.ends[0, column]]:
        matches = map(TIMEDELTA.fullmatch, table.get_text(column))
        parts = np.array([match.groups("0") if match else ["nan"] * 4 for match in matches], np.float64)
        times: Floats = (parts * (86400, 3600, 60, 1)).sum(axis=1)
    else:
        times = table.parse_numbers(column)[:, 0]
    for row in np.flatnonzero(~((times >= 0) & (times < math.inf))):
        raise table.dialect.make_error(table.lines[row], f"the time is {table.get_text(column)[row]!r}. Give seconds.")
    return times
