"""Formant tracks.

spectra -> learned prior -> ceiling -> LPC poles of three analyses, pooled near the prior -> Kalman fusion of the two
"""

from functools import partial

import numpy as np

from speechtools.arrays import Floats
from speechtools.frontend.formants.assignment import FORMANT_COUNT
from speechtools.frontend.formants.ceilings import MAX_CEILING_HZ, choose_ceilings
from speechtools.frontend.formants.esps import ESPS_WINDOW_POWER, estimate_esps_formants, fill_nominal_formants
from speechtools.frontend.formants.fusion import estimate_formants
from speechtools.frontend.formants.prior import PRIOR_STEP_S, PRIOR_WINDOW_S, compute_prior
from speechtools.frontend.formants.spectra import compute_spectra
from speechtools.kernels import kernel
from speechtools.kernels.signatures import Floats1D, Floats2D
from speechtools.settings.extraction import FormantSettings

COLUMNS = (*(f"{prefix}{number}" for prefix in ("F", "B", "sd_F") for number in (1, 2, 3, 4)), "ceiling")
F3, F4, B3, B4, CEILING = map(COLUMNS.index, ("F3", "F4", "B3", "B4", "ceiling"))

F3_MARGIN_HZ, F4_MARGIN_HZ = 340.0, 250.0  # by which frequency plus bandwidth may exceed the band edge
SILENCE_STRENGTH = 1e-12  # the resampler leaves digital silence slightly above zero


def track_formants(samples: Floats, rate: int, times: Floats, settings: FormantSettings) -> Floats:
    """`COLUMNS` in Hz at `times`, which are in seconds and `settings.step` apart."""
    tracks = np.full((len(times), len(COLUMNS)), np.nan, np.float32)
    if len(times) and len(samples) > 1:
        _fill_tracks(tracks, samples, rate, times, settings)
    if settings.method == "esps":
        fill_nominal_formants(tracks[:, : B4 + 1], tracks[:, CEILING], settings)
    return tracks


def _fill_tracks(tracks: Floats, samples: Floats, rate: int, times: Floats, settings: FormantSettings) -> None:
    is_esps = settings.method == "esps"
    analyze = partial(compute_spectra, samples, rate, max_frequency_hz=max(MAX_CEILING_HZ, settings.ceiling or 0))
    window_power = ESPS_WINDOW_POWER if is_esps else 1
    spectra = analyze(times, step=settings.step, window=settings.window, window_power=window_power)
    if not spectra.strength.max() > 0.5:
        return

    if (settings.step, settings.window, window_power) == (PRIOR_STEP_S, PRIOR_WINDOW_S, 1):
        prior = compute_prior(spectra)
    elif not is_esps or settings.ceiling is None:
        grid = np.arange(times[0], times[-1] + PRIOR_STEP_S, PRIOR_STEP_S)
        prior = compute_prior(analyze(grid, step=PRIOR_STEP_S, window=PRIOR_WINDOW_S, window_power=1))
        prior = np.array([[np.interp(times, grid, row) for row in rows] for rows in prior], np.float32)
    if settings.ceiling is None:
        ceilings = choose_ceilings(prior, spectra, settings.step)
    else:
        ceilings = np.full(len(times), settings.ceiling, np.float32)
    tracks[:, CEILING] = ceilings
    if is_esps:
        tracks[:, :CEILING] = estimate_esps_formants(spectra, ceilings, settings)
    else:
        tracks[:, :CEILING] = estimate_formants(spectra, prior, ceilings, settings)
        _mask_out_of_band(tracks, spectra.strength, spectra.band_edge_hz)
    tracks[spectra.strength < SILENCE_STRENGTH] = np.nan


@kernel
def _mask_out_of_band(tracks: Floats2D, strength: Floats1D, band_edge_hz: float) -> None:
    """Set F3 to NaN in each frame, and F4 in each run of one ceiling, where it lies above the band edge.

    The band edge attracts a broad pole that is not a formant, so the bandwidth counts against a formant.
    """
    start, excess_sum = 0, 0.0
    for t in range(len(tracks)):
        if tracks[t, F3] + tracks[t, B3] > band_edge_hz + F3_MARGIN_HZ:
            tracks[t, F3:CEILING:FORMANT_COUNT] = np.nan
        excess_sum += (np.sqrt(strength[t]) + 1e-9) * (tracks[t, F4] + tracks[t, B4] - band_edge_hz - F4_MARGIN_HZ)
        if t + 1 == len(tracks) or tracks[t + 1, CEILING] != tracks[t, CEILING]:
            if band_edge_hz < tracks[t, CEILING] and excess_sum > 0:
                tracks[start : t + 1, F4:CEILING:FORMANT_COUNT] = np.nan
            start, excess_sum = t + 1, 0.0
