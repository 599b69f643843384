"""What tables of frames and of embeddings share: an optional header, a key column, and openSMILE's ARFF syntax."""

import re
from collections.abc import Iterable, Iterator
from functools import partial
from itertools import chain

from speechtools.errors import InputError
from speechtools.io.tables.cells import UntypedTable, is_number, read_chunks
from speechtools.io.tables.kaldi_lists import KEY_NAMES
from speechtools.io.tables.parser import Field, Layout, find_columns, parse_untyped_blocks

KEY_FIELD = Field(f"{KEY_NAMES} name")
SUMMARY_KEY = re.compile(r"((grand|sub) ?)?(totals?|sum|mean|average|median|summe|gesamt)\W*", re.IGNORECASE)
FRACTION = re.compile(r"-?\d*[.,]\d+(e[-+]?\d+)?", re.IGNORECASE)


def read_feature_blocks(path: str, name: str, fields: Layout) -> Iterator[UntypedTable]:
    """Return at least one block of rows. `fields` are the columns whose names mark a header."""
    chunks = read_chunks(path)
    head = next(chunks, "\n")
    if re.match(r"(\s|%.*\n)*@relation\s", head, re.IGNORECASE):
        head, chunks = _convert_arff_header(head, name), map(_convert_arff_rows, chunks)
    blocks = parse_untyped_blocks(chain([head], chunks), name, partial(_is_header, fields=fields, head=head, name=name))
    first = next(blocks)
    if not first.names and first.dialect.width > 1 and (first.starts[0, 1:] == first.ends[0, 1:]).all():
        raise first.dialect.make_error(first.lines[0], "this may be a title or a row. Delete it, or add a header.")
    return chain([first], blocks)


def find_key_column(table: UntypedTable) -> int | None:
    """Return the column that is named as the key, or else an unnamed first column of identifiers."""
    (column,) = find_columns(table.names, [KEY_FIELD], table.name)
    if column is not None or table.dialect.width == 1 or any(table.names[:1]):
        return column
    cells = set(table.get_text(0))
    has_identifiers = any(not is_number(cell) or re.fullmatch(r"0\d+", cell) for cell in cells)
    return 0 if has_identifiers and not any(map(FRACTION.fullmatch, cells)) else None


def check_summary_rows(keys: Iterable[str], name: str) -> None:
    """Refuse a spreadsheet's row of totals among `keys`, each of which has a single row."""
    for key in filter(SUMMARY_KEY.fullmatch, keys):
        raise InputError(f"The row {key!r} of {name} looks like a summary of the others. Delete it or change its key.")


def _is_header(cells: list[str], fields: Layout, head: str, name: str) -> bool:
    """Whether the first row holds names. `head` is the start of the file."""
    is_named = not cells[0] or any(field.rank_header(cells[0]) for field in fields)
    numbered = cells[is_named:]
    if not numbered or numbered != list(map(str, range(len(numbered)))):  # pandas numbers an array's columns from 0.
        filled = [cell for cell in cells[1:] or cells if cell]
        return not any(map(is_number, filled[:1] if is_named else filled))
    if is_named or "." not in head or len(cells) > 2:
        return is_named or "." in head
    if len(cells) == 1 and len(re.findall(r"^ *-?\d+ *$", head, re.MULTILINE)) > 1:
        return False
    raise InputError(f"The first row of {name}, {' '.join(cells)}, may be names or values. Give a header of words.")


def _convert_arff_header(text: str, name: str) -> str:
    """Rewrite the first chunk of an ARFF file as CSV, keeping its line numbers."""
    if not (marker := re.search(r"^@data[ \t]*$", text, re.IGNORECASE | re.MULTILINE)):
        raise InputError(f"{name} is an ARFF file with no @data line. Copy it again, or save it as CSV.")
    declarations, rows = text[: marker.start()], _convert_arff_rows(text[marker.end() :])
    attributes = re.findall(r"^@attribute\s+('[^']*'|\S+)", declarations, re.IGNORECASE | re.MULTILINE)
    names = [attribute.strip("'") for attribute in attributes]
    if names[-1:] == ["class"] and not re.search(r"[^,\s] *$", rows, re.MULTILINE):
        names[-1] = ""  # openSMILE appends an unlabeled class.
    return "\n" * declarations.count("\n") + ",".join(names) + rows


def _convert_arff_rows(text: str) -> str:
    """Remove comments, and empty the cells that hold `?`, ARFF's missing value."""
    return re.sub(r"^%.*|(?<=,) *\? *(?=,|$)", "", text, flags=re.MULTILINE)
