"""The reader of text tables: every line is a row, provably not a row, or an error. docs/inputs.md has the rules."""

import re
from collections import Counter
from collections.abc import Callable, Container, Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from itertools import chain, islice, product
from typing import Any, NamedTuple

import numpy as np

from speechtools.arrays import Integers
from speechtools.errors import InputError, format_truncated_list
from speechtools.io.filesystem.atomic_file import PathOrStdio
from speechtools.io.filesystem.readers import get_display_name
from speechtools.io.tables import cells as lexer
from speechtools.io.tables.cells import Dialect, UntypedTable, decode_cell, is_number, split_line
from speechtools.keys import find_duplicates, resolve_key

SEPARATORS = "\t", ";", ",", " "
SAMPLE_LINES, MAX_TITLE_LINES = 200, 10


@dataclass(frozen=True)
class Field:
    """A column of text, of `number`s, or of `choices` (lower case), which are read as the integers that they map to.

    `names` holds the column's name and then its synonyms. A `rest` field takes the rest of a space-separated line.
    `known` holds the values that the caller expects, which tell a row from a header or title.
    """

    names: str
    number: bool = False
    choices: Mapping[str, int] = field(default_factory=dict)
    rest: bool = False
    known: Container[str] | None = None

    @property
    def name(self) -> str:
        return self.names.split()[0]

    def with_known(self, values: Container[str] | None) -> Field:
        return replace(self, known=values)

    def rank_header(self, cell: str) -> int:
        """Return 3 for the exact name, 2 for the name with a suffix (`speaker_id`), 1 for a synonym, and else 0."""
        word = re.sub(r"\(.*\)|\[.*\]|[\W_]", "", cell.casefold())
        stems = {word, word.removesuffix("id"), word.removesuffix("name")}
        return (word == self.name) + (self.name in stems) + (not stems.isdisjoint(self.names.split()))

    def accepts_cell(self, cell: str) -> bool:
        return cell.casefold() in self.choices if self.choices else is_number(cell) if self.number else bool(cell)

    def is_known(self, cell: str) -> bool:
        return self.known is not None and resolve_key(cell, self.known) in self.known


type Layout = Sequence[Field]


class CategoricalColumn(NamedTuple):
    """A text column with each distinct value stored once: row i is `values[codes[i]]`."""

    codes: Integers
    values: list[str]

    def tolist(self) -> list[str]:
        return [self.values[code] for code in self.codes.tolist()]


@dataclass(frozen=True)
class Table:
    """Columns by field name, and the line number of each row."""

    name: str
    lines: Integers
    text: dict[str, CategoricalColumn] = field(default_factory=dict)
    numbers: dict[str, np.ndarray] = field(default_factory=dict)

    def make_error(self, row: int, problem: str) -> InputError:
        return InputError(f"{self.name}, line {self.lines[row]}: {problem}")


def read_table(source: PathOrStdio, *layouts: Layout) -> Table:
    """Read a table with one of `layouts`: the longest that a header names, or else the first that most rows fit."""
    name, (sample, chunks) = get_display_name(source), _sample_lines(lexer.read_chunks(source))
    separator, layout, columns, width, first_line = _detect_layout(sample, layouts, name)
    min_width, max_splits = width if separator == " " else max(columns) + 1, width - 1 if layout[-1].rest else -1
    key = layout[columns.index(0)] if 0 in columns else Field("unused")
    is_csv = separator in ",;" or name.lower().endswith(".csv")
    dialect = Dialect(name, separator, is_csv, width, min_width, first_line, key.is_known, max_splits)
    fields = [(column, index, lexer.Vocabulary()) for column, index in zip(layout, columns, strict=True)]
    blocks = [
        [block.lines, *(block.parse_numbers(i)[:, 0] if f.number else v.encode_column(block, i) for f, i, v in fields)]
        for block in dialect.split_rows(chunks, [])
    ]
    arrays = map(np.concatenate, zip(*blocks, strict=True))
    table = Table(name, next(arrays))
    for (column, _, vocabulary), values in zip(fields, arrays, strict=True):
        _add_column(table, column, values, [cell.decode() for cell in vocabulary.codes], is_csv)
    return table


def read_untyped_table(source: PathOrStdio) -> UntypedTable:
    """Read all of a table that has a header."""
    (table,) = parse_untyped_blocks(lexer.read_chunks(source, -1), get_display_name(source), lambda cells: True)
    return table


