"""A spectrogram for display: pre-emphasized power under a Gaussian window, as Praat draws it."""

import numpy as np

from speechtools.arrays import Floats
from speechtools.frontend.fft import compute_power_spectra

PRE_EMPHASIS_CORNER_HZ = 50


def compute_spectrogram(
    samples: Floats, rate: int, times: Floats, window_s: float, max_hz: float
) -> tuple[Floats, Floats]:
    """Frequencies up to `max_hz`, and dB from the peak [times, frequencies]. `window_s` is the effective length."""
    half_length = max(2, round(window_s * rate))
    coefficient = np.exp(-2 * np.pi * PRE_EMPHASIS_CORNER_HZ / rate)
    emphasized = (samples[1:] - coefficient * samples[:-1]).astype(np.float32)
    starts = np.rint(times * rate).astype(np.int64) - half_length - 1
    taper = np.exp(-12 * np.linspace(-1, 1, 2 * half_length + 1, dtype=np.float32) ** 2)
    fft_size = 1 << max(2 * half_length, int(256 * rate / max_hz) if max_hz > rate / 32 else 8191).bit_length()
    frequencies = np.fft.rfftfreq(fft_size, 1 / rate)
    frequencies = frequencies[: np.searchsorted(frequencies, max_hz) + 1]
    power = compute_power_spectra(emphasized, starts, taper, fft_size)[:, : len(frequencies)].astype(np.float64)
    peak = np.percentile(power, 99.8)  # not the maximum, or one click or [s] would make the vowels pale
    return frequencies, 10 * np.log10(power / max(peak, 1e-6 * power.max(), 1e-30) + 1e-30)
