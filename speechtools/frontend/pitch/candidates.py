"""The F0 candidates of each frame: the highest NCCF peaks in the band of the lowest harmonics."""

from typing import NamedTuple

import numpy as np

from speechtools.frontend.pitch.low_band import LowBand, compute_spectra, decimate_samples, synthesize_signal
from speechtools.frontend.pitch.nccf import find_nccf_peaks
from speechtools.frontend.pitch.noise_suppression import NoiseAnalysis, suppress_noise
from speechtools.kernels import kernel
from speechtools.kernels.elementary import DB_PER_LOG_POWER, LN_2, compute_log
from speechtools.kernels.sequences import interpolate_at
from speechtools.kernels.signatures import Doubles1D, Floats1D, Floats2D, Integers1D

BAND_EDGE_HZ = 900.0
NCCF_WINDOW_S = 0.01
PEAK_COUNT = 5
REFERENCE_F0_HZ = 160.0
SUBHARMONIC_COST_PER_OCTAVE = 0.07  # A periodic signal correlates equally at every multiple of its period.


class BandSignal(NamedTuple):
    band: LowBand
    decimated: Floats1D  # the output of `decimate_samples`
    filtered: Floats1D  # the input of the NCCF
    noise: NoiseAnalysis


class Candidates(NamedTuple):
    octaves: Floats2D  # [peaks, frames]: log2(F0 / REFERENCE_F0_HZ)
    heights: Floats2D  # [peaks, frames]: NCCF values, -1 for a missing peak
    max_heights: Floats1D  # [frames], at least 0
    levels_db: Floats1D  # [frames]
    snr_deficits_db: Floats1D  # [frames]
    state_counts: Integers1D  # [frames]: the number of peaks, plus 1 for the unvoiced state


@kernel
def extract_band_signal(samples: Floats1D, band: LowBand, denoise: bool) -> BandSignal:
    decimated = decimate_samples(samples, band)
    spectra = compute_spectra(decimated, band)
    if denoise:
        noise = suppress_noise(spectra, band)
    else:
        noise = NoiseAnalysis(np.zeros(len(spectra), np.float32), np.zeros(len(spectra), np.bool_))
    return BandSignal(band, decimated, synthesize_signal(spectra, band), noise)


@kernel
def find_candidates(signal: BandSignal, times: Doubles1D, min_f0: float, max_f0: float) -> Candidates:
    rate, frame_count = signal.band.rate, len(times)
    centers, snr_deficits_db = np.empty(frame_count, np.int64), np.empty(frame_count, np.float32)
    for t in range(frame_count):
        centers[t] = int(times[t] * rate + 0.500001)
        snr_deficits_db[t] = interpolate_at(signal.noise.snr_deficits_db, centers[t] / signal.band.hop_samples)
    min_lag, max_lag = max(2, round(rate / max_f0)), max(2, round(rate / min_f0))
    lags, heights, energies = find_nccf_peaks(
        signal.filtered, centers, min_lag, max_lag, NCCF_WINDOW_S * rate, SUBHARMONIC_COST_PER_OCTAVE, PEAK_COUNT
    )
    octaves, levels_db = np.empty_like(lags), np.empty_like(energies)
    max_heights, state_counts = np.zeros(frame_count, np.float32), np.ones(frame_count, np.int64)
    for t in range(frame_count):
        levels_db[t] = DB_PER_LOG_POWER * compute_log(energies[t])
    for rank in range(PEAK_COUNT):
        for t in range(frame_count):
            octaves[rank, t] = compute_log(np.float32(rate / REFERENCE_F0_HZ) / lags[rank, t]) / LN_2
        for t in range(frame_count):
            max_heights[t] = max(max_heights[t], heights[rank, t])
            state_counts[t] += heights[rank, t] > 0
    return Candidates(octaves, heights, max_heights, levels_db, snr_deficits_db, state_counts)
