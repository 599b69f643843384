import shutil
import subprocess
from functools import partial

import numpy as np
import pytest
import soundfile
from hypothesis import given
from hypothesis import strategies as st

from speechtools.errors import SettingError
from speechtools.frontend.framing import resample
from speechtools.frontend.waveform import synthesis
from speechtools.settings.extraction import PitchSettings
from tests.benchmarks import accuracy_pitch as accuracy
from tests.benchmarks.accuracy_pitch import add_noise, analyze_samples, generate_white_noise, run_get_f0, score_tracker
from training.augmentation import list_noise_files

PRESETS = [None, "rapt"]


def synthesize_vowel(contour, duration_s=1.0, rate=16000, label="aa"):
    """A sustained vowel whose F0 is `contour(times)`."""
    times = np.arange(0, duration_s, 0.002)
    formants, bandwidths = (
        np.tile(row, (len(times), 1)) for row in (synthesis.VOWEL_FORMANTS_HZ[label], synthesis.BANDWIDTHS_HZ)
    )
    formants[:, 0] = np.maximum(formants[:, 0], 0.8 * contour(times))  # High voices raise F1 with F0.
    return synthesis.render_tracks(times, contour(times), formants, bandwidths, rate, duration=duration_s, breath=0.02)


def make_flat_contour(f0):
    return lambda times: np.full(len(times), float(f0))


def compute_vibrato(times):
    return 220 * 2 ** (np.sin(2 * np.pi * 6 * times) / 12)


def compute_errors_in_cents(samples, contour, rate=16000, **options):
    """The error of each frame except three at each end, and NaN where it is unvoiced."""
    times, f0, _ = analyze_samples(samples, rate, **options)
    return np.abs(1200 * np.log2(f0 / contour(times)))[3:-3]


def compute_frame_error(recordings, **options):
    return score_tracker(partial(run_get_f0, **options), recordings).frame_error_percent


@pytest.fixture(scope="module")
def voices():
    return accuracy.synthesize_recordings(6)


@pytest.fixture(scope="module")
def sentences(data):
    """The half of the laryngograph corpus that no constant was tuned on."""
    return accuracy.read_reference_corpus(data / "pitch")[1::2]


@pytest.mark.parametrize("label", ["aa", "iy", "uw"])
@pytest.mark.parametrize("f0", [52, 60, 75, 100, 120, 147, 200, 260, 333, 410, 500, 590])
def test_sustained_vowel_is_tracked_in_every_frame(f0, label):
    contour = make_flat_contour(f0)
    assert compute_errors_in_cents(synthesize_vowel(contour, label=label), contour).max() < 12


@pytest.mark.parametrize("f0", [55, 100, 237, 440, 580])
def test_pure_tone_is_tracked(f0):
    samples = np.sin(2 * np.pi * f0 * np.arange(16000) / 16000)
    assert compute_errors_in_cents(samples, make_flat_contour(f0)).max() < 15


@pytest.mark.parametrize("contour", [compute_vibrato, lambda times: 80 * 5**times, lambda times: 500 / 5**times])
def test_fast_f0_changes_are_tracked_without_delay(contour):
    errors = compute_errors_in_cents(synthesize_vowel(contour), contour)
    assert errors.mean() < 6 and errors.max() < 30


@pytest.mark.parametrize("pause_s", [0.05, 0.3, 0.6, 2])
@pytest.mark.parametrize("noise_rms", [0, 0.003])
def test_long_vowel_is_not_suppressed_as_noise(pause_s, noise_rms):
    samples = np.pad(synthesize_vowel(make_flat_contour(130), 6, 8000), round(8000 * pause_s))
    times, f0, _ = analyze_samples(np.random.default_rng(0).normal(samples, noise_rms), 8000)
    assert f0[np.abs(times - pause_s - 3) < 2.97] == pytest.approx(130, abs=1)
    assert np.isnan(f0[np.abs(times - pause_s - 3) > 3.03]).all()


def test_note_with_20_db_crescendo_is_voiced_in_every_frame():
    samples = synthesize_vowel(compute_vibrato, 4) * 10 ** -np.abs(np.linspace(-1, 1, 64000))
    assert compute_errors_in_cents(samples, compute_vibrato).max() < 30


@pytest.mark.parametrize(("f0", "min_f0", "max_f0"), [(35, 25, 200), (900, 200, 1200), (1800, 100, 2000)])
def test_custom_search_range_is_used(f0, min_f0, max_f0):
    contour = make_flat_contour(f0)
    assert compute_errors_in_cents(synthesize_vowel(contour), contour, min_f0=min_f0, max_f0=max_f0).max() < 50


