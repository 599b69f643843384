from dataclasses import replace

import numpy as np
import pytest
from scipy.signal import lfilter

from speechtools import read_audio
from speechtools.features import Grid
from speechtools.frontend.cepstra.mfcc import extract_mfcc
from speechtools.frontend.vad.detector import classify_envelope, compute_speech_probability
from speechtools.frontend.vad.envelope import compute_envelope
from speechtools.frontend.vad.intervals import find_speech_intervals
from speechtools.frontend.vad.pauses import find_pauses
from speechtools.frontend.waveform.synthesis import VOWEL_FORMANTS_HZ, sample_voice, synthesize_vowels
from speechtools.settings.extraction import MfccSettings
from tests.benchmarks.accuracy_speech import load_reference_sets, score_detector

RATE = 16000
TIMES = np.arange(4 * RATE) / RATE
WHITE_NOISE = np.random.default_rng(0).standard_normal(len(TIMES))
NON_SPEECH = {
    "white noise": WHITE_NOISE,
    "brown noise": lfilter([0.1], [1, -0.99], WHITE_NOISE),
    "hum": sum(np.sin(2 * np.pi * 60 * n * TIMES) / n for n in range(1, 12)),
    "ring tone": (np.sin(2 * np.pi * 440 * TIMES) + np.sin(2 * np.pi * 480 * TIMES)) * (TIMES % 2 < 1),
    "clicks": 5 * WHITE_NOISE * np.exp(-(TIMES % 0.4) / 0.005),
    "melody": np.exp(-5 * (TIMES % 0.3))
    * sum(np.sin(2 * np.pi * n * 220 * 2 ** (TIMES // 0.3 * 7 % 12 / 12) * TIMES) / n for n in range(1, 6)),
}
CONFIGURATIONS = {
    "etsi": MfccSettings(rate=RATE),
    "speaker": MfccSettings.from_preset("speaker", rate=8000),
    "kaldi": MfccSettings.from_preset("kaldi", rate=RATE),
    "linear": MfccSettings.from_preset("speaker", rate=8000, scale="linear", bands=28, coefficients=24),
    "no c0": MfccSettings(rate=8000, c0=False),
    "40 bands": MfccSettings(rate=RATE, convention="kaldi", bands=40, coefficients=39),
    "44.1 kHz": MfccSettings(rate=44100),
    "5 ms step": MfccSettings(rate=RATE, step=0.005),
    "25 ms step": MfccSettings(rate=RATE, step=0.025),
}


def get_frame_times(samples, rate=RATE, step=0.01):
    return Grid(step).compute_times(np.arange(Grid(step).count_frames(len(samples) / rate)))


def detect(samples, rate=RATE):
    return compute_speech_probability(samples.astype(np.float32), rate, get_frame_times(samples, rate))


def compute_mfcc_envelope(samples, settings):
    settings = replace(settings, energy="last")
    mfcc = extract_mfcc(samples.astype(np.float32), RATE, get_frame_times(samples, step=settings.step), settings)
    orders = tuple(range(not settings.c0, settings.coefficients + 1))
    return compute_envelope(mfcc[:, :-1], orders, mfcc[:, -1], settings)


@pytest.fixture(scope="module")
def scene():
    """2 s of noise, synthetic speech, and 2 s of noise."""
    rng = np.random.default_rng(0)
    speech = synthesize_vowels(sample_voice(rng), list(VOWEL_FORMANTS_HZ), RATE, rng).samples
    return np.pad(speech, 2 * RATE) + 0.002 * rng.standard_normal(len(speech) + 4 * RATE)


def assert_finds_scene_speech(probability, times):
    distance_s = np.minimum(times, times[-1] - times)
    assert (probability[distance_s > 2.25] > 0.5).mean() > 0.95
    assert (probability[distance_s < 1.8] < 0.5).all()


def test_speech_is_found_between_noise(scene):
    assert_finds_scene_speech(detect(scene), get_frame_times(scene))


@pytest.mark.parametrize("name", CONFIGURATIONS)
def test_speech_is_found_in_every_mfcc_configuration(scene, name):
    settings = CONFIGURATIONS[name]
    probability = classify_envelope(compute_mfcc_envelope(scene, settings), settings.step)
    assert_finds_scene_speech(probability, get_frame_times(scene, step=settings.step))


@pytest.mark.parametrize("name", ["etsi", "speaker", "kaldi", "no c0"])
def test_envelope_of_white_noise_is_its_pre_emphasized_density(name):
    settings = CONFIGURATIONS[name]
    envelope = compute_mfcc_envelope(WHITE_NOISE * 100 / 32768, settings).mean(axis=0)
    frequencies_hz = 700 * np.expm1(np.linspace(np.log(1.1), np.log1p(3800 / 700), 80).reshape(20, 4).mean(axis=1))
    emphasis = np.abs(1 - 0.97 * np.exp(-2j * np.pi * frequencies_hz / settings.rate)) ** 2
    np.testing.assert_allclose(envelope, np.log(100**2 * settings.rate / RATE * emphasis), atol=0.7)


@pytest.mark.parametrize("gain", [1e-3, 100])
def test_gain_has_no_effect(scene, gain):
    np.testing.assert_allclose(detect(gain * scene), detect(scene), atol=1e-3)


@pytest.mark.parametrize("name", NON_SPEECH)
def test_non_speech_is_rejected(name):
    assert (detect(0.1 * NON_SPEECH[name] + 1e-4 * WHITE_NOISE[::-1]) > 0.5).mean() < 0.02


def test_digital_silence_within_speech_is_not_speech(scene):
    samples = scene.copy()
    samples[3 * RATE : int(3.1 * RATE)] = 0
    assert not detect(samples)[302:306].any()


@pytest.mark.parametrize("frame_count", [0, 1, 2, 9])
def test_very_short_silence_is_not_speech(frame_count):
    assert detect(np.zeros(250 + 160 * frame_count)).tolist() == [0] * frame_count


def test_pauses_exclude_loud_non_speech_and_digital_silence():
    probability = np.repeat([0, 0, 0, 1, 1, 1], 20)
    log_energy = np.repeat([-50, 11, 19, 10, 12, 20], 20)
    assert find_pauses(probability, log_energy)[::20].tolist() == [False, True, False, True, False, False]


def test_intervals_bridge_short_pauses_before_short_speech_is_dropped():
    is_speech = np.array([character == "#" for character in "#..#...##...###"])
    intervals = find_speech_intervals(is_speech, np.arange(15) + 0.5, 1, min_pause_s=3, min_speech_s=3)
    assert intervals.tolist() == [[0, 4], [12, 15]]
    assert find_speech_intervals(is_speech & False, np.arange(15.0), 1, 3, 3).shape == (0, 2)


@pytest.mark.parametrize(
    ("name", "max_error"), [("meetings", 17), ("calls", 12), ("held-out noise", 5), ("vowels", 12)]
)
def test_error_on_real_recordings(data, name, max_error):
    recordings = load_reference_sets(data)[name][:: 16 if name == "calls" else 1]
    assert score_detector(compute_speech_probability, recordings)["error"] < max_error


@pytest.mark.parametrize(("name", "start", "end"), [("whisper", 50, 200), ("falsetto", 100, 240), ("creaky", 140, 320)])
def test_unusual_phonation_is_speech(data, name, start, end):
    assert (detect(*read_audio(data / f"phonation/{name}.flac"))[start:end] > 0.5).mean() > 0.9
