from dataclasses import replace

import numpy as np
import pytest
import soundfile

from speechtools import InputError, open_archive
from speechtools.features import Column, Stream
from speechtools.io.hdf5.archive_writer import write_archive
from speechtools.settings.extraction import MfccSettings
from speechtools.workflows.archives.selection import select_features
from speechtools.workflows.corpus.sources import find_corpus
from speechtools.workflows.extraction.mfcc import extract_mfcc


@pytest.fixture
def select_speech(corpus, tmp_path):
    """A function from MFCC settings to each key's selected times. `call` has a ring tone, and speech after 3 s."""
    speech, rate = soundfile.read(corpus / "audio/s01/01.wav")
    times = np.arange(3 * rate) / rate
    samples = np.r_[0.3 * np.sin(2 * np.pi * 425 * times) * (times < 1), speech]
    noise = np.random.default_rng(0).normal(0, 0.002, len(samples))
    for name, signal in {"call": samples + noise, "noise": 50 * noise, "empty": noise[:10]}.items():
        soundfile.write(tmp_path / f"{name}.wav", signal, rate)

    def select(settings, edit_column=lambda column: column, edit_frames=lambda frames: frames, segments=None):
        stream = extract_mfcc(find_corpus(tmp_path, segments=segments), settings, jobs=1)
        header = replace(stream.header, columns=tuple(map(edit_column, stream.header.columns)))
        utterances = (utterance.with_frames(edit_frames(utterance.frames)) for utterance in stream.utterances)
        write_archive(Stream(header, utterances), tmp_path / "mfcc.h5")
        with open_archive(tmp_path / "mfcc.h5") as archive:
            write_archive(select_features(archive, speech=True), tmp_path / "speech.h5")
        with open_archive(tmp_path / "speech.h5") as archive:
            assert archive.header.columns == header.columns
            return {u.key: header.grid.compute_times(u.frame_index) for u in archive.iterate_utterances()}

    return select


@pytest.mark.parametrize(
    ("preset", "options"),
    [
        ("speaker", {}),
        ("kaldi", {"step": 0.02}),
        ("etsi", {"energy": "none"}),
        ("etsi", {"scale": "linear", "bands": 28}),
    ],
)
def test_tone_and_noise_are_dropped(select_speech, preset, options, caplog):
    settings = MfccSettings.from_preset(preset, **options)
    times = select_speech(settings)
    assert times["call"][0] > 2.9
    assert len(times["call"]) * settings.step > 2.5
    assert len(times["noise"]) == len(times["empty"]) == 0
    assert not caplog.records


def test_short_pauses_within_speech_are_dropped(select_speech, tmp_path):
    samples, rate = soundfile.read(tmp_path / "call.wav")
    pause = slice(round(4.5 * rate), round(4.65 * rate))
    samples[pause] = np.random.default_rng(1).normal(0, 0.002, pause.stop - pause.start)
    soundfile.write(tmp_path / "call.wav", samples, rate)
    for settings in MfccSettings(), MfccSettings(energy="none"):
        times = select_speech(settings)["call"]
        assert not ((times > 4.52) & (times < 4.63)).any()
        assert ((times > 4.3) & (times < 4.85)).sum() > 10


def test_short_vowel_segments_are_kept(select_speech, corpus, tmp_path):
    rows = [line.split() for line in (corpus / "segments").read_text().splitlines() if line.startswith("s01/01-")]
    lines = [f"{key} call {3 + float(start)} {3 + float(end)}\n" for key, _, start, end in rows]
    (tmp_path / "segments").write_text("".join(lines) + "hiss noise 1 1.2\n")
    times = select_speech(MfccSettings(), segments=tmp_path / "segments")
    assert len(times.pop("hiss")) == 0
    assert sum(len(vowel_times) >= 15 for vowel_times in times.values()) >= 9


@pytest.mark.parametrize(
    "edit_column",
    [
        lambda column: column if column.name == "logE" else column.append_signature_step("normalize", {}),
        lambda column: Column(column.name).append_signature_step("import", {}),
    ],
)
def test_log_energy_alone_works_with_a_warning(select_speech, edit_column, caplog):
    times = select_speech(MfccSettings(), edit_column)
    assert (times["call"] > 3).sum() > 150
    assert len(times["noise"]) == 0
    assert "mainly by logE" in caplog.text


def test_rows_with_nan_are_dropped_and_their_neighbors_kept(select_speech):
    def insert_nan(frames):
        frames[400:402] = np.nan
        return frames

    expected = select_speech(MfccSettings())["call"]
    actual = select_speech(MfccSettings(), edit_frames=insert_nan)["call"]
    assert not ((actual > 4.01) & (actual < 4.03)).any()
    assert len(actual) == pytest.approx(len(expected), rel=0.05)


def test_missing_or_normalized_level_is_an_error(select_speech):
    with pytest.raises(InputError, match="needs the column logE or c0"):
        select_speech(MfccSettings(c0=False, energy="none"))
    with pytest.raises(InputError, match="was changed by normalize"):
        select_speech(MfccSettings(), lambda column: column.append_signature_step("normalize", {}))
