"""The types that a kernel takes and returns, which its annotations declare, and their layout in a call's table.

A table is an array of 8-byte words. After the header come the arguments, which the results later overwrite. A scalar is
one word, an array is its address and then its shape, and a tuple is its fields in order.
"""

from annotationlib import get_annotations
from collections.abc import Iterator
from typing import Annotated, Any, NamedTuple, TypeAliasType, get_args, get_origin

import numpy as np

from speechtools.arrays import Floats, Integers, Mask

# The annotations of C-contiguous arrays, with their dtype and number of axes.
type Floats1D = Annotated[Floats, np.float32, 1]
type Floats2D = Annotated[Floats, np.float32, 2]
type Floats3D = Annotated[Floats, np.float32, 3]
type Floats4D = Annotated[Floats, np.float32, 4]
type Doubles1D = Annotated[Floats, np.float64, 1]
type Doubles2D = Annotated[Floats, np.float64, 2]
type Doubles3D = Annotated[Floats, np.float64, 3]
type Integers1D = Annotated[Integers, np.int64, 1]
type Integers2D = Annotated[Integers, np.int64, 2]
type Mask1D = Annotated[Mask, np.bool_, 1]
type Float32 = Annotated[float, np.float32, 0]

# The header: the free address range of the memory that the call allocates from, and its list of malloc'd blocks.
FREE_START_WORD, FREE_STOP_WORD, BLOCK_LIST_WORD = range(3)
HEADER_WORDS = 3


class ArrayType(NamedTuple):
    """A scalar has no axes."""

    dtype: np.dtype[Any]
    ndim: int


class TupleType(NamedTuple):
    tuple_class: Any  # tuple, or a NamedTuple
    fields: tuple[ArrayType | TupleType, ...]


class Signature(NamedTuple):
    parameters: TupleType
    results: TupleType  # one field, or none if the kernel returns None


def parse_signature(function: Any) -> Signature:
    *parameters, result = get_annotations(function).values()
    return Signature(_parse_fields(tuple, parameters), _parse_fields(tuple, [] if result is None else [result]))


def iterate_array_types(value_type: ArrayType | TupleType) -> Iterator[ArrayType]:
    """The arrays and scalars of a value, in the order of the table."""
    if isinstance(value_type, ArrayType):
        yield value_type
    else:
        for field in value_type.fields:
            yield from iterate_array_types(field)


def _parse_fields(tuple_class: Any, annotations: Any) -> TupleType:
    return TupleType(tuple_class, tuple(map(_parse_annotation, annotations)))


def _parse_annotation(annotation: Any) -> ArrayType | TupleType:
    if isinstance(annotation, TypeAliasType):
        return _parse_annotation(annotation.__value__)
    if annotation in (bool, int, float):
        return ArrayType(np.dtype(annotation), 0)
    if get_origin(annotation) is Annotated:
        _, dtype, ndim = get_args(annotation)
        return ArrayType(np.dtype(dtype), ndim)
    if get_origin(annotation) is tuple:
        return _parse_fields(tuple, get_args(annotation))
    if hasattr(annotation, "_fields"):
        return _parse_fields(annotation, get_annotations(annotation).values())
    raise TypeError(f"A kernel cannot take or return {annotation}. Use a type of {__name__}, or a tuple of them.")
