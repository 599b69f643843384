"""The audio decoder. It checks each container's declared length, so a recording is decoded whole or refused."""

import os
import re
import shlex
from collections.abc import Iterable, Iterator
from contextlib import suppress
from typing import IO, Self

from speechtools.arrays import Floats
from speechtools.errors import InputError
from speechtools.io.audio.chunked import CHUNK_HEADERS, check_declared_sizes, has_trailing_audio, inspect_wav
from speechtools.io.audio.compressed import MP3_SYNC, check_ogg_pages, get_id3_size, inspect_flac, inspect_mp3
from speechtools.io.audio.payload import (
    Payload,
    Pcm16Data,
    format_conversion_remedy,
    make_excess_error,
    make_truncation_error,
)
from speechtools.io.audio.sample_readers import DecodingError, LibsndfileReader, Pcm16Reader
from speechtools.io.filesystem.readers import get_file_size
from speechtools.limits import MAX_DURATION_HOURS, MAX_RATE_HZ, MIN_RATE_HZ

BLOCK_SECONDS, MAX_BLOCK_VALUES = 20, 1 << 22
HEAD_BYTES = 1024
MIN_UNKNOWN_LENGTH = 1 << 62  # libsndfile reports an unknown length as 2^63 - 1


class AudioDecoder:
    """An open recording, and a context manager that closes it and its `file`, which must be seekable."""

    def __init__(self, file: IO[bytes], name: str) -> None:
        self.name, self._file, self._is_started = name, file, False
        self.preloaded_blocks: list[Floats] | None = None
        try:
            self._head = os.pread(file.fileno(), HEAD_BYTES, 0)
            self._payload = _inspect_container(file.fileno(), self._head, get_file_size(file), name)
            self._reader = self._open_reader()
            self.rate, self.channels = self._reader.rate, self._reader.channels
            self.has_float_samples = self._reader.has_float_samples
            check_sample_rate(self.rate, name)
            self.declared_length = self._read_declared_length()
            self._check_duration(self.declared_length)
        except BaseException:
            file.close()
            raise

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def close(self) -> None:
        self._reader.close()
        self._file.close()

    def preload(self) -> None:
        """Decode the recording into memory and close its file."""
        with self:
            self.preloaded_blocks = list(self._decode_blocks())

    def read_blocks(self) -> Iterable[Floats]:
        """The samples from the start, as float32 [samples, channels] with full scale at 1. Do not modify them."""
        return self._decode_blocks() if self.preloaded_blocks is None else self.preloaded_blocks

    def _decode_blocks(self) -> Iterator[Floats]:
        if self._is_started:
            self._reader.close()
            self._reader = self._open_reader()
        self._is_started, reader, sample_count = True, self._reader, 0
        block_length = min(BLOCK_SECONDS * self.rate, MAX_BLOCK_VALUES // self.channels)
        try:
            while len(block := reader.read(min(block_length, reader.length - sample_count))):
                sample_count += len(block)
                self._check_duration(sample_count)
                yield block
                if sample_count == reader.length:
                    break
        except DecodingError as error:
            raise make_truncation_error(self.name) from error
        except FloatingPointError as error:
            raise InputError(
                f"{self.name} holds samples that are NaN or infinite. Export it again from its source."
            ) from error
        if sample_count < self.declared_length:
            raise make_truncation_error(self.name)
        if self._has_undecoded_audio():
            raise make_excess_error(self.name)

    def _open_reader(self) -> Pcm16Reader | LibsndfileReader:
        if isinstance(self._payload, Pcm16Data):
            return Pcm16Reader(self._file.fileno(), self._payload)
        try:
            return LibsndfileReader(self._file.fileno(), self._payload)
        except DecodingError as error:
            raise InputError(f"{self.name} {_explain_open_error(self.name, self._head, error)}") from error

    def _read_declared_length(self) -> int:
        """The sample count that the container declares, or 0."""
        if self._reader.container == "NIST":  # libsndfile takes the length from the file size
            field = re.search(rb"sample_count -i (\d+)", self._head)
            return int(field[1]) if field else 0
        if self._reader.container in CHUNK_HEADERS:
            check_declared_sizes(self._reader.log, self.name)
        return self._reader.length if self._reader.length < MIN_UNKNOWN_LENGTH else 0

    def _has_undecoded_audio(self) -> bool:
        """Call this after the last block."""
        if chunk_header := CHUNK_HEADERS.get(self._reader.container):
            descriptor = self._file.fileno()
            return has_trailing_audio(descriptor, os.lseek(descriptor, 0, os.SEEK_CUR), chunk_header)
        if self._reader.container == "FLAC":
            with suppress(DecodingError):  # a trailing tag is no frame
                return len(self._reader.read(1)) > 0
        return False

    def _check_duration(self, sample_count: int) -> None:
        if sample_count > MAX_DURATION_HOURS * 3600 * self.rate:
            raise InputError(
                f"{self.name} is, or claims to be, longer than {MAX_DURATION_HOURS} hours. Split or repair it."
            )


def check_sample_rate(rate: float, name: str) -> None:
    if not MIN_RATE_HZ <= rate <= MAX_RATE_HZ or rate % 1:
        raise InputError(
            f"{name} has a rate of {rate} Hz. Resample it to an integer rate from {MIN_RATE_HZ} to {MAX_RATE_HZ} Hz."
        )


def _inspect_container(descriptor: int, head: bytes, file_size: int, name: str) -> Payload | Pcm16Data | None:
    """Check the container's structure, and return what to decode if that is not simply the file."""
    if start := get_id3_size(head):
        head = os.pread(descriptor, HEAD_BYTES, start)
    if head[8:12] == b"WAVE" and not start:
        return inspect_wav(descriptor, head, file_size, name)
    if head.startswith(b"fLaC"):
        return inspect_flac(descriptor, start, file_size, name)
    if head.startswith(b"OggS"):
        check_ogg_pages(descriptor, name)
    elif MP3_SYNC.match(head) or (start and not head.startswith((b"RIFF", b"FORM"))):
        return inspect_mp3(descriptor, start, file_size, name)
    return None


def _explain_open_error(name: str, head: bytes, error: DecodingError) -> str:
    if head.startswith(b"NIST_1A") and b"shorten" in head:
        return f"is shorten-coded SPHERE. Convert it with: sph2pipe -f wav -p {shlex.quote(name)} out.wav"
    cause = "is M4A or MP4" if head[4:8] == b"ftyp" else f"is not readable audio ({error})"
    return f"{cause}. {format_conversion_remedy(name)}" if head else "is empty. Copy it again."
