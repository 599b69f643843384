"""Spectral subtraction of stationary noise, and spectral flattening, in the band of the lowest harmonics.

A bin of power P is scaled by max(1 - 1.5 N / P, 0.2), and divided by the square root of the spectral envelope so that
a harmonic under a formant is not mistaken for the fundamental. The noise spectrum N is the mean of the segment's
lowest-power windows, unless those are sustained phonation. The SNR deficit of a window is the number of dB by which
its mean P / N is below a margin that grows with the variance of the noise.
"""

from typing import NamedTuple

import numpy as np

from speechtools.arrays import Floats, Integers
from speechtools.frontend.pitch.hum import PERIODICITY_THRESHOLD, has_hum_spectrum, is_mains_locked, measure_periodicity
from speechtools.frontend.pitch.low_band import LowBand
from speechtools.frontend.pitch.nccf import ENERGY_FLOOR
from speechtools.kernels import kernel, kernel_helper
from speechtools.kernels.elementary import DB_PER_LOG_POWER, compute_log
from speechtools.kernels.matrix_product import multiply_rows
from speechtools.kernels.sequences import find_max_magnitude, find_quantile
from speechtools.kernels.signatures import Floats1D, Floats2D, Mask1D

SEGMENT_WINDOWS = 500  # 8 s per noise estimate
OVERSUBTRACTION_FACTOR, MIN_GAIN = 1.5, 0.2
MARGIN_FACTOR, MAX_MARGIN_DB = 3.7, 15.0  # The margin is MARGIN_FACTOR times the noise's mean (P / N)^2 in dB.
# Periodic windows, and mains hum, count as noise if the peak power exceeds their power by these ratios.
PERIODIC_NOISE_POWER_RATIO, HUM_POWER_RATIO = 1000.0, 10.0
LONG_SIGNAL_WINDOWS = 625  # 10 s
# A window is background below either limit. The mean P / N of pure hum fluctuates, because most bins hold leakage.
MAX_BACKGROUND_SNR, MAX_BACKGROUND_POWER_RATIO = 1.8, 1.2


class NoiseAnalysis(NamedTuple):
    """One value per window."""

    snr_deficits_db: Floats1D
    is_background: Mask1D  # The window holds nothing but hum, or a noise far below the peak power.


@kernel
def suppress_noise(spectra: Floats2D, band: LowBand) -> NoiseAnalysis:
    """Modify `spectra` in place."""
    power, total_power = _compute_smoothed_power(spectra)
    window_count, peak_power = len(spectra), find_max_magnitude(total_power)
    noise = NoiseAnalysis(np.zeros(window_count, np.float32), np.zeros(window_count, np.bool_))
    segment_count = max(1, round(window_count / SEGMENT_WINDOWS))
    for index in range(segment_count):
        start, stop = index * window_count // segment_count, (index + 1) * window_count // segment_count
        segment_spectra, segment_power = spectra[start:stop], total_power[start:stop]
        noise_indices, excludes_voice = _find_noise_windows(
            segment_spectra, segment_power, band, peak_power, window_count >= LONG_SIGNAL_WINDOWS
        )
        if len(noise_indices):
            snr = _subtract_noise(segment_spectra, power[start:stop], noise_indices, noise.snr_deficits_db[start:stop])
            max_power = 0.0
            for w in noise_indices:
                max_power += MAX_BACKGROUND_POWER_RATIO * segment_power[w] / len(noise_indices)
            for w in range(len(snr) if excludes_voice else 0):
                noise.is_background[start + w] = snr[w] < MAX_BACKGROUND_SNR or segment_power[w] < max_power
    _flatten_spectra(spectra, total_power, multiply_rows(power, band.envelope_matrix))
    return noise