def test_synthetic_voices_are_tracked_in_noise_and_telephone_band(voices):
    noisy, band_limited = add_noise(voices, generate_white_noise, 0), accuracy.apply_telephone_band(voices)
    for recordings, max_error in (voices, 1.5), (band_limited, 3), (noisy, 4):
        score = score_tracker(run_get_f0, recordings)
        assert score.frame_error_percent < max_error and score.fine_error_cents < 12


def test_hum_in_short_pauses_is_unvoiced(voices):
    padded = [each._replace(samples=np.pad(each.samples, (0, 16000))) for each in voices]
    recordings = add_noise(padded, accuracy.generate_hum, 10)
    assert compute_frame_error(recordings) < 4
    assert not any(run_get_f0(each.samples, each.rate)[1][-90:].any() for each in recordings)


@pytest.mark.parametrize("harmonics", [[1], [2], [1, 2, 3, 4, 5], [1, 3, 5, 7], [2, 4, 6]], ids=str)
@pytest.mark.parametrize("mains_hz", [50, 60.03])
def test_long_hum_with_no_louder_sound_is_unvoiced(harmonics, mains_hz):
    phases = 2 * np.pi * mains_hz * np.arange(12 * 8000) / 8000
    hum = sum(np.sin(harmonic * (phases + harmonic)) / harmonic for harmonic in harmonics)
    _, f0, _ = analyze_samples(np.random.default_rng(0).normal(hum, 0.01), 8000)
    assert np.isfinite(f0).mean() < 0.005


def test_faint_hum_in_a_long_pause_is_unvoiced(voices):
    speech = voices[0].samples
    samples = np.concatenate([speech, np.zeros(40 * 16000), speech])
    hum = accuracy.generate_hum(len(samples), 16000, np.random.default_rng(0))
    _, expected = run_get_f0(samples, 16000)
    times, actual = run_get_f0(samples + hum * speech.std() / hum.std() * 10 ** (-50 / 20), 16000)
    assert not actual[np.abs(times - len(samples) / 32000) < 20].any()
    assert np.median(actual[actual > 0]) == pytest.approx(np.median(expected[expected > 0]), rel=0.01)


@pytest.mark.parametrize("duration_s", [1, 4])
def test_short_hum_with_no_louder_sound_is_unvoiced(duration_s):
    _, f0, _ = analyze_samples(accuracy.generate_hum(8000 * duration_s, 8000, np.random.default_rng(0)), 8000)
    assert np.isnan(f0).all()


@pytest.mark.parametrize("f0", [100, 120])
def test_long_vowel_near_a_mains_harmonic_is_voiced(f0):
    def compute_contour(times):
        return f0 * (1 + 0.01 * np.sin(2 * np.pi * 3.3 * times) + 0.01 * np.sin(2 * np.pi * 0.7 * times))

    samples = synthesize_vowel(compute_contour, 12, 8000)
    assert compute_errors_in_cents(samples, compute_contour, 8000).max() < 20


@pytest.mark.parametrize(("f0", "max_f0"), [(655, 600), (800, 600), (990, 600), (350, 300)])
@pytest.mark.parametrize("label", ["aa", "iy"])
def test_voice_above_the_search_range_is_unvoiced_rather_than_subharmonic(f0, max_f0, label):
    contour = make_flat_contour(f0)
    samples = synthesize_vowel(contour, label=label)
    assert np.isnan(analyze_samples(samples, 16000, max_f0=max_f0)[1]).all()
    assert compute_errors_in_cents(samples, contour, max_f0=1100).max() < 30


def test_recorded_falsetto_has_no_octave_error(data):
    samples, rate = soundfile.read(data / "phonation/falsetto.flac")
    assert np.nanmin(analyze_samples(samples, rate)[1]) > 350
    times, f0, _ = analyze_samples(samples, rate, max_f0=900)
    assert np.interp(2.02, times, f0) == pytest.approx(655, rel=0.03)


def test_recorded_creak_is_not_tracked_at_a_formant_frequency(data):
    """The glottal pulses of this recording come at 20 to 90 Hz."""
    _, f0 = run_get_f0(*soundfile.read(data / "phonation/creaky.flac"))
    assert len(f0) > 600 and f0.max() < 110


@pytest.mark.parametrize("label", ["aa", "eh", "uw"])
@pytest.mark.parametrize("mean_f0", [25, 35, 45])
def test_synthetic_creak_is_tracked_or_unvoiced(label, mean_f0):
    knots = mean_f0 * np.random.default_rng(0).lognormal(0, 0.15, 40)
    contour = partial(np.interp, xp=np.linspace(0, 1, 40), fp=knots)
    times, f0 = run_get_f0(synthesize_vowel(contour, label=label), 16000)
    assert f0.max() < 1.7 * mean_f0
    assert np.mean((f0 > 0) & (np.abs(f0 / contour(times) - 1) > 0.2)) < 0.1


