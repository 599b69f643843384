"""Kaldi's archives of matrices (ark) and their indexes (scp).

kaldiio's general readers unpickle ark entries and run the commands in an scp, so only its decoder of binary matrices
is called, on files that are opened here.
"""

import io
import re
import struct
from collections.abc import Iterable, Iterator
from itertools import groupby
from pathlib import Path
from typing import IO

import numpy as np
from kaldiio.matio import read_matrix_or_vector, write_array

from speechtools.arrays import Floats
from speechtools.errors import InputError
from speechtools.features import Utterance
from speechtools.io.filesystem.readers import get_file_size, open_input
from speechtools.io.interchange.matrix import ImportedMatrix
from speechtools.io.tables.cells import read_chunks
from speechtools.limits import MAX_KEY_BYTES

KEY_PATTERN = re.compile(rb"[\s\0]*([^\s\0]+)\s")  # Kaldi leaves four zero bytes after an empty compressed matrix
LOCATION_PATTERN = re.compile(
    r"(?P<path>.*?)(:(?P<offset>\d{1,18}))?(\[(?P<rows>\d+:\d+|:?)(,(?P<columns>\d+:\d+|:?))?\])?"
)


def encode_kaldi_key(key: str) -> str:
    """Percent-encode spaces, which Kaldi's keys cannot hold."""
    return re.sub("%(?=2[05])", "%25", key).replace(" ", "%20")


def _decode_kaldi_key(key: str) -> str:
    return key.replace("%20", " ").replace("%25", "%")


def write_ark(utterances: Iterable[Utterance], file: IO[bytes]) -> dict[str, int]:
    """Write binary float matrices, and return the byte offset of each key's matrix."""
    offsets = {}
    for key, _, frames, _ in utterances:
        file.write(f"{encode_kaldi_key(key)} ".encode())
        offsets[encode_kaldi_key(key)] = file.tell()
        write_array(file, frames if len(frames) else np.empty((0, 0), np.float32))  # Kaldi's only empty matrix
    return offsets


def read_ark(file: IO[bytes], name: str) -> Iterator[ImportedMatrix]:
    """Yield matrices in binary, compressed or text form. A vector is one frame."""
    position = file.seek(0)
    while (head := file.read(MAX_KEY_BYTES + 64)).strip(b"\0 \t\r\n") or len(head) > MAX_KEY_BYTES:
        if not (match := KEY_PATTERN.match(head)):
            raise InputError(f"{name} is truncated or damaged at byte {position}. Copy or make it again.")
        file.seek(position + match.end())
        key = _decode_kaldi_key(match[1].decode(errors="surrogateescape"))
        yield ImportedMatrix(key, _read_matrix(file, name, key))
        position = file.tell()


def read_scp_matrices(scp: str) -> Iterator[ImportedMatrix]:
    """Yield the matrices that lines such as `key feats.ark:12` or `key feats.ark:12[0:99]` point to."""
    entries = []
    # read_table would split a range at its comma.
    for number, line in enumerate("".join(read_chunks(scp)).split("\n"), 1):
        if not line.strip():
            continue
        if len(fields := line.strip().split(None, 1)) < 2:
            raise InputError(f"{scp}, line {number}: {line[:60]!r} has no location. Write `key feats.ark:12`.")
        key, location = fields
        if location.endswith("|") or location.startswith("|") or not (parts := LOCATION_PATTERN.fullmatch(location)):
            raise InputError(
                f"In {scp}, {key!r} is a shell command, which import never runs. "
                f"Use: copy-feats scp:{scp} ark:- | speechtools import"
            )
        entries.append((_decode_kaldi_key(key), parts))
    for path, group in groupby(entries, lambda entry: entry[1]["path"]):
        name = str(next((p for p in (Path(path), Path(scp).parent / path) if p.exists()), path))
        with open_input(name) as file:
            for key, parts in group:
                file.seek(min(int(parts["offset"] or 0), get_file_size(file)))
                frames = _read_matrix(file, name, key)
                yield ImportedMatrix(key, _slice_matrix(frames, parts["rows"], parts["columns"], f"{key!r} in {scp}"))


def _slice_matrix(frames: Floats, rows: str | None, columns: str | None, name: str) -> Floats:
    """Apply Kaldi's inclusive ranges. As in Kaldi, `rows` may overrun the matrix by three."""
    slices = []
    for text, size, max_overrun in (rows, frames.shape[0], 3), (columns, frames.shape[1], 0):
        first, last = map(int, text.split(":")) if text and text != ":" else (0, None)
        if last is not None and not first <= last < size + max_overrun:
            raise InputError(f"The range {text} of {name} lies outside its matrix of {frames.shape}. Correct it.")
        slices.append(slice(first, None if last is None else last + 1))
    return frames[slices[0], slices[1]]


class _BoundedReader:
    """Raises EOFError on a read past the end of `file`, so that a corrupt size allocates no memory."""

    def __init__(self, file: IO[bytes]) -> None:
        self.file, self.remaining_bytes = file, get_file_size(file) - file.tell()

    def read(self, count: int) -> bytes:
        if not 0 <= count <= self.remaining_bytes:
            raise EOFError
        self.remaining_bytes -= count
        return self.file.read(count)


def _read_matrix(file: IO[bytes], name: str, key: str) -> Floats:
    start, head = file.tell(), file.read(16)
    file.seek(start)
    try:
        if re.match(rb"\0B(CM[23]?|[FD][MV]) ", head):
            with np.errstate(all="ignore"):
                return np.atleast_2d(read_matrix_or_vector(_BoundedReader(file)))
        if head.lstrip().startswith(b"["):
            return _read_text_matrix(file)
    except (EOFError, ValueError, AssertionError, struct.error) as error:
        raise InputError(f"{name} is truncated or damaged at {key[:60]!r}. Copy or make it again.") from error
    raise InputError(f"{key[:60]!r} in {name} is not a matrix of numbers. Give features, as copy-feats writes them.")


def _read_text_matrix(file: IO[bytes]) -> Floats:
    """kaldiio's parser would read a matrix that starts with `0` as integers."""
    lines = [file.readline()]
    while b"]" not in lines[-1]:
        if not (line := file.readline()):
            raise EOFError
        lines.append(line)
    text = b"".join(lines).strip().removeprefix(b"[").removesuffix(b"]")
    return np.loadtxt(io.BytesIO(text), ndmin=2, comments=None) if text.strip() else np.empty((0, 0))