def parse_untyped_blocks(chunks: Iterator[str], name: str, is_header: Callable[..., bool]) -> Iterator[UntypedTable]:
    """Yield at least one block of rows. The first line of full width `is_header`, below any title, or is a row."""
    sample, chunks = _sample_lines(chunks)
    separator, width = _detect_separator(list(sample.values()))
    names, first_line = list[str](), 1
    for number, line in sample.items():
        cells = [decode_cell(cell, separator in ",;") for cell in split_line(line.removeprefix("#"), separator)]
        if len(cells) >= width and min(2, width) <= sum(map(bool, cells)) <= width:
            names, first_line = (cells[:width], number + 1) if is_header(cells[:width]) else ([], 1)
            if names or not line.startswith("# "):
                break
    if duplicates := find_duplicates(filter(None, names)):
        raise InputError(f"{name} has several columns named {format_truncated_list(duplicates)}. Rename them.")

    def refuse_commented_row(key: str) -> bool:
        if separator != " " and width > 1 and re.match(r"# (?! *-?\d*[.,]\d)", key):
            raise InputError(f"{name}: {key!r} may start a comment or a row. Delete the line or quote its key.")
        return False

    dialect = Dialect(name, separator, separator in ",;", width, width, first_line, refuse_commented_row)
    if not (head := next(blocks := (b for b in dialect.split_rows(chunks, names) if len(b.lines)), None)):
        raise InputError(f"{name} has no rows of data. Give a table with a header and rows below it.")
    yield from chain([head], blocks)


def find_columns(header: Sequence[str], fields: Layout, name: str) -> list[int | None]:
    """Return each field's index in `header`, or None. The exact name beats a synonym, and a tie is an error."""
    ranks = np.array([[column.rank_header(cell) for cell in header] + [0] for column in fields])
    columns: list[int | None] = [None] * len(fields)
    for i in np.lexsort(((ranks > 0).sum(axis=1), -ranks.max(axis=1))):  # The best or only match is assigned first.
        if len(best := np.flatnonzero(ranks[i] == max(1, ranks[i].max())).tolist()) > 1:
            candidates = format_truncated_list(header[index] for index in best)
            raise InputError(f"{name}: each of {candidates} could be the {fields[i].name}. Give one that exact name.")
        columns[i], ranks[:, best] = best[0] if best else None, 0
    return columns


def _sample_lines(chunks: Iterator[str]) -> tuple[dict[int, str], Iterator[str]]:
    """Return the first non-blank lines by line number, and all the chunks."""
    head = next(chunks, "\n")
    lines = enumerate((match[1] for match in re.finditer("(.*)\n", head)), 1)
    return dict(islice((item for item in lines if item[1].strip(lexer.BLANKS)), SAMPLE_LINES)), chain([head], chunks)


def _split_trimmed(line: str, separator: str, layout: Layout) -> list[str]:
    line = re.sub(f'(?<![ {separator}]) *({separator} *("")?)++$', "", line)
    return list(map(decode_cell, split_line(line, separator, len(layout) - 1 if layout[-1].rest else -1)))


def _is_valid_row(cells: list[str], layout: Layout) -> bool:
    return len(cells) == len(layout) and all(map(Field.accepts_cell, layout, cells, strict=True))


