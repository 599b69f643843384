import kaldi_native_fbank
import numpy as np
import pytest
import soundfile

import speechtools
from speechtools.features import Column, find_compatible_columns
from speechtools.settings.extraction import MfccSettings
from speechtools.workflows.corpus.sources import find_corpus
from speechtools.workflows.extraction.mfcc import build_mfcc_columns, extract_mfcc


@pytest.mark.parametrize("name", ["fsdd_7_jackson_0_8k", "fsdd_7_jackson_0_padded_8k", "librivox_0880_16k"])
def test_default_matches_etsi_reference_program(data, name):
    golden = np.genfromtxt(data / f"etsi/{name}.txt", names=True)
    actual = speechtools.extract_mfcc(*speechtools.read_audio(data / f"etsi/{name}.wav"))
    errors = np.max([np.abs(actual[column] - golden[column]) for column in actual.columns], axis=0)
    assert errors[:-7].max() < 1e-3
    assert errors[-7:].max() < (0.02 if "padded" in name else 1e-3)


@pytest.mark.parametrize("name", ["fsdd_7_jackson_0_8k", "librivox_0880_16k"])
@pytest.mark.parametrize(("band_count", "coefficient_count"), [(23, 12), (30, 29)])
def test_preset_kaldi_matches_kaldi(data, name, band_count, coefficient_count):
    samples, rate = speechtools.read_audio(data / f"etsi/{name}.wav")
    options = kaldi_native_fbank.MfccOptions()
    options.frame_opts.dither, options.frame_opts.samp_freq = 0, rate
    options.mel_opts.num_bins, options.num_ceps = band_count, coefficient_count + 1
    oracle = kaldi_native_fbank.OnlineMfcc(options)
    oracle.accept_waveform(rate, (samples * 32768).tolist())
    oracle.input_finished()
    expected = [oracle.get_frame(i) for i in range(oracle.num_frames_ready)]
    actual = speechtools.extract_mfcc(samples, rate, "kaldi", bands=band_count, coefficients=coefficient_count)
    np.testing.assert_allclose(actual.frames, expected, atol=1e-3)


def test_gain_changes_only_c0_and_log_energy():
    noise = np.random.default_rng(0).normal(0, 0.1, 8000)
    loud, quiet = (speechtools.extract_mfcc(noise * gain, 8000).frames for gain in (1, 0.1))
    assert np.abs(loud - quiet - np.log(10) * np.array([23, *[0] * 12, 2])).max() < 1e-3


def test_digital_silence_gives_etsi_floor():
    np.testing.assert_allclose(
        speechtools.extract_mfcc(np.zeros(400), 8000).frames[0], [-1150, *[0] * 12, -50], atol=1e-3
    )


def test_floats_at_16_bit_scale_are_refused(tmp_path):
    noise = np.random.default_rng(0).normal(0, 30, 8000)
    with pytest.raises(speechtools.InputError, match="divide them by 32768"):
        speechtools.extract_mfcc(noise, 8000)
    soundfile.write(tmp_path / "scaled.wav", noise, 8000, "FLOAT")
    with pytest.raises(speechtools.InputError, match=r"scaled\.wav: .* 32768"):
        list(extract_mfcc(find_corpus(tmp_path), MfccSettings()).utterances)


def test_only_coefficients_above_c22_refuse_models_with_the_old_lifter():
    settings = MfccSettings.from_preset("kaldi", rate=16000, bands=30, coefficients=29)
    old_columns = [
        Column(name).append_signature_step("extract-mfcc", settings.get_signature())
        for name in settings.get_column_names()
    ]
    assert find_compatible_columns(build_mfcc_columns(settings), "new", old_columns[:23], "old") == list(range(23))
    with pytest.raises(speechtools.InputError, match="c23 in new was computed by revision 2"):
        find_compatible_columns(build_mfcc_columns(settings), "new", old_columns, "old")


@pytest.mark.parametrize("rate", [11025, 22050, 44100])
def test_frames_do_not_drift_in_a_long_recording(rate):
    samples, center = np.zeros(130 * rate, np.float32), 0.0125 + 0.01 * 12345
    samples[round((center - 0.002) * rate) : round((center + 0.002) * rate) : 8] = 0.5
    result = speechtools.extract_mfcc(samples, rate)
    assert len(result.times) == 12998
    assert result["c0"].argmax() == 12345


@pytest.mark.parametrize("options", [{}, {"preset": "speaker"}, {"window": 0.2, "step": 0.007}])
def test_batched_recordings_equal_single_ones_bit_for_bit(tmp_path, options):
    """The files vary in length and rate, and float, stereo and long ones interrupt the batch."""
    rng = np.random.default_rng(0)
    for index, length in enumerate([*rng.integers(1, 30_000, 100), 0, 199, 200, 200_000]):
        samples = rng.normal(0.1, 0.1, (length, 1)).repeat(1 + (index % 11 == 0), axis=1)
        subtype = "FLOAT" if index % 13 == 0 else "PCM_16"
        soundfile.write(tmp_path / f"{index}.wav", samples, 11025 if index % 7 == 0 else 8000, subtype)
    stream = extract_mfcc(find_corpus(tmp_path), MfccSettings.from_preset(**options), jobs=1)
    utterances = list(stream.utterances)
    assert len(utterances) == 104
    for utterance in utterances:
        expected = speechtools.extract_mfcc(*speechtools.read_audio(tmp_path / f"{utterance.key}.wav"), **options)
        np.testing.assert_array_equal(utterance.frames, expected.frames)
        np.testing.assert_array_equal(utterance.frame_index, np.arange(len(expected.frames)))
