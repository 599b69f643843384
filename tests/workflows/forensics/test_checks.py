import numpy as np
import pytest

from speechtools.workflows.forensics.checks import compute_reference_ranges, find_unsupported_cause
from speechtools.workflows.forensics.measurement import SpeechMeasurements


def make_speech(f0_hz, voiced_frame_count=200):
    tracks_hz = np.tile([f0_hz, 500, 1500, 2500], (voiced_frame_count, 1))
    return SpeechMeasurements(8000, 4.0, 3400.0, np.ones((1, 2)), tracks_hz, np.empty((0, 8)))


WOMEN = compute_reference_ranges([make_speech(f0_hz) for f0_hz in range(160, 250, 10)])


@pytest.mark.parametrize(
    ("f0_hz", "voiced_frame_count", "quantity"),
    [(430, 200, "median F0"), (90, 200, "median F0"), (200, 0, "voiced duration")],
)
def test_voice_outside_the_reference_is_unsupported(f0_hz, voiced_frame_count, quantity):
    assert quantity in find_unsupported_cause(make_speech(f0_hz, voiced_frame_count), WOMEN)


def test_high_voice_and_whisper_are_supported_by_a_similar_reference():
    assert find_unsupported_cause(make_speech(290), WOMEN) is None
    assert find_unsupported_cause(make_speech(200, 0), compute_reference_ranges([make_speech(200, 0)] * 8)) is None
