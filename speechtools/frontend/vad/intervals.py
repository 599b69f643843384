"""Speech intervals from frame decisions."""

import numpy as np

from speechtools.arrays import Floats, Mask


def find_speech_intervals(
    is_speech: Mask, times: Floats, step_s: float, min_pause_s: float, min_speech_s: float
) -> Floats:
    """[intervals, 2]: start and end in seconds. Short pauses are bridged first, and then short intervals dropped."""
    edges = np.flatnonzero(np.diff(is_speech, prepend=False, append=False))
    starts, ends = np.maximum(times[edges[0::2]] - step_s / 2, 0), times[edges[1::2] - 1] + step_s / 2
    is_pause = starts[1:] - ends[:-1] > min_pause_s - 1e-6
    starts, ends = np.r_[starts[:1], starts[1:][is_pause]], np.r_[ends[:-1][is_pause], ends[-1:]]
    return np.column_stack([starts, ends])[ends - starts > min_speech_s - 1e-6]