def _detect_layout(sample: dict[int, str], layouts: Sequence[Layout], name: str) -> tuple[str, Layout, Any, int, int]:
    """Return the separator, the layout, the column of each of its fields, the width and the first line of data."""
    numbers = [number for number, line in sample.items() if not line.lstrip().startswith("# ")]
    lines, gaps = [sample[number] for number in numbers], [*np.diff(numbers).tolist(), 1, 1]
    has_commands = layouts[0][-1].rest and any(line.rstrip().endswith("|") for line in lines)  # They may hold commas.
    separators = ("\t", " ") if has_commands else SEPARATORS

    def score_candidate(candidate: tuple[str, Layout]) -> tuple[int, int]:
        rows = [cells for line in lines if _is_valid_row(cells := _split_trimmed(line, *candidate), candidate[1])]
        return len(rows), sum(sum(map(Field.is_known, candidate[1], cells, strict=True)) for cells in rows)

    separator, layout = max(product(separators, layouts), key=score_candidate)
    rows = [_split_trimmed(line, separator, layout) for line in lines]
    is_valid = [_is_valid_row(cells, layout) for cells in rows]
    for i, line in enumerate(lines[:MAX_TITLE_LINES]):
        if is_valid[i] and _is_data(rows[i], rows[i + 1 :], layout):
            break
        for delimiter, named in product((separator, *separators), sorted(layouts, key=len, reverse=True)):
            header = _split_trimmed(line, delimiter, named)
            if (
                all(any(map(column.rank_header, header)) for column in named)
                and (delimiter != " " or len(header) == len(_split_trimmed(lines[-1], " ", named)))
                and (gaps[i - 1] > gaps[i] or not any(is_valid[:i]))  # Only a blank line makes a valid row a title.
                and None not in (columns := find_columns(header, named, f"{name}, line {numbers[i]}"))
            ):
                return delimiter, named, columns, len(header), numbers[i] + 1
    first = is_valid.index(True) if True in is_valid[:MAX_TITLE_LINES] else 0
    values = {cell for cells in rows[first:] for cell, f in zip(cells, layout, strict=False) if not f.number}
    if first and all(_is_title(x, separator, layout, values, gaps[first - 1] > gaps[first]) for x in lines[:first]):
        return separator, layout, range(len(layout)), len(layout), numbers[first]
    if len(lines) > 1 and not is_valid[0] and re.fullmatch(r"\D*[^\W\d]\D*[\t;,]\D+", lines[0]):
        problem = f"is neither a row of {', '.join(column.name for column in layouts[0])} nor a header of those names"
        raise InputError(f"{name}, line {numbers[0]}: {lines[0][:60]!r} {problem}. Correct or remove it.")
    return separator, layout, range(len(layout)), len(layout), 1


def _is_data(cells: list[str], later_rows: list[list[str]], layout: Layout) -> bool:
    """Whether a valid row is no header or title. Without `known` values, only the exact names make it a header."""
    texts = [i for i, column in enumerate(layout) if not column.number and not column.choices]
    if any(f.number for f in layout) or any(row[i : i + 1] == [cells[i]] for row in later_rows for i in texts):
        return True
    if any(column.known is not None for column in layout):
        return any(map(Field.is_known, layout, cells, strict=True))
    return not all(any(column.rank_header(cells[i]) > 1 for column in layout) for i in texts)


def _is_title(line: str, separator: str, layout: Layout, values: set[str], is_set_apart: bool) -> bool:
    """Whether a line above the first valid row is no faulty row: it shares no value and has another shape."""
    words = [decode_cell(word) for word in re.findall(r"[^\s,;]+", line)]
    if any(word in values or any(column.is_known(word) for column in layout) for word in words):
        return False
    has_typed_cell = any(f.accepts_cell(word) for f in layout if f.number or f.choices for word in words)
    is_split = separator == " " or len(_split_trimmed(line, separator, layout)) > 1
    return is_set_apart or (len(words) > len(layout) and not (is_split and has_typed_cell))


def _detect_separator(lines: list[str]) -> tuple[str, int]:
    """Return the first separator that splits most lines alike, and their number of cells."""
    text = "\n".join(line.strip() for line in lines if not line.startswith("#"))
    has_decimal_commas = re.search(r"\d,\d+ | -?\d+,\d", text) and not re.search(r"\D,|,\D|\d\.\d", text)
    for separator in SEPARATORS if lines else ():
        width = Counter(len(split_line(line, separator)) for line in reversed(lines)).most_common(1)[0][0]
        if width > 1 and not (separator == "," and has_decimal_commas):
            return separator, width
    return "\t", 1


def _add_column(table: Table, column: Field, values: np.ndarray, cells: list[str], is_csv: bool) -> None:
    """Store numbers, or codes into the raw `cells`. A known value that looks quoted or escaped is kept verbatim."""
    vocabulary: dict[str, int] = {}
    texts = (cell if (text := decode_cell(cell, is_csv)) != cell and column.is_known(cell) else text for cell in cells)
    codes = np.array([vocabulary.setdefault(text, len(vocabulary)) for text in texts], np.int32)
    if invalid := [value for value in vocabulary if not column.accepts_cell(value)]:
        remedy = f"Write one of {', '.join(islice(column.choices, 4))}" if column.choices else "Fill it in"
        row = int(np.argmax(codes[values] == vocabulary[invalid[0]]))
        raise table.make_error(row, f"the {column.name} is {invalid[0][:40]!r}. {remedy}.")
    if column.number or column.choices:
        choices = np.array([column.choices[value.casefold()] for value in vocabulary], np.int8)
        table.numbers[column.name] = values if column.number else choices[codes][values]
    else:
        table.text[column.name] = CategoricalColumn(codes[values], list(vocabulary))
