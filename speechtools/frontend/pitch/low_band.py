"""Decimation and short-time Fourier analysis and synthesis of the band that holds the lowest harmonics.

The decimated signal is cut into half-overlapping 32 ms sine windows, and resynthesized from the band's bins alone.
With so few bins, each step is fastest as a matrix product.
"""

from functools import lru_cache
from typing import NamedTuple

import numpy as np

from speechtools.arrays import Floats
from speechtools.kernels import kernel
from speechtools.kernels.matrix_product import PackedMatrix, multiply_frames, pack_matrix
from speechtools.kernels.sequences import find_max_magnitude, find_quantile
from speechtools.kernels.signatures import Floats1D, Floats2D

OVERSAMPLING_RATIO = 4.2  # approximate decimated rate divided by the band's upper edge
DECIMATOR_BLOCK_SAMPLES = 16  # decimated samples per row of the matrix product
DECIMATOR_SPAN_SAMPLES = 8  # filter length, in decimated samples
HOP_S = 0.016
ENVELOPE_RADIUS_BINS = 6
ENVELOPE_FLOOR = 0.1  # fraction of the window's power. A lower floor amplifies the noise between a child's harmonics.


class LowBand(NamedTuple):
    """Spectra are [windows, cosine parts then sine parts]. Window w is centered on sample w * hop_samples at `rate`."""

    min_frequency_hz: float
    decimation_factor: int
    rate: float
    hop_samples: int
    decimation_matrix: PackedMatrix
    analysis_matrix: PackedMatrix  # window -> spectrum
    synthesis_matrix: PackedMatrix  # two consecutive spectra -> the samples where their windows overlap
    envelope_matrix: PackedMatrix  # power spectrum -> spectral envelope


@kernel
def decimate_samples(samples: Floats1D, band: LowBand) -> Floats1D:
    """The signal at `band.rate`, after `band.hop_samples` zeros and before at least as many."""
    factor, hop = band.decimation_factor, band.hop_samples
    output_count = (len(samples) // (factor * hop) + 3) * hop
    row_count, row_length = output_count // DECIMATOR_BLOCK_SAMPLES + 1, DECIMATOR_BLOCK_SAMPLES * factor
    padded = np.zeros((row_count + 1) * row_length, np.float32)
    # Subtracting a median maps digital silence to exactly zero at any DC offset.
    dc_offset = find_quantile(np.copy(samples[:: len(samples) // 256 | 1]), 0.5) if len(samples) else np.float32(0)
    interior = padded[(hop + DECIMATOR_SPAN_SAMPLES // 2) * factor :]
    for n in range(len(samples)):
        interior[n] = samples[n] - dc_offset
    return np.ravel(multiply_frames(padded, row_length, row_count, band.decimation_matrix))[:output_count]


@kernel
def compute_spectra(decimated: Floats1D, band: LowBand) -> Floats2D:
    """The spectra of the output of `decimate_samples`, scaled to a maximum absolute value of 1."""
    spectra = multiply_frames(decimated, band.hop_samples, len(decimated) // band.hop_samples - 1, band.analysis_matrix)
    values = np.ravel(spectra)
    gain = np.float32(1 / max(find_max_magnitude(values), 1e-30))
    for n in range(len(values)):
        values[n] *= gain
    return spectra


@kernel
def synthesize_signal(spectra: Floats2D, band: LowBand) -> Floats1D:
    return np.ravel(multiply_frames(np.ravel(spectra), spectra.shape[1], len(spectra) - 1, band.synthesis_matrix))


@lru_cache(maxsize=16)
def design_low_band(input_rate: int, min_frequency_hz: float, max_frequency_hz: float) -> LowBand:
    """The transforms for samples at `input_rate`. The gain falls linearly across each band edge."""
    factor = max(1, int(input_rate / (OVERSAMPLING_RATIO * max_frequency_hz) + 0.3))
    rate = input_rate / factor
    hop = max(2, round(HOP_S * rate))
    phase = np.pi * (np.arange(2 * hop)[:, None] + 0.5) / hop
    bins = np.arange(1, max(2, min(hop, int(2 * hop * 1.2 * max_frequency_hz / rate))))
    frequencies_hz = bins * rate / (2 * hop)
    gains = np.clip(frequencies_hz / min_frequency_hz - 0.6, 0, 1)
    gains *= np.clip((1.2 - frequencies_hz / max_frequency_hz) / 0.4, 0, 1)
    basis = np.sin(phase / 2) * np.hstack([np.cos(phase * bins), np.sin(phase * bins)])
    synthesis = np.vstack([(np.tile(gains, 2) * half).T for half in (basis[hop:], basis[:hop])])
    envelope = np.maximum(1 - np.abs(bins - bins[:, None]) / ENVELOPE_RADIUS_BINS, 0) + ENVELOPE_FLOOR
    matrices = _design_decimator(factor), basis - basis.mean(axis=0), synthesis, envelope
    return LowBand(min_frequency_hz, factor, rate, hop, *map(pack_matrix, matrices))


def _design_decimator(factor: int) -> Floats:
    """A Hann-windowed sinc in each column. It can be short, as only the lower half of the decimated band is used."""
    span = DECIMATOR_SPAN_SAMPLES
    positions = (np.arange((DECIMATOR_BLOCK_SAMPLES + span) * factor)[:, None] + 0.5) / factor
    offsets = positions - np.arange(DECIMATOR_BLOCK_SAMPLES) - span / 2
    return np.sinc(0.9 * offsets) * np.cos(np.pi * offsets / span) ** 2 * (np.abs(offsets) < span / 2) / factor
