import numpy as np
import pytest
from scipy.signal import lfilter

from speechtools.frontend.cepstra.envelopes import compute_frame_spectra
from speechtools.frontend.cepstra.mfcc import extract_mfcc
from speechtools.settings.extraction import MfccSettings


def test_all_spectra_show_a_known_resonance_at_the_same_level():
    pole = 0.93 * np.exp(2j * np.pi * 1000 / 8000)
    pulses = np.float32(np.arange(800) % 80 == 0)
    samples = lfilter([0.05], np.poly([pole, pole.conjugate()]), pulses).astype("f4")
    settings = MfccSettings(rate=8000)
    cepstra = extract_mfcc(samples, 8000, np.array([0.0525]), settings)[0, :-1]
    frequencies_hz, *levels = compute_frame_spectra(samples[319:520], cepstra, settings).T
    assert frequencies_hz[np.argmax(levels, axis=1)] == pytest.approx([1000] * 3, abs=80)
    assert np.ptp(np.mean(levels, axis=1)) < 4
