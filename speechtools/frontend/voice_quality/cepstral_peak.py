"""Smoothed cepstral peak prominence (Hillenbrand and Houde 1996), with the window and rate that Praat uses.

It is the height in dB of the power cepstrum's peak above the cepstrum's regression line at the same quefrency.
"""

import numpy as np

from speechtools.arrays import Floats, Mask
from speechtools.frontend.fft import compute_power_spectra
from speechtools.frontend.framing import compute_window_starts, resample
from speechtools.kernels import kernel
from speechtools.kernels.signatures import Floats1D, Floats2D, Integers1D

ANALYSIS_RATE_HZ = 10000
WINDOW_SAMPLES, FFT_SIZE = 1000, 1024
WINDOW = np.exp(-48 * np.linspace(-0.5, 0.5, WINDOW_SAMPLES, dtype=np.float32) ** 2)
BLOCK_FRAMES = 64
PRE_EMPHASIS = np.float32(np.exp(-2 * np.pi * 50 / ANALYSIS_RATE_HZ))
SMOOTHING_BINS = 11  # 1.1 ms of quefrency
TREND_BINS = np.arange(10, FFT_SIZE // 2 - 5, 4)  # from 1 ms; after smoothing, every fourth bin is enough
PEAK_RANGE_HZ = 60.0, 330.0
F0_MARGIN_RATIO = 1.2  # the range of the peak is widened to include this factor on each side of the tracked F0
SPECTRAL_FLOOR = 1e-12  # relative to the frame's mean power


def measure_cpp(samples: Floats, rate: int, times: Floats, f0_hz: Floats) -> Floats:
    """CPP in dB for voiced and unvoiced frames, and NaN in digital silence."""
    signal = resample(samples - samples.mean(), rate, ANALYSIS_RATE_HZ)
    signal = signal - PRE_EMPHASIS * np.r_[signal[:1], signal[:-1]]
    starts = compute_window_starts(times, ANALYSIS_RATE_HZ, WINDOW_SAMPLES)
    min_bins = ANALYSIS_RATE_HZ / np.fmax(PEAK_RANGE_HZ[1], f0_hz * F0_MARGIN_RATIO, dtype=np.float32)
    max_bins = ANALYSIS_RATE_HZ / np.fmin(PEAK_RANGE_HZ[0], f0_hz / F0_MARGIN_RATIO, dtype=np.float32)
    cpp_db = np.empty(len(times), np.float32)
    for first in range(0, len(times), BLOCK_FRAMES):
        rows = slice(first, first + BLOCK_FRAMES)
        power = compute_power_spectra(signal, starts[rows], WINDOW, FFT_SIZE)
        cepstra_db = _compute_smoothed_cepstra(power / (power.mean(axis=1, keepdims=True) + 1e-30))
        peak_bins = _find_peak_bins(cepstra_db, min_bins[rows], max_bins[rows])
        slope, intercept = _fit_trend(cepstra_db)
        cpp_db[rows] = cepstra_db[np.arange(len(power)), peak_bins] - (slope * peak_bins + intercept)
    return np.where(_find_constant_frames(samples, rate, times), np.nan, cpp_db)


def _find_constant_frames(samples: Floats, rate: int, times: Floats) -> Mask:
    """Digital silence: no sample changes in the middle half of the window, which holds nearly all of its weight."""
    change_counts = np.cumulative_sum(samples[1:] != samples[:-1], dtype=np.int32, include_initial=True)
    reach_s = WINDOW_SAMPLES / ANALYSIS_RATE_HZ / 4
    before, after = change_counts.take((np.array([times - reach_s, times + reach_s]) * rate).astype(int), mode="clip")
    return before == after


def _compute_smoothed_cepstra(power: Floats) -> Floats:
    """Power cepstra in dB after a moving average over quefrency, [frames, FFT_SIZE / 2 + 1]."""
    log_power = np.log(power + SPECTRAL_FLOOR)
    # The log spectrum is real and even, so its forward transform has the magnitude of its inverse.
    mirrored = np.hstack([log_power, log_power[:, -2:0:-1]]).ravel()
    starts = FFT_SIZE * np.arange(len(power))
    cepstra = compute_power_spectra(mirrored, starts, np.ones(FFT_SIZE, np.float32), FFT_SIZE)
    return 10 * np.log10(_sum_neighboring_bins(cepstra))


def _fit_trend(cepstra_db: Floats) -> tuple[Floats, Floats]:
    """Slope per bin and intercept by Theil's incomplete method, which the peak and its multiples do not bias."""
    values, half = cepstra_db[:, TREND_BINS], len(TREND_BINS) // 2
    slope = _compute_row_medians(values[:, -half:] - values[:, :half]) / float(TREND_BINS[-half] - TREND_BINS[0])
    return slope, _compute_row_medians(values - slope[:, None] * TREND_BINS.astype(np.float32))


def _compute_row_medians(values: Floats) -> Floats:
    return np.sort(values, axis=1)[:, values.shape[1] // 2]


@kernel
def _sum_neighboring_bins(cepstra: Floats2D) -> Floats2D:
    """The sum of `SMOOTHING_BINS` centered bins, or of those that exist, plus a floor for the logarithm."""
    sums = np.full(cepstra.shape, 1e-20, np.float32)
    for frame in range(len(cepstra)):
        for shift in range(-(SMOOTHING_BINS // 2), SMOOTHING_BINS // 2 + 1):
            source, target = cepstra[frame, max(shift, 0) :], sums[frame, max(-shift, 0) :]
            for n in range(cepstra.shape[1] - abs(shift)):
                target[n] += source[n]
    return sums


@kernel
def _find_peak_bins(cepstra_db: Floats2D, min_bins: Floats1D, max_bins: Floats1D) -> Integers1D:
    peak_bins = np.empty(len(cepstra_db), np.int64)
    for frame in range(len(cepstra_db)):
        first = int(min_bins[frame]) + 1
        peak_bins[frame] = first + cepstra_db[frame, first : int(max_bins[frame]) + 1].argmax()
    return peak_bins
