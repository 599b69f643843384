import numpy as np
import parselmouth
from parselmouth.praat import call
from scipy.signal import butter, sosfilt

from speechtools.features import Grid
from speechtools.frontend.voice_quality.spectral_moments import measure_spectral_moments
from speechtools.settings.extraction import SpectralMomentSettings

RATE = 16000


def get_frame_times(samples, rate=RATE, step=0.01):
    return Grid(step).compute_times(np.arange(Grid(step).count_frames(len(samples) / rate)))


def test_moments_of_two_tones_are_those_of_a_bernoulli_distribution():
    phases = 2 * np.pi * np.arange(RATE) / RATE
    samples = (0.2 * np.sin(1000 * phases) + 0.1 * np.sin(6000 * phases) + 0.3).astype(np.float32)
    actual = measure_spectral_moments(samples, RATE, np.array([0.5]), SpectralMomentSettings())[0]
    np.testing.assert_allclose(actual, [10 * np.log10(0.025 / 4e-10), 2000, 2000, 1.5, 0.25], rtol=2e-3)
    upper = measure_spectral_moments(samples, RATE, np.array([0.5]), SpectralMomentSettings(low_freq=3000))[0]
    np.testing.assert_allclose(upper[:2], [actual[0], 6000], rtol=1e-4)


def test_fricative_noise_matches_praat():
    noise = np.random.default_rng(0).normal(0, 0.1, RATE) * np.linspace(0, 1, RATE)
    samples = sosfilt(butter(2, [3000, 6000], "band", fs=RATE, output="sos"), noise).astype(np.float32)
    sound = parselmouth.Sound(samples, RATE)
    intensity = sound.to_intensity()
    actual = measure_spectral_moments(samples, RATE, intensity.xs(), SpectralMomentSettings())
    np.testing.assert_allclose(actual[:, 0], intensity.values[0], atol=0.05)
    spectrum = sound.extract_part(0.4875, 0.5125, parselmouth.WindowShape.HANNING).to_spectrum()
    expected = [
        call(spectrum, f"Get {name}", 2) for name in ("centre of gravity", "standard deviation", "skewness", "kurtosis")
    ]
    actual = measure_spectral_moments(samples, RATE, np.array([0.5]), SpectralMomentSettings())[0, 1:]
    np.testing.assert_allclose(actual, expected, rtol=0.005, atol=0.01)


def test_moments_of_digital_silence_are_nan():
    samples = np.zeros(RATE, np.float32)
    assert np.isnan(measure_spectral_moments(samples, RATE, get_frame_times(samples), SpectralMomentSettings())).all()
