"""Short-time power spectra, and the frame strength and band edge derived from them."""

from functools import lru_cache
from typing import NamedTuple

import numpy as np

from speechtools.arrays import Floats
from speechtools.frontend.fft import compute_power_spectra
from speechtools.frontend.framing import compute_window_starts, resample
from speechtools.kernels import kernel, kernel_helper
from speechtools.kernels.elementary import DB_PER_LOG_POWER, compute_log
from speechtools.kernels.sequences import find_max_magnitude
from speechtools.kernels.signatures import Floats1D, Floats2D

PASSBAND_FRACTION = 0.95  # of the Nyquist frequency, for a typical anti-aliasing filter
BAND_EDGE_DROP_DB = 20.0
PEAK_CELL_S, PEAK_RADIUS_CELLS = 0.25, 3  # the neighborhood whose peak energy has strength 1


class FrequencyAxis(NamedTuple):
    """The bins of the spectrum of a signal that was differenced at `source_rate`."""

    nyquist_hz: float
    bin_count: int
    source_rate: int

    def compute_frequencies(self) -> Floats:
        return np.linspace(0, self.nyquist_hz, self.bin_count)

    def compute_integration_weights(self) -> Floats:
        """Per-bin weights that invert the first difference, up to a constant factor. The DC weight is zero."""
        gains = np.sin(np.pi * self.compute_frequencies()[1:] / self.source_rate) ** 2
        return np.concatenate([[0], gains[0] / gains])


class Spectra(NamedTuple):
    power: Floats2D  # [frames, bins]
    axis: FrequencyAxis
    peak_energy: Floats1D  # for each frame, the local maximum of the energy from 180 to 3100 Hz
    strength: Floats1D  # that energy relative to `peak_energy`, 0 to 1
    band_edge_hz: float  # the upper limit of the recording's bandwidth


def compute_spectra(
    samples: Floats, rate: int, times: Floats, *, step: float, max_frequency_hz: float, window: float, window_power: int
) -> Spectra:
    """Spectra up to `max_frequency_hz` or the Nyquist frequency, with a Hann window raised to `window_power`."""
    analysis_rate = min(rate, round(2 * max_frequency_hz / PASSBAND_FRACTION))
    # Differencing first removes any offset exactly, so that the recording's ends do not become steps.
    difference = resample(samples[1:] - samples[:-1], rate, analysis_rate)
    window_length = max(16, round(window * analysis_rate))
    fft_size = 1 << (window_length - 1).bit_length()
    starts = compute_window_starts(times, analysis_rate, window_length)
    window_values = _design_window(window_length, window_power)
    power = compute_power_spectra(difference.astype(np.float32, copy=False), starts, window_values, fft_size)
    axis = FrequencyAxis(analysis_rate / 2, power.shape[1], rate)
    return Spectra(power, axis, *_summarize_power(power, axis, _design_vowel_band(axis), round(PEAK_CELL_S / step)))


@kernel
def _summarize_power(
    power: Floats2D, axis: FrequencyAxis, vowel_band: Floats1D, cell_frames: int
) -> tuple[Floats1D, Floats1D, float]:
    """The last three fields of `Spectra`."""
    energy, total_power = np.empty(len(power), np.float32), np.zeros(axis.bin_count, np.float32)
    for t in range(len(power)):
        frame_energy = np.float32(0)
        for k in range(axis.bin_count):
            frame_energy += vowel_band[k] * power[t, k]
            total_power[k] += power[t, k]
        energy[t] = frame_energy
    peak_energy, strength = np.empty_like(energy), np.empty_like(energy)
    floor = max(1e-3 * find_max_magnitude(energy), 1e-37)  # keeps the strength of a long pause low
    radius = PEAK_RADIUS_CELLS * cell_frames
    for start in range(0, len(energy), cell_frames):
        peak = np.float32(max(find_max_magnitude(energy[max(start - radius, 0) : start + cell_frames + radius]), floor))
        for t in range(start, min(start + cell_frames, len(energy))):
            # The division may be compiled as a product, which would not give each peak exactly 1.
            peak_energy[t], strength[t] = peak, 1 if energy[t] == peak else energy[t] / peak
    return peak_energy, strength, _find_band_edge(total_power, axis)


@kernel_helper
def _find_band_edge(total_power: Floats, axis: FrequencyAxis) -> float:
    """The frequency above which the mean spectrum stays `BAND_EDGE_DROP_DB` below its mean over the preceding 1 kHz."""
    bin_width_hz = axis.nyquist_hz / (axis.bin_count - 1)
    bins_per_khz, first_bin = round(1000 / bin_width_hz), round(3000 / bin_width_hz)
    level_db, cumulative_db = np.empty_like(total_power), np.zeros(axis.bin_count + 1)
    for k in range(axis.bin_count):
        level_db[k] = DB_PER_LOG_POWER * compute_log(total_power[k] + np.float32(1e-37))
    for k in range(axis.bin_count):
        cumulative_db[k + 1] = cumulative_db[k] + level_db[k]
    edge_hz, suffix_max_db = np.inf, -np.inf
    for k in range(axis.bin_count - 1, first_bin - 1, -1):
        suffix_max_db = max(suffix_max_db, level_db[k])
        mean_db = (cumulative_db[k + 1] - cumulative_db[k + 1 - bins_per_khz]) / bins_per_khz
        if mean_db - suffix_max_db > BAND_EDGE_DROP_DB:
            edge_hz = 100 * round((k * bin_width_hz - 100) / 100)
    return min(PASSBAND_FRACTION * axis.nyquist_hz, edge_hz)


@lru_cache
def _design_window(window_length: int, window_power: int) -> Floats:
    return (np.sin(np.pi * (np.arange(window_length) + 0.5) / window_length) ** (2 * window_power)).astype(np.float32)


@lru_cache
def _design_vowel_band(axis: FrequencyAxis) -> Floats:
    frequencies = axis.compute_frequencies()
    return (axis.compute_integration_weights() * (frequencies > 180) * (frequencies < 3100)).astype(np.float32)
