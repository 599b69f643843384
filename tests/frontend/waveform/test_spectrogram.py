import numpy as np
import pytest

from speechtools.frontend.waveform.spectrogram import compute_spectrogram


def test_tone_burst_is_dark_at_its_time_and_frequency():
    t, times = np.arange(16000) / 16000, np.linspace(0, 1, 1001)
    burst = np.sin(2 * np.pi * 1500 * t) * np.exp(-(((t - 0.3) / 0.005) ** 2))
    frequencies, levels = compute_spectrogram(burst.astype("f4"), 16000, times, 0.005, 5000)
    time_index, frequency_index = np.unravel_index(levels.argmax(), levels.shape)
    assert times[time_index] == pytest.approx(0.3) and frequencies[frequency_index] == pytest.approx(1500, abs=35)
