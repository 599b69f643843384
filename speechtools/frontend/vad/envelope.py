"""The detector's view of any MFCC configuration: the log power spectrum at fixed frequencies in the telephone band.

The cosine transform is inverted with the missing coefficients at zero, and each band is divided by its area. Without
c0, the level is the one at which the de-emphasized bands sum to the frame's energy.
"""

from dataclasses import replace
from functools import cache
from typing import NamedTuple

import numpy as np

from speechtools.arrays import Floats
from speechtools.frontend.cepstra.filterbank import PRE_EMPHASIS, compute_band_points, create_filterbank_plan
from speechtools.frontend.cepstra.mfcc import build_mfcc_plan
from speechtools.kernels import kernel
from speechtools.kernels.elementary import compute_exp, compute_log
from speechtools.kernels.matrix_product import PackedMatrix, multiply_rows, pack_matrix
from speechtools.kernels.signatures import Floats1D, Floats2D
from speechtools.settings.extraction import MfccSettings

ENVELOPE_POINT_COUNT = 20
ENVELOPE_RANGE_HZ = 70.0, 3800.0
OVERSAMPLING = 4
MAX_LOG_BAND_POWER = np.float32(60)
MISSING_LOG_POWER = np.float32(-100)  # counts as digital silence


class EnvelopeTransform(NamedTuple):
    band_matrix: PackedMatrix  # cepstra -> log band powers
    interpolation: PackedMatrix  # log band powers -> envelope
    energy_weights: Floats1D  # band powers -> frame energy; empty if c0 gives the level


def compute_envelope(
    cepstra: Floats, orders: tuple[int, ...], log_energy: Floats | None, settings: MfccSettings
) -> Floats:
    """ln of the pre-emphasized power spectral density at 16-bit scale, [frames, ENVELOPE_POINT_COUNT].

    `cepstra` holds c_i for each i of `orders`, which may be empty. `log_energy` is needed unless c0 is among them. A
    value that is not finite becomes `MISSING_LOG_POWER`.
    """
    assert log_energy is not None or 0 in orders
    log_energy = np.ascontiguousarray([] if log_energy is None else log_energy, np.float32)
    return _transform_cepstra(np.ascontiguousarray(cepstra, np.float32), log_energy, _build_transform(settings, orders))


@kernel
def _transform_cepstra(cepstra: Floats2D, log_energy: Floats1D, transform: EnvelopeTransform) -> Floats2D:
    bands = multiply_rows(cepstra, transform.band_matrix)
    envelope, weights, band_powers = (
        multiply_rows(bands, transform.interpolation),
        transform.energy_weights,
        np.ravel(bands),
    )
    for n in range(len(band_powers) if len(weights) else 0):
        band_powers[n] = compute_exp(min(max(band_powers[n], -MAX_LOG_BAND_POWER), MAX_LOG_BAND_POWER))
    for t in range(len(envelope)):
        energy = np.float32(0)
        for band in range(len(weights)):
            energy += weights[band] * bands[t, band]
        level = log_energy[t] - compute_log(energy) if len(weights) else np.float32(0)
        for point in range(ENVELOPE_POINT_COUNT):
            value = envelope[t, point] + level
            envelope[t, point] = value if np.isfinite(value) else MISSING_LOG_POWER
    return envelope


@cache
def _build_transform(settings: MfccSettings, orders: tuple[int, ...]) -> EnvelopeTransform:
    plan = build_mfcc_plan(replace(settings, coefficients=max((1, *orders)), c0=True))
    exponent = 1 if settings.convention == "etsi" else 2
    filterbank = create_filterbank_plan(plan.filterbank)
    areas = filterbank.weights.sum(axis=1, dtype=np.float64)
    inverse_dct = np.linalg.pinv(plan.cosines.astype(np.float64))[list(orders)] * 2 / exponent
    band_offsets = -2 / exponent * np.log(areas)
    band_offsets -= np.log(plan.window @ plan.window)

    angles = 2 * np.pi * np.fft.rfftfreq(filterbank.fft_size)
    emphasis = np.abs(1 - PRE_EMPHASIS * np.exp(-1j * angles)) ** 2 @ filterbank.weights.T / areas
    points_hz = compute_band_points(plan.filterbank)
    energy_weights = len(plan.window) * (points_hz[2:] - points_hz[:-2]) / plan.rate / emphasis

    # Each point is the mean over its own mel interval of the bands, interpolated linearly.
    low_mel, high_mel = np.log1p(np.array(ENVELOPE_RANGE_HZ) / 700)
    fine_hz = 700 * np.expm1(np.linspace(low_mel, high_mel, OVERSAMPLING * ENVELOPE_POINT_COUNT))
    fine = np.array([np.interp(fine_hz, points_hz[1:-1], unit) for unit in np.eye(settings.bands)])
    interpolation = fine.reshape(settings.bands, ENVELOPE_POINT_COUNT, OVERSAMPLING).mean(axis=2)
    energy_weights = np.array([] if 0 in orders else energy_weights, np.float32)
    return EnvelopeTransform(pack_matrix(inverse_dct, band_offsets), pack_matrix(interpolation), energy_weights)
