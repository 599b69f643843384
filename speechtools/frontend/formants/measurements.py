"""The three measurements of each formant in each frame, and the inputs from which a network weights them.

They are the pole that the assignment search gives the formant without the prior, the pole nearest to the prior, and the
prior's location, all in normalized log frequency.
"""

from typing import NamedTuple

import numpy as np

from speechtools.arrays import Floats
from speechtools.frontend.formants.assignment import FORMANT_COUNT, AssignmentCosts, assign_poles
from speechtools.frontend.formants.pooling import pool_poles
from speechtools.frontend.formants.prior import (
    LOG_SCALES,
    LOG_SPREAD_OFFSET,
    PRIOR_STEP_S,
    TYPICAL_HZ,
    denormalize_frequencies,
    normalize_frequencies,
)
from speechtools.frontend.formants.spectra import Spectra
from speechtools.kernels import kernel, kernel_helper
from speechtools.kernels.elementary import compute_exp, compute_log, compute_tanh
from speechtools.kernels.matrix_product import transpose_matrix
from speechtools.kernels.signatures import Floats1D, Floats2D, Floats3D, Floats4D

MEASUREMENT_COUNT = 3
MISSING_POLE_BANDWIDTH_HZ = 1000.0
LOG_TYPICAL_HZ = np.log(TYPICAL_HZ)

# The first row of each group of network inputs. The prior comes first, and the frame's strength last.
MISSING_ROW, SUPPORT_ROW, Z_SCORE_ROW, DISTANCE_ROW, BANDWIDTH_ROW, DIFFERENCE_ROW = range(10, 51, 8)
SPACING_ROW, HEADROOM_ROW, MISMATCH_ROW, STRENGTH_ROW, INPUT_COUNT = 62, 65, 67, 69, 70


class Measurements(NamedTuple):
    values: Floats3D  # [measurement, formant, frame]; a missing pole has the prior's value
    is_present: Floats3D  # the same shape, 0 or 1
    pooled: tuple[Floats3D, Floats3D]  # `pool_poles` for the assigned and the nearest pole
    prior_spreads: Floats2D  # [formant, frame]
    network_inputs: Floats2D  # [frame, input]


@kernel
def collect_measurements(
    spectra: Spectra, analyses: Floats4D, prior: Floats3D, ceilings: Floats1D, step: float, costs: AssignmentCosts
) -> Measurements:
    """`analyses` is the result of `find_poles_around`, and `prior` that of `compute_prior`."""
    assigned = pool_poles(assign_poles(analyses, ceilings, spectra.strength, step, costs), analyses)
    # The second pass centers the pooling on the poles, which removes the bias toward the prior.
    nearest = pool_poles(pool_poles(denormalize_frequencies(prior[0, :FORMANT_COUNT]), analyses)[0], analyses)
    pooled, shape = (assigned, nearest), (MEASUREMENT_COUNT, FORMANT_COUNT, len(ceilings))
    values, is_present = np.empty(shape, np.float32), np.empty(shape, np.float32)
    for m in range(MEASUREMENT_COUNT):
        measured = normalize_frequencies(pooled[m][0]) if m < len(pooled) else prior[0]
        for k in range(FORMANT_COUNT):
            for t in range(len(ceilings)):
                is_present[m, k, t] = not np.isnan(measured[k, t])
                values[m, k, t] = prior[0, k, t] if np.isnan(measured[k, t]) else measured[k, t]
    spreads = np.empty(shape[1:], np.float32)
    for k in range(FORMANT_COUNT):
        for t in range(len(ceilings)):
            spreads[k, t] = compute_exp(prior[1, k, t] + np.float32(LOG_SPREAD_OFFSET))
    inputs = np.empty((INPUT_COUNT, len(ceilings)), np.float32)
    _write_pole_inputs(inputs, values, pooled, prior, spreads, max(1, round(PRIOR_STEP_S / step)))
    _write_frame_inputs(inputs, values[0], prior, ceilings, spectra)
    _compress_inputs(inputs)
    return Measurements(values, is_present, pooled, spreads, transpose_matrix(inputs))


