"""Fusion of the LPC poles with the prior, in normalized log frequency.

A small network gives the precision of each of a formant's `measurements` m, the precision of the step from the previous
frame, and the expected error. A Kalman smoother then minimizes

    sum over frames of  [sum over m of  precision(m) (x - m)^2]  +  step precision (x - previous x)^2

training/formant_fusion.py trains the network through that smoother.
"""

import numpy as np

from speechtools.arrays import Floats
from speechtools.frontend.formants.assignment import DEFAULT_COSTS, FORMANT_COUNT, AssignmentCosts
from speechtools.frontend.formants.kalman import VarianceScales, compute_variance_scales, smooth_poles, smooth_tracks
from speechtools.frontend.formants.measurements import MEASUREMENT_COUNT, Measurements, collect_measurements
from speechtools.frontend.formants.prior import LOG_SCALES, denormalize_frequencies
from speechtools.frontend.formants.selective_lpc import find_poles_around
from speechtools.frontend.formants.spectra import Spectra
from speechtools.kernels import kernel, kernel_helper
from speechtools.kernels.elementary import compute_exp
from speechtools.kernels.matrix_product import transpose_matrix
from speechtools.kernels.signatures import Floats1D, Floats2D, Floats3D, Floats4D
from speechtools.networks.inference import Network, run_network
from speechtools.networks.weight_files import load_bundled_network
from speechtools.settings.extraction import FormantSettings

# The network's outputs for each formant, and the offsets that are added to them. The log precisions come first.
LOG_STEP_PRECISION, LOG_SPREAD = MEASUREMENT_COUNT, MEASUREMENT_COUNT + 1
OUTPUT_OFFSETS = np.array([-0.5, -0.5, -1, -1, -2], np.float32)
MIN_OUTPUT, MAX_OUTPUT = np.float32(-9), np.float32(6)
SMOOTHING_PASSES, OUTLIER_LOG_RESIDUAL = 3, 0.1  # a residual of that size in ln F halves a measurement's weight

# Calibration against manually corrected tracks: factors on the precisions, [measurement, formant], and on the process
# variance. The training labels are smoothed, so the network alone lags in fast transitions.
PRECISION_SCALES = np.array([[0.3, 1, 1, 1], [3, 1, 1, 1], [0.135, 0.135, 1, 1]], np.float32)
PROCESS_VARIANCE_SCALE = 2
# sd is the Euclidean norm of `MIN_SD_HZ` and three weighted terms: the spreads of the two networks, and the distance
# from the prior to its nearest pole. F1 needs the floor because a room's frequency response shifts it undetectably.
SD_WEIGHTS = np.array([[0.5, 0.5, 0.5, 0.5], [0, 1.4, 1.4, 1.4], [1, 0, 0, 0]], np.float32)
MIN_SD_HZ = np.array([38, 0, 0, 0], np.float32)


def estimate_formants(spectra: Spectra, prior: Floats, ceilings: Floats, settings: FormantSettings) -> Floats:
    """[frame, F1..F4 B1..B4 sd_F1..sd_F4] in Hz. A formant with no pole in any frame is NaN."""
    analyses, network = find_poles_around(ceilings, spectra), load_bundled_network("formant-fusion")
    scales = compute_variance_scales(settings)
    return _fuse_measurements(spectra, analyses, prior, ceilings, settings.step, DEFAULT_COSTS, scales, network)


@kernel
def _fuse_measurements(
    spectra: Spectra,
    analyses: Floats4D,
    prior: Floats3D,
    ceilings: Floats1D,
    step: float,
    costs: AssignmentCosts,
    scales: VarianceScales,
    network: Network,
) -> Floats2D:
    measurements = collect_measurements(spectra, analyses, prior, ceilings, step, costs)
    precisions, process_variances, spreads = _decode_outputs(
        run_network(network, measurements.network_inputs, False), measurements.is_present, scales
    )
    frequencies = denormalize_frequencies(_smooth_robustly(measurements.values, precisions, process_variances))
    _sort_columns(frequencies)
    smoothed_poles = smooth_poles(_select_preferred_poles(measurements, precisions), spectra.strength, scales)[0]
    formants = np.empty((len(ceilings), 3, FORMANT_COUNT), np.float32)
    for t in range(len(ceilings)):
        for k in range(FORMANT_COUNT):
            distance = measurements.values[1, k, t] - measurements.values[2, k, t]
            variance = np.float32(0)
            for index, term in enumerate((spreads[k, t], measurements.prior_spreads[k, t], distance)):
                variance += (SD_WEIGHTS[index, k] * term * LOG_SCALES[k] * frequencies[k, t]) ** 2
            bandwidth = smoothed_poles[t, FORMANT_COUNT + k]
            for index, value in enumerate((frequencies[k, t], bandwidth, np.sqrt(variance + MIN_SD_HZ[k] ** 2))):
                formants[t, index, k] = bandwidth if np.isnan(bandwidth) else value
    return np.reshape(formants, (len(ceilings), 3 * FORMANT_COUNT))


