"""What compiled functions have instead of numba's C runtime: array constructors that allocate from an arena."""

from itertools import accumulate
from types import ModuleType
from typing import Any

import numba
import numpy as np
from llvmlite import ir
from numba import types
from numba.core import cgutils
from numba.extending import intrinsic, register_jitable

from speechtools.kernels.object_cache import TABLE_KEY_SYMBOL
from speechtools.kernels.signatures import BLOCK_LIST_WORD, FREE_START_WORD, FREE_STOP_WORD, HEADER_WORDS

ALIGNMENT_BYTES = 64

_compile_helper = register_jitable(no_cfunc_wrapper=True)
_malloc = types.ExternalFunction("malloc", types.int64(types.int64))
_get_thread_value = types.ExternalFunction("pthread_getspecific", types.int64(types.int64))
set_thread_value = types.ExternalFunction("pthread_setspecific", types.intc(types.int64, types.voidptr))


@intrinsic
def load_table_key(_: Any) -> Any:
    def generate(context: Any, builder: Any, *_: Any) -> Any:
        module, name = builder.module, TABLE_KEY_SYMBOL
        return builder.load(module.globals.get(name) or ir.GlobalVariable(module, ir.IntType(64), name))

    return types.int64(), generate


@intrinsic
def _view_memory(_: Any, address: Any, shape: Any, dtype: Any) -> Any:
    """`numba.carray`, which would be compiled as a function of its own for each type."""
    lengths = list(shape) if isinstance(shape, types.BaseTuple) else [shape]
    array_type = types.Array(dtype.dtype, len(lengths), "C")

    def generate(context: Any, builder: Any, signature: Any, operands: Any) -> Any:
        values = cgutils.unpack_tuple(builder, operands[1]) if isinstance(shape, types.BaseTuple) else [operands[1]]
        values = [context.cast(builder, *pair, types.int64) for pair in zip(values, lengths, strict=True)]
        return build_array(context, builder, array_type, operands[0], values)

    return array_type(types.int64, shape, dtype), generate


def build_array(context: Any, builder: Any, array_type: Any, address: Any, shape: list[Any]) -> Any:
    """The IR value of a C-contiguous array, from those of its address and its lengths."""
    array = context.make_array(array_type)(context, builder)
    item_size = ir.IntType(64)(context.get_abi_sizeof(context.get_data_type(array_type.dtype)))
    strides = list(accumulate(reversed(shape[1:]), builder.mul, initial=item_size))[::-1]
    data = builder.inttoptr(address, array.data.type)
    context.populate_array(array, data=data, shape=shape, strides=strides, itemsize=item_size, meminfo=None)
    return array._getvalue()


@intrinsic
def _get_address(_: Any, array: Any) -> Any:
    def generate(context: Any, builder: Any, signature: Any, operands: Any) -> Any:
        return builder.ptrtoint(context.make_array(array)(context, builder, operands[0]).data, ir.IntType(64))

    return (types.int64(array), generate) if array.layout == "C" else None


@numba.njit(types.int64(types.int64), no_cpython_wrapper=True, no_cfunc_wrapper=True)
def _allocate_bytes(byte_count: int) -> int:
    """An aligned address in the caller's arena, or else in a new block, whose first word links to the previous one."""
    header = _view_memory(_get_thread_value(load_table_key()), HEADER_WORDS, np.int64)
    address = header[FREE_START_WORD] + ALIGNMENT_BYTES & -ALIGNMENT_BYTES
    if byte_count <= header[FREE_STOP_WORD] - address:
        header[FREE_START_WORD] = address + byte_count
        return address
    block = _malloc(byte_count + 2 * ALIGNMENT_BYTES)
    if block == 0:
        raise MemoryError
    _view_memory(block, 1, np.int64)[0], header[BLOCK_LIST_WORD] = header[BLOCK_LIST_WORD], block
    return block + 2 * ALIGNMENT_BYTES & -ALIGNMENT_BYTES


@_compile_helper
def _create_empty(shape: Any, dtype: Any = np.float64) -> Any:
    unallocated = _view_memory(0, shape, dtype)
    for length in unallocated.shape:
        if length < 0:
            raise MemoryError
    return _view_memory(_allocate_bytes(unallocated.nbytes), shape, dtype)


@_compile_helper
def _create_full(shape: Any, value: Any, dtype: Any = np.float64) -> Any:
    array = _create_empty(shape, dtype)
    elements = _view_memory(_get_address(array), array.size, dtype)
    for index in range(array.size):
        elements[index] = value
    return array


@_compile_helper
def _copy_array(source: Any) -> Any:
    array = _create_empty(source.shape, source.dtype)
    for index in range(source.size):
        array.flat[index] = source.flat[index]
    return array


KERNEL_NUMPY = ModuleType("numpy")
vars(KERNEL_NUMPY).update(
    vars(np),
    empty=_create_empty,
    full=_create_full,
    copy=_copy_array,
    empty_like=_compile_helper(lambda array: _create_empty(array.shape, array.dtype)),
    zeros=_compile_helper(lambda shape, dtype=np.float64: _create_full(shape, 0, dtype)),
    ones=_compile_helper(lambda shape, dtype=np.float64: _create_full(shape, 1, dtype)),
    ravel=_compile_helper(lambda array: _view_memory(_get_address(array), array.size, array.dtype)),
    reshape=_compile_helper(lambda array, shape: _view_memory(_get_address(array), shape, array.dtype)),
    isfinite=_compile_helper(lambda value: abs(value) < np.inf),  # numba's own is optimized away with reordered sums
)
