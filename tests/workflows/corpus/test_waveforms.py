import numpy as np
import pytest
import soundfile
from hypothesis import given, settings
from hypothesis import strategies as st

from speechtools.errors import InputError, ResourceError
from speechtools.workflows.corpus.sources import find_corpus
from speechtools.workflows.corpus.waveforms import map_waveforms

RATE, SECONDS = 1000, 70
SAMPLES = np.random.default_rng(0).uniform(-1, 1, RATE * SECONDS).astype(np.float32)
SAMPLE_INDICES = st.integers(0, len(SAMPLES)) | st.sampled_from([0, 20 * RATE, len(SAMPLES)])


@pytest.fixture(scope="module")
def recording(tmp_path_factory):
    path = tmp_path_factory.mktemp("waveforms") / "long.wav"
    soundfile.write(path, SAMPLES, RATE, "FLOAT")
    return path


@settings(max_examples=30)
@given(st.lists(st.tuples(SAMPLE_INDICES, SAMPLE_INDICES).map(sorted), min_size=1, max_size=5), st.integers(1, 50))
def test_chunks_tile_each_segment(recording, spans, chunk_seconds):
    rows = (f"u{i} long {start / RATE} {stop / RATE}\n" for i, (start, stop) in enumerate(spans))
    recording.with_name("segments").write_text("".join(rows))
    corpus = find_corpus(recording, segments=recording.with_name("segments"))
    utterances = map_waveforms(corpus, lambda waveform: waveform, jobs=2, skipped={}, chunk_seconds=chunk_seconds)
    for (start, stop), utterance in zip(spans, utterances, strict=True):
        lengths = [len(chunk.samples) for chunk in utterance.results]
        assert max(lengths) <= 1.5 * chunk_seconds * RATE
        assert [chunk.first_sample for chunk in utterance.results] == list(np.cumsum([start, *lengths[:-1]]))
        np.testing.assert_array_equal(np.concatenate([c.samples for c in utterance.results]), SAMPLES[start:stop])


def test_skip_bad_skips_only_per_recording_errors(recording, tmp_path):
    (tmp_path / "bad.wav").write_text("not audio")
    corpus, skipped = find_corpus(recording, tmp_path / "bad.wav", skip_bad=True), {}
    assert [u.key for u in map_waveforms(corpus, len, jobs=1, skipped=skipped)] == ["long"]
    assert "not readable audio" in skipped["bad"]
    with pytest.raises(InputError, match="All 1 recordings failed"):
        list(map_waveforms(find_corpus(tmp_path / "bad.wav", skip_bad=True), len, jobs=1, skipped={}))

    def exhaust_resource(_):
        raise ResourceError("disk full")

    with pytest.raises(ResourceError):
        list(map_waveforms(corpus, exhaust_resource, jobs=1, skipped={}))
