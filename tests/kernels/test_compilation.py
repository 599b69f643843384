import struct
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from typing import NamedTuple

import numpy as np
import pytest

from speechtools.kernels import kernel
from speechtools.kernels.calls import ARENA_BYTES
from speechtools.kernels.signatures import Float32, Floats1D, Floats2D

KERNEL_MODULE = """
from helper import add_offset
from speechtools.kernels import kernel

@kernel
def compute(value: int) -> int:
    return add_offset(value)
"""
HELPER_MODULE = """
from speechtools.kernels import kernel_helper

@kernel_helper
def add_offset(value):
    return value + {}
"""


@kernel
def scale_and_reshape(values: Floats1D, negate: bool, row_count: int) -> tuple[Floats2D, Floats1D, int]:
    result, matrix = np.copy(values), np.zeros((row_count, 2), np.float32)
    for i in range(len(values)):
        matrix[i // 2, i % 2] = -values[i] if negate else values[i]
    return matrix, result[1:], len(result)


def test_kernel_returns_arrays_views_and_scalars():
    matrix, vector, length = scale_and_reshape(np.arange(6, dtype=np.float32), True, 3)
    assert (matrix.tolist(), vector.tolist(), length) == ([[0, -1], [-2, -3], [-4, -5]], [1, 2, 3, 4, 5], 6)
    assert scale_and_reshape(np.empty(0, np.float32), False, 0)[0].shape == (0, 2)


@pytest.mark.parametrize(
    "values",
    [
        np.zeros(6),
        np.zeros(6, np.int32),
        np.zeros(6, ">f4"),
        [0.0],
        np.zeros((3, 2), np.float32),
        np.zeros(12, np.float32)[::2],
    ],
)
def test_array_of_another_type_is_rejected(values):
    with pytest.raises((TypeError, ValueError)):
        scale_and_reshape(values, False, 3)


@kernel
def copy_scalars(single: Float32, integer: int, double: float) -> tuple[bool, Float32, int, float]:
    return integer < 0, single, integer, double


def test_scalars_keep_their_values():
    assert copy_scalars(0.5, np.int64(-3), 0.1) == (True, 0.5, -3, 0.1)
    for arguments in (0.5, 1.5, 0.1), (0.5, 1), ("0.5", 1, 0.1):
        with pytest.raises((struct.error, ValueError)):
            copy_scalars(*arguments)


def test_calls_leak_no_reference():
    values = np.zeros(6, np.float32)
    counts_before = sys.getrefcount(values), sys.getallocatedblocks()
    for _ in range(5000):
        scale_and_reshape(values, False, 3)
    assert sys.getrefcount(values) == counts_before[0]
    assert sys.getallocatedblocks() < counts_before[1] + 1000


@pytest.mark.parametrize("row_count", [-1, 1 << 50])
def test_failed_allocation_is_raised(row_count):
    with pytest.raises(MemoryError, match="scale_and_reshape"):
        scale_and_reshape(np.zeros(6, np.float32), False, row_count)


def test_implicit_allocation_is_refused_at_compilation():
    @kernel
    def double_values(values: Floats1D) -> Floats1D:
        return values + values

    with pytest.raises(TypeError, match="numba's C runtime"):
        double_values(np.zeros(3, np.float32))


class Interval(NamedTuple):
    bounds: tuple[int, int]
    values: Floats1D


@kernel
def crop_interval(interval: Interval) -> Interval:
    start, stop = interval.bounds
    return Interval((0, stop - start), interval.values[start:stop])


def test_named_tuples_keep_their_class_and_nesting():
    actual = crop_interval(Interval((1, 3), np.arange(5, dtype=np.float32)))
    assert (actual.bounds, actual.values.tolist()) == ((0, 2), [1, 2])


def test_results_are_intact_when_they_exceed_the_arena_or_threads_compete():
    def count_correct_rows(row_count):
        values = np.arange(2 * row_count, dtype=np.float32)
        return (scale_and_reshape(values, False, row_count)[0] == values.reshape(-1, 2)).all(axis=1).sum()

    row_counts = [ARENA_BYTES // 12, 3, ARENA_BYTES // 7, 50_000] * 2
    with ThreadPoolExecutor(3) as pool:
        assert list(pool.map(count_correct_rows, row_counts)) == row_counts


def test_cache_is_used_unless_it_is_truncated_or_stale(tmp_path, monkeypatch):
    def run_kernel():
        """The result, and whether numba was loaded to compile it."""
        script = "import module, sys; print(module.compute(1), 'numba' in sys.modules)"
        return subprocess.check_output([sys.executable, "-B", "-c", script], cwd=tmp_path, text=True).strip()

    monkeypatch.setenv("NUMBA_CACHE_DIR", str(tmp_path))
    (tmp_path / "module.py").write_text(KERNEL_MODULE)
    (tmp_path / "helper.py").write_text(HELPER_MODULE.format(1))
    assert run_kernel() == "2 True"
    (cached,) = tmp_path.glob("speechtools-*/*")
    cached.write_bytes(cached.read_bytes()[:-100])
    assert [run_kernel(), run_kernel()] == ["2 True", "2 False"]
    (tmp_path / "helper.py").write_text(HELPER_MODULE.format(10))
    assert run_kernel() == "11 True"


def test_source_edited_after_the_import_does_not_get_the_old_code(tmp_path, monkeypatch):
    def run_kernel(offset):
        script = (
            f"import module; open('helper.py', 'w').write({HELPER_MODULE.format(offset)!r}); print(module.compute(0))"
        )
        return subprocess.check_output([sys.executable, "-B", "-c", script], cwd=tmp_path, text=True).strip()

    monkeypatch.setenv("NUMBA_CACHE_DIR", str(tmp_path))
    (tmp_path / "module.py").write_text(KERNEL_MODULE)
    (tmp_path / "helper.py").write_text(HELPER_MODULE.format(1))
    assert [run_kernel(100), run_kernel(100)] == ["1", "100"]


def test_forked_workers_compile_a_kernel_once(tmp_path, monkeypatch):
    monkeypatch.setenv("NUMBA_CACHE_DIR", str(tmp_path))
    (tmp_path / "module.py").write_text(KERNEL_MODULE)
    (tmp_path / "helper.py").write_text(HELPER_MODULE.format(1))
    script = """
import module, os, sys
from speechtools.workflows.parallel import parallel_map
def run_kernel(value):
    return module.compute(value), "numba" in sys.modules and os.getpid()
results = list(parallel_map(run_kernel, range(3), 3, fork=True))
print([value for value, _ in results], len({pid for _, pid in results if pid}))
"""
    assert subprocess.check_output([sys.executable, "-B", "-c", script], cwd=tmp_path, text=True) == "[1, 2, 3] 1\n"
