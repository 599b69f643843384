"""The LLVM instructions for the declarations of `vectors`."""

import operator
from collections.abc import Callable
from functools import partial
from typing import Any

from llvmlite import ir
from numba import types
from numba.extending import intrinsic, lower_builtin, models, register_model, type_callable

from speechtools.kernels import vectors
from speechtools.kernels.vectors import LANES, WIDE_LANES

INSTRUCTIONS = {
    operator.add: "fadd",
    operator.iadd: "fadd",
    operator.sub: "fsub",
    operator.mul: "fmul",
    operator.truediv: "fdiv",
}


class _VectorType(types.Type):  # type: ignore[misc]
    def __init__(self, lane_count: int) -> None:
        super().__init__(f"Vector{lane_count}")
        self.ir_type = ir.VectorType(ir.FloatType(), lane_count)


_ROW, _WIDE = _VectorType(LANES), _VectorType(WIDE_LANES)
register_model(_VectorType)(lambda manager, vector: models.PrimitiveModel(manager, vector, vector.ir_type))


def _create_constant(value: int) -> Any:
    return ir.IntType(64)(value)


def _shuffle_lanes(builder: Any, first: Any, second: Any, indices: list[int]) -> Any:
    return builder.shuffle_vector(first, second, ir.VectorType(ir.IntType(32), len(indices))(indices))


def _generate_arithmetic(instruction: str, context: Any, builder: Any, signature: Any, operands: Any) -> Any:
    left, right = operands
    if not isinstance(signature.args[1], _VectorType):
        scalar = context.cast(builder, right, signature.args[1], types.float32)
        right = builder.insert_element(left, scalar, _create_constant(0))
        right = _shuffle_lanes(builder, right, right, [0] * left.type.count)
    return getattr(builder, instruction)(left, right, flags=["contract"])


def _infer_arithmetic_type(left: Any, right: Any) -> Any:
    return left if isinstance(left, _VectorType) and (right == left or isinstance(right, types.Number)) else None


for _operator, _instruction in INSTRUCTIONS.items():
    type_callable(_operator)(lambda _: _infer_arithmetic_type)
    for _right_type in _VectorType, types.Number:
        lower_builtin(_operator, _VectorType, _right_type)(partial(_generate_arithmetic, _instruction))


def _get_pointer(context: Any, builder: Any, array_type: Any, array: Any, offset: Any, ir_type: Any) -> Any:
    data = context.make_array(array_type)(context, builder, array).data
    return builder.bitcast(builder.gep(data, [offset]), ir_type.as_pointer())


def _define_accessors(vector_type: _VectorType, index_scale: int) -> tuple[Any, Any]:
    """The load and the store at the element `index_scale * index`."""

    def get_pointer(context: Any, builder: Any, signature: Any, operands: Any) -> Any:
        offset = builder.mul(operands[1], _create_constant(index_scale))
        return _get_pointer(context, builder, signature.args[0], operands[0], offset, vector_type.ir_type)

    def generate_load(context: Any, builder: Any, signature: Any, operands: Any) -> Any:
        return builder.load(get_pointer(context, builder, signature, operands), align=4)

    def generate_store(context: Any, builder: Any, signature: Any, operands: Any) -> None:
        builder.store(operands[2], get_pointer(context, builder, signature, operands), align=4)

    return (
        intrinsic(lambda _, array, index: (vector_type(array, types.int64), generate_load)),
        intrinsic(lambda _, array, index, vector: (types.void(array, types.int64, vector_type), generate_store)),
    )


@intrinsic
def _transpose_tile(_: Any, source: Any, starts: Any, shift: Any, target: Any, offset: Any, stride: Any) -> Any:
    def generate(context: Any, builder: Any, signature: Any, operands: Any) -> None:
        def get_pointer(argument: int, index: Any, ir_type: Any) -> Any:
            return _get_pointer(context, builder, signature.args[argument], operands[argument], index, ir_type)

        rows = []
        for row in range(LANES):
            start = builder.load(get_pointer(1, _create_constant(row), ir.IntType(64)))
            rows.append(builder.load(get_pointer(0, builder.add(start, operands[2]), _ROW.ir_type), align=4))
        # Each pass exchanges one bit of the row index with the same bit of the lane index.
        for bit in (1 << exponent for exponent in range(LANES.bit_length() - 1)):
            masks = [[(LANES if j & bit else 0) + (j & ~bit | row & bit) for j in range(LANES)] for row in range(LANES)]
            rows = [_shuffle_lanes(builder, rows[row & ~bit], rows[row | bit], masks[row]) for row in range(LANES)]
        for row, vector in enumerate(rows):
            index = builder.add(operands[4], builder.mul(operands[5], _create_constant(row)))
            builder.store(vector, get_pointer(3, index, _ROW.ir_type), align=4)

    return types.void(source, starts, types.int64, target, types.int64, types.int64), generate


VECTOR_OPERATIONS: dict[Callable[..., Any], Any] = {
    vectors.create_zero_vector: intrinsic(lambda _: (_ROW(), lambda *_: _ROW.ir_type(None))),
    vectors.transpose_tile: _transpose_tile,
}
VECTOR_OPERATIONS[vectors.load_row], VECTOR_OPERATIONS[vectors.store_row] = _define_accessors(_ROW, LANES)
VECTOR_OPERATIONS[vectors.load_wide_vector], VECTOR_OPERATIONS[vectors.store_wide_vector] = _define_accessors(_WIDE, 1)
