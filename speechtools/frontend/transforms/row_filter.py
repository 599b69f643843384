"""Conditions on frames, such as `0 < f0 < 350 and F2 - F1 > 200`.

Python's parser reads the text, which is never executed: its syntax tree is compiled to array operations. A comparison
with NaN is false, so `not f0 > 0` selects the unvoiced frames.
"""

import ast
import re
import warnings
from collections.abc import Callable, Sequence
from functools import reduce
from typing import Any

import numpy as np

from speechtools.arrays import Floats, Mask
from speechtools.errors import SettingError
from speechtools.features import make_missing_column_error

MAX_CONDITION_CHARACTERS = 500
type Expression = Callable[[Floats], Any]

OPERATOR_ALIASES = {
    r"&&?|\bAND\b": " and ",
    r"\|\|?|\bOR\b": " or ",
    r"!(?!=)|\bNOT\b": " not ",
    r"(?<![<>=!])=(?!=)": "==",
}
ARITHMETIC: dict[type, Any] = {ast.Add: np.add, ast.Sub: np.subtract, ast.Mult: np.multiply, ast.Div: np.divide}
COMPARISONS: dict[type, Any] = {
    ast.Lt: np.less,
    ast.LtE: np.less_equal,
    ast.Gt: np.greater,
    ast.GtE: np.greater_equal,
    ast.Eq: np.equal,
    ast.NotEq: lambda a, b: (a < b) | (a > b),
}


def parse_condition(text: str, columns: Sequence[str], source: str) -> Callable[[Floats], Mask]:
    """A function from frames with these columns to the rows that meet the condition."""
    if len(text) > MAX_CONDITION_CHARACTERS:
        raise SettingError(f"--where is over {MAX_CONDITION_CHARACTERS} characters. Chain two select commands.")

    def compile_boolean(node: ast.expr) -> Expression:
        match node:
            case ast.BoolOp(op, values):
                return _compose_operation(
                    np.logical_and if isinstance(op, ast.And) else np.logical_or, *map(compile_boolean, values)
                )
            case ast.UnaryOp(ast.Not(), operand):
                return _compose_operation(np.equal, compile_boolean(operand), lambda _: False)
            case ast.Compare(left, ops, rights) if all(type(op) in COMPARISONS for op in ops):
                operands = [compile_numeric(operand) for operand in (left, *rights)]
                comparisons = (
                    _compose_operation(COMPARISONS[type(op)], *operands[i : i + 2]) for i, op in enumerate(ops)
                )
                return _compose_operation(np.logical_and, *comparisons)
        raise SyntaxError

    def compile_numeric(node: ast.expr) -> Expression:
        match node:
            case ast.Constant(int() | float() as value):
                constant = float(value)
                return lambda _: constant
            case ast.Name(name) | ast.Constant(str() as name):
                if name not in columns:
                    raise make_missing_column_error(name, columns, source)
                column_index = columns.index(name)
                return lambda frames: frames[:, column_index]
            case ast.UnaryOp(ast.USub(), operand):
                return _compose_operation(np.subtract, lambda _: 0.0, compile_numeric(operand))
            case ast.BinOp(left, op, right) if type(op) in ARITHMETIC:
                return _compose_operation(ARITHMETIC[type(op)], compile_numeric(left), compile_numeric(right))
        raise SyntaxError

    python_source = reduce(lambda result, pair: re.sub(pair[0], pair[1], result), OPERATOR_ALIASES.items(), text)
    try:
        with warnings.catch_warnings(action="ignore"):
            condition = compile_boolean(ast.parse(python_source.strip(), mode="eval").body)
    except (SyntaxError, ValueError, OverflowError, RecursionError, MemoryError) as error:
        raise SettingError(f"--where {text!r} is not a condition. Write one like 'f0 > 0 and f0 < 350'.") from error

    def evaluate_condition(frames: Floats) -> Mask:
        with np.errstate(all="ignore"):
            return condition(frames) & np.ones(len(frames), bool)

    return evaluate_condition


def _compose_operation(operation: Any, *operands: Expression) -> Expression:
    return lambda frames: reduce(operation, [operand(frames) for operand in operands])
