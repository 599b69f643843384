import numpy as np
import pytest
import soundfile
from scipy.signal import lfilter

from speechtools import InputError, read_audio
from speechtools.workflows.corpus.sources import find_corpus
from speechtools.workflows.corpus.waveforms import map_waveforms

RATE = 16000


@pytest.fixture(scope="module")
def voices(corpus):
    return [read_audio(corpus / f"audio/s0{n}/01.wav")[0][: 2 * RATE] for n in (1, 2)]


@pytest.fixture
def read_stereo(tmp_path):
    def write_and_read(left, right, **options):
        soundfile.write(tmp_path / "x.wav", np.column_stack([left, right]), RATE, "FLOAT")
        return read_audio(tmp_path / "x.wav", **options)[0]

    return write_and_read


def test_louder_channel_is_read_if_the_other_adds_no_speech(read_stereo, voices):
    speech = voices[0]
    hiss = np.random.default_rng(0).normal(0, 0.05 * speech.std(), len(speech))
    for other in 0.5 * speech, 0 * speech, hiss, 0.5 * speech + hiss, -0.9 * np.roll(speech, 20):
        np.testing.assert_array_equal(read_stereo(other, speech), speech)


@pytest.mark.parametrize("gain", [1, 0.02])
def test_different_speech_needs_a_channel(read_stereo, voices, gain):
    with pytest.raises(InputError, match="--channel"):
        read_stereo(voices[0], gain * voices[1])
    np.testing.assert_array_equal(read_stereo(*voices, channel=2), voices[1])


@pytest.mark.parametrize("pole", [0.99, 0.9, 0], ids=["egg", "highpassed-egg", "derivative"])
def test_louder_electroglottograph_is_never_analyzed(read_stereo, data, pole):
    """The simulated EGG has the microphone's envelope, and pulses with no formants."""
    speech = read_audio(data / "arctic/audio/bdl_a0001.flac")[0]
    source = lfilter([1], np.poly([pole, pole]), np.diff(np.arange(len(speech) + 1) % 128 == 0, n=1) * 1.0)
    source -= source.mean()
    envelope = np.sqrt(np.convolve(speech**2, np.ones(320) / 320, "same"))
    egg = 2 * envelope * source / source.std()
    with pytest.raises(InputError, match="--channel"):
        read_stereo(speech, egg)


@pytest.fixture
def find_speaker_peaks(tmp_path):
    """Speaker A is on the left for a second at a level of 0.5, and then B on the right at 0.25."""
    burst = np.sin(np.arange(RATE) * 0.1)
    samples = np.block([[0.5 * burst, 0.01 * burst], [0.01 * burst, 0.25 * burst]]).T
    soundfile.write(tmp_path / "call.wav", samples, RATE)
    tiers = [
        f'"IntervalTier" "{name} - phones" 0 2 2 0 1 "{a}" 1 2 "{b}"' for name, a, b in (("A", "a", ""), ("B", "", "a"))
    ]
    (tmp_path / "call.TextGrid").write_text('File type = "ooTextFile"\n"TextGrid" 0 2 <exists> 2\n' + "\n".join(tiers))

    def find_peaks(**options):
        corpus = find_corpus(tmp_path / "call.wav", segments=tmp_path / "call.TextGrid", **options)
        utterances = map_waveforms(corpus, lambda waveform: float(waveform.samples.max()), jobs=1, skipped={})
        return [round(utterance.results[0], 2) for utterance in utterances]

    return find_peaks


def test_each_speaker_tier_gets_its_channel(find_speaker_peaks):
    assert find_speaker_peaks() == [0.5, 0.25]
    assert find_speaker_peaks(tier="B - phones") == [0.25]
    assert find_speaker_peaks(channel={"A": 2, "B": 1}) == [0.01, 0.01]


@pytest.mark.parametrize(
    ("channel", "message"), [(1, "A=1,B=2"), ({"A": 1}, "no number for 'B'"), ({"A": 1, "B": 3}, "no channel 3")]
)
def test_channel_option_must_cover_every_speaker(find_speaker_peaks, channel, message):
    with pytest.raises(InputError, match=message):
        find_speaker_peaks(channel=channel)
