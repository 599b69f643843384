"""Length checks for WAV and the other chunked containers. libsndfile trusts their headers, and reports no mismatch."""

import os
import re
import shlex
import struct

from speechtools.errors import InputError
from speechtools.io.audio.compressed import inspect_mp3
from speechtools.io.audio.payload import Payload, Pcm16Data, make_truncation_error

# The sizes that sox, ffmpeg and others write to a pipe, where they cannot know the length.
PLACEHOLDER_SIZES = range(0x7FFF0000, 0x80000001), range(0xFFFF0000, 0x100000000)
MAX_RIFF_SIZE = 0xFFFFFFFF
WAVE_FORMAT_PCM, WAVE_FORMAT_MP3 = 1, 0x55
MAX_IGNORED_BYTES = 1024  # after a metadata chunk, since some editors misstate its size
# libsndfile's name of a format -> the struct format of a chunk's identifier and size. AU has no chunks, only tags.
CHUNK_HEADERS = {"AIFF": ">4sI", "AU": ">4sI", "CAF": ">4sQ", "W64": "<4s12xQ"}


def inspect_wav(descriptor: int, head: bytes, file_size: int, name: str) -> Payload | Pcm16Data | None:
    """Check the declared data size against the file, whose first bytes are `head`. None means decode it as is."""
    order = ">" if head.startswith(b"RIFX") else "<"
    format_chunk, start = b"", 12
    while start + 8 <= file_size:
        identifier, size = struct.unpack(order + "4sI", _read_bytes(descriptor, head, start, 8))
        start += 8
        if identifier == b"data":
            break
        if not identifier.isascii() or not identifier[0]:
            return None
        if identifier == b"fmt ":
            format_chunk = _read_bytes(descriptor, head, start - 8, 8 + min(size + size % 2, len(head)))
        start += size + size % 2
    else:
        return None
    available = file_size - start
    if head[12:16] == b"ds64" and size == MAX_RIFF_SIZE:
        size = int.from_bytes(head[28:36], "little")
    is_placeholder = not size or size in PLACEHOLDER_SIZES[0] or size in PLACEHOLDER_SIZES[1]
    if size > available and not is_placeholder:
        raise make_truncation_error(name)
    chunk_header = order + "4sI"
    has_excess = size < available and has_trailing_audio(
        descriptor, start + size, chunk_header, zeros_are_audio=is_placeholder
    )
    if has_excess and not is_placeholder:
        raise InputError(
            f"{name} holds more audio than its header declares. Repair it with: "
            f"sox --ignore-length {shlex.quote(name)} out.wav"
        )
    size = available if has_excess else min(size, available)
    format_tag, channels, rate, _, block_size, bits = struct.unpack_from(order + "HHIIHH", format_chunk.ljust(24), 8)
    if format_tag == WAVE_FORMAT_MP3:
        return inspect_mp3(descriptor, start, start + size, name)
    if (order, format_tag, bits, block_size) == ("<", WAVE_FORMAT_PCM, 16, 2 * channels) and channels:
        return Pcm16Data(start, size, rate, channels)
    return Payload(_build_wav_header(format_chunk, available, order), start, file_size) if has_excess else None


def _read_bytes(descriptor: int, head: bytes, start: int, size: int) -> bytes:
    return head[start : start + size] if start + size <= len(head) else os.pread(descriptor, size, start)


def _build_wav_header(format_chunk: bytes, data_size: int, order: str) -> bytes:
    riff_size = 12 + len(format_chunk) + data_size
    if riff_size <= MAX_RIFF_SIZE:
        opening = struct.pack(order + "4sI4s", b"RIFX" if order == ">" else b"RIFF", riff_size, b"WAVE")
    else:
        sizes = struct.pack("<4sIQQQI", b"ds64", 28, riff_size + 36, data_size, 0, 0)
        opening, data_size = b"RF64\xff\xff\xff\xffWAVE" + sizes, MAX_RIFF_SIZE
    return opening + format_chunk + struct.pack(order + "4sI", b"data", data_size)


def has_trailing_audio(descriptor: int, start: int, chunk_header: str, *, zeros_are_audio: bool = False) -> bool:
    """Whether the file holds more than metadata chunks, tags and padding from `start`, the declared end of the data."""
    file_size, header_size = os.fstat(descriptor).st_size, struct.calcsize(chunk_header)
    position = start
    while len(following := os.pread(descriptor, header_size + 8, position)) == header_size + 8:
        if re.match(rb"(?s).?(ID3|TAG|APETAGEX)", following):
            return False
        for padding in range(8 if header_size > 8 else 2):
            identifier, size = struct.unpack_from(chunk_header, following, padding)
            if re.fullmatch(rb"[\w (][\w )]{3}", identifier) and size <= file_size:
                break
        else:
            if position > start and file_size - position <= MAX_IGNORED_BYTES:
                return False
            offsets = range(position, file_size, 1 << 20)
            return (zeros_are_audio and position == start) or any(
                os.pread(descriptor, 1 << 20, offset).strip(b"\0") for offset in offsets
            )
        if identifier in (b"RIFF", b"FORM", b"data"):
            return True
        position += padding + header_size + size
    return False


def check_declared_sizes(log: str, name: str) -> None:
    """Refuse a truncated AIFF, AU, CAF or W64 file. libsndfile notes the mismatch only in its `log`."""
    sizes = re.findall(r"(?:SSND|Data Size|data|riff) *: (\d+) \(should be (\d+)\)", log)
    if any(int(actual) < int(declared) < PLACEHOLDER_SIZES[0].start >> 1 for declared, actual in sizes):
        raise make_truncation_error(name)
