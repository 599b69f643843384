from functools import partial

import numpy as np
import pytest
import soundfile
from hypothesis import given
from hypothesis import strategies as st

from speechtools.frontend.framing import resample
from speechtools.frontend.waveform.synthesis import SPEAKER_GROUPS, render_tracks
from tests.benchmarks import accuracy_formants as accuracy
from tests.benchmarks.accuracy_formants import (
    collect_pairs,
    make_synthetic_transitions,
    make_synthetic_vowels,
    run_tracker,
    score_tokens,
)


def track_steady_vowel(formants, f0, rate, bandwidths=(80, 100, 150, 200)):
    """The tracker's columns in the middle of a sustained synthetic vowel."""
    times = np.arange(0, 0.6, 0.005)
    tracks = (np.tile(np.array(values, float), (len(times), 1)) for values in (formants, bandwidths))
    samples = render_tracks(times, f0 * (1 + 0.05 * np.sin(20 * times)), *tracks, rate, breath=0.02)
    return np.median(run_tracker(samples, rate)[1][15:45], axis=0)


@pytest.fixture(scope="module")
def vowels(data):
    return accuracy.read_vowels(data)


@pytest.mark.parametrize(
    ("group", "max_error_hz", "bandwidth_tolerance"), [("man", 15, 0.15), ("woman", 27, 0.3), ("child", 36, 0.5)]
)
def test_default_settings_track_synthetic_vowels(group, max_error_hz, bandwidth_tolerance):
    truth, actual = collect_pairs(make_synthetic_vowels(group, seed) for seed in range(4))
    assert (abs(actual[:, :4] - truth[:, :4]).mean(axis=0) < max_error_hz).all()
    np.testing.assert_allclose(
        np.median(actual[:, accuracy.BANDWIDTHS] / truth[:, 4:], axis=0), 1, atol=bandwidth_tolerance
    )


@pytest.mark.parametrize("rate", [8000, 16000])
def test_fast_transition_error_is_bounded(rate):
    tokens = [make_synthetic_transitions("man", seed, rate) for seed in range(4)]
    error, _ = score_tokens(tokens)
    assert (error < [25, 45, 45]).all()
    assert (error < score_tokens(tokens, partial(run_tracker, smoothing=10))[0] / 1.5).all()


@pytest.mark.parametrize("bandwidth", [80, 160, 320])
def test_bandwidth_matches_synthetic_value(bandwidth):
    actual = track_steady_vowel((500, 1500, 2500, 3500), 100, 16000, (80, bandwidth, 150, 200))
    assert actual[5] == pytest.approx(bandwidth, rel=0.2)


def test_ceiling_adapts_to_speaker_change():
    turns = [make_synthetic_vowels(group, seed) for seed, group in enumerate(["man", "child", "man", "woman"])]
    turns = [(gain * x, rate, truth[:, :4]) for gain, (x, rate, truth) in zip([1, 0.2, 1, 0.1], turns, strict=True)]
    joined = list(accuracy.join_tokens(dict(enumerate(turns)), words_per_turn=1))
    assert (score_tokens(joined)[0] < 1.25 * score_tokens(turns)[0]).all()
    ceilings = collect_pairs(joined)[1][:, accuracy.CEILING]
    assert np.percentile(ceilings, 10) < 5300 < 6000 < np.percentile(ceilings, 90)


@pytest.mark.parametrize(
    ("formants", "f0", "in_band_count"),
    [((500, 1500, 2500, 3500), 120, 4), ((500, 1500, 2500, 4300), 120, 3), ((600, 1800, 2900, 4300), 210, 3),
     ((400, 3000, 4200, 5200), 280, 2)],
)  # fmt: skip
def test_formants_above_the_band_are_nan(formants, f0, in_band_count):
    actual = track_steady_vowel(formants, f0, 8000)
    np.testing.assert_allclose(actual[:in_band_count], formants[:in_band_count], rtol=0.08)
    assert np.isnan(actual[:12].reshape(3, 4)[:, in_band_count:]).all()


def test_band_edge_is_detected_in_upsampled_speech():
    samples, rate, truth = make_synthetic_vowels("child", 1, 8000)
    _, actual = collect_pairs([(resample(samples, rate, 44100), 44100, truth)])
    assert np.isnan(actual[:, 3]).all()
    assert np.nanmedian(abs(actual[:, :3] - truth[:, 1:4]), axis=0).max() < 40


@pytest.mark.parametrize("rate", [11025, 22050, 44100, 96000])
def test_tracks_are_independent_of_sample_rate(rate):
    actual, expected = (
        collect_pairs([make_synthetic_vowels("man", 0, sample_rate)])[1][:, :4] for sample_rate in (rate, 16000)
    )
    assert abs(actual / expected - 1).mean(axis=0).max() < 0.01


@pytest.mark.parametrize("step", [0.002, 0.005, 0.02])
def test_tracks_are_independent_of_step(step):
    tokens = [make_synthetic_vowels("man", 0)]
    actual, expected = collect_pairs(tokens, partial(run_tracker, step=step))[1], collect_pairs(tokens)[1]
    assert abs(actual / expected - 1)[:, :4].mean(axis=0).max() < 0.01
    np.testing.assert_allclose(np.median((actual / expected)[:, accuracy.DEVIATIONS], axis=0), 1, atol=0.4)


@pytest.mark.parametrize(("gain", "offset"), [(1e-5, 0), (32768, 0), (-1, 0), (1, 0.4)])
def test_tracks_are_independent_of_gain_and_offset(gain, offset):
    samples, rate, truth = make_synthetic_vowels("woman", 0)
    actual, expected = (collect_pairs([(x, rate, truth)])[1] for x in (gain * samples + offset, samples))
    np.testing.assert_allclose(actual[:, :4], expected[:, :4], atol=1)


