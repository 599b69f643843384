"""Text output: rows as CSV if the output's name ends in `.csv` and else tab-separated, or JSON."""

import codecs
import json
import math
import os
import re
from collections.abc import Iterable, Mapping, Sequence
from itertools import chain
from typing import Any

import numpy as np

from speechtools.arrays import Floats
from speechtools.io.filesystem.atomic_file import PathOrStdio, open_atomic_output
from speechtools.io.tables.cells import FORMULA
from speechtools.io.tables.parser import CategoricalColumn

# The last two alternatives would be read back as a comment and as a quoted cell.
NEEDS_QUOTES = {",": re.compile(r'[,"\r\n]|^# '), "\t": re.compile(r'[\t\r\n]|^# |^".*"$')}
BLOCK_ROWS = 1 << 12


class FormattedNumber(str):
    """A number that the caller has formatted. Its minus sign is not escaped in CSV, as that of text is."""


def choose_separator(target: PathOrStdio) -> str:
    return "," if os.fspath(target).lower().endswith(".csv") else "\t"


def escape_cell(text: str, separator: str) -> str:
    """Quote `text` if needed. In CSV, an apostrophe keeps a spreadsheet from evaluating it as a formula."""
    if separator == "," and FORMULA.match(text):
        text = f"'{text}"
    return '"' + text.replace('"', '""') + '"' if NEEDS_QUOTES[separator].search(text) else text


def write_rows(
    rows: Iterable[Sequence[object]], target: PathOrStdio = "-", *, digits: int = 6, csv: bool = False
) -> None:
    """Write floats with `digits` significant digits, and None and NaN as NA. `csv` forces CSV for any `target`."""
    separator = "," if csv else choose_separator(target)

    def format_cell(value: object) -> str:
        if value is None or value != value:
            return "NA"
        if isinstance(value, float):
            return f"{value:.{digits}g}"
        return (
            str(value) if isinstance(value, FormattedNumber | int | np.number) else escape_cell(str(value), separator)
        )

    lines = [separator.join(map(format_cell, row)) + "\n" for row in rows]
    with open_atomic_output(target) as file:
        file.write(_get_byte_order_mark(lines, separator))
        file.writelines(map(str.encode, lines))


def write_columns(
    columns: Sequence[CategoricalColumn | Floats],
    target: PathOrStdio,
    *,
    digits: int = 6,
    header: Sequence[str] = (),
    csv: bool = False,
) -> None:
    """Write what `write_rows` would for `header` and `columns`, with one format operation per block of rows."""
    separator = "," if csv else choose_separator(target)
    texts = {i: column for i, column in enumerate(columns) if isinstance(column, CategoricalColumn)}
    endings = [separator.encode()] * (len(columns) - 1) + [b"\n"]
    # Each block is formatted from a template that holds its text cells, so only the numbers are arguments.
    templates = [
        [escape_cell(value, separator).replace("%", "%%").encode() + end for value in texts[i].values]
        if i in texts
        else [b"%%.%dg%b" % (digits, end), b"NA" + end]
        for i, end in enumerate(endings)
    ]
    vocabulary = np.array(list(chain(*templates)), object)
    offsets = np.cumsum([0, *map(len, templates[:-1])])
    arrays: list[Any] = [column.codes if isinstance(column, CategoricalColumn) else column for column in columns]
    with open_atomic_output(target) as file:
        file.write(_get_byte_order_mark(chain(header, *(column.values for column in texts.values())), separator))
        file.writelines(escape_cell(name, separator).encode() + end for name, end in zip(header, endings, strict=False))
        for start in range(0, len(arrays[0]), BLOCK_ROWS):
            parts = [array[start : start + BLOCK_ROWS] for array in arrays]
            codes = np.stack([part if i in texts else np.isnan(part) for i, part in enumerate(parts)], axis=1)
            numbers = np.array([part for i, part in enumerate(parts) if i not in texts]).T
            template = b"".join(vocabulary.take((codes + offsets).ravel()).tolist())
            file.write(template % tuple(numbers[~np.isnan(numbers)].tolist()))


def write_json(report: Any, target: PathOrStdio = "-") -> None:
    """Write strict JSON, in which a non-finite number is null."""
    with open_atomic_output(target) as file:
        file.write(json.dumps(_replace_non_finite(report), indent=2, ensure_ascii=False).encode() + b"\n")


def _get_byte_order_mark(texts: Iterable[str], separator: str) -> bytes:
    """Excel reads CSV as UTF-8 only after this mark."""
    return codecs.BOM_UTF8 if separator == "," and not all(map(str.isascii, texts)) else b""


def _replace_non_finite(value: Any) -> Any:
    if isinstance(value, Mapping):
        return {key: _replace_non_finite(item) for key, item in value.items()}
    if isinstance(value, list | tuple):
        return [_replace_non_finite(item) for item in value]
    return None if isinstance(value, float) and not math.isfinite(value) else value
