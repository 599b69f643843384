import numpy as np
import pytest
import soundfile

from speechtools import open_archive, read_audio


@pytest.mark.parametrize(
    "command", ["extract-mfcc", "get-f0", "track-formants", "detect-speech", "extract-spectral-moments"]
)
def test_batched_short_files_equal_each_file_alone(run, corpus, tmp_path, command):
    samples, rate = read_audio(corpus / "audio/s01/01.wav")
    (tmp_path / "audio").mkdir()
    for index, duration_s in enumerate([0.3, 0, 0.01, 1, 0.025, 0.04, 0.11] * 10):
        soundfile.write(tmp_path / f"audio/{index:02}.wav", samples[97 * index :][: round(duration_s * rate)], rate)
    # With --channel, each file takes the path of a long recording.
    run(f"speechtools {command} audio -j 1 -o batched.h5; speechtools {command} audio --channel 1 -j 2 -o alone.h5")
    with open_archive(tmp_path / "batched.h5") as actual, open_archive(tmp_path / "alone.h5") as expected:
        assert list(actual) == list(expected) and len(actual["03"]) == 98
        for key in expected:
            np.testing.assert_array_equal(actual[key], expected[key])
            np.testing.assert_array_equal(actual.times(key), expected.times(key))