@pytest.mark.parametrize("level", [0, 0.3])
def test_silence_is_nan_but_esps_fills_it(level):
    samples = np.full(8000, level, np.float32)
    assert np.isnan(run_tracker(samples, 16000)[1]).all()
    assert (run_tracker(samples, 16000, "esps")[1][:, :8] == [500, 1500, 2500, 3500, *[1000] * 4]).all()


@pytest.mark.filterwarnings("error")
@given(
    seconds=st.sampled_from([0, 0.0002, 0.024, 0.025, 0.036, 0.3]),
    rate=st.sampled_from([2000, 6000, 8000, 11025, 16000, 48000]),
    kind=st.sampled_from(["noise", "tone", "click", "square"]),
    step=st.sampled_from([0.001, 0.01, 0.1]),
    preset=st.sampled_from([None, "esps"]),
)
def test_any_signal_gives_positive_values_or_nan(seconds, rate, kind, step, preset):
    n = np.arange(round(seconds * rate))
    tone = np.sin(2 * np.pi * 440 * n / rate)
    signals = {"noise": np.random.default_rng(0).normal(size=len(n)), "tone": tone, "click": n == len(n) // 2}
    times, actual = run_tracker(signals.get(kind, np.sign(tone)).astype(np.float32), rate, preset, step=step)
    assert actual.shape == (len(times), 13)
    assert not ((actual <= 0) | np.isinf(actual)).any()
    assert preset is None or np.isfinite(actual[:, :8]).all()


@pytest.mark.parametrize("group", SPEAKER_GROUPS)
def test_formants_are_ascending(group):
    _, actual = run_tracker(*make_synthetic_transitions(group, 0)[:2])
    assert (np.diff(actual[:, :4]) > 0).all()


def test_hillenbrand_vowels(vowels):
    error, gross = score_tokens(vowels.values())
    assert (error <= [14, 35, 45]).all()
    assert (gross <= [0.4, 0.45, 0.5]).all()


def test_hillenbrand_vowels_with_speaker_changes(vowels):
    error, gross = score_tokens(accuracy.join_tokens(accuracy.split_talkers(vowels)[1]))
    assert (error <= [14, 35, 45]).all()
    assert (gross <= 0.7).all()


@pytest.mark.parametrize(
    ("condition", "max_errors_hz"),
    [("clean", [13.5, 29, 41]), ("white", [18, 95, 170]), ("events", [19, 90, 105]), ("room", [48, 58, 65]),
     ("telephone", [20, 58, 110])],
)  # fmt: skip
def test_errors_are_bounded_and_deviations_calibrated_in_unseen_conditions(data, vowels, condition, max_errors_hz):
    _, held_out = accuracy.split_talkers(vowels)
    expected, actual = collect_pairs(accuracy.degrade_tokens(held_out, condition, data).values())
    assert (accuracy.compute_errors(expected, actual)[0] <= max_errors_hz).all()
    np.testing.assert_allclose(accuracy.compute_coverage(expected, actual), 94, atol=5.5)


def test_running_speech_scales_with_speed(data):
    assert accuracy.compute_inconsistency(sorted(data.glob("forensic/known/*/*"))[::4]).mean() < 1


@pytest.fixture(scope="module")
def reading_tracks(data):
    return run_tracker(*soundfile.read(data / "aligned/reading.flac", dtype="float32"))


@pytest.mark.parametrize(
    ("time", "expected_hz"),
    [(95.945, [530, 750]), (106.675, [575, 1220]), (25.795, [575, 1370])],
    ids=["merged F1 and F2 in falls", "nasalized common", "nasalized finds"],
)
def test_merged_and_nasalized_formants_in_read_speech(reading_tracks, time, expected_hz):
    np.testing.assert_allclose(accuracy.interpolate_tracks([time], *reading_tracks)[0, :2], expected_hz, rtol=0.2)


def test_ceiling_stays_within_one_candidate_for_one_speaker(reading_tracks):
    ceilings = reading_tracks[1][:, accuracy.CEILING]
    assert np.isclose(ceilings, np.median(ceilings), rtol=0.09).mean() > 0.98
    assert ceilings.max() < 6000


def test_clipping_adds_no_formant_between_f1_and_f2():
    samples, rate, truth = make_synthetic_vowels("man", 0)
    assert (score_tokens([(np.clip(samples, -0.1, 0.1), rate, truth)])[1][:2] < 2).all()


@pytest.mark.parametrize("corpus", ["an4", "librispeech"])
def test_men_keep_f4_at_8_khz(data, corpus):
    assert (
        accuracy.compute_presence(accuracy.list_recordings(data / corpus, "test", "m")[::2]) >= [99.9, 99.9, 99.9, 95]
    ).all()


def test_esps_preset_agrees_with_snack(data):
    matches = []
    for path in accuracy.list_recordings(data / "an4", "test", "m")[::40]:
        samples, rate = soundfile.read(path, dtype="float32")
        try:
            times, expected = accuracy.run_snack(samples, rate)
        except FileNotFoundError:
            pytest.skip("Snack is not installed")
        _, actual = collect_pairs(
            [(samples, rate, np.column_stack([times, expected]))], partial(run_tracker, preset="esps")
        )
        rms = np.array([samples[round(t * rate) - 80 :][:160].std() for t in times])
        matches.append(np.isclose(actual[:, :4], expected[:, :4], rtol=0.05)[rms > 0.2 * rms.max()])
    assert (np.concatenate(matches).mean(axis=0) > 0.9).all()
