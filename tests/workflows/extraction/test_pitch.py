import h5py
import numpy as np
import soundfile

from speechtools.settings.extraction import PitchSettings
from speechtools.workflows.corpus.sources import find_corpus
from speechtools.workflows.extraction.pitch import get_f0
from tests.benchmarks import accuracy_pitch as accuracy


def test_long_multi_speaker_recording_is_tracked_across_chunks(run, tmp_path):
    parts = accuracy.synthesize_recordings(6, 8000) * 6
    starts = np.cumsum([0] + [len(each.samples) for each in parts]) / 8000
    assert starts[-1] > 80
    soundfile.write(tmp_path / "long.wav", np.concatenate([each.samples for each in parts]), 8000)
    run("speechtools get-f0 long.wav -j 1 -o one.h5; speechtools get-f0 long.wav -j 2 -o two.h5; cmp one.h5 two.h5")
    with h5py.File(tmp_path / "one.h5") as archive:
        assert list(archive["columns"].asstr()) == ["f0", "voicing"]
        times, f0 = 0.0125 + 0.01 * archive["frame_index"][:], np.nan_to_num(archive["frames"][:, 0])
    for each, start in zip(parts, starts, strict=False):
        score = accuracy.score_tracker(lambda *_: (times, f0), [each], shift_s=start)
        assert score.frame_error_percent < 5 and score.fine_error_cents < 8


def test_default_signature_matches_release_1_so_that_its_models_accept_the_tracks(tmp_path):
    soundfile.write(tmp_path / "vowel.wav", accuracy.synthesize_recordings(1, 8000)[0].samples, 8000)
    header = get_f0(find_corpus(tmp_path / "vowel.wav"), PitchSettings(), jobs=1).header
    expected = {"min_f0": 50.0, "max_f0": 600.0, "costs": "adaptive", "voicing_bias": 0.0}
    assert [column.signature for column in header.columns] == [(("get-f0", expected),)] * 2