@kernel_helper
def _compute_smoothed_power(spectra: Floats) -> tuple[Floats, Floats]:
    """The positive power [windows, bins], summed over three consecutive windows, and its sum over the bins."""
    window_count, bin_count = len(spectra), spectra.shape[1] // 2
    raw_power = np.zeros((window_count + 2, bin_count), np.float32)
    power, total_power = np.empty((window_count, bin_count), np.float32), np.empty(window_count, np.float32)
    for w in range(window_count):
        cosines, sines = spectra[w], spectra[w, bin_count:]
        for k in range(bin_count):
            raw_power[w + 1, k] = cosines[k] * cosines[k] + sines[k] * sines[k]
    for w in range(window_count):
        total = np.float32(0)
        for k in range(bin_count):
            power[w, k] = max(raw_power[w, k] + raw_power[w + 1, k] + raw_power[w + 2, k], np.float32(1e-20))
            total += power[w, k]
        total_power[w] = total
    return power, total_power


@kernel_helper
def _find_noise_windows(
    spectra: Floats, total_power: Floats, band: LowBand, peak_power: float, is_long: bool
) -> tuple[Integers, bool]:
    """The windows with at most twice the 10th-percentile power, or none if they are voiced. Silence is ignored.

    The flag is false if only their aperiodicity identifies them as noise, as it would a very hoarse voice.
    """
    nonzero_power, indices, count = np.empty_like(total_power), np.empty(len(total_power), np.int64), 0
    for w in range(len(total_power)):
        nonzero_power[count] = total_power[w]
        count += total_power[w] > ENERGY_FLOOR
    if not count:
        return indices[:0], False
    floor_power, count, is_continuous = find_quantile(nonzero_power[:count], 0.1), 0, True
    for w in range(len(total_power)):
        indices[count] = w
        count += ENERGY_FLOOR < total_power[w] <= 2 * floor_power
        is_continuous &= total_power[w] > floor_power / 4 or not 2 <= w < len(total_power) - 2
    indices = indices[:count]
    if peak_power > PERIODIC_NOISE_POWER_RATIO * floor_power:
        return indices, True
    if measure_periodicity(spectra, indices, band, 0.0)[0] < PERIODICITY_THRESHOLD:
        return indices, False
    is_hum = (
        is_continuous
        and (peak_power > HUM_POWER_RATIO * floor_power or has_hum_spectrum(spectra, indices, band, is_long))
        and is_mains_locked(spectra, indices, band)
    )
    return (indices, True) if is_hum else (indices[:0], False)


@kernel_helper
def _subtract_noise(spectra: Floats, power: Floats, noise_indices: Integers, deficits_db: Floats) -> Floats:
    """Scale `spectra`, fill `deficits_db`, and return each window's mean P / N."""
    window_count, bin_count = power.shape
    noise_power, noise_second_moment = np.zeros(bin_count, np.float32), 0.0
    for w in noise_indices:
        for k in range(bin_count):
            noise_power[k] += power[w, k] / np.float32(len(noise_indices))
    for w in noise_indices:
        for k in range(bin_count):
            noise_second_moment += (power[w, k] / noise_power[k]) ** 2 / (bin_count * len(noise_indices))
    snr = np.empty(window_count, np.float32)
    for w in range(window_count):
        cosines, sines, total = spectra[w], spectra[w, bin_count:], np.float32(0)
        for k in range(bin_count):
            ratio = power[w, k] / noise_power[k]
            gain = max(np.float32(1) - np.float32(OVERSUBTRACTION_FACTOR) / ratio, np.float32(MIN_GAIN))
            total, cosines[k], sines[k] = total + ratio, gain * cosines[k], gain * sines[k]
        snr[w] = total / bin_count
    margin_db = min(MARGIN_FACTOR * 10 * np.log10(noise_second_moment), MAX_MARGIN_DB)
    # If no window reaches the margin, all are noise.
    margin_db += 2 * max(margin_db - 10 * np.log10(find_max_magnitude(snr)), 0)
    for w in range(window_count):
        deficits_db[w] = max(margin_db - DB_PER_LOG_POWER * compute_log(snr[w]), 0)
    return snr


@kernel_helper
def _flatten_spectra(spectra: Floats, total_power: Floats, envelopes: Floats) -> None:
    window_count, bin_count = envelopes.shape
    for w in range(window_count):
        cosines, sines, window_power = spectra[w], spectra[w, bin_count:], total_power[w]
        for k in range(bin_count):
            gain = np.sqrt(window_power / envelopes[w, k])
            cosines[k], sines[k] = gain * cosines[k], gain * sines[k]
