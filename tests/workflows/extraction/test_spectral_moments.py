import numpy as np
import pytest
import soundfile

from speechtools import InputError
from speechtools.settings.extraction import SpectralMomentSettings
from speechtools.workflows.corpus.sources import find_corpus
from speechtools.workflows.extraction.voice_quality import extract_spectral_moments


def test_moments_of_mixed_rates_need_a_common_band(audio):
    soundfile.write(audio / "phone.wav", np.random.default_rng(0).normal(0, 0.1, 8000), 8000)

    def compute_mean_cog(**options):
        stream = extract_spectral_moments(find_corpus(audio), SpectralMomentSettings(**options), jobs=1)
        return {
            utterance.key: utterance.frames[:, 1].mean() for utterance in stream.utterances if len(utterance.frames)
        }

    with pytest.raises(InputError, match="Give --high-freq 4000"):
        compute_mean_cog()
    with pytest.raises(InputError, match=r"phone.* no band up to 6000 Hz"):
        compute_mean_cog(high_freq=6000)
    cog_hz = compute_mean_cog(high_freq=4000)
    assert [cog_hz["noise"], cog_hz["phone"]] == pytest.approx([2000, 2000], rel=0.03)
