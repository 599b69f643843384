"""F0 tracking by normalized cross-correlation and dynamic programming, after RAPT (Talkin 1995)."""

import math
from dataclasses import replace

import numpy as np

from speechtools.arrays import Floats
from speechtools.frontend.pitch.candidates import BAND_EDGE_HZ, REFERENCE_F0_HZ, extract_band_signal, find_candidates
from speechtools.frontend.pitch.correlation_costs import search_correlation_costs, search_rapt_costs
from speechtools.frontend.pitch.low_band import design_low_band
from speechtools.frontend.pitch.network_costs import track_with_network
from speechtools.frontend.pitch.network_features import MIN_F0_HZ
from speechtools.frontend.pitch.search import COST_STEP_S
from speechtools.settings.extraction import PitchSettings


def track_pitch(samples: Floats, rate: int, times: Floats, settings: PitchSettings) -> Floats:
    """[frames, 2]: F0 in Hz (NaN if unvoiced) and the voicing probability at `times`, `settings.step` apart."""
    if not len(times):
        return np.empty((0, 2), np.float32)
    if (oversampling := math.ceil(settings.step / COST_STEP_S - 1e-9)) > 1:
        # The transition costs hold only for steps of at most COST_STEP_S.
        dense_settings = replace(settings, step=settings.step / oversampling)
        dense_times = times[0] + dense_settings.step * np.arange(oversampling * len(times))
        return track_pitch(samples, rate, dense_times, dense_settings)[::oversampling].copy()
    samples = np.require(samples, np.float32, ["C", "W"])
    if settings.costs != "adaptive":
        return _clip_to_range(_track_with_correlation(samples, rate, times, settings), settings)
    track = track_with_network(samples, rate, times, settings)
    if settings.min_f0 < MIN_F0_HZ or settings.max_f0 > BAND_EDGE_HZ:
        extended = _track_with_correlation(samples, rate, times, settings)
        is_beyond_network = (extended[:, 0] < MIN_F0_HZ) | (extended[:, 0] > BAND_EDGE_HZ)
        track[is_beyond_network] = _clip_to_range(extended[is_beyond_network], settings)
    return track


def _track_with_correlation(samples: Floats, rate: int, times: Floats, settings: PitchSettings) -> Floats:
    is_rapt = settings.costs == "rapt"
    band = design_low_band(rate, settings.min_f0, max(BAND_EDGE_HZ, 1.5 * settings.max_f0))
    candidates = find_candidates(
        extract_band_signal(samples, band, not is_rapt), times, settings.min_f0, settings.max_f0
    )
    octaves, voicing = (
        search_rapt_costs(candidates, times, settings) if is_rapt else search_correlation_costs(candidates, settings)
    )
    return np.column_stack([REFERENCE_F0_HZ * np.exp2(octaves), voicing])


def _clip_to_range(track: Floats, settings: PitchSettings) -> Floats:
    track[:, 0] = np.clip(track[:, 0], settings.min_f0, settings.max_f0)
    return track
