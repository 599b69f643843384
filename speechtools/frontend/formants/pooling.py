"""Pooling of the poles that several LPC analyses give one formant."""

import numpy as np

from speechtools.frontend.formants.roots import PAIR_COUNT
from speechtools.kernels import kernel
from speechtools.kernels.signatures import Floats2D, Floats3D, Floats4D

POOLING_RADIUS = np.float32(0.08)  # poles are pooled within this x (F + 1000 Hz) of a formant


@kernel
def pool_poles(formants_hz: Floats2D, analyses: Floats4D) -> Floats3D:
    """Each formant as the mean of the nearest pole of every analysis, weighted by proximity and 1 / bandwidth.

    `formants_hz` is [formant, frame], and `analyses` is [frequency or bandwidth, pole, analysis, frame]. The result is
    [frequency or bandwidth or support, formant, frame], where the support is the fraction of the analyses that agree.
    """
    (formant_count, frame_count), analysis_count = formants_hz.shape, analyses.shape[2]
    pooled, total_weights = (
        np.zeros((3, formant_count, frame_count), np.float32),
        np.zeros(formants_hz.shape, np.float32),
    )
    closeness, frequencies, bandwidths = (
        np.empty(frame_count, np.float32),
        np.empty(frame_count, np.float32),
        np.empty(frame_count, np.float32),
    )
    for k in range(formant_count):
        for m in range(analysis_count):
            for t in range(frame_count):
                center, min_distance = formants_hz[k, t], np.float32(np.inf)
                frequency = bandwidth = np.float32(0)
                for p in range(PAIR_COUNT):
                    pole_frequency, pole_bandwidth = analyses[0, p, m, t], analyses[1, p, m, t]
                    if abs(pole_frequency - center) < min_distance:
                        min_distance, frequency, bandwidth = (
                            abs(pole_frequency - center),
                            pole_frequency,
                            pole_bandwidth,
                        )
                ratio = min_distance / (POOLING_RADIUS * (center + np.float32(1000)))
                closeness[t] = np.float32(1) - ratio * ratio if ratio < 1 else np.float32(0)
                frequencies[t], bandwidths[t] = frequency, bandwidth
            for t in range(frame_count):
                weight = closeness[t] / (bandwidths[t] + np.float32(100))
                total_weights[k, t] += weight
                pooled[0, k, t] += weight * frequencies[t]
                pooled[1, k, t] += weight * bandwidths[t]
                pooled[2, k, t] += closeness[t] / np.float32(analysis_count)
        for t in range(frame_count):
            pooled[0, k, t] /= total_weights[k, t]
            pooled[1, k, t] /= total_weights[k, t]
    return pooled