@kernel_helper
def _write_pole_inputs(
    inputs: Floats, values: Floats, pooled: tuple[Floats, Floats], prior: Floats, spreads: Floats, lag: int
) -> None:
    """The rows from `MISSING_ROW` to `SPACING_ROW`. `lag` frames span 10 ms."""
    frame_count = inputs.shape[1]
    for k in range(FORMANT_COUNT):
        for m, poles in enumerate(pooled):
            row = m * FORMANT_COUNT + k
            for t in range(frame_count):
                z_score, is_missing = (values[m, k, t] - prior[0, k, t]) / spreads[k, t], np.isnan(poles[0, k, t])
                bandwidth = MISSING_POLE_BANDWIDTH_HZ if is_missing else poles[1, k, t]
                inputs[MISSING_ROW + row, t] = -1 if is_missing else 0
                inputs[SUPPORT_ROW + row, t] = 4 * poles[2, k, t] - 3
                inputs[Z_SCORE_ROW + row, t] = z_score / 3
                inputs[DISTANCE_ROW + row, t] = 1 + 2 * abs(z_score)
                inputs[BANDWIDTH_ROW + row, t] = min(bandwidth, MISSING_POLE_BANDWIDTH_HZ) / 200
        for t in range(frame_count):
            others = values[1, k, min(t + lag, frame_count - 1)], values[1, k, max(t - lag, 0)], values[0, k, t]
            for m in range(len(others)):
                inputs[DIFFERENCE_ROW + m * FORMANT_COUNT + k, t] = 4 * abs(others[m] - values[1, k, t]) + 0.2


@kernel_helper
def _write_frame_inputs(inputs: Floats, assigned: Floats, prior: Floats, ceilings: Floats, spectra: Spectra) -> None:
    """The prior's rows, and those from `SPACING_ROW` on."""
    assigned_hz, log_edge = denormalize_frequencies(assigned), np.log(spectra.band_edge_hz)
    for t in range(len(ceilings)):
        for k in range(FORMANT_COUNT + 1):
            inputs[k, t], inputs[FORMANT_COUNT + 1 + k, t] = prior[0, k, t], prior[1, k, t]
        for k in range(1, FORMANT_COUNT):
            inputs[SPACING_ROW + k - 1, t] = abs(assigned_hz[k, t] - assigned_hz[k - 1, t]) / 700 + 0.1
        for k in range(2, FORMANT_COUNT):
            log_hz = LOG_TYPICAL_HZ[k] + LOG_SCALES[k] * assigned[k, t]
            inputs[HEADROOM_ROW + k - 2, t] = min(max(5 * (log_edge - log_hz), -2), 2)
        # The prior's F2 and ceiling, relative to those of the speaker's ceiling.
        log_ceiling = compute_log(ceilings[t])
        inputs[MISMATCH_ROW, t] = 8 * (LOG_TYPICAL_HZ[1] + LOG_SCALES[1] * prior[0, 1, t] - log_ceiling + np.log(3))
        inputs[MISMATCH_ROW + 1, t] = 8 * (LOG_TYPICAL_HZ[4] + LOG_SCALES[4] * prior[0, 4, t] - log_ceiling)
        inputs[STRENGTH_ROW, t] = 0.4 * compute_log(spectra.strength[t] + np.float32(1e-4)) + 1


@kernel_helper
def _compress_inputs(inputs: Floats) -> None:
    """Limit the range of the z-scores, and of the magnitudes that follow them."""
    z_scores, magnitudes = np.ravel(inputs[Z_SCORE_ROW:DISTANCE_ROW]), np.ravel(inputs[DISTANCE_ROW:HEADROOM_ROW])
    for n in range(len(z_scores)):
        z_scores[n] = np.float32(2) * compute_tanh(z_scores[n])
    for n in range(len(magnitudes)):
        magnitudes[n] = compute_log(magnitudes[n])