def test_recorded_whisper_is_unvoiced(data):
    assert np.count_nonzero(run_get_f0(*soundfile.read(data / "phonation/whisper.flac"))[1]) < 3


def test_periodic_frames_of_healthy_and_disordered_vowels_are_voiced(data):
    paths = sorted(data.glob("voices/audio/*.flac"))
    assert paths
    for path in paths:
        samples, rate = soundfile.read(path)
        is_periodic = analyze_samples(samples, rate, "rapt")[2] > 0.9
        assert np.mean(is_periodic & (run_get_f0(samples, rate, max_f0=1100)[1] == 0)) < 0.4, path.name


@pytest.mark.parametrize("slope", [0, 0.5, 1])
def test_colored_noise_is_unvoiced(slope):
    spectrum = np.fft.rfft(np.random.default_rng(0).standard_normal(160_000))
    _, f0, voicing = analyze_samples(np.fft.irfft(spectrum / np.arange(1, len(spectrum) + 1) ** slope), 8000)
    assert np.isfinite(f0).mean() < 0.01 and voicing.mean() < 0.2


def test_noise_estimate_follows_a_change_of_noise_level(voices):
    parts = voices * 2 + add_noise(voices * 2, generate_white_noise, 0)
    starts = np.cumsum([0] + [len(each.samples) for each in parts[:-1]]) / 16000
    times = np.concatenate([each.times + start for each, start in zip(parts, starts, strict=True)])
    samples, f0 = np.concatenate([each.samples for each in parts]), np.concatenate([each.f0 for each in parts])
    assert compute_frame_error([accuracy.Recording("", samples, 16000, times, f0)]) < 4


@pytest.mark.parametrize(
    ("first_f0", "second_f0", "gain"), [(90, 360, 1), (360, 90, 1), (110, 220, 0.1), (220, 110, 0.1)]
)
def test_speaker_change_is_tracked_from_the_first_vowel(first_f0, second_f0, gain):
    first, second = (
        synthesize_vowel(make_flat_contour(first_f0), 2),
        synthesize_vowel(make_flat_contour(second_f0), 0.3),
    )
    times, f0, _ = analyze_samples(np.concatenate([first, np.zeros(1600), gain * second]), 16000)
    assert f0[times > 2.13][:-2] == pytest.approx(second_f0, rel=0.02)


@pytest.mark.parametrize("preset", PRESETS)
@pytest.mark.parametrize(("gain", "offset"), [(1e-9, 0), (32768, 0), (-1, 0), (1, 0.4), (0.01, -0.9)])
def test_track_is_invariant_to_gain_and_dc_offset(voices, preset, gain, offset):
    samples = voices[0].samples
    expected, actual = (np.array(analyze_samples(each, 16000, preset)) for each in (samples, gain * samples + offset))
    np.testing.assert_allclose(actual, expected, rtol=1e-3, atol=0.01)


@pytest.mark.parametrize("rate", [8000, 11025, 22050, 32000, 44100, 48000, 96000])
def test_track_is_invariant_to_sample_rate(voices, rate):
    resampled = [
        each._replace(samples=resample(each.samples, 16000, rate), rate=rate, f0=run_get_f0(each.samples, 16000)[1])
        for each in voices[:3]
    ]
    score = score_tracker(run_get_f0, resampled)
    assert score.frame_error_percent < 1 and score.fine_error_cents < 2.5


@pytest.mark.parametrize("step", [0.001, 0.005, 0.0125, 0.02, 0.1])
def test_track_is_invariant_to_step(voices, step):
    for each in voices[:3]:
        times, f0 = run_get_f0(each.samples, each.rate, step=step)
        score = score_tracker(partial(run_get_f0, step=0.0025), [each._replace(times=times, f0=f0)])
        assert score.frame_error_percent < 4 and score.fine_error_cents < 3


def test_multiple_of_default_step_subsamples_the_default_track(voices):
    dense, sparse = (np.array(analyze_samples(voices[0].samples, 16000, step=step)) for step in (0.01, 0.03))
    np.testing.assert_allclose(sparse, dense[:, ::3], atol=1e-4)


