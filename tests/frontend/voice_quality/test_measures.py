"""Known answers on synthetic voices, and agreement with Praat."""

import numpy as np
import parselmouth
import pytest
from scipy.signal import lfilter
from scipy.stats import spearmanr

from speechtools.features import Grid
from speechtools.frontend.framing import resample
from speechtools.frontend.voice_quality.harmonics import measure_h1h2, predict_bandwidths
from speechtools.frontend.voice_quality.measures import COLUMN_UNITS, measure_voice_quality
from speechtools.frontend.voice_quality.spectral_moments import measure_spectral_moments
from speechtools.settings.extraction import SpectralMomentSettings, VoiceQualitySettings
from tests.benchmarks.accuracy_voice_quality import measure_means, measure_praat_without_dc
from tests.benchmarks.peers import measure_praat_voice_quality

RATE = 16000
FORMANTS_HZ = np.array([700.0, 1200, 2600, 3500, 4500])


def get_frame_times(samples, rate=RATE, step=0.01):
    return Grid(step).compute_times(np.arange(Grid(step).count_frames(len(samples) / rate)))


def apply_formants(source, formants_hz, bandwidths_hz):
    poles = np.exp(np.pi * (2j * formants_hz - bandwidths_hz) / RATE)
    samples = lfilter([1], np.poly(np.r_[poles, poles.conj()]).real, source)
    return (0.3 * samples / np.abs(samples).max()).astype(np.float32)


def synthesize_voice(f0_hz=110.0, jitter=0.0, shimmer=0.0, hnr_db=70.0):
    """One second of /a/. Periods and amplitudes alternate, so local jitter and shimmer are exactly as given."""
    signs = (-1) ** np.arange(int(f0_hz))
    pulse_times = np.cumsum((1 + signs * jitter / 200) * RATE / f0_hz)
    offsets = np.arange(RATE) - pulse_times[:, None]
    source = (1 + signs * shimmer / 200) @ (np.sinc(0.8 * offsets) * np.exp(-((offsets / 12) ** 2)))
    samples = apply_formants(lfilter([1], [1, -0.8], source), FORMANTS_HZ, np.full(5, 200))
    noise = np.random.default_rng(0).standard_normal(RATE, np.float32)
    return samples + noise * samples.std() * 10 ** (-hnr_db / 20)


def measure_medians(samples, rate=RATE, **options):
    settings = VoiceQualitySettings(**options)
    frames = measure_voice_quality(samples, rate, get_frame_times(samples, rate, settings.step), settings)
    return dict(zip(COLUMN_UNITS, np.nanmedian(frames, axis=0), strict=True))


@pytest.mark.parametrize("f0_hz", [97.0, 233.0])
@pytest.mark.parametrize("hnr_db", [5, 20, 35])
def test_hnr_equals_the_ratio_of_added_noise(f0_hz, hnr_db):
    assert measure_medians(synthesize_voice(f0_hz, hnr_db=hnr_db))["hnr"] == pytest.approx(hnr_db, abs=1)


@pytest.mark.parametrize(("jitter", "shimmer"), [(0, 0), (0.5, 0), (2, 0), (0, 3), (1, 10)])
def test_jitter_and_shimmer_equal_those_of_the_pulses(jitter, shimmer):
    actual = measure_medians(synthesize_voice(jitter=jitter, shimmer=shimmer))
    assert actual["jitter"] == pytest.approx(jitter, abs=0.05)
    # Each pulse meets the decay of the one before, so jitter causes a little shimmer.
    assert actual["shimmer"] == pytest.approx(shimmer, abs=0.1 + 0.4 * jitter)


def test_cpp_falls_with_noise_and_matches_praat(tmp_path):
    actual, expected = [], []
    for hnr_db in 30, 15, 0:
        samples = synthesize_voice(hnr_db=hnr_db)[: RATE // 2]
        parselmouth.Sound(samples, RATE).save(str(tmp_path / "voice.wav"), "WAV")
        actual.append(measure_medians(samples)["cpp"])
        expected.append(measure_praat_voice_quality(tmp_path / "voice.wav")["cpp"])
    assert actual[0] > actual[1] > actual[2]
    np.testing.assert_allclose(actual, expected, atol=1.5)


@pytest.mark.parametrize("source_h1h2_db", [0, 6, 12])
@pytest.mark.parametrize("first_formants_hz", [(350, 2200), (700, 1200)])
def test_h1h2c_recovers_the_source_slope(source_h1h2_db, first_formants_hz):
    f0_hz, numbers = 120.0, np.arange(1, 60)
    amplitudes = np.r_[2 * 10 ** (source_h1h2_db / 20) / 4, 1 / numbers[1:]]
    source = amplitudes @ np.cos(2 * np.pi * f0_hz / RATE * np.outer(numbers, np.arange(RATE // 2)))
    formants_hz = np.r_[first_formants_hz, 2900, 3600, 4500]
    samples = apply_formants(source, formants_hz, predict_bandwidths(formants_hz, f0_hz))
    assert measure_medians(samples)["h1h2c"] == pytest.approx(source_h1h2_db, abs=1)
    exact = measure_h1h2(samples, RATE, np.array([0.25]), np.array([f0_hz]), formants_hz[None])
    assert exact == pytest.approx(source_h1h2_db, abs=0.01)


def test_gain_offset_rate_and_step_have_little_effect():
    samples = synthesize_voice(shimmer=5, hnr_db=25)
    expected = measure_medians(samples)
    assert measure_medians(0.1 * samples + 0.05) == pytest.approx(expected, abs=0.2)
    assert measure_medians(resample(samples, RATE, 44100), 44100, step=0.025) == pytest.approx(expected, abs=0.4)


def test_only_cpp_is_defined_in_noise_and_nothing_in_digital_silence():
    samples = np.r_[np.random.default_rng(0).normal(0.01, 0.1, RATE), np.zeros(RATE)].astype(np.float32)
    frames = measure_voice_quality(samples, RATE, get_frame_times(samples), VoiceQualitySettings())
    assert np.isnan(frames[:, [0, 2, 3, 4]]).all()
    assert (frames[:95, 1] < 8).all()
    assert np.isnan(frames[110:, 1]).all()


@pytest.mark.parametrize("sample_count", [0, 400, 700, 1500])
def test_very_short_recordings_give_one_row_per_frame(sample_count):
    samples = synthesize_voice(200.0)[2000:][:sample_count]
    times = get_frame_times(samples)
    assert measure_voice_quality(samples, RATE, times, VoiceQualitySettings()).shape == (len(times), 5)
    assert measure_spectral_moments(samples, RATE, times, SpectralMomentSettings()).shape == (len(times), 5)


def test_real_voices_rank_as_in_praat(data):
    paths = sorted(data.glob("voices/audio/*.flac"))[::8]
    actual, expected = list(map(measure_means, paths)), list(map(measure_praat_without_dc, paths))
    for name, minimum in {"hnr": 0.9, "cpp": 0.9, "shimmer": 0.85, "jitter": 0.75}.items():
        assert spearmanr([row[name] for row in actual], [row[name] for row in expected]).statistic > minimum
