"""The speech detector: a dilated convolutional network that maps spectral envelopes to a speech probability.

training/speech_detector.py rebuilds the bundled weights.
"""

import numpy as np

from speechtools.arrays import Floats
from speechtools.frontend.cepstra.mfcc import extract_mfcc
from speechtools.frontend.vad.envelope import ENVELOPE_POINT_COUNT, compute_envelope
from speechtools.frontend.vad.inputs import ENVELOPE_STEP_S, NETWORK_STEP_S, compute_network_inputs
from speechtools.kernels import kernel
from speechtools.kernels.elementary import compute_tanh
from speechtools.kernels.sequences import interpolate_at
from speechtools.kernels.signatures import Floats1D, Floats2D
from speechtools.networks.inference import Network, run_network
from speechtools.networks.weight_files import load_bundled_network
from speechtools.settings.extraction import MfccSettings

SPEECH_THRESHOLD = 0.5
DETECTOR_NAME = "network"  # recorded by select --speech; release 1.0.0 had "energy"
MFCC_SETTINGS = MfccSettings(rate=8000, convention="kaldi", coefficients=22, energy="none")
OUTPUT_STRIDE = 4  # network rows per output, which divides the later dilations and so saves 63% of the products
NEIGHBOR_WEIGHT = 1 / 8  # in the smoothing of the logits
# ln of the power per sample, in squared 16-bit steps. The rounding noise of 16-bit audio is 25 dB above this.
DIGITAL_SILENCE_LOG_POWER = np.float32(-8)


def compute_speech_probability(samples: Floats, rate: int, times: Floats) -> Floats:
    """The probability of speech at each of the evenly spaced `times`, in seconds."""
    if not len(times):
        return np.empty(0, np.float32)
    analysis_times = np.arange(times[0], times[-1] + ENVELOPE_STEP_S / 2, ENVELOPE_STEP_S)
    cepstra = extract_mfcc(samples, rate, analysis_times, MFCC_SETTINGS)
    envelope = compute_envelope(cepstra, tuple(range(cepstra.shape[1])), None, MFCC_SETTINGS)
    return np.interp(times, analysis_times, classify_envelope(envelope, ENVELOPE_STEP_S)).astype(np.float32)


def classify_envelope(envelope: Floats, step_s: float) -> Floats:
    """The probability of speech in each frame of one utterance. It is 0 in digital silence."""
    if not len(envelope):
        return np.empty(0, np.float32)
    return _run_detector(envelope, step_s, load_bundled_network("speech-detector", OUTPUT_STRIDE))


@kernel
def _run_detector(envelope: Floats2D, step_s: float, network: Network) -> Floats1D:
    outputs = np.ravel(run_network(network, compute_network_inputs(envelope, step_s), True))
    logits, probability = np.empty_like(outputs), np.empty(len(envelope), np.float32)
    for row in range(len(logits)):
        neighbor_sum = outputs[max(row - 1, 0)] + outputs[min(row + 1, len(outputs) - 1)]
        logits[row] = outputs[row] + NEIGHBOR_WEIGHT * (neighbor_sum - 2 * outputs[row])
    for t in range(len(envelope)):
        has_signal = False
        for point in range(ENVELOPE_POINT_COUNT):
            has_signal |= envelope[t, point] > DIGITAL_SILENCE_LOG_POWER
        position = (t * step_s - ENVELOPE_STEP_S / 2) / (OUTPUT_STRIDE * NETWORK_STEP_S)
        probability[t] = interpolate_at(logits, position) if has_signal else -np.inf
    for t in range(len(envelope)):
        probability[t] = np.float32(0.5) + np.float32(0.5) * compute_tanh(np.float32(0.5) * probability[t])
    return probability
