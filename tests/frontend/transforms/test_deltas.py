import numpy as np
from hypothesis import given
from hypothesis import strategies as st

from speechtools.frontend.transforms.deltas import append_deltas, compute_interior_mask, find_gaps


def compute_deltas(frames, is_gap, *, order, window):
    actual_frames, *deltas = np.hsplit(append_deltas(frames, frames, is_gap, order=order, window=window), order + 1)
    np.testing.assert_array_equal(actual_frames, frames.astype(np.float32))
    return deltas


def test_deltas_of_parabola_are_its_derivatives():
    t = np.arange(20)
    first, second = compute_deltas((t**2.0)[:, None], find_gaps(t, np.array([0, 20])), order=2, window=2)
    np.testing.assert_allclose(first[2:-2, 0], 2 * t[2:-2], rtol=1e-5)
    np.testing.assert_allclose(second[4:-4, 0], 2, rtol=1e-5)


@given(
    st.integers(0, 60) | st.just(5000),
    st.integers(1, 3),
    st.integers(1, 3),
    st.sampled_from([0, 0.1]),
    st.integers(0, 99),
)
def test_deltas_equal_convolution_of_each_edge_padded_run(row_count, order, window, nan_fraction, seed):
    rng = np.random.default_rng(seed)
    frames = np.where(rng.random((row_count, 2)) < nan_fraction, np.nan, rng.normal(size=(row_count, 2)))
    frame_index = np.cumsum(1 + (rng.random(row_count) < 2 / max(row_count, 40)))
    offsets = np.array([0, row_count // 2, row_count])
    kernel = slope_kernel = np.arange(window, -window - 1, -1) / np.sum(np.arange(-window, window + 1) ** 2)
    for actual in compute_deltas(frames, find_gaps(frame_index, offsets), order=order, window=window):
        expected = np.full_like(frames, np.nan)
        for column in range(2):
            rows = np.flatnonzero(~np.isnan(frames[:, column]))
            is_break = (np.diff(frame_index[rows]) > 1) | (rows[1:] == offsets[1])
            for run in filter(len, np.split(rows, np.flatnonzero(is_break) + 1)):
                padded = np.pad(frames[run, column], len(kernel) // 2, "edge")
                expected[run, column] = np.convolve(padded, kernel, "valid")
        np.testing.assert_allclose(actual, expected, atol=1e-6)
        kernel = np.convolve(kernel, slope_kernel)


def test_interior_mask_excludes_rows_at_gaps_and_utterance_boundaries():
    is_gap = find_gaps(np.array([0, 1, 2, 4, 5, 6, 7, 8, 9]), np.array([0, 6, 9]))
    assert np.flatnonzero(compute_interior_mask(is_gap)).tolist() == [1, 4, 7]
