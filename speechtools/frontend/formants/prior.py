"""The learned prior: a distribution for F1..F4 and the ceiling in each frame, from log spectra within 270 ms.

The network takes frames in pairs, which halves its cost. Each distribution is Laplacian in normalized log frequency,
(ln F - ln `TYPICAL_HZ`) / `LOG_SCALES`. training/formant_prior.py trains the network.
"""

from functools import lru_cache

import numpy as np

from speechtools.arrays import Floats
from speechtools.frontend.formants.spectra import PEAK_CELL_S, FrequencyAxis, Spectra
from speechtools.kernels import kernel, kernel_helper
from speechtools.kernels.elementary import compute_exp, compute_log
from speechtools.kernels.matrix_product import PackedMatrix, multiply_rows, pack_matrix, transpose_matrix
from speechtools.kernels.sequences import interpolate_at
from speechtools.kernels.signatures import Floats2D, Floats3D
from speechtools.networks.inference import Network, run_network
from speechtools.networks.weight_files import load_bundled_network

PRIOR_STEP_S, PRIOR_WINDOW_S = 0.01, 0.025
BAND_COUNT = 80
BAND_CORNERS_HZ = 1000 * np.expm1(np.linspace(np.log1p(0.04), np.log1p(6.8), BAND_COUNT + 2))
POWER_FLOOR = 3e-7  # relative to the local peak energy

TYPICAL_HZ = np.array([500, 1600, 2800, 3900, 5500], np.float32)  # F1..F4 and the ceiling
LOG_SCALES = np.array([0.3, 0.3, 0.15, 0.12, 0.15], np.float32)
LOG_SPREAD_OFFSET = -1.5  # the log of the Laplacian's scale parameter where the network's output is zero


def compute_prior(spectra: Spectra) -> Floats:
    """[location or log spread, F1..F4 and ceiling, frame] for spectra at `PRIOR_STEP_S` and `PRIOR_WINDOW_S`."""
    return _run_prior_network(
        spectra, design_prior_bands(spectra.axis, spectra.band_edge_hz), load_bundled_network("formant-prior")
    )


@kernel
def _run_prior_network(spectra: Spectra, bands: PackedMatrix, network: Network) -> Floats3D:
    outputs = run_network(network, compute_prior_inputs(spectra, bands), False)
    frame_count = len(spectra.power)
    prior = transpose_matrix(np.reshape(outputs, (frame_count, 2 * len(TYPICAL_HZ))))
    return np.reshape(prior, (2, len(TYPICAL_HZ), frame_count))


@kernel
def compute_prior_inputs(spectra: Spectra, bands: PackedMatrix) -> Floats2D:
    """[frame pair, 2 x band]: log band powers relative to the local peak energy, with roughly unit variance."""
    frame_count, cell_frames = len(spectra.power), round(PEAK_CELL_S / PRIOR_STEP_S)
    band_powers = multiply_rows(spectra.power, bands)
    inputs = np.empty((frame_count + frame_count % 2, BAND_COUNT), np.float32)
    for row in range(len(inputs)):
        t = min(row, frame_count - 1)
        peak_energy = interpolate_at(spectra.peak_energy[::cell_frames], t / cell_frames - 0.5)
        for band in range(BAND_COUNT):
            log_power = compute_log(band_powers[t, band] / peak_energy + np.float32(POWER_FLOOR))
            inputs[row, band] = np.float32(0.3) * log_power + np.float32(2.5)
    return np.reshape(inputs, (len(inputs) // 2, 2 * BAND_COUNT))


@kernel
def normalize_frequencies(frequencies_hz: Floats2D) -> Floats2D:
    """Normalized log frequencies, from [F1..F4 and optionally the ceiling, frame] in Hz."""
    normalized = np.empty_like(frequencies_hz)
    for k in range(len(normalized)):
        for t in range(normalized.shape[1]):
            normalized[k, t] = compute_log(frequencies_hz[k, t] / TYPICAL_HZ[k]) / LOG_SCALES[k]
    return normalized


@kernel_helper
def denormalize_frequencies(normalized: Floats) -> Floats:
    """The inverse of `normalize_frequencies`."""
    frequencies_hz = np.empty_like(normalized)
    for k in range(len(normalized)):
        for t in range(normalized.shape[1]):
            frequencies_hz[k, t] = TYPICAL_HZ[k] * compute_exp(normalized[k, t] * LOG_SCALES[k])
    return frequencies_hz


@lru_cache(maxsize=128)
def design_prior_bands(axis: FrequencyAxis, band_edge_hz: float) -> PackedMatrix:
    """[bin, band]: triangular filters, with a pre-emphasis of 6 dB per octave above 1 kHz."""
    frequencies = axis.compute_frequencies()[:, None]
    lower, center, upper = BAND_CORNERS_HZ[:-2], BAND_CORNERS_HZ[1:-1], BAND_CORNERS_HZ[2:]
    triangles = np.minimum((frequencies - lower) / (center - lower), (upper - frequencies) / (upper - center))
    gains = (frequencies < band_edge_hz) * (1 + (frequencies / 1000) ** 2) * axis.compute_integration_weights()[:, None]
    return pack_matrix(np.maximum(triangles, 0) * gains)
