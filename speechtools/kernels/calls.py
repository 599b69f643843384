"""Calling a kernel's entry point from Python: the arguments go into a table, and the results are copied out of it."""

import ctypes
import struct
import threading
from collections.abc import Callable, Iterator
from itertools import islice
from typing import Any

import numpy as np

from speechtools.kernels.signatures import (
    BLOCK_LIST_WORD,
    HEADER_WORDS,
    Signature,
    TupleType,
    iterate_array_types,
)

ARENA_BYTES = 1 << 25  # enough for the analysis of a chunk of audio; a call that needs more uses malloc
_EmptyBuffer = ctypes.c_char * 0
_free = ctypes.PYFUNCTYPE(None, ctypes.c_void_p)(("free", ctypes.CDLL(None)))


class _Arena(threading.local):
    """The memory that a thread's kernels allocate from. Reusing it saves page faults and cache misses."""

    def __init__(self) -> None:
        self.memory = np.empty(ARENA_BYTES, np.uint8)
        self.table_header = self.memory.ctypes.data, self.memory.ctypes.data + ARENA_BYTES, 0


_arena = _Arena()


def wrap_entry_point(name: str, signature: Signature, address: int) -> Callable[..., Any]:
    packer, unpacker = map(_create_table_struct, signature)
    table_type = ctypes.c_char * max(packer.size, unpacker.size)
    entry_point = ctypes.CFUNCTYPE(ctypes.c_int, ctypes.c_char_p)(address)

    def call_kernel(*arguments: Any) -> Any:
        words, table = list(_arena.table_header), table_type()
        _append_words(words, arguments, signature.parameters, name)
        packer.pack_into(table, 0, *words)
        has_failed, output = entry_point(table), unpacker.unpack_from(table)
        try:
            if has_failed:
                raise MemoryError(f"{name} could not allocate an array.")
            results = _read_fields(iter(output[HEADER_WORDS:]), signature.results)
            return results[0] if results else None
        finally:
            block = output[BLOCK_LIST_WORD]
            while block:
                next_block = ctypes.c_int64.from_address(block).value
                _free(block)
                block = next_block

    return call_kernel


def _create_table_struct(tuple_type: TupleType) -> struct.Struct:
    formats = (
        "q" * (1 + ndim) if ndim else {"f": "d", "b": "?7x"}.get(dtype.kind, "q")
        for dtype, ndim in iterate_array_types(tuple_type)
    )
    return struct.Struct("q" * HEADER_WORDS + "".join(formats))


def _append_words(words: list[Any], values: tuple[Any, ...], tuple_type: TupleType, name: str) -> None:
    for value, field in zip(values, tuple_type.fields, strict=True):
        if isinstance(field, TupleType):
            _append_words(words, value, field, name)
        elif not field.ndim:
            words.append(value)
        elif isinstance(value, np.ndarray) and value.dtype == field.dtype and value.ndim == field.ndim:
            # from_buffer refuses an array that is read-only or not C-contiguous.
            words += ctypes.addressof(_EmptyBuffer.from_buffer(value)), *value.shape
        else:
            raise TypeError(f"{name} takes {field}, but got {np.asarray(value).dtype} {np.shape(value)}.")


def _read_fields(words: Iterator[Any], tuple_type: TupleType) -> list[Any]:
    values = []
    for field in tuple_type.fields:
        if isinstance(field, TupleType):
            values.append(tuple.__new__(field.tuple_class, _read_fields(words, field)))
        elif not field.ndim:
            values.append(next(words))
        else:
            address, *shape = islice(words, 1 + field.ndim)
            values.append(array := np.empty(shape, field.dtype))
            ctypes.memmove(_EmptyBuffer.from_buffer(array), address, array.nbytes)
    return values
