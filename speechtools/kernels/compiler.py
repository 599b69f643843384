"""Compilation of a kernel by numba, behind a C entry point `int entry(int64_t *table)`, to object code."""

from collections.abc import Callable, Iterator
from functools import cache
from itertools import count
from types import FunctionType
from typing import Any

import numba
from llvmlite import binding as llvm
from llvmlite import ir
from numba import types
from numba.extending import intrinsic

from speechtools.kernels.array_intrinsics import (
    KERNEL_NUMPY,
    build_array,
    load_table_key,
    set_thread_value,
)
from speechtools.kernels.object_cache import UNREACHABLE_SYMBOLS, create_target_machine, definitions, libc
from speechtools.kernels.signatures import HEADER_WORDS, ArrayType, TupleType, parse_signature
from speechtools.kernels.vector_intrinsics import VECTOR_OPERATIONS

# Sums may be reordered, so that they vectorize, but NaN and infinity keep their meaning.
FLOAT_OPTIONS = {"error_model": "numpy", "fastmath": {"reassoc", "contract", "nsz", "arcp", "afn"}}
JIT_OPTIONS = FLOAT_OPTIONS | {"no_cpython_wrapper": True, "no_cfunc_wrapper": True}
WORD_TYPES = {"f": types.float64, "b": types.boolean}  # by the kind of a scalar's dtype; other words are int64


MAX_INLINED_IR_CHARACTERS = 20_000

_separate_modules: dict[str, str] = {}  # the symbol of each function that is not inlined -> its LLVM IR


def compile_object_code(function: Callable[..., Any], symbol: str) -> bytes:
    entry_point = _compile_entry_point(function)
    module = llvm.parse_assembly(entry_point.inspect_llvm())
    while callees := [f.name for f in module.functions if f.is_declaration and f.name in _separate_modules]:
        module.link_in(llvm.parse_assembly(_separate_modules[callees[0]]))
    for value in (*module.functions, *module.global_variables):
        if value.name == entry_point.native_name:
            value.name = symbol
        elif value.name in UNREACHABLE_SYMBOLS:
            value.name = f"speechtools_{value.name}"
        elif not value.is_declaration:
            value.linkage = "internal"
    machine = create_target_machine()
    passes = llvm.create_new_module_pass_manager()
    passes.add_global_dead_code_eliminate_pass()
    passes.run(module, llvm.create_pass_builder(machine, llvm.create_pipeline_tuning_options()))
    imported_names = [
        value.name
        for value in module.functions
        if value.is_declaration and not value.name.startswith(("llvm.", "speechtools_"))
    ]
    if missing := [name for name in imported_names if not hasattr(libc, name)]:
        raise TypeError(f"This kernel needs {missing} of numba's C runtime. Use loops, np.copy and the built-in max.")
    code: bytes = machine.emit_object(module)
    return code


@cache
def _define_call(function: Callable[..., Any], is_kernel: bool) -> Any:
    """What compiled code calls instead of `function`: a copy whose globals are those of kernels.

    Numba would optimize a large callee again in each of its direct and indirect callers, which triples the time of
    compilation. So only small ones are linked in, where they can be inlined, and `compile_object_code` links the rest.
    """
    namespace = function.__globals__ | {"np": KERNEL_NUMPY}
    for name in function.__code__.co_names:
        if isinstance(callee := namespace.get(name), FunctionType):
            namespace[name] = _define_call(*definitions[callee]) if callee in definitions else callee
            namespace[name] = VECTOR_OPERATIONS.get(callee, namespace[name])
    dispatcher = numba.njit(FunctionType(function.__code__, namespace), **JIT_OPTIONS)

    @intrinsic
    def call(_: Any, *argument_types: Any) -> Any:
        if is_kernel:
            parameter_types, result_types = (_convert_type(each).types for each in parse_signature(function))
            dispatcher.compile((result_types[0] if result_types else types.void)(*parameter_types))
        else:
            dispatcher.compile(parameter_types := tuple(map(types.unliteral, argument_types)))
        compiled = dispatcher.overloads[parameter_types]

        def generate(context: Any, builder: Any, signature: Any, operands: Any) -> Any:
            arguments = [
                context.cast(builder, builder.extract_value(operands[0], index), *pair)
                for index, pair in enumerate(zip(argument_types, parameter_types, strict=True))
            ]
            if len(text := dispatcher.inspect_llvm(parameter_types)) > MAX_INLINED_IR_CHARACTERS:
                _separate_modules[compiled.fndesc.llvm_func_name] = text
            else:
                context.add_linking_libs([compiled.library])
            return context.call_internal(builder, compiled.fndesc, compiled.signature, arguments)

        return compiled.signature.return_type(types.StarArgTuple.from_types(argument_types)), generate

    return call


