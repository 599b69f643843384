"""The analysis of the ESPS `formant` program, with its constants as Snack's source has them."""

import numpy as np

from speechtools.arrays import Floats
from speechtools.frontend.formants.assignment import UNIFORM_TUBE_RATIOS, AssignmentCosts, assign_poles
from speechtools.frontend.formants.kalman import compute_variance_scales, smooth_poles
from speechtools.frontend.formants.pooling import pool_poles
from speechtools.frontend.formants.selective_lpc import find_esps_poles
from speechtools.frontend.formants.spectra import Spectra
from speechtools.settings.extraction import FormantSettings

ESPS_COSTS = AssignmentCosts(
    bandwidth=0.002, deviation=0.3, squared_deviation=np.zeros(4, np.float32), rank=0, missing=2.3, jump=20,
    strength_exponent=0.5, missing_jump=1, beam=5, max_candidates=16,
    ranges=np.array([(50, 1500), (400, 3500), (1000, 4500), (2000, 5000)], np.float32),
)  # fmt: skip
ESPS_WINDOW_POWER = 4
NOMINAL_CEILING_HZ, NOMINAL_BANDWIDTH_HZ = 5000, 1000.0


def estimate_esps_formants(spectra: Spectra, ceilings: Floats, settings: FormantSettings) -> Floats:
    """[frame, F1..F4 B1..B4 sd_F1..sd_F4] in Hz."""
    analysis = find_esps_poles(ceilings, spectra)
    pooled = pool_poles(assign_poles(analysis, ceilings, spectra.strength, settings.step, ESPS_COSTS), analysis)
    means, variances = smooth_poles(pooled, spectra.strength, compute_variance_scales(settings))
    return np.hstack([means, np.sqrt(variances[:, :4])])


def fill_nominal_formants(formants: Floats, ceilings: Floats, settings: FormantSettings) -> None:
    """Replace NaN in `formants`, [frame, F1..F4 B1..B4], with the values of a uniform tube."""
    ceilings = np.nan_to_num(ceilings[:, None], nan=settings.ceiling or NOMINAL_CEILING_HZ)
    nominal = np.hstack([ceilings * UNIFORM_TUBE_RATIOS, np.full((len(formants), 4), NOMINAL_BANDWIDTH_HZ)])
    np.copyto(formants, nominal, where=np.isnan(formants))
