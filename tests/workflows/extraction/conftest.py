import numpy as np
import pytest
import soundfile


@pytest.fixture
def audio(corpus, tmp_path):
    """`a/talk one` has speech from 2 s and after another 2 s of noise, `noise` has none, and `empty` has no frame."""
    speech, rate = soundfile.read(corpus / "audio/s01/01.wav")
    samples = np.pad(np.tile(np.pad(speech, (2 * rate, 0)), 2), (0, rate))
    noise = np.random.default_rng(0).normal(0, 0.002, len(samples))
    (tmp_path / "audio/a").mkdir(parents=True)
    for name, signal in {"a/talk one": samples + noise, "noise": 50 * noise[:rate], "empty": noise[:10]}.items():
        soundfile.write(tmp_path / f"audio/{name}.wav", signal, rate)
    return tmp_path / "audio"
