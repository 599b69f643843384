import numpy as np
import pytest
import soundfile
from scipy.signal import lfilter

from speechtools.errors import InputError
from speechtools.frontend.waveform.equalization import compute_long_term_spectrum
from speechtools.settings.audio import EqualizeSettings
from speechtools.workflows.audio.equalization import equalize_corpus
from speechtools.workflows.corpus.sources import find_corpus

NOISE = np.random.default_rng(0).normal(0, 0.05, 80_000).astype(np.float32)


@pytest.mark.parametrize("rate", [8000, 22050])
def test_channel_is_inverted_and_power_is_preserved(tmp_path, rate):
    filtered = lfilter([1, 0.6], [1, -0.3], NOISE)
    for name, samples in {"like": NOISE[::-1], "filtered": filtered, "silent": np.zeros(10)}.items():
        soundfile.write(tmp_path / f"{name}.wav", samples, rate)
    corpus, settings = find_corpus(tmp_path / "filtered.wav", tmp_path / "silent.wav"), EqualizeSettings(strength=1)
    equalize_corpus(corpus, tmp_path / "out", settings, like=tmp_path / "like.wav")
    result = soundfile.read(tmp_path / "out/filtered.wav")[0]
    assert np.ptp(compute_long_term_spectrum([result], rate)) < 0.2 * np.ptp(
        compute_long_term_spectrum([filtered], rate)
    )
    assert result.std() == pytest.approx(filtered.std(), rel=0.1)
    assert soundfile.read(tmp_path / "out/silent.wav")[0].tolist() == [0] * 10
    with pytest.raises(InputError, match="is silent"):
        equalize_corpus(corpus, tmp_path / "other", settings, like=tmp_path / "silent.wav")
