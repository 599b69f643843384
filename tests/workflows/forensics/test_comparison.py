import html
import json
import math
import re
import shutil

import numpy as np
import pytest
import soundfile

from speechtools import InputError, read_audio
from speechtools.frontend.framing import resample
from speechtools.frontend.waveform.synthesis import VOWEL_FORMANTS_HZ, sample_voice, synthesize_vowels
from speechtools.settings.forensics import CompareSettings
from speechtools.workflows.corpus.sources import find_corpus
from speechtools.workflows.forensics import comparison, measurement
from speechtools.workflows.forensics.case import RecordingSets
from speechtools.workflows.forensics.outputs import write_comparison
from speechtools.workflows.forensics.summary import summarize_comparison

RATE = 8000
SETTINGS = CompareSettings(system="gmm", bootstrap=20)


@pytest.fixture(scope="module")
def study(tmp_path_factory):
    """Synthetic speech: eight reference speakers, and a suspect and another speaker in case/."""
    directory, generator = tmp_path_factory.mktemp("study"), np.random.default_rng(0)
    for speaker in [*(f"s{i}" for i in range(8)), "suspect", "other"]:
        voice, parent = sample_voice(generator), directory / ("reference" if speaker[1].isdigit() else "case")
        for name, vowel_count in ("known/{}/a", 20), ("questioned/{}/a", 10), ("questioned/{}/b", 10):
            (path := parent / f"{name.format(speaker)}.wav").parent.mkdir(parents=True, exist_ok=True)
            vowels = np.resize(generator.permutation(list(VOWEL_FORMANTS_HZ)), vowel_count).tolist()
            soundfile.write(path, synthesize_vowels(voice, vowels, RATE, generator).samples, RATE)
    return directory


@pytest.fixture
def compare(study):
    def compare(settings=SETTINGS, model=None, **corpora):
        paths = "case/known/suspect/a.wav", "case/questioned", "reference/known", "reference/questioned"
        sets = RecordingSets(*(find_corpus(study / path) for path in paths))._replace(**corpora)
        return comparison.compare_speakers(sets, settings, model=model, cache_directory=study / "cache", jobs=1)

    return compare


def get_llrs(result):
    return {trial["key"]: trial["llr"] for trial in summarize_comparison(result)["trials"]}


@pytest.mark.parametrize("system", ["gmm", "embeddings"])
def test_ratios_separate_the_speakers_within_the_bounds_of_the_validation(compare, corpus, system):
    model = str(corpus / "model.onnx") if system == "embeddings" else None
    summary = summarize_comparison(compare(CompareSettings(system=system, bootstrap=20), model))
    validation, trials = summary["validation"], {trial["key"]: trial for trial in summary["trials"]}
    assert (validation["speakers"], validation["targets"], validation["nontargets"]) == (8, 16, 112)
    lower, upper = validation["log10_bounds"]
    assert -math.log10(17) <= lower < 0 < upper <= math.log10(113)
    for trial in trials.values():
        assert lower <= trial["log10_interval"][0] <= trial["log10_lr"] <= trial["log10_interval"][1] <= upper
    for ratios in trials, {key: trial["phonetic"] for key, trial in trials.items()}:
        assert (
            ratios["suspect/a"]["llr"] + ratios["suspect/b"]["llr"]
            > ratios["other/a"]["llr"] + ratios["other/b"]["llr"]
        )


def test_a_second_case_measures_only_its_own_audio_and_a_damaged_cache_is_rebuilt(compare, study, monkeypatch):
    expected, keys = get_llrs(compare()), []
    find_speech_frames = measurement.find_speech_frames
    monkeypatch.setattr(measurement, "find_speech_frames", lambda w: keys.append(w.key) or find_speech_frames(w))
    assert get_llrs(compare()) == expected
    assert sorted(keys) == ["a", *expected]
    for path in (study / "cache").iterdir():
        path.write_bytes(path.read_bytes()[:-40])
    assert get_llrs(compare()) == expected


