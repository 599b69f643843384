"""Lines split into cells, and cells decoded as text or numbers, with one numpy operation per block of rows."""

import io
import re
import unicodedata
from collections.abc import Callable, Iterable, Iterator
from contextlib import suppress
from dataclasses import dataclass, field
from functools import cache

import numpy as np

from speechtools.arrays import Floats, Integers, Mask
from speechtools.errors import InputError
from speechtools.features import make_missing_column_error
from speechtools.io.filesystem.atomic_file import PathOrStdio
from speechtools.io.filesystem.readers import get_display_name, open_input
from speechtools.limits import MAX_LINE_CHARACTERS

CHUNK_CHARACTERS = 1 << 19  # The arrays of one chunk fit in the processor's cache.
PREFIX_BYTES = 128  # Longer cells are decoded one at a time.
HASH_BITS, HASH_MULTIPLIERS = 18, np.cumprod(np.full((1 + PREFIX_BYTES // 8, 1), 0x9E3779B97F4A7C15, np.uint64), 0)
NA = np.uint64(0x7FF80000000007A2).view(np.float64)  # As in R, a NaN whose payload tells `NA` from `nan`.
MISSING_VALUES = {"", "na", "n/a", "#n/a", "null", "none", "--undefined--"}
NUMBER = re.compile(r"[-+\N{MINUS SIGN}]?((\d+[.,]?\d*|[.,]\d+)(e[-+]?\d+)?|nan|inf(inity)?)", re.IGNORECASE)
THOUSANDS = re.compile(r"\D?[1-9]\d{0,2},\d{3}")
FORMULA = re.compile(r"'*[=+\-@]")
BLANKS = ' \t,;"\x1a\N{NO-BREAK SPACE}'
IS_SPECIAL_START = np.isin(np.arange(256), list(f"{BLANKS}#\n".encode()))


def read_chunks(source: PathOrStdio, size: int = CHUNK_CHARACTERS) -> Iterator[str]:
    """Yield a UTF-8 file in chunks of whole lines that end in a line feed. A `size` of -1 gives one chunk."""
    name = get_display_name(source)
    with io.TextIOWrapper(open_input(source), encoding="utf-8-sig") as file:
        try:
            while text := file.read(size) + file.readline(MAX_LINE_CHARACTERS + 1):
                if "\0" in text:
                    raise UnicodeError
                if len(text) - text.rfind("\n", 0, -1) > MAX_LINE_CHARACTERS + 1:
                    raise InputError(f"{name} has a line of over {MAX_LINE_CHARACTERS} characters. Split it into rows.")
                yield text if text.endswith("\n") else text + "\n"
        except UnicodeError as error:
            raise InputError(f"{name} is not UTF-8 text. Save it as UTF-8 (in a spreadsheet: CSV UTF-8).") from error


def split_line(line: str, separator: str, max_splits: int = -1) -> list[str]:
    """Split `line` into raw cells. Quotes protect only `,` and `;`, since a lone quote marks stress in X-SAMPA."""
    if separator == " ":
        return line.split(None, max_splits)
    if separator == "\t" or '"' not in line:
        return line.split(separator)
    return re.findall(rf'( *"(?:[^"]|"")*+" *|[^{separator}]*){separator}', line + separator)


def decode_cell(cell: str, is_csv: bool = False) -> str:
    """Remove padding, enclosing quotes and, in CSV, the apostrophe that escapes a formula. Normalize to NFC."""
    cell = unicodedata.normalize("NFC", cell).strip()
    text = cell[1:-1].replace('""', '"').strip() if len(cell) > 1 and cell[0] == cell[-1] == '"' else cell
    return text[1:] if is_csv and text[:1] == "'" and FORMULA.match(text) else text


def is_na(values: Floats) -> Mask:
    return values.view(np.uint64) == NA.view(np.uint64)


def is_number(cell: str) -> bool:
    """Whether `cell` is a number with a decimal point or comma, or a missing value."""
    return cell.casefold() in MISSING_VALUES or bool(NUMBER.fullmatch(cell))


@dataclass(frozen=True)
class Dialect:
    """The syntax of the file `name`, whose rows start at line `first_line` and have `min_width` to `width` cells."""

    name: str
    separator: str
    is_csv: bool
    width: int
    min_width: int
    first_line: int
    is_key: Callable[[str], bool]  # Whether a first cell that starts with `# ` is a key, and not a comment.
    max_splits: int = -1
    notations: dict[str, tuple[int, str]] = field(default_factory=dict)  # Each decimal mark's first line and cell.
    empty_lines: list[int] = field(default_factory=list)  # The skipped lines that hold only separators.

    def make_error(self, line: int, problem: str) -> InputError:
        return InputError(f"{self.name}, line {line}: {problem}")

    def split_rows(self, chunks: Iterable[str], names: list[str]) -> Iterator[UntypedTable]:
        """Yield a block per chunk. Comments, ragged lines and quoted separators go through `_parse_line`."""
        separator, width, line_count = self.separator, self.width, 0
        for chunk in chunks:
            octets = np.frombuffer(data := chunk.encode(), np.uint8)
            is_delimiter = (octets == ord("\n")) | (octets == ord(separator))
            ends = np.flatnonzero(is_delimiter | (octets == ord("\t")) if separator == " " else is_delimiter)
            starts, line_ends = np.append(0, ends[:-1] + 1), np.flatnonzero(octets.take(ends) == ord("\n"))
            edges, cell_edges = np.append(0, ends[line_ends] + 1), np.append(0, line_ends + 1)
            if separator == " " and not (is_filled := ends > starts).all():
                cell_edges = np.append(0, np.cumsum(is_filled))[cell_edges]
                starts, ends = np.append(starts[is_filled], 0), np.append(ends[is_filled], 0)
            cells = np.arange(width)[:, None] + cell_edges[:-1]
            starts, ends = starts.take(cells, mode="clip").T, ends.take(cells, mode="clip").T
            initials = octets.take(starts[:, 0] + (octets.take(starts[:, 0]) == ord('"')))
            is_plain = (np.diff(cell_edges) == width) & ~IS_SPECIAL_START.take(initials)
            if separator in ",;" and b'"' in data:  # A separator after an odd number of quotes may be inside a cell.
                is_plain &= ~(np.searchsorted(np.flatnonzero(octets == ord('"')), ends) % 2).any(axis=1)
            lines = np.arange(line_count + 1, (line_count := line_count + len(is_plain)) + 1, dtype=np.int32)
            keep, parts = lines >= self.first_line, [data]
            for row in np.flatnonzero(keep & ~is_plain).tolist():
                parsed = self._parse_line(data[edges[row] : edges[row + 1] - 1].decode(), int(lines[row]))
                keep[row] = bool(parsed)
                parts.extend(map(str.encode, parsed))
            rows = np.flatnonzero(keep & ~is_plain)
            offsets = np.cumsum(list(map(len, parts)))  # The parsed cells follow the chunk.
            starts[rows], ends[rows] = offsets[:-1].reshape(-1, width), offsets[1:].reshape(-1, width)
            arrays = (array if keep.all() else array[keep] for array in (starts, ends, lines))
            yield UntypedTable(self.name, self, names, b"".join([*parts, bytes(PREFIX_BYTES)]), *arrays)
        comma = self.notations.get("ambiguous comma") or self.notations.get("comma")
        if comma and ("point" in self.notations or ("comma" not in self.notations and separator != ";")):
            raise self.make_error(comma[0], f"the comma in {comma[1]!r} is ambiguous. Write all numbers like 1234.5.")

    def _parse_line(self, line: str, number: int) -> list[str]:
        """Return the `width` raw cells of a row, or none for a blank line or comment. Any other line is an error."""
        if not line.strip(BLANKS):
            self.empty_lines.extend([number] if line.strip(" \x1a") else [])
            return []
        cells = split_line(line, self.separator, self.max_splits)
        if self.separator == "\t" and len(cells) < self.width == len(line.split()):
            cells = line.split()
        is_complete = len(cells) >= self.min_width and not any(map(decode_cell, cells[self.width :]))
        if (line := line.lstrip())[:1] == "#" and not (is_complete and (line[:2] != "# " or self.is_key(cells[0]))):
            return []
        if not is_complete:
            remedy = "Correct it, separate cells that hold spaces by tabs, or start a title with '# '"
            raise self.make_error(number, f"{line[:60]!r} has {len(cells)} cells, not {self.width}. {remedy}.")
        return (cells + [""] * self.width)[: self.width]


@dataclass(frozen=True)
class UntypedTable:
    """A block of rows. Cell (i, j) is `data[starts[i, j]:ends[i, j]]`, on line `lines[i]`. `names` is the header."""

    name: str
    dialect: Dialect
    names: list[str]
    data: bytes
    starts: Integers
    ends: Integers
    lines: Integers

    def get_column_index(self, column: str) -> int:
        if column not in self.names:
            raise make_missing_column_error(column, self.names, self.name)
        return self.names.index(column)

    def get_text(self, column: int) -> list[str]:
        cells = self.get_cells(self.starts[:, column], self.ends[:, column])
        return list(map(cache(lambda cell: decode_cell(cell.decode(), self.dialect.is_csv)), cells))

    def get_cells(self, starts: Integers, ends: Integers) -> list[bytes]:
        return [self.data[start:end] for start, end in zip(starts.tolist(), ends.tolist(), strict=True)]

    def parse_numbers(self, *columns: int) -> Floats:
        """Return the values of `columns` as [rows, columns], with NaN for missing values."""
        starts, ends = self.starts[:, columns].ravel(), self.ends[:, columns].ravel()
        words = self.gather_prefixes(starts, ends)
        cells = words.view(f"S{words.shape[1] * 8}").reshape(-1, len(columns))
        if "point" not in self.dialect.notations and (words.view(np.uint8) == ord(".")).any():
            self.dialect.notations["point"] = 0, "."
        has_na, lengths = cells == b"NA", (ends - starts).reshape(cells.shape)
        cells[has_na | (lengths == 0)], cells[lengths > PREFIX_BYTES] = b"nan", b"too long"
        with suppress(ValueError):
            return np.where(has_na, NA, cells.astype(np.float64))
        lines = np.repeat(self.lines, len(columns)).tolist()
        return np.reshape(list(map(self._parse_number, self.get_cells(starts, ends), lines, strict=True)), cells.shape)

    def _parse_number(self, raw_cell: bytes, line: int) -> float:
        if (cell := decode_cell(raw_cell.decode())).casefold() in MISSING_VALUES:
            return NA if cell == "NA" else np.nan
        if not NUMBER.fullmatch(cell):
            raise self.dialect.make_error(line, f"{cell[:40]!r} is not a plain number. Write it like 1234.5.")
        if "," in cell:
            self.dialect.notations.setdefault("ambiguous comma" if THOUSANDS.fullmatch(cell) else "comma", (line, cell))
        return float(cell.replace(",", ".").replace("\N{MINUS SIGN}", "-"))

    def gather_prefixes(self, starts: Integers, ends: Integers) -> Integers:
        """Return the first `PREFIX_BYTES` of each cell as zero-padded words, [cells, words]."""
        lengths = np.minimum(ends - starts, PREFIX_BYTES)
        width = max(8, -(-int(lengths.max(initial=0)) // 8) * 8)
        windows = np.ndarray(len(self.data) - width + 1, f"V{width}", self.data, strides=(1,))
        masks = (np.tri(width + 1, width, -1, np.uint8) * 255).view("<u8")
        return windows[starts].view("<u8").reshape(-1, width // 8) & masks.take(lengths, axis=0)


class Vocabulary:
    """Numbers the distinct raw cells of a column in order of appearance, with a direct-mapped cache before `codes`."""

    def __init__(self) -> None:
        self.codes: dict[bytes, int] = {}
        self._cache = np.zeros((2 + PREFIX_BYTES // 8, 1 << HASH_BITS), np.uint64)  # Code, length + 1, and words.

    def encode_column(self, table: UntypedTable, column: int) -> Integers:
        starts, ends = table.starts[:, column], table.ends[:, column]
        tags = np.array([(ends - starts + 1).view(np.uint64), *table.gather_prefixes(starts, ends).T])
        # Only the first row of each run of equal cells is looked up.
        rows = np.flatnonzero(np.diff(tags, prepend=np.uint64(0)).any(axis=0) | (tags[0] > PREFIX_BYTES))
        tags, cached = tags.take(rows, axis=1), self._cache[: 1 + len(tags)]
        slots = ((HASH_MULTIPLIERS[: len(tags)] * tags).sum(axis=0) >> (64 - HASH_BITS)).view(np.int64)
        entries = cached.take(slots, axis=1)
        misses = np.flatnonzero((entries[1:] != tags).any(axis=0) | (tags[0] > PREFIX_BYTES))
        cells = table.get_cells(starts[rows[misses]], ends[rows[misses]])
        entries[0, misses], entries[1:] = [self.codes.setdefault(cell, len(self.codes)) for cell in cells], tags
        cached[:, slots[misses]] = entries[:, misses]
        return np.repeat(entries[0].astype(np.int32), np.diff(rows, append=len(starts)))
