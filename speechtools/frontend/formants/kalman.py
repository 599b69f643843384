"""Kalman smoothing of random walks (Rauch, Tung and Striebel).

x(t) = x(t - 1) + N(0, process variance(t))       measurement(t) = x(t) + N(0, noise variance(t))
"""

from typing import NamedTuple

import numpy as np

from speechtools.frontend.formants.assignment import FORMANT_COUNT
from speechtools.kernels import kernel
from speechtools.kernels.signatures import Float32, Floats1D, Floats2D, Floats3D
from speechtools.settings.extraction import FormantSettings

REFERENCE_STEP_S = 0.01
POLE_PROCESS_SD_HZ = np.array([60, 100, 80, 40, 40, 40, 40, 40], np.float32)  # of F1..F4 and B1..B4, per 10 ms
POLE_SD_PER_BANDWIDTH = 0.2  # the measurement noise in a frame of strength 1, relative to B + 30 Hz


class VarianceScales(NamedTuple):
    """The factors on the variances, which are specified for a 10 ms step and a smoothing of 1."""

    noise: Float32
    process: Float32


def compute_variance_scales(settings: FormantSettings) -> VarianceScales:
    # Frames less than 10 ms apart overlap, so each carries less independent information.
    noise_scale = max(1, REFERENCE_STEP_S / settings.step)
    return VarianceScales(noise_scale, settings.step / REFERENCE_STEP_S / max(settings.smoothing, 1e-6))


@kernel
def smooth_poles(pooled: Floats3D, strength: Floats1D, scales: VarianceScales) -> Floats3D:
    """[mean or variance, frame, F1..B4] from `pool_poles`. Noise grows with bandwidth, low support and low strength."""
    shape = len(POLE_PROCESS_SD_HZ), len(strength)
    noise, process = np.empty(shape, np.float32), np.empty(shape, np.float32)
    for t in range(len(strength)):
        noise_scale = scales.noise / (strength[t] + np.float32(1e-3)) ** np.float32(0.3)
        for k in range(len(noise)):
            bandwidth, support = pooled[1, k % FORMANT_COUNT, t], pooled[2, k % FORMANT_COUNT, t]
            noise[k, t] = noise_scale * (POLE_SD_PER_BANDWIDTH * (bandwidth + 30) / support) ** 2
            process[k, t] = scales.process * POLE_PROCESS_SD_HZ[k] ** 2
    return smooth_tracks(np.reshape(pooled, shape), noise, process)


@kernel
def smooth_tracks(measurements: Floats2D, noise_variances: Floats2D, process_variances: Floats2D) -> Floats3D:
    """[mean or variance, frame, track] from [track, frame]. NaN is interpolated, unless the whole track is NaN."""
    track_count, frame_count = measurements.shape
    result = np.empty((2, frame_count, track_count), np.float32)
    means, variances, nan = result[0], result[1], np.float32(np.nan)
    for t in range(frame_count):
        for k in range(track_count):
            mean, variance = (means[t - 1, k], variances[t - 1, k] + process_variances[k, t]) if t else (nan, nan)
            if not np.isnan(measurements[k, t]):
                if np.isnan(mean):
                    mean, variance = measurements[k, t], noise_variances[k, t]
                else:
                    gain = variance / (variance + noise_variances[k, t])
                    mean, variance = mean + gain * (measurements[k, t] - mean), gain * noise_variances[k, t]
            means[t, k], variances[t, k] = mean, variance
    for t in range(frame_count - 2, -1, -1):
        for k in range(track_count):
            if np.isnan(means[t, k]):
                means[t, k], variances[t, k] = means[t + 1, k], variances[t + 1, k] + process_variances[k, t + 1]
            else:
                gain = variances[t, k] / (variances[t, k] + process_variances[k, t + 1])
                means[t, k] += gain * (means[t + 1, k] - means[t, k])
                variances[t, k] = gain * (process_variances[k, t + 1] + gain * variances[t + 1, k])
    return result
