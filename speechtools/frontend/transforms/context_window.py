"""The input vector of the MLP predictor: a frame's MFCCs, those of its context, and local speech and noise means.

Context frames are averaged over spans that widen with distance. The speech and noise means are weighted toward high
and low energy. c0 and logE are relative to the speech mean, for gain invariance. No context crosses a dropped frame.
"""

import numpy as np

from speechtools.arrays import Floats, Integers
from speechtools.frontend.cepstra.mfcc import DIGITAL_SILENCE_LOG_ENERGY

SPAN_STARTS_FRAMES = (1, 2, 3, 5, 9, 17)  # distances on each side; a span ends where the next starts
MEAN_RADIUS_FRAMES = 150  # of the speech and noise means
SPEECH_WEIGHT_EXPONENT, NOISE_WEIGHT_EXPONENT = 0.5, -0.7  # applied to the frame energy
LEVEL_COLUMNS = [0, -1]  # c0 and logE

_SPAN_EDGES = np.array([*(1 - span for span in reversed(SPAN_STARTS_FRAMES)), *SPAN_STARTS_FRAMES])


class ContextWindow:
    """`frames` are ETSI's c0..c12 and logE, and finite."""

    def __init__(self, frames: Floats, frame_index: Integers) -> None:
        run_ids = frame_index - np.arange(len(frames))
        self.starts, self.stops = np.searchsorted(run_ids, run_ids), np.searchsorted(run_ids, run_ids, "right")
        is_nonsilent = frames[:, -1:] > DIGITAL_SILENCE_LOG_ENERGY
        frames = np.where(is_nonsilent, frames, 0)
        self.sums = np.cumulative_sum(frames, axis=0, dtype=np.float64, include_initial=True)
        energy = frames[:, -1:].astype(np.float64)
        weights = np.where(is_nonsilent, np.exp(energy * [SPEECH_WEIGHT_EXPONENT, NOISE_WEIGHT_EXPONENT]), 1e-9)
        self.weighted_sums = np.cumulative_sum(
            weights[:, :, None] * np.hstack([frames, np.ones_like(energy)])[:, None], axis=0, include_initial=True
        )

    def find_neighbor_rows(self, rows: Integers, offset: int) -> Integers:
        """The rows `offset` frames later, clipped to each row's run of consecutive frames."""
        return np.clip(rows + offset, self.starts[rows], self.stops[rows] - 1)

    def compute_inputs(self, rows: Integers) -> Floats:
        """[rows, inputs]"""
        start, stop = self.starts[rows], self.stops[rows]
        sums = self.weighted_sums[np.minimum(rows + MEAN_RADIUS_FRAMES + 1, stop)]
        sums -= self.weighted_sums[np.maximum(rows - MEAN_RADIUS_FRAMES, start)]
        # A span that lies wholly outside the run shrinks to the run's nearest frame.
        span_starts = np.clip(rows[:, None] + _SPAN_EDGES[:-1], start[:, None], stop[:, None] - 1)
        span_stops = np.clip(rows[:, None] + _SPAN_EDGES[1:], start[:, None] + 1, stop[:, None])
        span_means = (self.sums[span_stops] - self.sums[span_starts]) / (span_stops - span_starts)[..., None]
        means = np.concatenate([sums[..., :-1] / sums[..., -1:], span_means], axis=1, dtype=np.float32)
        means[..., LEVEL_COLUMNS] -= means[:, :1, LEVEL_COLUMNS]
        return means.reshape(len(rows), means.shape[1] * means.shape[2])
