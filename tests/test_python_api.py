import numpy as np
import pytest
import soundfile

import speechtools

ANALYSES = {"mfcc": "extract_mfcc", "f0": "get_f0", "formants": "track_formants"}


@pytest.mark.parametrize("name", ANALYSES)
def test_api_results_equal_command_outputs(corpus, name):
    analyze = getattr(speechtools, ANALYSES[name])
    result = analyze(*speechtools.read_audio(corpus / "audio/s02/01.wav"))
    with speechtools.open_archive(corpus / f"{name}.h5") as archive:
        np.testing.assert_array_equal(np.column_stack([result[c] for c in archive.columns]), archive["s02/01"])
        np.testing.assert_array_equal(result.times, archive.times("s02/01"))
    for dtype in "int16", "int32", "float64":
        again = analyze(*soundfile.read(corpus / "audio/s02/01.wav", dtype=dtype))
        np.testing.assert_array_equal(again.frames, result.frames)


@pytest.mark.parametrize("name", ANALYSES.values())
@pytest.mark.parametrize("rate", [8000, 11025, 44100])
def test_all_analyses_use_the_same_time_grid(name, rate):
    for seconds, count in (0, 0), (0.02, 0), (0.026, 1), (1, 98):
        result = getattr(speechtools, name)(np.zeros(int(seconds * rate)), rate)
        assert result.frames.shape == (count, len(result.columns))
        assert not np.isinf(result.frames).any()


@pytest.mark.parametrize(
    ("samples", "rate", "options", "message"),
    [
        (np.zeros((800, 2)), 8000, {}, "one channel"),
        (np.full(800, np.nan), 8000, {}, "NaN"),
        (np.zeros(800, np.uint8), 8000, {}, "full scale"),
        (np.zeros(800), 8, {}, "rate of 8 Hz"),
        (np.zeros(800), 8000, {"band": 3}, "Did you mean 'bands'"),
        (np.zeros(800), 8000, {"preset": "kadli"}, "Did you mean 'kaldi'"),
    ],
)
def test_bad_input_is_named(samples, rate, options, message):
    with pytest.raises(speechtools.InputError, match=message):
        speechtools.extract_mfcc(samples, rate, **options)


def test_an_archive_is_a_read_only_mapping(corpus):
    with speechtools.open_archive(corpus / "mfcc.h5") as archive:
        assert len(archive) == 32
        assert "s01/01" in archive and archive.get("missing") is None
        with pytest.raises(ValueError, match="read-only"):
            archive["s01/01"][0] = 0
