from pathlib import Path

import numpy as np
import pytest

from speechtools.errors import InputError
from speechtools.features import Column, Header, Shard, Stream, Utterance
from speechtools.io.hdf5.archive_reader import open_archive
from speechtools.io.hdf5.archive_writer import write_archive
from speechtools.io.hdf5.speakers_file import SpeakersFile, write_speakers
from speechtools.io.tables.trials import read_scores
from speechtools.settings.training import CodebookSettings, GmmSettings
from speechtools.settings.verification import EnrollSettings, VerifySettings
from speechtools.workflows.training.codebook import train_vq
from speechtools.workflows.training.gmm import train_gmm
from speechtools.workflows.verification import scoring
from speechtools.workflows.verification.enrollment import BUNDLED_FEATURES, enroll_speakers

NAMES = ["007", "anna b", "zoë"]


@pytest.fixture(autouse=True)
def change_to_tmp_path(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def make_archive(frames, path="other.h5", columns=None):
    """A key `RECORDING#N` is a segment of that recording."""
    header = Header(columns or (Column("a", "Hz"), Column("b")))
    utterances = (
        Utterance(key, key.partition("#")[0], np.float32(rows).reshape(-1, 2), np.arange(len(rows)))
        for key, rows in sorted(frames.items())
    )
    write_archive(Stream(header, utterances), path)
    return open_archive(path)


def sample_speakers(seed):
    generator = np.random.default_rng(seed)
    return {f"{name}/{i}": generator.normal(n, 1, (100 + 30 * i, 2)) for n, name in enumerate(NAMES) for i in range(3)}


@pytest.fixture
def enrollment():
    return make_archive(sample_speakers(0), "enroll.h5")


@pytest.fixture
def tests():
    """Other audio than the enrollment's, under the same keys."""
    return make_archive(sample_speakers(1), "test.h5")


@pytest.fixture(params=["gmm", "codebook"])
def ubm(request, enrollment):
    if request.param == "gmm":
        return train_gmm(enrollment, GmmSettings(components=4))
    return train_vq(enrollment, CodebookSettings(words=8))


def run_enroll(archive, ubm, path="speakers.h5", shard=None, jobs=1, **settings):
    write_speakers(enroll_speakers(archive, ubm, EnrollSettings(**settings), shard=shard, jobs=jobs), path)
    return SpeakersFile(path)


def run_verify(archive, speakers, trials=None, shard=None, jobs=1, **settings):
    """Rows of speaker, key and score, with None for NaN."""
    settings = VerifySettings(**settings)
    trials, scores = scoring.score_trials(archive, speakers, settings, trials_source=trials, shard=shard, jobs=jobs)
    values = [None if np.isnan(score) else score for score in scores.tolist()]
    return list(zip(trials.enrolled.tolist(), trials.test.tolist(), values, strict=True))


def drop_na_rows(rows):
    return [row for row in rows if row[2] is not None]


def write_trials(rows):
    Path("trials").write_text("".join("\t".join(row) + "\n" for row in rows), encoding="utf-8")
    return "trials"


def test_each_test_ranks_its_own_speaker_first(enrollment, tests, ubm):
    speakers = run_enroll(enrollment, ubm)
    rows, ranked = run_verify(tests, speakers), run_verify(tests, speakers, rank=2)
    assert len(rows) == 27
    assert [(name, key) for name, key, _ in ranked[::2]] == [(key[:-2], key) for key in tests]
    assert ranked == [row for i in range(0, 27, 3) for row in sorted(rows[i : i + 3], key=lambda r: -r[2])[:2]]


@pytest.mark.parametrize("rivals", [None, 0.05])
def test_scores_are_independent_of_order_batches_jobs_and_shards(enrollment, tests, ubm, monkeypatch, rivals):
    speakers = run_enroll(enrollment, ubm)
    all_rows = run_verify(tests, speakers, rivals=rivals)
    subset = [all_rows[i] for i in np.random.default_rng(0).permutation(27)[:12]]
    monkeypatch.setattr(scoring, "BATCH_ROWS", 200)
    monkeypatch.setattr(scoring, "MODEL_CACHE_BYTES", 0)
    for trials, expected in (None, all_rows), (write_trials(row[:2] for row in subset), subset):
        for count in 1, 2, 13:
            shards = [run_verify(tests, speakers, trials, Shard(i + 1, count), 2, rivals=rivals) for i in range(count)]
            assert [row for shard in shards for row in shard] == expected


def test_speaker_shards_merge_to_the_same_bytes(enrollment, tests, ubm, monkeypatch):
    monkeypatch.setattr("speechtools.io.hdf5.pooled_file.MAX_OPEN_FILES", 2)
    unsharded, paths = run_enroll(enrollment, ubm), [f"{i}.h5" for i in range(4)]
    for i, path in enumerate(paths):
        run_enroll(enrollment, ubm, path, Shard(i + 1, 4), jobs=2)
    write_speakers(SpeakersFile(*reversed(paths)).to_enrollment(), "merged.h5")
    assert Path("merged.h5").read_bytes() == Path("speakers.h5").read_bytes()
    assert run_verify(tests, SpeakersFile(*paths), jobs=2) == run_verify(tests, unsharded)
    with pytest.raises(InputError, match="'4/4' missing"):
        SpeakersFile(*paths[:3])


def test_voxceleb_trials_need_per_utterance_models(enrollment, ubm):
    trials = write_trials([("1", "007/0.wav", "007/1.wav"), ("0", "zoë/2.wav", "007/1.wav")])
    with pytest.raises(InputError, match="--per-utterance"):
        run_verify(enrollment, run_enroll(enrollment, ubm), trials)
    target, nontarget = run_verify(enrollment, run_enroll(enrollment, ubm, per_utterance=True), trials)
    assert target[:2] == ("007/0.wav", "007/1.wav")
    assert target[2] > nontarget[2]


def test_first_trial_that_resembles_a_header_is_scored(ubm):
    frames = sample_speakers(2)
    archive = make_archive({"utt1": frames["007/0"], "utt2": frames["007/1"]})
    speakers = run_enroll(archive, ubm, per_utterance=True)
    for header in [], [("model", "segment")]:
        rows = run_verify(archive, speakers, write_trials([*header, ("utt1", "utt2"), ("utt2", "utt1")]))
        assert [row[:2] for row in rows] == [("utt1", "utt2"), ("utt2", "utt1")]


@pytest.mark.parametrize("rivals", [None, 0.05])
def test_test_with_no_frames_scores_na(enrollment, ubm, caplog, rivals):
    silent, speakers = make_archive({"silence": []}), run_enroll(enrollment, ubm)
    assert run_verify(silent, speakers, rivals=rivals) == [(name, "silence", None) for name in NAMES]
    assert "'silence'" in caplog.text
    assert run_verify(silent, speakers, rank=2) == [("NA", "silence", None)]


def test_skip_empty_omits_and_records_silent_speakers(enrollment, ubm):
    speakers = run_enroll(make_archive({"a/1": enrollment["007/0"], "b/1": []}), ubm, skip_empty=True)
    assert (speakers.names, speakers.backend.header.skipped) == (["a"], {"b/1": "no speech"})


def test_per_recording_scores_the_concatenated_segments(enrollment, tests, ubm):
    speakers = run_enroll(enrollment, ubm)
    segments = {f"{key}#{i}": part for key in tests for i, part in enumerate(np.split(tests[key], [0, 30]))}
    archive, expected = make_archive(segments), run_verify(tests, speakers)
    assert run_verify(archive, speakers, per_recording=True) == expected
    assert [
        row for i in (1, 2) for row in run_verify(archive, speakers, None, Shard(i, 2), per_recording=True)
    ] == expected
    with pytest.raises(InputError, match="--per-recording"):
        run_verify(archive, speakers, write_trials([("007", "zoë/1")]))


def test_enrolled_audio_is_not_scored_under_any_key_or_normalization(enrollment, ubm, caplog):
    speakers = run_enroll(enrollment, ubm)
    copies = make_archive({"copy": enrollment["007/1"], "scaled": 2 * enrollment["007/2"] - 1})
    assert [row[:2] for row in drop_na_rows(run_verify(copies, speakers))] == [
        (name, key) for key in copies for name in NAMES[1:]
    ]
    assert "'007 copy', '007 scaled'" in caplog.text
    target, nontarget = run_verify(copies, speakers, write_trials([("007", "copy"), ("zoë", "copy")]))
    assert (target[2], nontarget[2] is None) == (None, False)
    assert len(drop_na_rows(run_verify(copies, speakers, keep_enrolled=True))) == 6


def test_segment_of_enrolled_audio_is_identified_by_its_frames(enrollment, tests, ubm):
    speakers = run_enroll(enrollment, ubm)
    for archive, expected in (enrollment, NAMES[1:]), (tests, NAMES):
        rows = run_verify(make_archive({"007/2#1": archive["007/2"][:120]}, f"cut-{archive.name}"), speakers)
        assert [name for name, _, _ in drop_na_rows(rows)] == expected


def test_other_segments_of_an_enrolled_recording_are_not_scored(tests, ubm):
    frames = iter(tests.values())
    speakers = run_enroll(make_archive({"a/call#1": next(frames)}, "segments.h5"), ubm)
    archive = make_archive({key: next(frames) for key in ("a/call#2", "a/new#1")})
    assert [key for _, key, _ in drop_na_rows(run_verify(archive, speakers))] == ["a/new#1"]
    reused_name = make_archive({"a/call#1": next(frames)}, "reused.h5")
    assert len(drop_na_rows(run_verify(reused_name, speakers))) == 1


def test_invalid_input_is_named(enrollment, tests):
    ubm = train_gmm(enrollment, GmmSettings(components=2))
    speakers, per_utterance = run_enroll(enrollment, ubm), run_enroll(enrollment, ubm, "each.h5", per_utterance=True)
    normalized = (Column("a").append_signature_step("normalize", {}), Column("b"))
    run_enroll(enrollment, ubm, "all.h5", adapt="all")
    for message, attempt in {
        "no speech of 'mute'": lambda: run_enroll(make_archive({"mute/1": []}), ubm, "z.h5"),
        "NaN, most of them in a": lambda: run_enroll(make_archive({"a/1": [[1, 2], [np.nan, 1]]}), ubm, "z.h5"),
        "features of the bundled UBM": lambda: run_enroll(enrollment, None, "z.h5"),
        "no model of 'bob'": lambda: run_verify(tests, speakers, write_trials([("bob", "007/1")])),
        "lacks '007/9'": lambda: run_verify(tests, speakers, write_trials([("007", "007/9")])),
        "went through normalize": lambda: run_verify(make_archive({"k": [[1, 2]]}, columns=normalized), speakers),
        "--per-utterance, so --rivals": lambda: run_verify(tests, per_utterance, rivals=0.05),
        "are repeated": lambda: SpeakersFile("speakers.h5", "speakers.h5"),
        "another --ubm, --backend or --adapt": lambda: SpeakersFile("speakers.h5", "all.h5"),
        "is a feature archive": lambda: SpeakersFile("enroll.h5"),
    }.items():
        with pytest.raises(InputError, match=message):
            attempt()


def test_bundled_ubm_compares_recordings_without_training(run, data):
    corpus = data / "librispeech"
    paths = [min((corpus / directory).iterdir()) for directory in ("enroll/121", "test/121", "test/1221")]
    features = BUNDLED_FEATURES.replace(" | ", f" {' '.join(map(str, paths))} | ", 1).replace("| ", "| speechtools ")
    run(f"speechtools {features} -o f.h5")
    run("speechtools enroll f.h5 --per-utterance | speechtools verify f.h5 --speakers - --threshold 0.05 -o scores")
    rows = [line.split("\t") for line in Path("scores").read_text().splitlines()]
    decisions = {key: decision for name, key, _, decision in rows if name == paths[0].stem}
    assert [decisions[path.stem] for path in paths[1:]] == ["accept", "reject"]
    assert len(read_scores("scores").trials) == len(rows)