@kernel_helper
def _decode_outputs(outputs: Floats, is_present: Floats, scales: VarianceScales) -> tuple[Floats, Floats, Floats]:
    """The precisions [measurement, formant, frame], and the process variances and spreads [formant, frame]."""
    decoded = np.reshape(transpose_matrix(outputs), (len(OUTPUT_OFFSETS), FORMANT_COUNT, len(outputs)))
    for m in range(len(OUTPUT_OFFSETS)):
        values = np.ravel(decoded[m])
        for n in range(len(values)):
            values[n] = compute_exp(min(max(values[n] + OUTPUT_OFFSETS[m], MIN_OUTPUT), MAX_OUTPUT))
    process_variances = decoded[LOG_STEP_PRECISION]
    for k in range(FORMANT_COUNT):
        for m in range(MEASUREMENT_COUNT):
            for t in range(len(outputs)):
                decoded[m, k, t] *= is_present[m, k, t] * PRECISION_SCALES[m, k] / scales.noise
        for t in range(len(outputs)):
            process_variances[k, t] = np.float32(PROCESS_VARIANCE_SCALE) * scales.process / process_variances[k, t]
    return decoded[:MEASUREMENT_COUNT], process_variances, decoded[LOG_SPREAD]


@kernel_helper
def _sort_columns(values: Floats) -> None:
    for last in range(len(values) - 1, 0, -1):
        for k in range(last):
            for t in range(values.shape[1]):
                lower, upper = values[k, t], values[k + 1, t]
                values[k, t], values[k + 1, t] = (upper, lower) if upper < lower else (lower, upper)


@kernel_helper
def _select_preferred_poles(measurements: Measurements, precisions: Floats) -> Floats:
    """The assigned or the nearest pole, whichever has the higher precision."""
    assigned, nearest = measurements.pooled
    preferred = np.empty_like(assigned)
    for index in range(len(preferred)):
        for k in range(FORMANT_COUNT):
            for t in range(preferred.shape[2]):
                options = nearest[index, k, t], assigned[index, k, t]
                preferred[index, k, t] = options[1] if precisions[0, k, t] >= precisions[1, k, t] else options[0]
    return preferred


@kernel_helper
def _smooth_robustly(values: Floats, precisions: Floats, process_variances: Floats) -> Floats:
    """[formant, frame]: iteratively reweighted Kalman smoothing, with Cauchy weights on the residuals."""
    frame_count = values.shape[2]
    smoothed = np.zeros((FORMANT_COUNT, frame_count), np.float32)
    means, variances = np.empty_like(smoothed), np.empty_like(smoothed)
    for iteration in range(SMOOTHING_PASSES):
        for k in range(FORMANT_COUNT):
            residual_scale = np.float32(LOG_SCALES[k] / OUTLIER_LOG_RESIDUAL if iteration else 0)
            for t in range(frame_count):
                weight_sum, value_sum = np.float32(0), np.float32(0)
                for m in range(MEASUREMENT_COUNT):
                    residual = residual_scale * (values[m, k, t] - smoothed[k, t])
                    weight = precisions[m, k, t] / (np.float32(1) + residual * residual)
                    weight_sum += weight
                    value_sum += weight * values[m, k, t]
                means[k, t], variances[k, t] = value_sum / weight_sum, np.float32(1) / weight_sum
        posterior = smooth_tracks(means, variances, process_variances)
        for k in range(FORMANT_COUNT):
            for t in range(frame_count):
                smoothed[k, t] = posterior[0, t, k]
    return smoothed
