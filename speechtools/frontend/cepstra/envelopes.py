"""Three estimates of one frame's magnitude spectrum, after pre-emphasis and windowing as in ETSI's front end.

MFCCs are inverted by padding them with zeros, undoing the cosine transform and the logarithm, dividing each band by its
area and interpolating between the bands' centers. The LPC spectrum is gain / |A|, by the autocorrelation method.
"""

import numpy as np

from speechtools.arrays import Floats
from speechtools.frontend.cepstra.filterbank import (
    INT16_FULL_SCALE,
    PRE_EMPHASIS,
    compute_band_points,
    create_filterbank_plan,
)
from speechtools.frontend.cepstra.mfcc import build_mfcc_plan
from speechtools.settings.extraction import MfccSettings

POINT_COUNT = 257


def compute_frame_spectra(samples: Floats, cepstra: Floats, settings: MfccSettings) -> Floats:
    """Rows of Hz and the DFT, MFCC and LPC spectra in dB. `samples` start one sample before the frame."""
    plan = build_mfcc_plan(settings)
    frame = INT16_FULL_SCALE * plan.window * (samples[1:].astype(np.float64) - PRE_EMPHASIS * samples[:-1])
    frequencies_hz, fft_size = np.linspace(0, plan.rate / 2, POINT_COUNT), 2 * (POINT_COUNT - 1)
    oversampling = -(-len(frame) // fft_size)
    direct = np.abs(np.fft.rfft(frame, fft_size * oversampling))[::oversampling]

    areas = create_filterbank_plan(plan.filterbank).weights.sum(axis=1)
    bands = np.exp(cepstra @ np.linalg.pinv(plan.cosines)) / areas
    recovered = np.interp(frequencies_hz, compute_band_points(plan.filterbank)[1:-1], bands)

    orders = np.arange(2 + plan.rate // 1000)
    lags = np.correlate(frame, frame, "full")[len(frame) - 1 :][: len(orders) + 1]
    predictor = np.r_[1, -np.linalg.solve(lags[np.abs(orders - orders[:, None])], lags[1:])]
    all_pole = np.sqrt(predictor @ lags) / np.abs(np.fft.rfft(predictor, fft_size))
    return np.column_stack([frequencies_hz, *(20 * np.log10(np.maximum([direct, recovered, all_pole], 1e-6)))])
