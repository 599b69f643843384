import numpy as np
from hypothesis import given
from hypothesis import strategies as st
from scipy.signal import ShortTimeFFT
from scipy.signal.windows import cosine

from speechtools.frontend.waveform.noise import compute_mean_magnitude, subtract_spectrum
from speechtools.settings.audio import DenoiseSettings


@given(st.integers(1, 3000), st.integers(32, 700), st.floats(0.25, 0.9), st.integers(1, 9))
def test_zero_noise_gives_the_input_for_any_block_size(count, window, overlap, block_count):
    signal = np.random.default_rng(0).standard_normal(count, "f4")
    settings, zero_noise = DenoiseSettings(window=window, overlap=overlap), np.zeros(window // 2 + 1, "f4")
    result = np.concatenate(list(subtract_spectrum(np.array_split(signal, block_count), zero_noise, settings)))
    np.testing.assert_allclose(result, signal, atol=1e-4)


def test_subtraction_matches_scipy_stft():
    noise, signal = np.random.default_rng(0).standard_normal((2, 8192), "f4") * np.float32([[0.3], [1]])
    transform = ShortTimeFFT(cosine(1024), 512, 1)
    mean = np.abs(np.fft.rfft(noise.reshape(8, 1024) * cosine(1024))).mean(axis=0)
    spectra = transform.stft(signal)
    expected = transform.istft(np.maximum(np.abs(spectra) - 2 * mean[:, None], 0) * np.sign(spectra), k1=8192)
    actual = subtract_spectrum([signal], compute_mean_magnitude([noise], 1024), DenoiseSettings())
    np.testing.assert_allclose(np.concatenate(list(actual)), expected, atol=1e-4)
