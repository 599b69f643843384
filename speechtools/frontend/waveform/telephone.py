"""A simulated telephone channel."""

import numpy as np

from speechtools.arrays import Floats
from speechtools.frontend.framing import resample
from speechtools.frontend.waveform.noise import compute_energy, compute_noise_gain

TELEPHONE_RATE_HZ = 8000
PASSBAND_HZ = 300.0, 3400.0
NOISE_SNR_DB, NOISE_CORNER_HZ = 15.0, 400.0
FFT_SIZE_MULTIPLE = 4096


def simulate_telephone(samples: Floats, rate: int) -> Floats:
    """The samples at TELEPHONE_RATE_HZ, with low-pass noise added and a fourth-order band-pass applied. No delay."""
    signal = resample(samples, rate, TELEPHONE_RATE_HZ)
    size = -(-len(signal) // FFT_SIZE_MULTIPLE) * FFT_SIZE_MULTIPLE
    frequencies = np.fft.rfftfreq(size, 1 / TELEPHONE_RATE_HZ)
    white = np.fft.rfft(np.random.default_rng(0).standard_normal(size))
    noise = np.fft.irfft(white / np.hypot(frequencies, NOISE_CORNER_HZ))[: len(signal)]
    noisy = signal + noise * compute_noise_gain(compute_energy(signal), compute_energy(noise), NOISE_SNR_DB)
    low_hz, high_hz = PASSBAND_HZ
    response = frequencies**4 / (frequencies**4 + low_hz**4) / (1 + (frequencies / high_hz) ** 24)
    return np.fft.irfft(np.fft.rfft(noisy, size) * response)[: len(signal)].astype(np.float32)
