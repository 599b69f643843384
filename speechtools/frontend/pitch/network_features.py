"""The input of the F0 network: one row per pair of 10 ms frames, invariant to gain and sample rate.

Log powers are relative to a peak level that decays in both directions of time. The columns are
- the log power spectrum up to 1750 Hz, from a 40 ms Hann window;
- the log energies of the first and second differences of the decimated signal, in four 5 ms intervals;
- the log energy around 2900 Hz in each of the two frames, which shows fricatives during a reverberant tail;
- the long-term mean of the log spectrum in 8 bands;
- for each of the two frames: level, SNR deficit, highest NCCF peak, and change of the best candidate;
- the heights of both frames' NCCF peaks, accumulated in the network's F0 bins.

The bundled network must be retrained after any change to these or to the candidates.
"""

import math
from functools import lru_cache
from typing import NamedTuple

import numpy as np

from speechtools.arrays import Floats
from speechtools.frontend.pitch.candidates import BAND_EDGE_HZ, BandSignal, Candidates
from speechtools.frontend.pitch.low_band import LowBand, design_low_band
from speechtools.kernels import kernel, kernel_helper
from speechtools.kernels.elementary import compute_log
from speechtools.kernels.matrix_product import PackedMatrix, multiply_rows, pack_matrix
from speechtools.kernels.signatures import Doubles1D, Floats1D, Floats2D

FRAME_STEP_S = 0.01
MIN_F0_HZ, MAX_F0_HZ = 50.0, 1000.0  # the range of the candidates
F0_BIN_COUNT, BINS_PER_OCTAVE, FIRST_BIN_OCTAVES = 38, 8, -1.75  # 48 to 1174 Hz; octaves as in `Candidates`
SPECTRUM_BIN_COUNT, SPECTRUM_BIN_HZ, SPECTRUM_WINDOW_S = 56, 31.25, 0.04
INTERVAL_COUNT, LONG_TERM_BAND_COUNT, FRAME_FEATURE_COUNT = 4, 8, 4
HIGH_BAND_HZ, HIGH_BAND_FILTER_S, HIGH_BAND_SAMPLES_PER_FRAME = 2900.0, 0.002, 8
ENERGY_COUNT = 2 * INTERVAL_COUNT + 2
POWER_COUNT = SPECTRUM_BIN_COUNT + ENERGY_COUNT
FEATURE_COUNT = POWER_COUNT + LONG_TERM_BAND_COUNT + 2 * FRAME_FEATURE_COUNT + F0_BIN_COUNT
PEAK_DECAY_DB_PER_ROW = 0.1
LONG_TERM_DECAY_PER_ROW = 0.98  # a time constant of 1 s
LOG_POWER_FLOOR = 1e-7  # relative to the peak
LOG_POWER_OFFSET, LOG_POWER_SCALE = 8.0, 0.3  # give approximately zero mean and unit variance


class FeaturePlan(NamedTuple):
    """The transforms for samples at `input_rate`."""

    input_rate: int
    band: LowBand
    cosines: PackedMatrix
    sines: PackedMatrix
    high_band_taps: Floats1D


@lru_cache(maxsize=16)
def create_feature_plan(input_rate: int) -> FeaturePlan:
    band = design_low_band(input_rate, MIN_F0_HZ, BAND_EDGE_HZ)
    cosines, sines = map(pack_matrix, _design_folded_basis(band.rate))
    return FeaturePlan(input_rate, band, cosines, sines, _design_high_band_filter(input_rate))


@kernel
def compute_network_features(
    samples: Floats1D, signal: BandSignal, candidates: Candidates, times: Doubles1D, plan: FeaturePlan
) -> Floats2D:
    """[ceil(frames / 2), FEATURE_COUNT], for `candidates` at `times`, which are `FRAME_STEP_S` apart."""
    folded_windows, energies = _analyze_waveforms(samples, signal.decimated, times, plan)
    real, imaginary = multiply_rows(folded_windows[0], plan.cosines), multiply_rows(folded_windows[1], plan.sines)
    log_powers = _compute_log_powers(real, imaginary, energies)
    return _assemble_features(
        log_powers, candidates.octaves, candidates.heights, candidates.levels_db, candidates.snr_deficits_db
    )


@kernel_helper
def locate_f0_bin(octaves: np.float32) -> tuple[int, np.float32]:
    """The index of the bin below `octaves`, and the interpolation weight of the next bin."""
    position = (octaves - np.float32(FIRST_BIN_OCTAVES)) * np.float32(BINS_PER_OCTAVE)
    position = min(position, np.float32(F0_BIN_COUNT - 1.001)) if position > 0 else np.float32(0)  # also for NaN
    return int(position), position - np.float32(int(position))


