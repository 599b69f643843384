"""The columns of extract-voice-quality, from the tracks of the F0 and formant trackers."""

import math
from dataclasses import replace

import numpy as np

from speechtools.arrays import Floats
from speechtools.frontend.formants.tracker import track_formants
from speechtools.frontend.pitch.tracker import track_pitch
from speechtools.frontend.voice_quality.cepstral_peak import measure_cpp
from speechtools.frontend.voice_quality.harmonics import measure_h1h2
from speechtools.frontend.voice_quality.periodicity import measure_periodicity
from speechtools.settings.extraction import FormantSettings, VoiceQualitySettings

COLUMN_UNITS = {"hnr": "dB", "cpp": "dB", "h1h2c": "dB", "jitter": "%", "shimmer": "%"}
MAX_TRACKING_STEP_S = 0.01  # cycles cannot be followed along a coarser F0 track


def measure_voice_quality(samples: Floats, rate: int, times: Floats, settings: VoiceQualitySettings) -> Floats:
    """[frames, COLUMN_UNITS] at `times`, which are in seconds and `settings.step` apart."""
    if not len(times):
        return np.empty((0, len(COLUMN_UNITS)), np.float32)
    subdivision = math.ceil(settings.step / MAX_TRACKING_STEP_S - 1e-9)
    step_s = settings.step / subdivision
    times = times[0] + step_s * np.arange(subdivision * (len(times) - 1) + 1)
    f0_hz = track_pitch(samples, rate, times, replace(settings, step=step_s))[:, 0]
    formants_hz = track_formants(samples, rate, times, FormantSettings(step=step_s, ceiling=settings.ceiling))[:, :2]
    hnr_db, jitter, shimmer = measure_periodicity(samples, rate, times, f0_hz, step_s, settings.window)
    cpp_db = measure_cpp(samples, rate, times, f0_hz)
    h1h2_db = measure_h1h2(samples, rate, times, f0_hz, formants_hz)
    return np.column_stack([hnr_db, cpp_db, h1h2_db, jitter, shimmer])[::subdivision].astype(np.float32)
