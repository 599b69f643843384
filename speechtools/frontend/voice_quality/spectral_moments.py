"""Intensity, and the first four moments of the power spectrum as a distribution over frequency, as in Praat."""

from functools import cache
from typing import NamedTuple

import numpy as np

from speechtools.arrays import Floats, Integers
from speechtools.frontend.fft import FftPlan, compute_block_power, create_fft_plan
from speechtools.frontend.framing import (
    allocate_block,
    compute_frame_means,
    compute_window_starts,
    gather_frames,
    scatter_frames,
)
from speechtools.kernels import kernel
from speechtools.kernels.signatures import Doubles1D, Doubles2D, Floats1D, Integers1D
from speechtools.kernels.vectors import LANES, load_row, store_row
from speechtools.settings.extraction import SpectralMomentSettings

COLUMN_UNITS = {"intensity": "dB", "cog": "Hz", "spread": "Hz", "skewness": "", "kurtosis": ""}
REFERENCE_POWER = 4e-10  # (20 micropascals)^2, with full scale taken as one pascal
INTENSITY_WINDOW_PERIODS = 6.4
KAISER_BETA = 2 * np.pi**2 + 0.5
POWER_COUNT = 5  # the frequency is raised to the powers 0 to 4


class _MomentPlan(NamedTuple):
    window: Floats1D
    fft: FftPlan
    first_bin: int
    frequencies_hz: Doubles1D  # of the band's bins


def measure_spectral_moments(samples: Floats, rate: int, times: Floats, settings: SpectralMomentSettings) -> Floats:
    """[frames, COLUMN_UNITS] at `times`, in seconds. Digital silence is NaN."""
    intensity_db = _measure_intensity(samples, rate, times, settings.min_f0)
    return np.column_stack([intensity_db, _measure_moments(samples, rate, times, settings)]).astype(np.float32)


def _measure_intensity(samples: Floats, rate: int, times: Floats, min_f0: float) -> Floats:
    window = _build_intensity_window(2 * int(INTENSITY_WINDOW_PERIODS / 2 / min_f0 * rate) + 1)
    power = _compute_weighted_variances(*_pad_signal(samples, rate, times, len(window)), window)
    return 10 * np.log10(np.where(power > 0, power / REFERENCE_POWER, np.nan))


def _measure_moments(samples: Floats, rate: int, times: Floats, settings: SpectralMomentSettings) -> Floats:
    plan = _build_moment_plan(rate, settings)
    sums = _sum_frequency_powers(*_pad_signal(samples, rate, times, len(plan.window)), plan)
    mean, second, third, fourth = sums[1:] / np.where(sums[0] > 0, sums[0], np.nan)
    variance = np.maximum(second - mean**2, 1e-6)
    skewness = (third - mean * (3 * second - 2 * mean**2)) / (variance * np.sqrt(variance))
    kurtosis = (fourth - mean * (4 * third - mean * (6 * second - 3 * mean**2))) / variance**2 - 3
    return np.column_stack([mean, np.sqrt(variance), skewness, kurtosis])


def _pad_signal(samples: Floats, rate: int, times: Floats, length: int) -> tuple[Floats, Integers]:
    """The recording mirrored at its ends, so that the level holds there, and the start of each window in it."""
    padded = np.pad(samples, length, "reflect" if len(samples) else "constant")
    return padded.astype(np.float32, copy=False), compute_window_starts(times, rate, length) + length


@kernel
def _compute_weighted_variances(signal: Floats1D, starts: Integers1D, weights: Floats1D) -> Floats1D:
    """The weighted sum of each frame's squares, after its plain mean is subtracted."""
    variances = np.empty(len(starts), np.float32)
    for t, start in enumerate(starts):
        frame, total, variance = signal[start : start + len(weights)], np.float32(0), np.float32(0)
        for n in range(len(frame)):
            total += frame[n] - frame[0]  # exactly zero for a constant
        mean = frame[0] + total / np.float32(len(frame))
        for n in range(len(frame)):
            variance += weights[n] * (frame[n] - mean) ** 2
        variances[t] = variance
    return variances


@kernel
def _sum_frequency_powers(signal: Floats1D, starts: Integers1D, plan: _MomentPlan) -> Doubles2D:
    """[exponent, frame]: the sum over the band of the power times the frequency to that exponent."""
    sums, frame_power = np.empty((POWER_COUNT, len(starts))), np.empty((LANES, len(plan.frequencies_hz)), np.float32)
    block, power = allocate_block(len(plan.fft.twiddles)), allocate_block(len(plan.fft.bin_elements))
    for first in range(0, len(starts), LANES):
        gather_frames(signal, starts[first : first + LANES], 0, len(plan.window), block)
        means = compute_frame_means(block, len(plan.window))
        for n in range(len(plan.window)):
            store_row(block, n, load_row(block, n) - means)
        compute_block_power(block, plan.window, plan.fft, power)
        scatter_frames(power[plan.first_bin :], frame_power)
        for lane in range(min(LANES, len(starts) - first)):
            s0 = s1 = s2 = s3 = s4 = 0.0
            for k in range(len(plan.frequencies_hz)):
                f, p = plan.frequencies_hz[k], frame_power[lane, k]
                s0, s1, s2, s3, s4 = s0 + p, s1 + p * f, s2 + p * f**2, s3 + p * f**3, s4 + p * f**4
            for exponent, total in enumerate((s0, s1, s2, s3, s4)):
                sums[exponent, first + lane] = total
    return sums


@cache
def _build_intensity_window(length: int) -> Floats:
    window = np.kaiser(length, KAISER_BETA)
    return (window / window.sum()).astype(np.float32)


@cache
def _build_moment_plan(rate: int, settings: SpectralMomentSettings) -> _MomentPlan:
    length = round(settings.window * rate)
    fft_size = 1 << (length - 1).bit_length()
    frequencies_hz = np.fft.rfftfreq(fft_size, 1 / rate)
    bins = np.flatnonzero((frequencies_hz >= settings.low_freq) & (frequencies_hz <= (settings.high_freq or rate)))
    return _MomentPlan(np.hanning(length).astype(np.float32), create_fft_plan(fft_size), bins[0], frequencies_hz[bins])
