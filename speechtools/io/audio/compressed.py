"""Length checks for MP3, Ogg and FLAC. libsndfile stops at a declared or estimated length, or after a first stream."""

import mmap
import re
from typing import NamedTuple

from speechtools.errors import InputError
from speechtools.io.audio.payload import Payload, format_conversion_remedy, make_excess_error, make_truncation_error

MP3_SYNC = re.compile(rb"\xff[\xe2-\xe5\xf2-\xf5\xfa-\xfd]")  # Layers II and III
MPEG1_RATES_HZ = 44100, 48000, 32000
MPEG1_LAYER3_KBPS = 32, 40, 48, 56, 64, 80, 96, 112, 128, 160, 192, 224, 256, 320
MPEG1_LAYER2_KBPS = 32, 48, 56, 64, 80, 96, 112, 128, 160, 192, 224, 256, 320, 384
MPEG2_KBPS = 8, 16, 24, 32, 40, 48, 56, 64, 80, 96, 112, 128, 144, 160
MAX_MP3_FRAME_BYTES = 2881
RESYNC_FRAME_COUNT = 3  # consecutive frames, which tell audio from a tag that holds a sync word by chance
OGG_PAGE_HEADER_BYTES, OGG_BEGINNING_OF_STREAM = 27, 2
FLAC_SIGNATURE = re.compile(rb"fLaC[\0\x80]\0\0\x22")
FLAC_LENGTH_FIELD, FLAC_LENGTH_BITS = slice(18, 26), 36


class Mp3Frame(NamedTuple):
    size: int
    sample_count: int
    rate: int


def get_id3_size(head: bytes) -> int:
    """The size of the ID3v2 tag that `head` starts with, or 0."""
    return 10 + sum(byte << 7 * i for i, byte in enumerate(head[9:5:-1])) if head.startswith(b"ID3") else 0


def inspect_mp3(descriptor: int, start: int, stop: int, name: str) -> Payload:
    """Count the frames between two byte offsets. Without a Xing header, libsndfile extrapolates from the first one."""
    with mmap.mmap(descriptor, 0, access=mmap.ACCESS_READ) as content:
        position = first_position = _find_mp3_frame(content, start, stop)
        if not (first := _parse_mp3_frame(content, position, stop)):
            raise InputError(f"{name} holds no MP3 frames of a known bit rate. {format_conversion_remedy(name)}")
        xing = re.search(rb"(?s)(?:Xing|Info)\0\0\0(.)(.{4})", content[position : position + 50])
        frame_count = -1 if xing else 0
        while frame := _parse_mp3_frame(content, position, stop):
            if frame.rate != first.rate:
                raise make_excess_error(name)
            position, frame_count = position + frame.size, frame_count + 1
            if not _parse_mp3_frame(content, position, stop):
                position = _find_mp3_frame(content, position, stop)
    if xing and xing[1][0] & 1 and (declared_count := int.from_bytes(xing[2])):
        if frame_count > declared_count + 1:
            raise make_excess_error(name)
        return Payload(b"", first_position, stop)
    # The padding raises libsndfile's estimate above the true length, at which the decoder then stops.
    return Payload(b"", first_position, stop, (frame_count + 1) * MAX_MP3_FRAME_BYTES, frame_count * first.sample_count)


def _parse_mp3_frame(content: mmap.mmap, position: int, stop: int) -> Mp3Frame | None:
    """The frame at `position`, if it has a valid header and ends by `stop`."""
    if not MP3_SYNC.match(content, position, stop - 2):
        return None
    flags, codes = content[position + 1], content[position + 2]
    version, is_layer3, bit_rate_index, rate_index = flags >> 3 & 3, flags & 2, codes >> 4, codes >> 2 & 3
    if bit_rate_index in (0, 15) or rate_index == 3:
        return None
    rate = MPEG1_RATES_HZ[rate_index] // (4, 0, 2, 1)[version]  # versions 2.5, reserved, 2 and 1
    bit_rates = MPEG2_KBPS if version != 3 else MPEG1_LAYER3_KBPS if is_layer3 else MPEG1_LAYER2_KBPS
    sample_count = 576 if is_layer3 and version != 3 else 1152
    size = sample_count * bit_rates[bit_rate_index - 1] * 125 // rate + (codes >> 1 & 1)
    return Mp3Frame(size, sample_count, rate) if position + size <= stop else None


def _find_mp3_frame(content: mmap.mmap, position: int, stop: int) -> int:
    """The offset of the next run of frames after any tag or junk, or `stop`."""
    position += get_id3_size(content[position : position + 10])
    for match in MP3_SYNC.finditer(content, position, stop):
        end, run_length = match.start(), 0
        while run_length < RESYNC_FRAME_COUNT and (frame := _parse_mp3_frame(content, end, stop)):
            end, run_length = end + frame.size, run_length + 1
        if run_length == RESYNC_FRAME_COUNT or end == stop:
            return match.start()
    return stop


def check_ogg_pages(descriptor: int, name: str) -> None:
    """Require one logical stream of whole pages. Some recorders never set the end-of-stream flag, so it is optional."""
    with mmap.mmap(descriptor, 0, access=mmap.ACCESS_READ) as content:
        position, has_data = 0, False
        while (position := content.find(b"OggS\0", position)) >= 0:
            table_start = position + OGG_PAGE_HEADER_BYTES
            if table_start > len(content):
                raise make_truncation_error(name)
            is_beginning = content[position + 5] & OGG_BEGINNING_OF_STREAM
            if is_beginning and has_data:
                raise make_excess_error(name)
            table_stop = table_start + content[table_start - 1]
            position, has_data = table_stop + sum(content[table_start:table_stop]), not is_beginning
            if position > len(content):
                raise make_truncation_error(name)


def inspect_flac(descriptor: int, start: int, stop: int, name: str) -> Payload:
    """Hide the declared length from libsndfile, so that the decoder can test for frames beyond it."""
    with mmap.mmap(descriptor, 0, access=mmap.ACCESS_READ) as content:
        header = bytearray(content[start : start + FLAC_LENGTH_FIELD.stop])
        if FLAC_SIGNATURE.search(content, start + len(header)):
            raise make_excess_error(name)
    other_fields, sample_count = divmod(int.from_bytes(header[FLAC_LENGTH_FIELD]), 1 << FLAC_LENGTH_BITS)
    header[FLAC_LENGTH_FIELD] = (other_fields << FLAC_LENGTH_BITS).to_bytes(8)
    return Payload(bytes(header), start + len(header), stop, sample_count=sample_count or None)
