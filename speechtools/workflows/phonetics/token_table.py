"""The output table of `measure`, in wide or long format."""

from collections.abc import Sequence
from operator import attrgetter
from typing import NamedTuple

import numpy as np

from speechtools.arrays import Floats
from speechtools.errors import InputError, format_truncated_list
from speechtools.frontend.transforms.token_measures import MeasurementPoint
from speechtools.frontend.transforms.token_statistics import encode_keys
from speechtools.io.filesystem.atomic_file import PathOrStdio
from speechtools.io.tables.kaldi_lists import SPEAKER_FIELD
from speechtools.io.tables.parser import CategoricalColumn, find_columns, read_untyped_table
from speechtools.io.tables.report import write_columns, write_json
from speechtools.keys import find_duplicates
from speechtools.workflows.corpus.textgrids import Token

# Column name -> field of `Token`.
TEXT_COLUMNS = {
    "key": "key",
    "file": "recording",
    "speaker": "speaker",
    "label": "label",
    "previous": "previous",
    "next": "following",
    "word": "word",
}
SIGNIFICANT_DIGITS, TIME_DECIMALS = 6, 6

type NamedColumn = tuple[str, Sequence[str] | Floats]


class TokenTable(NamedTuple):
    """`values` is [tokens, tracks, points], with NaN where undefined. `annotations` have a cell per token."""

    tokens: list[Token]
    tracks: list[str]
    points: list[MeasurementPoint]
    values: Floats
    annotations: list[NamedColumn]

    def build_columns(self, *, long: bool = False) -> dict[str, Sequence[str] | Floats]:
        """The output's columns, with a row for each token or, if `long`, for each token and point."""
        starts, ends = np.array([(token.start, token.end) for token in self.tokens]).T
        leading: list[NamedColumn] = [
            (name, list(map(attrgetter(field), self.tokens))) for name, field in TEXT_COLUMNS.items()
        ]
        times = {"start": starts, "end": ends, "duration": ends - starts}
        leading += [
            (name, np.array([round(time, TIME_DECIMALS) for time in cells.tolist()])) for name, cells in times.items()
        ]
        values = round_significant(self.values)
        point_names = [point if isinstance(point, str) else f"{point:g}" for point in self.points]
        if long:
            fractions = np.array([np.nan if isinstance(point, str) else point / 100 for point in self.points])
            point_times = (starts[:, None] + fractions * (ends - starts)[:, None]).round(TIME_DECIMALS)
            columns = [
                *_repeat_rows(leading, len(self.points)),
                ("point", point_names * len(self.tokens)),
                ("time", point_times.ravel()),
                *((track, values[:, index].ravel()) for index, track in enumerate(self.tracks)),
                *_repeat_rows(self.annotations, len(self.points)),
            ]
        else:
            names = [f"{track}_{point}" for track in self.tracks for point in point_names]
            columns = [*leading, *zip(names, values.reshape(len(values), -1).T, strict=True), *self.annotations]
        if duplicates := find_duplicates(name for name, _ in columns):
            raise InputError(
                f"The table would have two columns named {format_truncated_list(duplicates)}. "
                "Rename the joined tier or the column of the speaker table."
            )
        return dict(columns)

    def write(self, target: PathOrStdio, *, long: bool = False, csv: bool = False, as_json: bool = False) -> None:
        columns = self.build_columns(long=long)
        if as_json:
            rows = zip(
                *(cells.tolist() if isinstance(cells, np.ndarray) else cells for cells in columns.values()), strict=True
            )
            write_json([dict(zip(columns, row, strict=True)) for row in rows], target)
        else:
            encoded = [
                cells
                if isinstance(cells, np.ndarray)
                else CategoricalColumn(encode_keys(cells), list(dict.fromkeys(cells)))
                for cells in columns.values()
            ]
            write_columns(encoded, target, digits=10, header=list(columns), csv=csv)


def _repeat_rows(columns: list[NamedColumn], count: int) -> list[NamedColumn]:
    return [
        (
            name,
            np.repeat(cells, count)
            if isinstance(cells, np.ndarray)
            else [cell for cell in cells for _ in range(count)],
        )
        for name, cells in columns
    ]


def round_significant(values: Floats) -> Floats:
    """`values` rounded to `SIGNIFICANT_DIGITS`."""
    exponents = np.floor(np.log10(np.where(np.isfinite(values) & (values != 0), np.abs(values), 1)))
    scales = 10 ** (SIGNIFICANT_DIGITS - 1 - exponents)
    return np.where(scales < 1, np.rint(values * scales) * np.rint(1 / scales), np.rint(values * scales) / scales)


def join_speaker_table(source: PathOrStdio, tokens: Sequence[Token]) -> list[NamedColumn]:
    """Each other column of a table with one row per speaker, as a cell per token."""
    table = read_untyped_table(source)
    key_index = find_columns(table.names, [SPEAKER_FIELD], table.name)[0] or 0
    speakers = table.get_text(key_index)
    if speakers[0].casefold() in ("speaker", "key"):
        raise InputError(f"{table.name}, line {table.lines[0]}: this is a second header. Remove the lines above it.")
    if duplicates := find_duplicates(speakers):
        raise InputError(
            f"{table.name} has several rows for {format_truncated_list(duplicates)}. List each speaker once."
        )
    rows = {speaker: row for row, speaker in enumerate(speakers)}
    if missing := dict.fromkeys(token.speaker for token in tokens if token.speaker not in rows):
        raise InputError(
            f"Column {table.names[key_index]!r} of {table.name} lacks the speakers {format_truncated_list(missing)}. "
            "Give a header, a column `speaker` and a row for each."
        )
    columns = {name: table.get_text(index) for index, name in enumerate(table.names) if name and index != key_index}
    token_rows = [rows[token.speaker] for token in tokens]
    return [(name, [cells[row] for row in token_rows]) for name, cells in columns.items()]