def test_non_speech_and_short_speech_get_na_without_changing_other_ratios(compare, study, tmp_path):
    shutil.copytree(study / "case/questioned/suspect", tmp_path / "suspect")
    soundfile.write(tmp_path / "noise.wav", np.random.default_rng(0).normal(0, 0.1, 3 * RATE), RATE)
    soundfile.write(tmp_path / "short.wav", read_audio(study / "case/questioned/other/a.wav")[0][: RATE // 2], RATE)
    llrs = get_llrs(compare(questioned=find_corpus(tmp_path)))
    assert math.isnan(llrs["noise"]) and math.isnan(llrs["short"])
    assert llrs["suspect/a"] == pytest.approx(get_llrs(compare())["suspect/a"])
    assert math.isnan(get_llrs(compare(questioned=find_corpus(tmp_path / "noise.wav")))["noise"])


def test_segments_and_channels_select_one_speaker(compare, study, tmp_path):
    suspect, other = (read_audio(study / f"case/known/{name}/a.wav")[0] for name in ("suspect", "other"))
    soundfile.write(tmp_path / "interview.wav", np.r_[other, suspect], RATE)
    middle = (len(other) + len(suspect) // 2) / RATE
    (tmp_path / "turns").write_text(f"a interview {len(other) / RATE} {middle}\nb interview {middle} -1\n")
    call = read_audio(study / "case/questioned/suspect/a.wav")[0]
    left = np.resize(read_audio(study / "case/questioned/other/a.wav")[0], len(call))
    soundfile.write(tmp_path / "call.wav", np.column_stack([left, call]), RATE)
    result = compare(
        known=find_corpus(tmp_path / "interview.wav", segments=tmp_path / "turns"),
        questioned=find_corpus(tmp_path / "call.wav", channel=2),
    )
    assert get_llrs(result)["call"] == pytest.approx(get_llrs(compare())["suspect/a"], abs=1e-3)


def test_unsupported_cases_are_refused_with_their_cause(compare, study, tmp_path):
    samples = read_audio(study / "reference/questioned/s3/b.wav")[0]
    soundfile.write(tmp_path / "copy.flac", 0.3 * resample(samples[999:], RATE, 16000), 16000)
    soundfile.write(tmp_path / "long.wav", np.tile(read_audio(study / "case/questioned/other/a.wav")[0], 4), RATE)
    generator = np.random.default_rng(1)
    wideband = synthesize_vowels(sample_voice(generator), list(VOWEL_FORMANTS_HZ), 16000, generator).samples
    soundfile.write(tmp_path / "wideband.wav", wideband, 16000)
    shutil.copytree(study / "reference/known", tmp_path / "few", ignore=shutil.ignore_patterns("s7"))
    for role, audio, message in (
        ("questioned", study / "reference/questioned/s3/b.wav", "'b' is also in the reference as 's3/b'"),
        ("questioned", tmp_path / "copy.flac", r"in the reference as 's3/b' \(a copy"),
        ("questioned", study / "case/known/suspect/a.wav", "also given as the known recording"),
        ("questioned", tmp_path / "long.wav", "speech duration of .* is outside"),
        ("questioned", tmp_path / "wideband.wav", "bandwidth of .* is outside"),
        ("known", study / "reference/known", "case speakers 's0'.* are also in the reference"),
        ("reference_known", tmp_path / "few", "too few reference speakers: 7"),
        ("reference_known", study / "reference/questioned", "also in --reference-known"),
    ):
        with pytest.raises(InputError, match=message):
            compare(**{role: find_corpus(audio)})


def test_report_is_self_contained_escapes_names_and_matches_the_json(compare, study, tmp_path):
    name = "<script>alert('$x$')&"
    shutil.copy(study / "case/questioned/suspect/a.wav", tmp_path / f"{name}.wav")
    result = compare(questioned=find_corpus(tmp_path / f"{name}.wav"))
    write_comparison(result, tmp_path / "case.json", report=tmp_path / "case.html", as_json=True)
    summary, page = json.loads((tmp_path / "case.json").read_text()), (tmp_path / "case.html").read_text()
    text = html.unescape(page)
    assert "<script" not in page and "href=" not in page and name in text
    assert re.findall(r'src="(.{14})', page) == ["data:image/svg"] * 3
    assert f"log₁₀ LR = {summary['trials'][0]['log10_lr']:+.2f}" in text
    assert f"{summary['validation']['cllr']:.3f}" in text and summary["model"]["sha256"] in text
    assert all(recording["sha256"] in text for recordings in summary["recordings"].values() for recording in recordings)
