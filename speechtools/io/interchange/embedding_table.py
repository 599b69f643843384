"""Embeddings as a table with one row per key."""

import logging
import re
from collections.abc import Iterator
from itertools import chain

import numpy as np

from speechtools.errors import InputError, format_truncated_list
from speechtools.features import SPEECH_DURATION, Column
from speechtools.io.interchange.feature_table import KEY_FIELD, check_summary_rows, find_key_column, read_feature_blocks
from speechtools.io.interchange.matrix import ImportedMatrix
from speechtools.io.tables.cells import UntypedTable

NUMBERED_NAME = re.compile(r"(\D*)(\d+)\D*")


def read_embedding_table(path: str, name: str, file_key: str) -> Iterator[ImportedMatrix]:
    """Yield a matrix of one row for each key. A file with no keys is yielded whole, under `file_key`."""
    blocks = read_feature_blocks(path, name, [KEY_FIELD])
    head = next(blocks)
    key_column = find_key_column(head)
    if key_column is None and len(head.lines) > 1 and head.dialect.width > 1 and not any(head.names[:1]):
        cells = head.get_text(0)  # Integers are keys, unless they are the row numbers of pandas or R.
        is_row_number = bool(head.names) and cells[:2] in (["0", "1"], ["1", "2"])
        key_column = 0 if all(map(str.isdecimal, cells)) and not is_row_number else None
    indexes = _find_vector_columns(head, key_column)
    columns = None
    if SPEECH_DURATION in head.names:
        indexes.append(head.names.index(SPEECH_DURATION))
        columns = tuple(Column(head.names[i]) for i in indexes)
    if key_column is None:
        yield ImportedMatrix(
            file_key, np.concatenate([b.parse_numbers(*indexes) for b in chain([head], blocks)]), columns
        )
        return
    for block in chain([head], blocks):
        keys = block.get_text(key_column)
        check_summary_rows(keys, name)
        for key, vector in zip(keys, block.parse_numbers(*indexes), strict=True):
            yield ImportedMatrix(key, vector[None], columns)


def _find_vector_columns(table: UntypedTable, key_column: int | None) -> list[int]:
    """Return the largest family of numbered columns, such as x0, x1 and x2, in numeric order, or else all columns."""
    names = dict(enumerate(table.names or map(str, range(table.dialect.width))))
    names = {i: name for i, name in names.items() if i != key_column and name not in ("", "time", SPEECH_DURATION)}
    families: dict[str, list[tuple[int, int]]] = {}
    for index, name in names.items():
        if (match := NUMBERED_NAME.fullmatch(name)) and (table.names or any(table.get_text(index))):
            families.setdefault(match[1], []).append((int(match[2]), index))
    largest = max([[], *families.values()], key=len)
    family = [index for _, index in sorted(largest)]
    if not (indexes := family if 2 * len(family) > len(names) or not table.names else list(names)):
        raise InputError(f"{table.name} has no columns of values. Give a key and a vector in each row.")
    if ignored := [name for index, name in names.items() if table.names and index not in indexes]:
        message = f"Ignoring the columns {format_truncated_list(ignored)} of {table.name}, which are not numbered."
        logging.getLogger("speechtools").warning(message)
    return indexes
