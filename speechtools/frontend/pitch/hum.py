"""Tests that tell noise and mains hum from a sustained voice, on the windows at `indices` of a `LowBand`'s spectra."""

import numpy as np

from speechtools.arrays import Floats, Integers
from speechtools.frontend.pitch.low_band import LowBand, synthesize_signal
from speechtools.frontend.pitch.nccf import find_nccf_peaks
from speechtools.kernels import kernel_helper
from speechtools.kernels.sequences import find_max_index, find_quantile

PERIODICITY_THRESHOLD = 0.7
MAX_EXCERPT_COUNT, EXCERPT_WINDOWS = 16, 5
MAINS_COMMON_PERIOD_S = 0.1  # of 50 Hz and 60 Hz. A natural voice loses phase coherence within it.
MAINS_FREQUENCIES_HZ, MAINS_TOLERANCE = (50.0, 60.0), 0.02
MAX_HUM_PEAK_HZ = 200.0


@kernel_helper
def measure_periodicity(
    spectra: Floats, indices: Integers, band: LowBand, octave_penalty: float
) -> tuple[float, float]:
    """The median height and frequency in Hz of the best NCCF peak, over a sample of the windows.

    The correlation spans 32 ms, which keeps it low for noise.
    """
    sample = indices[:: len(indices) // MAX_EXCERPT_COUNT + 1]
    excerpts = np.empty((EXCERPT_WINDOWS * len(sample), spectra.shape[1]), np.float32)
    centers = np.empty(len(sample), np.int64)
    for n in range(len(sample)):
        centers[n] = (EXCERPT_WINDOWS * n + EXCERPT_WINDOWS // 2) * band.hop_samples
        for shift in range(EXCERPT_WINDOWS):
            spectrum = spectra[(sample[n] + shift - EXCERPT_WINDOWS // 2) % len(spectra)]
            for k in range(len(spectrum)):
                excerpts[EXCERPT_WINDOWS * n + shift, k] = spectrum[k]
    signal, max_lag = synthesize_signal(excerpts, band), max(2, round(band.rate / band.min_frequency_hz))
    lags, heights, _ = find_nccf_peaks(signal, centers, 2, max_lag, 2.0 * band.hop_samples, octave_penalty, 1)
    return find_quantile(heights[0], 0.5), band.rate / find_quantile(lags[0], 0.5)


@kernel_helper
def has_hum_spectrum(spectra: Floats, indices: Integers, band: LowBand, is_long: bool) -> bool:
    """Distinguish hum from a synthetic vowel of constant F0, when there is no louder sound to compare with.

    A long signal is hum at once or twice a mains frequency. A short one must be at a mains frequency, and have its
    spectral peak below any first formant.
    """
    power = np.zeros(spectra.shape[1] // 2, np.float32)
    for w in indices:
        for k in range(spectra.shape[1]):
            power[k % len(power)] += spectra[w, k] ** 2
    has_low_peak = (1 + find_max_index(power)) * band.rate / (2 * band.hop_samples) < MAX_HUM_PEAK_HZ
    f0, is_hum = measure_periodicity(spectra, indices, band, 0.02)[1], False
    for mains_hz in MAINS_FREQUENCIES_HZ:
        is_hum |= abs(mains_hz / f0 - 1) < MAINS_TOLERANCE and (is_long or has_low_peak)
        is_hum |= abs(2 * mains_hz / f0 - 1) < MAINS_TOLERANCE and is_long
    return is_hum


@kernel_helper
def is_mains_locked(spectra: Floats, indices: Integers, band: LowBand) -> bool:
    """Whether most pairs of the windows that are `MAINS_COMMON_PERIOD_S` apart are correlated."""
    signal, lag, hop = synthesize_signal(spectra, band), round(MAINS_COMMON_PERIOD_S * band.rate), band.hop_samples
    is_listed = np.zeros(len(spectra) + round(lag / hop), np.bool_)
    for w in indices:
        is_listed[w] = True
    pair_count = correlated_count = 0
    for w in indices:
        if is_listed[w + round(lag / hop)]:
            product = energy = 0.0
            for n in range((w - 1) * hop, (w + 1) * hop):
                u, v = signal[min(max(n, 0), len(signal) - 1)], signal[min(max(n + lag, 0), len(signal) - 1)]
                product, energy = product + u * v, energy + u * u + v * v
            pair_count += 1
            correlated_count += 2 * product > PERIODICITY_THRESHOLD * energy
    return 2 * correlated_count > pair_count
