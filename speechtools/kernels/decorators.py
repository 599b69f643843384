"""The decorators that declare compiled functions.

A compiled function may call those of any module. It runs without numba's C runtime, which rules out BLAS, random
numbers, containers, strings, and whatever allocates implicitly: array expressions, and methods such as copy, max and
reshape. It creates arrays with np.empty, empty_like, zeros, ones, full and copy, and views with np.ravel and
np.reshape. Those arrays live until the call from Python returns.
"""

from collections.abc import Callable
from functools import cache, wraps
from typing import Any

from speechtools.kernels.calls import wrap_entry_point
from speechtools.kernels.object_cache import Definition, load_entry_point, register_function
from speechtools.kernels.signatures import parse_signature


def kernel[Function: Callable[..., Any]](function: Function) -> Function:
    """Declare a function that Python calls, with positional arguments of the types that `signatures` defines.

    Its first call loads it from the cache, or compiles it. It releases the GIL.
    """

    def compile_kernel(symbol: str) -> bytes:
        from speechtools.kernels.compiler import compile_object_code

        return compile_object_code(function, symbol)

    @cache
    def load_kernel() -> Callable[..., Any]:
        address = load_entry_point(function, compile_kernel)
        return wrap_entry_point(function.__name__, parse_signature(function), address)

    wrapper: Any = wraps(function)(lambda *arguments: load_kernel()(*arguments))
    register_function(wrapper, Definition(function, is_kernel=True))
    return wrapper


def kernel_helper[Function: Callable[..., Any]](function: Function) -> Function:
    """Declare a function that only compiled functions call. Its argument types are inferred."""
    register_function(function, Definition(function, is_kernel=False))
    return function
