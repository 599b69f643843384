"""HTK's parameter files: frame count, period in units of 100 ns, bytes per frame and kind, and then the frames."""

import struct

import numpy as np

from speechtools.arrays import Floats
from speechtools.errors import InputError
from speechtools.features import Column, Grid
from speechtools.io.interchange.matrix import ImportedMatrix

HEADER_FORMAT, HEADER_BYTES, TICKS_PER_SECOND = "iihH", 12, 10_000_000
BASE_KIND_MASK, WAVEFORM, IREFC, MFCC, USER, DISCRETE, PLP = 0x3F, 0, 5, 6, 9, 10, 11
ENERGY, NO_STATIC_ENERGY, DELTAS, ACCELERATIONS, COMPRESSED = 0x40, 0x80, 0x100, 0x200, 0x400
CHECKSUM, C0, VQ, THIRD_DIFFERENCES = 0x1000, 0x2000, 0x4000, 0x8000
MAX_HTK_COLUMNS = 8191


def encode_htk(frames: Floats, names: list[str], step: float) -> bytes:
    """Encode a big-endian file, of kind MFCC if the columns are in HTK's order and else of kind USER."""
    if len(names) > MAX_HTK_COLUMNS:
        raise InputError(f"HTK files hold at most {MAX_HTK_COLUMNS} columns, and there are {len(names)}. Select fewer.")
    kinds = (MFCC | c0 | energy for c0 in (0, C0) for energy in (0, ENERGY))
    kind = next((kind for kind in kinds if _get_column_names(kind, len(names)) == names), USER)
    header = struct.pack(f">{HEADER_FORMAT}", len(frames), round(step * TICKS_PER_SECOND), 4 * len(names), kind)
    return header + frames.astype(">f4").tobytes()


def detect_byte_order(head: bytes, size: int) -> str | None:
    """Return the byte order in which the header agrees with the file's `size`. ETSI's program writes native order."""
    for order in "><" if len(head) >= HEADER_BYTES else "":
        count, period, frame_bytes, kind = struct.unpack_from(order + HEADER_FORMAT, head)
        trailing_bytes = size - HEADER_BYTES - count * frame_bytes
        if (
            count >= 0
            and period > 0
            and frame_bytes > 0
            and kind & BASE_KIND_MASK <= PLP
            and trailing_bytes in (0, 2 * bool(kind & CHECKSUM))
        ):
            return order
    return None


def read_htk(data: bytes, name: str, key: str) -> ImportedMatrix:
    if not (order := detect_byte_order(data, len(data))):
        raise InputError(f"{name} is truncated or not an HTK file: its size and header disagree. Copy it again.")
    count, period, frame_bytes, kind = struct.unpack_from(order + HEADER_FORMAT, data)
    value_bytes = 2 if kind & COMPRESSED else 4
    if (
        kind & BASE_KIND_MASK in (WAVEFORM, IREFC, DISCRETE)
        or kind & VQ
        or frame_bytes % value_bytes
        or (kind & COMPRESSED and count < 4)
    ):
        raise InputError(f"{name} is of HTK's kind {kind}, which holds no real-valued frames. Convert it with HCopy.")
    width = frame_bytes // value_bytes
    if kind & COMPRESSED:  # x = (stored + bias) / scale, which occupy four frames
        scale, bias = np.frombuffer(data, f"{order}f4", 2 * width, HEADER_BYTES).reshape(2, width)
        stored = np.frombuffer(data, f"{order}i2", (count - 4) * width, HEADER_BYTES + 4 * frame_bytes).reshape(
            -1, width
        )
        with np.errstate(all="ignore"):
            frames = (stored + bias) / scale
    else:
        frames = np.frombuffer(data, f"{order}f4", count * width, HEADER_BYTES).reshape(count, width)
    names = _get_column_names(kind, width)
    return ImportedMatrix(key, frames, tuple(map(Column, names)) if names else None, Grid(period / TICKS_PER_SECOND))


def _get_column_names(kind: int, width: int) -> list[str]:
    """Return the column names of an MFCC `kind`. Other kinds have none."""
    orders = 1 + sum(bool(kind & flag) for flag in (DELTAS, ACCELERATIONS, THIRD_DIFFERENCES))
    last = ["c0"] * bool(kind & C0) + ["logE"] * bool(kind & ENERGY)
    if kind & BASE_KIND_MASK != MFCC or kind & NO_STATIC_ENERGY or width % orders or width // orders <= len(last):
        return []
    static = [f"c{i + 1}" for i in range(width // orders - len(last))] + last
    return [prefix + name for prefix in ("", "d_", "dd_", "ddd_")[:orders] for name in static]
