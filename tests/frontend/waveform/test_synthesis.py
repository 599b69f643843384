import numpy as np
import pytest

from speechtools.errors import InputError
from speechtools.features import Grid
from speechtools.frontend.framing import resample
from speechtools.frontend.waveform.synthesis import render_tracks, sample_voice, synthesize_vowels


def synthesize_speech(rate, group="man", seed=0):
    rng = np.random.default_rng(seed)
    return synthesize_vowels(sample_voice(rng, group), ["iy", "aa", "uw", "eh"], rate, rng)


def test_harmonics_have_the_levels_of_the_resonators():
    formants, bandwidths = np.array([500.0, 1500, 2500, 3500]), np.array([60.0, 90, 140, 200])
    tracks = np.full(2, 100.0), np.tile(formants, (2, 1)), np.tile(bandwidths, (2, 1))
    spectrum = np.abs(np.fft.rfft(render_tracks(np.array([0, 1.0]), *tracks, 16000)[4000:12000]))
    harmonics = spectrum[50:2000:50]
    assert harmonics @ harmonics > 0.999 * spectrum[:2000] @ spectrum[:2000]
    peaks = np.flatnonzero((harmonics[1:-1] > harmonics[:-2]) & (harmonics[1:-1] > harmonics[2:]))
    assert list(100 * (peaks + 2)) == list(formants)


@pytest.mark.parametrize("group", ["man", "woman", "child"])
def test_praat_measures_the_ground_truth_f0(group):
    speech = synthesize_speech(16000, group)
    pitch = pytest.importorskip("parselmouth").Sound(speech.samples, 16000).to_pitch(0.005)
    measured = np.array([pitch.get_value_at_time(time) for time in speech.times])
    assert np.nanmedian(np.abs(measured / speech.f0 - 1)) < 0.003
    assert np.mean(np.isnan(measured) == np.isnan(speech.f0)) > 0.9


@pytest.mark.parametrize("rate", [8000, 11025, 44100])
def test_ground_truth_is_on_the_default_grid(rate):
    speech, grid = synthesize_speech(rate), Grid(0.01)
    assert speech.times == pytest.approx(grid.compute_times(np.arange(grid.count_frames(len(speech.samples) / rate))))
    for _, start, end in speech.vowels:
        assert np.isfinite(speech.formants[(speech.times > start + 0.005) & (speech.times < end - 0.005)]).all()
    assert np.isnan(speech.f0[[0, -1]]).all()


def test_seed_gives_the_same_voice_at_every_rate():
    assert np.array_equal(synthesize_speech(8000).samples, synthesize_speech(8000).samples)
    narrow, wide = (
        synthesize_speech(8000).samples[:6000],
        resample(synthesize_speech(32000).samples, 32000, 8000)[:6000],
    )
    assert np.corrcoef(narrow, wide)[0, 1] > 0.999


@pytest.mark.parametrize("vowels", [[], ["iy", "x"]])
def test_unknown_vowels_are_refused(vowels):
    rng = np.random.default_rng(0)
    with pytest.raises(InputError, match="Give one or more of iy"):
        synthesize_vowels(sample_voice(rng), vowels, 8000, rng)