def _convert_type(value_type: ArrayType | TupleType) -> Any:
    if isinstance(value_type, TupleType):
        return types.BaseTuple.from_types(list(map(_convert_type, value_type.fields)), value_type.tuple_class)
    scalar_type = numba.from_dtype(value_type.dtype)
    return types.Array(scalar_type, value_type.ndim, "C") if value_type.ndim else scalar_type


def _compile_entry_point(function: Callable[..., Any]) -> Any:
    compiled, (parameters, results) = _define_call(function, True), parse_signature(function)

    @intrinsic
    def read_arguments(_: Any, table: Any) -> Any:
        def generate(context: Any, builder: Any, signature: Any, operands: Any) -> Any:
            return _generate_read(context, builder, _iterate_words(builder, operands[0]), parameters)

        return _convert_type(parameters)(table), generate

    @intrinsic
    def write_result(_: Any, table: Any, result: Any) -> Any:
        def generate(context: Any, builder: Any, signature: Any, operands: Any) -> None:
            for field in results.fields:
                _generate_write(context, builder, _iterate_words(builder, operands[0]), field, operands[1])

        return types.void(table, result), generate

    def enter(table: Any) -> int:
        set_thread_value(load_table_key(), table)
        try:
            write_result(table, compiled(*read_arguments(table)))
        except Exception:
            return 1
        return 0

    return numba.cfunc(types.intc(types.voidptr), **FLOAT_OPTIONS)(enter)


def _iterate_words(builder: Any, table: Any) -> Iterator[Any]:
    """Pointers to the words of `table` after its header."""
    words = builder.bitcast(table, ir.IntType(64).as_pointer())
    return (builder.gep(words, [ir.IntType(64)(index)]) for index in count(HEADER_WORDS))


def _cast_word(context: Any, builder: Any, word: Any, word_type: Any) -> Any:
    return builder.bitcast(word, context.get_data_type(word_type).as_pointer())


def _generate_read(context: Any, builder: Any, words: Iterator[Any], value_type: ArrayType | TupleType) -> Any:
    def read_word(word_type: Any) -> Any:
        return context.unpack_value(builder, word_type, _cast_word(context, builder, next(words), word_type))

    numba_type = _convert_type(value_type)
    if isinstance(value_type, TupleType):
        fields = [_generate_read(context, builder, words, field) for field in value_type.fields]
        return context.make_tuple(builder, numba_type, fields)
    if not value_type.ndim:
        word_type = WORD_TYPES.get(value_type.dtype.kind, types.int64)
        return context.cast(builder, read_word(word_type), word_type, numba_type)
    address, *shape = (read_word(types.int64) for _ in range(1 + value_type.ndim))
    return build_array(context, builder, numba_type, address, shape)


def _generate_write(
    context: Any, builder: Any, words: Iterator[Any], value_type: ArrayType | TupleType, value: Any
) -> None:
    def write_word(word_type: Any, word_value: Any) -> None:
        context.pack_value(builder, word_type, word_value, _cast_word(context, builder, next(words), word_type))

    numba_type = _convert_type(value_type)
    if isinstance(value_type, TupleType):
        for index, field in enumerate(value_type.fields):
            _generate_write(context, builder, words, field, builder.extract_value(value, index))
    elif not value_type.ndim:
        word_type = WORD_TYPES.get(value_type.dtype.kind, types.int64)
        write_word(word_type, context.cast(builder, value, numba_type, word_type))
    else:
        array = context.make_array(numba_type)(context, builder, value)
        write_word(types.CPointer(numba_type.dtype), array.data)
        for axis in range(value_type.ndim):
            write_word(types.int64, builder.extract_value(array.shape, axis))
