"""Pauses: the frames that hold only background noise, and the speech frames that rise above it."""

import numpy as np

from speechtools.arrays import Floats, Mask
from speechtools.frontend.cepstra.mfcc import DIGITAL_SILENCE_LOG_ENERGY
from speechtools.frontend.vad.detector import SPEECH_THRESHOLD
from speechtools.kernels import kernel
from speechtools.kernels.elementary import DB_PER_LOG_POWER
from speechtools.kernels.sequences import find_quantile
from speechtools.kernels.signatures import Floats1D, Mask1D

FLOOR_QUANTILE, PEAK_QUANTILE = 0.1, 0.95
MAX_ABOVE_FLOOR_DB = 12.0
MIN_BELOW_PEAK_DB, SPEECH_MIN_BELOW_PEAK_DB = 3.0, 6.0
ACTIVE_RANGE_FRACTION, MAX_ACTIVE_RANGE_DB = 0.8, 45.0


def find_pauses(speech_probability: Floats, log_energy: Floats) -> Mask:
    """Non-speech near the noise floor, and the frames below the floor in the short pauses that count as speech.

    Loud non-speech events, digital silence and a signal of constant level are excluded.
    """
    has_signal = log_energy > DIGITAL_SILENCE_LOG_ENERGY
    if not has_signal.any():
        return has_signal
    levels_db = log_energy * DB_PER_LOG_POWER
    floor_db, peak_db = np.quantile(levels_db[has_signal], [FLOOR_QUANTILE, PEAK_QUANTILE])
    max_level_db = np.where(
        speech_probability > SPEECH_THRESHOLD,
        min(floor_db, peak_db - SPEECH_MIN_BELOW_PEAK_DB),
        min(floor_db + MAX_ABOVE_FLOOR_DB, peak_db - MIN_BELOW_PEAK_DB),
    )
    return has_signal & (levels_db <= max_level_db)


@kernel
def find_active_speech(is_speech: Mask1D, log_power: Floats1D) -> Mask1D:
    """Speech without its short pauses, whose frames would describe the background noise and not the speaker."""
    is_active, speech_count, signal_count = np.empty_like(is_speech), 0, 0
    speech_levels, signal_levels = np.empty_like(log_power), np.empty_like(log_power)
    for t in range(len(log_power)):
        is_active[t] = is_speech[t] & np.isfinite(log_power[t])
        speech_levels[speech_count] = signal_levels[signal_count] = log_power[t]
        speech_count += is_active[t]
        signal_count += is_active[t] | (log_power[t] > DIGITAL_SILENCE_LOG_ENERGY)
    if speech_count:
        floor_db = DB_PER_LOG_POWER * find_quantile(signal_levels[:signal_count], FLOOR_QUANTILE)
        peak_db = DB_PER_LOG_POWER * find_quantile(speech_levels[:speech_count], PEAK_QUANTILE)
        range_db = min(max(ACTIVE_RANGE_FRACTION * (peak_db - floor_db), SPEECH_MIN_BELOW_PEAK_DB), MAX_ACTIVE_RANGE_DB)
        for t in range(len(log_power)):
            is_active[t] &= DB_PER_LOG_POWER * log_power[t] > peak_db - range_db
    return is_active