@pytest.mark.parametrize("preset", PRESETS)
@pytest.mark.parametrize("sample_count", [0, 1, 199, 200, 280, 8000])
@pytest.mark.parametrize("value", [0, 0.3])
def test_digital_silence_is_unvoiced(preset, sample_count, value):
    times, f0, voicing = analyze_samples(np.full(sample_count, value), 8000, preset)
    assert len(times) == max(0, (sample_count - 120) // 80)
    assert np.isnan(f0).all() and (voicing < 0.05).all()


@given(
    seed=st.integers(0, 2**32),
    sample_count=st.integers(0, 4000),
    density=st.sampled_from([0.001, 0.05, 1]),
    rate=st.sampled_from([1000, 4000, 8000, 11025, 44100]),
    min_f0=st.floats(20, 900),
    range_hz=st.floats(1, 1100),
    preset=st.sampled_from(PRESETS),
)
def test_f0_is_in_range_exactly_where_voicing_exceeds_half(seed, sample_count, density, rate, min_f0, range_hz, preset):
    rng, max_f0 = np.random.default_rng(seed), min_f0 + range_hz
    samples = rng.standard_normal(sample_count) * (rng.random(sample_count) < density)
    with np.errstate(divide="raise", invalid="raise", over="raise"):
        _, f0, voicing = analyze_samples(samples, rate, preset, min_f0=min_f0, max_f0=max_f0)
    assert ((voicing >= 0) & (voicing <= 1)).all()
    assert ((voicing > 0.5) == ((f0 >= np.float32(min_f0)) & (f0 <= np.float32(max_f0)))).all()


@pytest.mark.parametrize("preset", PRESETS)
def test_voiced_frame_count_increases_with_voicing_bias(voices, preset):
    samples = add_noise(voices, generate_white_noise, -5)[0].samples
    tracks = [run_get_f0(samples, 16000, preset=preset, voicing_bias=bias)[1] for bias in (-0.4, 0, 0.4)]
    assert np.count_nonzero(tracks[0]) < np.count_nonzero(tracks[1]) < np.count_nonzero(tracks[2])


def test_empty_search_range_is_rejected():
    with pytest.raises(SettingError, match="below --max-f0"):
        PitchSettings(min_f0=300, max_f0=200)


@pytest.mark.parametrize(("snr_db", "max_error", "max_cents"), [(None, 4.2, 24), (10, 4.3, 24.5), (0, 5.2, 26.5)])
def test_error_against_laryngograph_in_white_noise(sentences, snr_db, max_error, max_cents):
    recordings = sentences if snr_db is None else add_noise(sentences, generate_white_noise, snr_db)
    score = score_tracker(run_get_f0, recordings)
    assert score.frame_error_percent <= max_error and score.fine_error_cents <= max_cents


def test_rapt_preset_has_no_more_frame_errors_than_snack(sentences):
    probe = b"exit [catch {package require snack}]"
    if not shutil.which("tclsh") or subprocess.run(["tclsh"], input=probe, capture_output=True).returncode:
        pytest.skip("tclsh with the Snack package is not installed")
    snack_score = score_tracker(
        accuracy.run_snack, sentences, accuracy.find_best_shift(accuracy.run_snack, sentences[::4])
    )
    assert compute_frame_error(sentences, preset="rapt") <= snack_score.frame_error_percent


def test_frame_error_in_recorded_noise_and_telephone_band(data, sentences):
    assert compute_frame_error(accuracy.apply_telephone_band(sentences)) < 6.5
    for name, max_error in ("train", 6), ("city", 7.5), ("coffee-shop", 11.5):
        noise_source = accuracy.make_noise_source([data / f"noise/{name}.ogg"])
        assert compute_frame_error(add_noise(sentences, noise_source, 10)) < max_error


def test_frame_error_in_an_unseen_room_and_unseen_noise(data, sentences):
    assert compute_frame_error(accuracy.add_reverberation(sentences, sorted(data.glob("rooms/*.flac")))) < 8.5
    noise_source = accuracy.make_noise_source(list_noise_files(data, held_out=True))
    assert compute_frame_error(add_noise(sentences, noise_source, 0)) < 12.5


@pytest.mark.parametrize("preset", PRESETS)
def test_voicing_is_calibrated(sentences, preset):
    assert accuracy.compute_calibration_error(sentences, preset=preset) < 3


def test_voicing_is_calibrated_between_half_and_nine_tenths(sentences):
    fractions, mean_voicing, voiced_fractions = accuracy.compute_reliability(sentences)
    assert abs(np.average((mean_voicing - voiced_fractions)[5:9], weights=fractions[5:9])) < 0.09


def test_correlation_costs_track_speech_without_the_network(sentences):
    assert compute_frame_error(sentences, costs="correlation") < 4.2


@pytest.mark.parametrize(
    ("pattern", "max_error"), [("vowels/audio/[bg]*ah.flac", 3.5), ("an4/test/*/an*1-*.flac", 2.6)]
)
def test_other_voices_match_the_consensus_of_praat_and_pysptk(data, pattern, max_error):
    pytest.importorskip("parselmouth")
    pytest.importorskip("pysptk")
    assert compute_frame_error(accuracy.label_by_consensus(sorted(data.glob(pattern)))) < max_error
