"""Linear prediction on a sub-band of each spectrum (Makhoul's selective linear prediction).

    r(k) = sum over f < ceiling of  emphasis(f) P(f) cos(pi k f / ceiling)

is the autocorrelation that resampling to twice the ceiling would give, so any number of ceilings costs one FFT and
one matrix product.
"""

from collections.abc import Callable
from functools import lru_cache, partial
from typing import NamedTuple

import numpy as np

from speechtools.arrays import Floats, find_runs
from speechtools.frontend.formants.roots import find_resonances
from speechtools.frontend.formants.spectra import FrequencyAxis, Spectra
from speechtools.kernels import kernel
from speechtools.kernels.matrix_product import PackedMatrix, multiply_rows, pack_matrix
from speechtools.kernels.signatures import Floats1D, Floats2D, Floats4D

LPC_ORDER = 11  # five formants, and one real pole for the slope of the source
EMPHASIS_CORNER_HZ, EMPHASIS_EXPONENT = 370.0, 1.14  # 1.14 x 6 dB per octave; a lower corner biases F1 upward
HIGH_PASS_HZ = 190.0  # keeps a low F0 from attracting the F1 pole in nasals and voice bars
SHELF_LEVEL = 0.18  # power above the band edge, relative to the mean of the last 1 kHz below it
WHITE_NOISE_CORRECTION = 1e-4  # keeps the Levinson recursion stable in float32
ESPS_LPC_ORDER = 12
POOLED_CEILING_RATIOS = 1, 0.83, 1.07


class LpcPlan(NamedTuple):
    lag_weights: PackedMatrix  # power spectrum -> [analysis x lag]
    ceilings_hz: Floats1D  # of each analysis
    band_edge_hz: float


@kernel
def find_poles(power: Floats2D, plan: LpcPlan) -> Floats4D:
    """[frequency or bandwidth, pole, analysis, frame] in Hz, ascending. Out-of-band poles and padding are NaN."""
    lags, analysis_count = multiply_rows(power, plan.lag_weights), len(plan.ceilings_hz)
    shape = len(power), analysis_count, lags.shape[1] // analysis_count
    return find_resonances(np.reshape(lags, shape), plan.ceilings_hz, plan.band_edge_hz)


def find_poles_around(ceilings: Floats, spectra: Spectra) -> Floats:
    """As `find_poles`, for the analyses at `POOLED_CEILING_RATIOS` times each frame's own ceiling."""

    def create_plan(ceiling: float) -> LpcPlan:
        return create_lpc_plan(
            tuple(ratio * ceiling for ratio in POOLED_CEILING_RATIOS), spectra.band_edge_hz, spectra.axis
        )

    return _find_poles_in_runs(ceilings, spectra.power, create_plan)


def find_esps_poles(ceilings: Floats, spectra: Spectra) -> Floats:
    """As `find_poles`, for the single ESPS analysis up to each frame's ceiling or the Nyquist frequency."""
    return _find_poles_in_runs(ceilings, spectra.power, partial(_create_esps_plan, axis=spectra.axis))


def _find_poles_in_runs(ceilings: Floats, power: Floats, create_plan: Callable[[float], LpcPlan]) -> Floats:
    poles = [find_poles(power[frames], create_plan(float(ceilings[frames.start]))) for frames in find_runs(ceilings)]
    return poles[0] if len(poles) == 1 else np.concatenate(poles, axis=-1)


def _compute_cosine_basis(
    frequencies: Floats, bin_width_hz: float, order: int, ceiling: float, cutoff_hz: float
) -> Floats:
    """cos(pi k f / ceiling) as [lag, bin], times the fraction of each bin below `cutoff_hz`."""
    return np.cos(np.pi * np.arange(order + 1)[:, None] * frequencies / ceiling) * np.clip(
        (cutoff_hz - frequencies) / bin_width_hz + 0.5, 0, 1
    )


@lru_cache(maxsize=512)
def create_lpc_plan(ceilings: tuple[float, ...], band_edge_hz: float, axis: FrequencyAxis) -> LpcPlan:
    frequencies = axis.compute_frequencies()
    last_kilohertz = (frequencies > band_edge_hz - 1000) & (frequencies < band_edge_hz)
    weights = []
    for ceiling in ceilings:
        cosines = _compute_cosine_basis(frequencies, frequencies[1], LPC_ORDER, ceiling, min(ceiling, band_edge_hz))
        # A flat shelf from the band edge to the ceiling absorbs the poles of the out-of-band formants.
        shelf = _compute_cosine_basis(
            np.arange(band_edge_hz + frequencies[1] / 2, ceiling, frequencies[1]),
            frequencies[1],
            LPC_ORDER,
            ceiling,
            ceiling,
        ).sum(axis=1)
        cosines += np.outer(shelf, SHELF_LEVEL * last_kilohertz / last_kilohertz.sum())
        cosines[0] *= 1 + WHITE_NOISE_CORRECTION
        weights.append(cosines)
    emphasis = (
        (1 + (frequencies / EMPHASIS_CORNER_HZ) ** 2) ** EMPHASIS_EXPONENT
        * frequencies**8
        / (frequencies**8 + HIGH_PASS_HZ**8)
    )
    lag_weights = np.concatenate(weights) * emphasis * axis.compute_integration_weights()
    return LpcPlan(pack_matrix(lag_weights.T), np.array(ceilings, np.float32), band_edge_hz)


@lru_cache
def _create_esps_plan(ceiling: float, axis: FrequencyAxis) -> LpcPlan:
    cutoff_hz = min(ceiling, axis.nyquist_hz)
    frequencies = axis.compute_frequencies()
    taps = np.arange(-50, 51)
    low_pass = 1 + np.cos(np.pi * taps / 51)
    high_pass = 1 - np.cos(np.pi * np.outer(frequencies, taps) / cutoff_hz) @ low_pass / low_pass.sum()
    emphasis = np.abs(1 - 0.7 * np.exp(1j * np.pi * frequencies / cutoff_hz)) ** 2
    cosines = _compute_cosine_basis(frequencies, frequencies[1], ESPS_LPC_ORDER, cutoff_hz, cutoff_hz)
    cosines[0] *= 1 + 10**-3.5
    lag_weights = cosines * emphasis * high_pass**2 * axis.compute_integration_weights()
    return LpcPlan(pack_matrix(lag_weights.T), np.array([cutoff_hz], np.float32), cutoff_hz)
