"""Speaker comparison on five long-term measures: the median and range of F0, and the means of F1, F2 and F3.

For each measure, on a log scale, the questioned value q is regressed on the known value k of the same reference
speaker. Its score is log p(q | k, same speaker) - log p(q | population). Both densities are Student's t, so that one
mistracked measure has a limited effect. Each condition has its own mean, which absorbs the channel's bias.
"""

from dataclasses import dataclass

import numpy as np

from speechtools.arrays import Floats

MEASURES = "F0 median (Hz)", "F0 range (semitones)", "F1 mean (Hz)", "F2 mean (Hz)", "F3 mean (Hz)"
MIN_VOICED_FRAMES = 20
RANGE_PERCENTILES = 15, 85
MIN_RANGE_SEMITONES = 0.2
DEGREES_OF_FREEDOM = 8
MIN_RESIDUAL_FRACTION = 0.1  # of the population's standard deviation


def compute_long_term_measures(tracks_hz: Floats) -> Floats:
    """The logs of MEASURES from voiced frames [frames, F0 to F3]. A measure with too few frames is NaN."""
    f0, *formants = (np.log(track[np.isfinite(track)], dtype=np.float64) for track in tracks_hz.T)
    if len(f0) < MIN_VOICED_FRAMES:
        return np.full(len(MEASURES), np.nan)
    low, high = np.percentile(f0, RANGE_PERCENTILES)
    means = [track.mean() if len(track) >= MIN_VOICED_FRAMES else np.nan for track in formants]
    return np.array([np.median(f0), np.log(max(12 * (high - low) / np.log(2), MIN_RANGE_SEMITONES)), *means])


@dataclass(frozen=True)
class LongTermModel:
    """Each field has one value for each measure."""

    known_mean: Floats
    questioned_mean: Floats
    slope: Floats
    residual_deviation: Floats
    population_deviation: Floats

    def score_measures(self, known: Floats, questioned: Floats) -> Floats:
        """[known, questioned, measures], from two arrays [rows, measures]. A measure that is NaN scores NaN."""
        offsets = questioned - self.questioned_mean
        residuals = offsets - self.slope * (known - self.known_mean)[:, None]
        return _compute_log_density(residuals, self.residual_deviation) - _compute_log_density(
            offsets, self.population_deviation
        )


def fit_long_term_model(known: Floats, questioned: Floats) -> LongTermModel:
    """Row i of `known` and of `questioned` [pairs, measures] are from the same speaker."""
    is_complete = np.isfinite(known + questioned)
    pair_counts = np.maximum(is_complete.sum(axis=0), 1)

    def average_pairs(values: Floats) -> Floats:
        return values.sum(axis=0, where=is_complete) / pair_counts

    known_mean, questioned_mean = average_pairs(known), average_pairs(questioned)
    x, y = known - known_mean, questioned - questioned_mean
    slope = np.clip(average_pairs(x * y) / np.maximum(average_pairs(x**2), 1e-12), 0, 1)
    population_deviation = np.sqrt(np.maximum(average_pairs(y**2), 1e-12))
    residual_deviation = np.maximum(
        np.sqrt(average_pairs((y - slope * x) ** 2)), MIN_RESIDUAL_FRACTION * population_deviation
    )
    return LongTermModel(
        known_mean,
        questioned_mean,
        slope,
        np.where(slope > 0, residual_deviation, population_deviation),
        population_deviation,
    )


def _compute_log_density(offsets: Floats, deviation: Floats) -> Floats:
    """Of Student's t with this standard deviation, up to a constant."""
    squares = (offsets / deviation) ** 2 / (DEGREES_OF_FREEDOM - 2)
    return -(DEGREES_OF_FREEDOM + 1) / 2 * np.log1p(squares) - np.log(deviation)
