import shutil

import numpy as np
import pytest
import soundfile

from speechtools import InputError, open_archive
from speechtools.io.interchange.textgrid import read_textgrid
from speechtools.settings.extraction import SpeechSettings
from speechtools.workflows.corpus.sources import find_corpus
from speechtools.workflows.extraction.speech import detect_speech


def test_table_and_textgrids_hold_the_same_intervals_and_serve_as_segments(audio, run, tmp_path):
    run("speechtools detect-speech audio --intervals speech.tsv --textgrids grids -o speech.h5")
    rows = [line.split("\t") for line in (tmp_path / "speech.tsv").read_text().splitlines()]
    assert [row[:2] for row in rows] == [["a/talk one-001", "a/talk one"], ["a/talk one-002", "a/talk one"]]
    spans = [(float(start), float(end)) for *_, start, end in rows]
    end_s = (soundfile.info(audio / "a/talk one.wav").duration - 1) / 2
    np.testing.assert_allclose(spans, [(2.12, end_s - 0.12), (end_s + 2.12, 2 * end_s - 0.12)], atol=0.15)
    (tier,) = read_textgrid(tmp_path / "grids/a/talk one.TextGrid")
    assert [(start, end) for start, end, label in tier.intervals if label == "speech"] == spans
    assert not any(interval.label for interval in read_textgrid(tmp_path / "grids/noise.TextGrid")[0].intervals)
    with open_archive(tmp_path / "speech.h5") as archive:
        assert list(archive.columns) == ["speech"]
        assert list(archive) == ["a/talk one", "empty", "noise"]
    for segments in "speech.tsv", "grids":
        recordings = find_corpus(audio, segments=tmp_path / segments).recordings
        assert [(segment.start, segment.end) for recording in recordings for segment in recording.segments] == spans


def test_intervals_of_overlapping_segments_are_merged_in_the_textgrid(audio, tmp_path):
    (tmp_path / "segments").write_text("x\ta/talk one\t2.5\t3.5\ny\ta/talk one\t3\t4\n")
    corpus = find_corpus(audio, segments=tmp_path / "segments")
    detect_speech(corpus, SpeechSettings(), None, textgrids=tmp_path / "grids", jobs=1)
    (tier,) = read_textgrid(tmp_path / "grids/a/talk one.TextGrid")
    np.testing.assert_allclose([interval[:2] for interval in tier.intervals if interval.label], [(2.5, 4)], atol=0.01)


def test_textgrids_never_replace_other_files(audio):
    shutil.copy(audio / "noise.wav", audio / "noise.TextGrid")
    with pytest.raises(InputError, match="audio"):
        detect_speech(find_corpus(audio), SpeechSettings(), None, textgrids=audio, jobs=1)
    assert (audio / "noise.TextGrid").read_bytes() == (audio / "noise.wav").read_bytes()
