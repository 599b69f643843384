"""H1*-H2*: the level of the first harmonic over that of the second, with the effect of F1 and F2 removed.

The correction is Iseli and Alwan's. Bandwidths come from Hawks and Miller's formula, since measured ones are noisy.
"""

import numpy as np
from numpy.polynomial.polynomial import polyval

from speechtools.arrays import Floats
from speechtools.frontend.framing import resample
from speechtools.kernels import kernel
from speechtools.kernels.signatures import Doubles1D, Floats1D

ANALYSIS_RATE_HZ = 8000
RESONATOR_RATE_HZ = 16000  # of the correction's formula
WINDOW_PERIODS = 4  # A Hann window of whole periods has a null at every other harmonic.
BANDWIDTH_BREAK_HZ = 500
LOW_BANDWIDTH_POLYNOMIAL = 165.327516, -6.73636734e-1, 1.80874446e-3, -4.52201682e-6, 7.49514e-9, -4.70219241e-12
HIGH_BANDWIDTH_POLYNOMIAL = 15.8146139, 8.10159009e-2, -9.79728215e-5, 5.28725064e-8, -1.07099364e-11, 7.91528509e-16


def measure_h1h2(samples: Floats, rate: int, times: Floats, f0_hz: Floats, formants_hz: Floats) -> Floats:
    """H1*-H2* in dB. `formants_hz` is [frames, 2]. NaN where F0 or a formant is, or the window leaves the signal."""
    signal = np.ascontiguousarray(resample(samples, rate, ANALYSIS_RATE_HZ), np.float32)
    f0_hz = f0_hz.astype(np.float64)
    difference_db = _measure_harmonic_difference(signal, times * float(ANALYSIS_RATE_HZ), ANALYSIS_RATE_HZ / f0_hz)
    bandwidths_hz = predict_bandwidths(formants_hz, f0_hz[:, None])
    h1_gain_db, h2_gain_db = (_compute_formant_gain(n * f0_hz[:, None], formants_hz, bandwidths_hz) for n in (1, 2))
    return difference_db - (h1_gain_db - h2_gain_db).sum(axis=1)


def predict_bandwidths(formants_hz: Floats, f0_hz: Floats) -> Floats:
    low, high = polyval(formants_hz, LOW_BANDWIDTH_POLYNOMIAL), polyval(formants_hz, HIGH_BANDWIDTH_POLYNOMIAL)
    return (1 + 0.25 * (f0_hz - 132) / 88) * np.where(formants_hz < BANDWIDTH_BREAK_HZ, low, high)


def _compute_formant_gain(frequency_hz: Floats, formants_hz: Floats, bandwidths_hz: Floats) -> Floats:
    """The gain in dB at `frequency_hz` of each two-pole resonator, relative to its gain at 0 Hz."""
    poles = np.exp(np.pi * (2j * np.nan_to_num(formants_hz) - np.nan_to_num(bandwidths_hz, nan=1)) / RESONATOR_RATE_HZ)
    z = np.exp(2j * np.pi * np.nan_to_num(frequency_hz) / RESONATOR_RATE_HZ)
    gain_db = 20 * np.log10(np.abs(1 - poles) ** 2 / np.abs((z - poles) * (z - poles.conj())))
    return np.where(np.isnan(bandwidths_hz), np.nan, gain_db)


@kernel
def _measure_harmonic_difference(signal: Floats1D, centers: Doubles1D, periods: Doubles1D) -> Doubles1D:
    """H1 - H2 in dB, from the windowed Fourier transform at F0 and 2 F0. Centers and periods are in samples."""
    difference_db = np.full(len(centers), np.nan)
    for frame in range(len(centers)):
        center, half_width = centers[frame], WINDOW_PERIODS * periods[frame] / 2
        if half_width <= center < len(signal) - half_width:
            first = second = 0j
            start = int(center - half_width) + 1
            rotation, window_rotation = np.exp(2j * np.pi / periods[frame]), np.exp(1j * np.pi / half_width)
            phasor, window_phasor = 1 + 0j, np.exp(1j * np.pi * (start - center) / half_width)
            for n in range(start, int(center + half_width) + 1):
                term = signal[n] * (1 + window_phasor.real) * phasor
                first += term
                second += term * phasor
                phasor *= rotation
                window_phasor *= window_rotation
            if abs(first) > 0 and abs(second) > 0:
                difference_db[frame] = 20 * np.log10(abs(first) / abs(second))
    return difference_db
