import numpy as np
from hypothesis import given
from hypothesis import strategies as st

from speechtools.frontend.fft import compute_power_spectra

SIGNAL = np.random.default_rng(0).standard_normal(3000, np.float32)
PADDING = 4096


@given(st.integers(2, 2048), st.integers(0, 150), st.integers(-300, 3100), st.integers(0, 19))
def test_power_spectra_match_numpy(window_length, frame_count, first_start, step):
    fft_size, window = 1 << (window_length - 1).bit_length(), np.hamming(window_length).astype(np.float32)
    starts = first_start + step * np.arange(frame_count)
    frames = np.pad(SIGNAL, (PADDING, 2 * PADDING))[PADDING + starts[:, None] + np.arange(window_length)]
    expected = np.abs(np.fft.rfft(frames.astype(np.float64) * window, fft_size)) ** 2
    actual = compute_power_spectra(SIGNAL, starts, window, fft_size)
    np.testing.assert_allclose(actual, expected, atol=1e-6 * expected.max(initial=0))
