"""The DCT of each column over an utterance: c_k = mean over t of x_t cos(pi k (t + 1/2) / T).

c_0 is the mean, c_1 the negative slope, and c_2 the curvature. Gaps are interpolated linearly.
"""

import numpy as np

from speechtools.arrays import Floats, Integers


def compute_dct_coefficients(frames: Floats, frame_index: Integers, coefficient_count: int) -> Floats:
    """[coefficients, columns]. A column with n finite values has NaN from coefficient n on."""
    if not len(frames):
        return np.full((coefficient_count, frames.shape[1]), np.nan)
    times, observed = np.arange(frame_index[0], frame_index[-1] + 1), np.isfinite(frames)
    if len(times) == len(frames) and observed.all():
        trajectory = frames
    else:
        trajectory = np.zeros((len(times), frames.shape[1]))
        for column in np.flatnonzero(observed.any(axis=0)):
            rows = observed[:, column]
            trajectory[:, column] = np.interp(times, frame_index[rows], frames[rows, column])
    orders = np.arange(coefficient_count)[:, None]
    basis = np.cos(np.pi * orders * (np.arange(len(times)) + 0.5) / len(times)) / len(times)
    # Subtracting the first value gives a constant column a slope of exactly 0, with no rounding error.
    coefficients = basis @ (trajectory - trajectory[0])
    coefficients[0] += trajectory[0]
    return np.where(orders < observed.sum(axis=0), coefficients, np.nan)
