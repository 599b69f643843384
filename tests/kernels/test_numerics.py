import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from speechtools.kernels import kernel
from speechtools.kernels.elementary import compute_arccos, compute_exp, compute_log, compute_tanh
from speechtools.kernels.matrix_product import PackedMatrix, multiply_frames, pack_matrix
from speechtools.kernels.sequences import find_max_index, find_max_magnitude, find_quantile, interpolate_at
from speechtools.kernels.signatures import Floats1D, Floats2D


@kernel
def multiply(values: Floats1D, hop: int, frame_count: int, matrix: PackedMatrix) -> Floats2D:
    return multiply_frames(values, hop, frame_count, matrix)


@kernel
def apply_functions(values: Floats1D) -> Floats2D:
    results = np.empty((4, len(values)), np.float32)
    for n, value in enumerate(values):
        results[0, n], results[1, n] = compute_log(value), compute_exp(value)
        results[2, n], results[3, n] = compute_tanh(value), compute_arccos(value)
    return results


@kernel
def summarize(values: Floats1D, fraction: float) -> tuple[int, float, float, float]:
    interpolated = interpolate_at(values, (len(values) + 2) * fraction - 1)
    return find_max_index(values), find_max_magnitude(values), interpolated, find_quantile(np.copy(values), fraction)


@given(
    frame_count=st.integers(0, 200), hop=st.integers(1, 9), width=st.integers(0, 20), column_count=st.integers(1, 50)
)
def test_product_of_overlapping_frames_matches_numpy(frame_count, hop, width, column_count):
    rng = np.random.default_rng(0)
    values, matrix = rng.standard_normal(frame_count * hop + width, np.float32), rng.normal(size=(width, column_count))
    bias, frames = rng.normal(size=column_count), values[hop * np.arange(frame_count)[:, None] + np.arange(width)]
    actual = multiply(values, hop, frame_count, pack_matrix(matrix, bias))
    np.testing.assert_allclose(actual, frames @ matrix + bias, atol=2e-5)


def test_row_of_a_product_does_not_depend_on_the_other_rows():
    rng = np.random.default_rng(0)
    values, matrix = rng.standard_normal(3000, np.float32), pack_matrix(rng.normal(size=(30, 21)))
    np.testing.assert_array_equal(multiply(values, 30, 100, matrix)[97:], multiply(values[2910:], 30, 3, matrix))


@pytest.mark.parametrize(
    ("index", "function", "values"),
    [
        (0, np.log, np.geomspace(1e-37, 1e38, 9999)),
        (1, np.exp, np.linspace(-87, 87, 9999)),
        (2, np.tanh, np.linspace(-100, 100, 9999)),
        (3, np.arccos, np.linspace(-1, 1, 9999)),
    ],
)
def test_elementary_functions_match_numpy_and_keep_nan(index, function, values):
    values = np.append(values, np.nan).astype(np.float32)
    tolerance = {"rtol": 1e-5} if function is np.exp else {"rtol": 5e-7, "atol": 5e-7}
    np.testing.assert_allclose(apply_functions(values)[index], function(values.astype(float)), **tolerance)


@given(values=st.lists(st.integers(-5, 5), min_size=1), fraction=st.floats(0, 0.999))
def test_selection_and_interpolation_match_numpy(values, fraction):
    interpolated = np.interp((len(values) + 2) * fraction - 1, range(len(values)), values)
    expected = np.argmax(values), np.abs(values).max(), interpolated, sorted(values)[int(fraction * len(values))]
    assert summarize(np.array(values, np.float32), fraction) == pytest.approx(expected, abs=1e-5)
