"""A lower bound on the voicing logit during sustained phonation.

Within its receptive field, the network cannot distinguish a held vowel from a tonal noise. A long run of strongly
periodic frames is therefore voiced regardless of the network, unless it is high-pitched and a much lower voice is near.
"""

import numpy as np

from speechtools.arrays import Floats
from speechtools.kernels import kernel_helper

MIN_HEIGHT, MAX_STEP_OCTAVES = 0.85, 0.06  # for the best NCCF peak of each frame in a run
MIN_DURATION_S, MIN_MEAN_HEIGHT = 0.15, 0.95
LONG_DURATION_S = 0.6  # A run of this length needs no minimum mean height.
# A reverberant tail is excluded: it falls below a peak level that decays more slowly than any room.
PEAK_DECAY_DB_PER_S, MAX_ATTENUATION_DB = 20.0, 3.0
HIGH_PITCH_OCTAVES = 1.25  # 380 Hz
COMPETITOR_OCTAVES, COMPETITOR_RADIUS_S, COMPETITOR_DURATION_S = 0.7, 2.0, 0.1
COMPETITOR_LOGIT = 1.5
MIN_LOGIT = 3.0


@kernel_helper
def _has_lower_voice(logits: Floats, network_octaves: Floats, octaves: float, step: float) -> bool:
    frame_count = 0
    for t in range(len(logits)):
        frame_count += logits[t] > COMPETITOR_LOGIT and network_octaves[t] < octaves - COMPETITOR_OCTAVES
    return frame_count * step >= COMPETITOR_DURATION_S


@kernel_helper
def raise_sustained_logits(
    logits: Floats, network_octaves: Floats, peak_octaves: Floats, peak_heights: Floats, levels_db: Floats, step: float
) -> None:
    """Modify `logits` in place. All arrays have one value per frame, and the frames are `step` seconds apart."""
    start, radius = 0, round(COMPETITOR_RADIUS_S / step)
    for stop in range(1, len(logits) + 1):
        if (
            stop < len(logits)
            and min(peak_heights[stop - 1], peak_heights[stop]) >= MIN_HEIGHT
            and abs(peak_octaves[stop] - peak_octaves[stop - 1]) <= MAX_STEP_OCTAVES
        ):
            continue
        duration_s = (stop - start) * step
        if duration_s >= MIN_DURATION_S and (
            duration_s >= LONG_DURATION_S or np.mean(peak_heights[start:stop]) >= MIN_MEAN_HEIGHT
        ):
            octaves, context = float(np.mean(peak_octaves[start:stop])), slice(max(start - radius, 0), stop + radius)
            if octaves < HIGH_PITCH_OCTAVES or not _has_lower_voice(
                logits[context], network_octaves[context], octaves, step
            ):
                peak_db = levels_db[start]
                for t in range(start, stop):
                    peak_db = max(levels_db[t], peak_db - PEAK_DECAY_DB_PER_S * step)
                    if levels_db[t] >= peak_db - MAX_ATTENUATION_DB:
                        logits[t] = max(logits[t], MIN_LOGIT)
        start = stop
