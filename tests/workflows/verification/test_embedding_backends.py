from pathlib import Path

import numpy as np
import pytest
from sklearn.metrics.pairwise import cosine_similarity

from speechtools.errors import InputError
from speechtools.evaluation.detection import DetCurve
from speechtools.features import Column, Header, Shard, Stream, Utterance
from speechtools.io.hdf5.archive_reader import open_archive
from speechtools.io.hdf5.archive_writer import write_archive
from speechtools.io.hdf5.model_file import read_model, write_model
from speechtools.io.hdf5.speakers_file import SpeakersFile, write_speakers
from speechtools.models.speaker.plda import Plda
from speechtools.settings.verification import BackendSettings, EnrollSettings, VerifySettings
from speechtools.workflows.scores.durations import read_trial_durations
from speechtools.workflows.verification.backend_training import train_backend
from speechtools.workflows.verification.enrollment import enroll_speakers
from speechtools.workflows.verification.scoring import score_trials

DIMENSION = 64


@pytest.fixture(autouse=True)
def change_to_tmp_path(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def make_archive(path, embeddings, durations=None, network="a"):
    """A key `RECORDING#N` is a segment of that recording."""
    signature = (("extract-embeddings", {"model": network}),)
    columns = [Column(f"e{i + 1}", "", signature) for i in range(len(next(iter(embeddings.values()))))]
    if durations:
        columns.append(Column("speech_duration", "s"))
        embeddings = {key: [*vector, durations[key]] for key, vector in embeddings.items()}
    rows = sorted(embeddings.items())
    utterances = (Utterance(key, key.partition("#")[0], np.float32([row]), np.zeros(1, int)) for key, row in rows)
    write_archive(Stream(Header(tuple(columns)), utterances), path)
    return open_archive(path)


def sample_embeddings(seed, speaker_count=15):
    """Synthetic speakers with an interview and three calls. Calls have a large common offset, and each its own."""
    generator, channel = np.random.default_rng(seed), np.random.default_rng(99).normal(0, 1.5, (2, DIMENSION))
    return {
        f"s{speaker:02}/{name}": voice + channel[int(name != "interview")] + generator.normal(0, 1, DIMENSION)
        for speaker, voice in enumerate(generator.normal(0, 1, (speaker_count, DIMENSION)))
        for name in ("call1", "call2", "call3", "interview")
    }


def run_enroll(archive, backend=None, path="speakers.h5", shard=None):
    write_speakers(enroll_speakers(archive, backend, EnrollSettings(), shard=shard), path)
    return SpeakersFile(path)


def run_verify(archive, speakers, shard=None, **settings):
    return score_trials(archive, speakers, VerifySettings(**settings), shard=shard)


def test_cosine_scores_pool_by_duration_and_are_na_without_speech():
    a, b, c, d = np.random.default_rng(0).normal(size=(4, DIMENSION))
    silent = np.full(DIMENSION, np.nan)
    enrollment = make_archive("e.h5", {"s/1": a, "s/2": 9 * b, "s/3": silent}, {"s/1": 1, "s/2": 8, "s/3": 0})
    embeddings = {"call#1": c, "call#2": d, "call#3": silent, "copy": a, "zero": 0 * a}
    tests = make_archive("t.h5", embeddings, dict(zip(embeddings, [2, 1, 0, 1, 1], strict=True)))
    a, b, c, d = (vector / np.linalg.norm(vector) for vector in (a, b, c, d))
    speakers, expected = run_enroll(enrollment), cosine_similarity([a + 3 * b], [c, d, 2 * c + d])[0]
    trials, scores = run_verify(tests, speakers)
    assert trials.test.tolist() == ["call#1", "call#2", "call#3", "copy", "zero"]
    np.testing.assert_allclose(scores, [*expected[:2], np.nan, np.nan, np.nan], atol=1e-6)
    trials, scores = run_verify(tests, speakers, per_recording=True)
    np.testing.assert_allclose(scores, [expected[2], np.nan, np.nan], atol=1e-6)
    assert read_trial_durations(trials, "speakers.h5", "t.h5").tolist() == [[9, 3], [9, 1], [9, 1]]


def test_backend_of_fifteen_speakers_removes_a_condition_offset():
    reference, case = sample_embeddings(0), sample_embeddings(1, 30)
    Path("conditions").write_text("".join(f"{key} {key[4:8]}\n" for key in reference))
    write_model(train_backend(make_archive("r.h5", reference), BackendSettings(), conditions="conditions"), "b.h5")
    interviews, calls = ({k: v for k, v in case.items() if word in k} for word in ("interview", "call"))
    enrollment, tests, backend = make_archive("e.h5", interviews), make_archive("t.h5", calls), read_model("b.h5")
    labels = np.repeat(np.eye(30, dtype=bool), 3, axis=0).ravel()
    cosine_scores = run_verify(tests, run_enroll(enrollment, path="cosine.h5")).scores
    scores = run_verify(tests, run_enroll(enrollment, backend)).scores
    cosine_eer, plda_eer = (DetCurve.from_scores(s, labels).compute_eer() for s in (cosine_scores, scores))
    assert plda_eer < 0.7 * cosine_eer

    plda = Plda(**backend.arrays)
    models = plda.project_models(plda.center_embeddings(np.array(list(interviews.values()))), np.ones(30))
    expected = plda.project_tests(plda.center_embeddings(np.array(list(calls.values())))) @ models.T
    np.testing.assert_allclose(scores, expected.ravel(), atol=1e-3)
    for index in 1, 2:
        run_enroll(enrollment, backend, f"{index}.h5", Shard(index, 2))
    shards = [run_verify(tests, SpeakersFile("2.h5", "1.h5"), Shard(index, 3)).scores for index in (1, 2, 3)]
    np.testing.assert_array_equal(np.concatenate(shards), scores)


def test_invalid_embeddings_are_named():
    embeddings = sample_embeddings(0, 3)
    archive = make_archive("e.h5", embeddings)
    speakers, single = run_enroll(archive), make_archive("1.h5", {"a/1": [1, 2], "b/1": [2, 1]})
    Path("conditions").write_text("".join(f"{key} {key[:3]}\n" for key in embeddings))
    for message, attempt in {
        "--model b": lambda: run_verify(make_archive("b.h5", embeddings, network="b"), speakers),
        "2 dimensions": lambda: run_verify(single, speakers),
        "--top is for a GMM": lambda: run_verify(archive, speakers, top=3),
        "no speech of 'a'": lambda: run_enroll(make_archive("nan.h5", {"a/1": [np.nan] * 2}), path="z.h5"),
        "0 speakers with two or more": lambda: train_backend(single, BackendSettings()),
        "has one speaker": lambda: train_backend(archive, BackendSettings(), conditions="conditions"),
        "no valid duration": lambda: read_trial_durations(run_verify(archive, speakers).trials, None, "e.h5"),
    }.items():
        with pytest.raises(InputError, match=message):
            attempt()