def _design_folded_basis(rate: float) -> Floats:
    """[2, half the window, bins]: cosines and sines about the window's center, with no response to DC or aliases.

    They apply to the even and odd parts of a window, which halves the cost of the transform.
    """
    length = round(SPECTRUM_WINDOW_S * rate)
    offsets = np.arange((length + 1) // 2)[:, None] - (length - 1) / 2
    frequencies_hz = SPECTRUM_BIN_HZ * np.arange(1, SPECTRUM_BIN_COUNT + 1)
    phases = 2 * np.pi * offsets * frequencies_hz / rate
    window = np.cos(np.pi * offsets / length) ** 2 * np.where(offsets == 0, 0.5, 1)
    cosines = np.cos(phases) - (window * np.cos(phases)).sum(axis=0) / window.sum()
    basis = window * np.stack([cosines, np.sin(phases)]) * (frequencies_hz < rate / 2)
    return basis / math.sqrt(length)


def _design_high_band_filter(rate: int) -> Floats:
    """A Hann-windowed sinusoid with no response to DC, or zeros if the band is above the Nyquist frequency."""
    radius = math.ceil(HIGH_BAND_FILTER_S * rate / 2)
    times = (np.arange(-radius, radius) + 0.5) / rate
    taps = np.cos(np.pi * times / HIGH_BAND_FILTER_S) ** 2 * np.sin(2 * np.pi * HIGH_BAND_HZ * times)
    return (taps * (rate > 2 * HIGH_BAND_HZ) * 2 / (HIGH_BAND_FILTER_S * rate)).astype(np.float32)


@kernel_helper
def _compute_high_band_powers(samples: Floats, rate: int, taps: Floats, times: Floats) -> Floats:
    """The sum of squares of a few filter outputs in each frame."""
    powers, last_start, frame_length = np.zeros(len(times), np.float32), len(samples) - len(taps), FRAME_STEP_S * rate
    spacing = frame_length / HIGH_BAND_SAMPLES_PER_FRAME
    for t in range(len(times) if last_start >= 0 else 0):
        first_start = times[t] * rate + (spacing - frame_length - len(taps) + 1.000002) / 2
        for index in range(HIGH_BAND_SAMPLES_PER_FRAME):
            start, output = np.uint64(min(max(int(first_start + index * spacing), 0), last_start)), np.float32(0)
            for n in range(len(taps)):
                output += taps[n] * samples[start + np.uint64(n)]
            powers[t] += output * output
    return powers


@kernel_helper
def _analyze_waveforms(samples: Floats, decimated: Floats, times: Floats, plan: FeaturePlan) -> tuple[Floats, Floats]:
    """The even and odd parts [2, rows, half a window] of each row's window, and [rows, ENERGY_COUNT].

    The signals are scaled so that their powers neither overflow nor underflow.
    """
    rate, row_count, length = plan.band.rate, (len(times) + 1) // 2, round(SPECTRUM_WINDOW_S * plan.band.rate)
    start_offset = FRAME_STEP_S / 2 * rate + plan.band.hop_samples - length / 2 + 0.500001
    sum_of_magnitudes = np.float32(0)
    for n in range(len(decimated)):
        sum_of_magnitudes += abs(decimated[n])
    gain = np.float32(len(decimated) / (sum_of_magnitudes + 1e-30) if sum_of_magnitudes else 0)
    scaled_taps = np.empty_like(plan.high_band_taps)
    for n in range(len(scaled_taps)):
        scaled_taps[n] = gain * plan.high_band_taps[n]
    high_band_powers = _compute_high_band_powers(samples, plan.input_rate, scaled_taps, times)
    folded = np.empty((2, row_count, (length + 1) // 2), np.float32)
    energies, window = np.empty((row_count, ENERGY_COUNT), np.float32), np.empty(length, np.float32)
    interval_length = length // (2 * INTERVAL_COUNT)
    for row in range(row_count):
        for n in range(length):
            window[n] = 0
        start = int(times[2 * row] * rate + start_offset)
        source, target = decimated[max(start, 0) :], window[max(-start, 0) :]
        for n in range(min(len(source), len(target))):
            target[n] = gain * source[n]
        for n in range(folded.shape[2]):
            mirrored = window[np.uint64(length - 1 - n)]
            folded[0, row, n], folded[1, row, n] = window[n] + mirrored, window[n] - mirrored
        for interval in range(INTERVAL_COUNT):
            excerpt = window[length // 2 + (interval - INTERVAL_COUNT // 2) * interval_length - 1 :]
            first_energy = second_energy = np.float32(0)
            for n in range(interval_length):
                first_difference = excerpt[n + 2] - excerpt[n + 1]
                second_difference = first_difference - excerpt[n + 1] + excerpt[n]
                first_energy += first_difference * first_difference
                second_energy += second_difference * second_difference
            energies[row, interval] = np.float32(0.1) * first_energy
            energies[row, INTERVAL_COUNT + interval] = np.float32(0.1) * second_energy
        energies[row, -2] = high_band_powers[2 * row]
        energies[row, -1] = high_band_powers[min(2 * row + 1, len(times) - 1)]
    return folded, energies


@kernel_helper
def _track_peaks(values: Floats, factor: float, decrement: float) -> None:
    """Replace `values` by their two-sided running maximum, which decays to `factor * peak - decrement` per index."""
    for t in range(1, len(values)):
        values[t] = max(values[t], factor * values[t - 1] - decrement)
    for t in range(len(values) - 2, -1, -1):
        values[t] = max(values[t], factor * values[t + 1] - decrement)


@kernel_helper
def _compute_log_powers(real: Floats, imaginary: Floats, energies: Floats) -> Floats:
    """[rows, POWER_COUNT]: ln of the power spectrum and the energies, relative to the peak of the total power."""
    row_count = len(energies)
    powers, peaks = np.empty((row_count, POWER_COUNT), np.float32), np.empty(row_count, np.float32)
    for row in range(row_count):
        total = energies[row, -2] + energies[row, -1]
        for k in range(SPECTRUM_BIN_COUNT):
            powers[row, k] = real[row, k] * real[row, k] + imaginary[row, k] * imaginary[row, k]
            total += powers[row, k]
        for k in range(ENERGY_COUNT):
            powers[row, SPECTRUM_BIN_COUNT + k] = energies[row, k]
        peaks[row] = total
    _track_peaks(peaks, 10 ** (-PEAK_DECAY_DB_PER_ROW / 10), 0.0)
    for row in range(row_count):
        gain = np.float32(1 / (peaks[row] + 1e-12))
        for k in range(POWER_COUNT):
            powers[row, k] = compute_log(gain * powers[row, k] + np.float32(LOG_POWER_FLOOR))
    return powers


@kernel_helper
def _write_long_term_means(features: Floats) -> None:
    """Average the spectrum columns in bands, and over time with two-sided exponential weights."""
    row_count, band_width = len(features), SPECTRUM_BIN_COUNT // LONG_TERM_BAND_COUNT
    decay = np.float32(LONG_TERM_DECAY_PER_ROW)
    bands = np.ones((row_count, LONG_TERM_BAND_COUNT + 1), np.float32)  # The last column accumulates the weights.
    for row in range(row_count):
        for band in range(LONG_TERM_BAND_COUNT):
            total = np.float32(0)
            for k in range(band_width):
                total += features[row, band * band_width + k]
            bands[row, band] = total / np.float32(band_width)
    for row in range(1, row_count):
        for band in range(LONG_TERM_BAND_COUNT + 1):
            bands[row, band] += decay * bands[row - 1, band]
    for row in range(row_count - 2, -1, -1):
        for band in range(LONG_TERM_BAND_COUNT + 1):
            bands[row, band] += decay * bands[row + 1, band]
    for row in range(row_count):
        for band in range(LONG_TERM_BAND_COUNT):
            features[row, POWER_COUNT + band] = bands[row, band] / bands[row, LONG_TERM_BAND_COUNT]


@kernel_helper
def _assemble_features(
    log_powers: Floats, octaves: Floats, heights: Floats, levels_db: Floats, snr_deficits_db: Floats
) -> Floats:
    features = np.zeros((len(log_powers), FEATURE_COUNT), np.float32)
    for row in range(len(features)):
        for k in range(POWER_COUNT):
            features[row, k] = np.float32(LOG_POWER_SCALE) * (log_powers[row, k] + np.float32(LOG_POWER_OFFSET))
    _write_long_term_means(features)
    peaks_db = np.copy(levels_db)
    _track_peaks(peaks_db, 1.0, PEAK_DECAY_DB_PER_ROW / 2)
    for frame in range(2 * len(features)):
        row, t = frame // 2, min(frame, len(levels_db) - 1)
        max_height = np.float32(0)
        for rank in range(len(heights)):
            height = max(heights[rank, t], np.float32(0))
            max_height = max(max_height, height)
            index, fraction = locate_f0_bin(octaves[rank, t])
            weight = np.float32(1.5) * height * height
            upper_weight = weight * fraction
            features[row, FEATURE_COUNT - F0_BIN_COUNT + index] += weight - upper_weight
            features[row, FEATURE_COUNT - F0_BIN_COUNT + index + 1] += upper_weight
        column = POWER_COUNT + LONG_TERM_BAND_COUNT + frame % 2 * FRAME_FEATURE_COUNT
        features[row, column] = (max(levels_db[t] - peaks_db[t], -60) + 20) / 10
        features[row, column + 1] = min(snr_deficits_db[t], 20) / 5
        features[row, column + 2] = 5 * (max_height - 0.7)
        features[row, column + 3] = 10 * min(abs(octaves[0, t] - octaves[0, max(t - 1, 0)]), 0.2) - 1
    return features
