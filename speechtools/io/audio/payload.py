"""The part of a file that is decoded, where the file's own header would make libsndfile stop early."""

import io
import os
import shlex
from typing import Any, NamedTuple

from speechtools.errors import InputError


class Payload(NamedTuple):
    """A virtual file of `header`, the real file's bytes from `start` to `stop`, and `padding_size` zeros.

    `sample_count` is its length, where libsndfile cannot tell.
    """

    header: bytes
    start: int
    stop: int
    padding_size: int = 0
    sample_count: int | None = None


class Pcm16Data(NamedTuple):
    """Interleaved little-endian 16-bit samples, at a byte offset in the file."""

    start: int
    size: int
    rate: int
    channels: int


class PayloadReader(io.RawIOBase):
    """Reads a `Payload` on demand, so memory does not grow with the file."""

    def __init__(self, descriptor: int, payload: Payload) -> None:
        self._descriptor, self._payload, self._position = descriptor, payload, 0
        self._data_stop = len(payload.header) + payload.stop - payload.start
        self._size = self._data_stop + payload.padding_size

    def seek(self, offset: int, whence: int = os.SEEK_SET) -> int:
        self._position = max(0, offset + (0, self._position, self._size)[whence])
        return self._position

    def readinto(self, buffer: Any) -> int:
        header, first = self._payload.header, self._position
        last = max(first, min(first + len(buffer), self._size))
        data = header[first:last]
        if (data_size := min(last, self._data_stop) - first - len(data)) > 0:
            data += os.pread(self._descriptor, data_size, self._payload.start + first + len(data) - len(header))
        buffer[: last - first], self._position = data.ljust(last - first, b"\0"), last
        return last - first


def format_conversion_remedy(name: str) -> str:
    return f"Convert it with: ffmpeg -i {shlex.quote(name)} out.wav"


def make_truncation_error(name: str) -> InputError:
    return InputError(f"{name} is cut short or damaged: it holds less audio than its header declares. Copy it again.")


def make_excess_error(name: str) -> InputError:
    return InputError(
        f"{name} joins several streams, or holds more audio than its header declares. {format_conversion_remedy(name)}"
    )
