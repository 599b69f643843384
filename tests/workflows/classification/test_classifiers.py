import numpy as np
import pytest

from speechtools.errors import InputError
from speechtools.features import Column, Header, Shard, Stream, Utterance
from speechtools.io.hdf5.archive_reader import open_archive
from speechtools.io.hdf5.archive_writer import write_archive
from speechtools.settings.classification import HmmSettings, HoldoutSettings, LdaSettings, RankSettings
from speechtools.workflows.classification import batches, hmm
from speechtools.workflows.classification.fratio import rank_columns
from speechtools.workflows.classification.holdout import run_holdout
from speechtools.workflows.classification.inference import classify_utterances, compute_accuracy_report
from speechtools.workflows.classification.lda import train_lda

LABELS = {f"{speaker}/{token}": "abc"[token % 3] for speaker in range(8) for token in range(9)}
SPEAKERS = {key: key[0] for key in LABELS}


@pytest.fixture
def write_tokens(tmp_path):
    def write_tokens(tokens, name="tokens.h5", **header_fields):
        column_count = next(iter(tokens.values())).shape[1]
        utterances = (Utterance(key, key, frames, np.arange(len(frames))) for key, frames in tokens.items())
        header = Header(tuple(Column(f"x{i}") for i in range(column_count)), **header_fields)
        write_archive(Stream(header, utterances), tmp_path / name)
        return open_archive(tmp_path / name)

    return write_tokens


@pytest.fixture
def tokens():
    """Only x2 separates the labels."""
    random = np.random.default_rng(0)
    return {
        key: random.normal([0, 0, 3 * "abc".index(label), 0], 1, (random.integers(5, 20), 4))
        for key, label in LABELS.items()
    }


def test_results_are_independent_of_batch_size_and_jobs(write_tokens, tokens, monkeypatch):
    archive, settings = write_tokens(tokens), HmmSettings(components=2, iterations=3)
    model, ranking = hmm.train_hmm(archive, LABELS, settings), rank_columns(archive, LABELS, RankSettings())
    scores = classify_utterances(archive, model).log_likelihoods
    monkeypatch.setattr(batches, "BATCH_VALUES", 2000)
    monkeypatch.setattr(hmm, "MAX_CACHED_VALUES", 0)
    one, two = (hmm.train_hmm(archive, LABELS, settings, jobs=jobs) for jobs in (1, 2))
    assert one.compute_digest() == two.compute_digest()
    np.testing.assert_allclose(one["means"], model["means"], atol=1e-3)
    np.testing.assert_array_equal(classify_utterances(archive, model, jobs=2).log_likelihoods, scores)
    assert rank_columns(archive, LABELS, RankSettings()) == [pytest.approx(row) for row in ranking]
    assert ranking[0]["column"] == "x2"


@pytest.mark.parametrize("speakers", [None, SPEAKERS])
def test_shards_that_split_a_speaker_are_bit_identical(write_tokens, tokens, speakers):
    archive = write_tokens(tokens)
    model = train_lda(archive, LABELS, LdaSettings(), speakers=speakers)
    parts = [
        classify_utterances(archive, model, speakers=speakers, shard=Shard(i, 5)).log_likelihoods for i in range(1, 6)
    ]
    np.testing.assert_array_equal(
        np.concatenate(parts), classify_utterances(archive, model, speakers=speakers).log_likelihoods
    )


def test_tokens_with_nan_or_no_frames(write_tokens, tokens, caplog):
    tokens["0/0"], tokens["0/1"][:, 0], tokens["0/2"][::2, 1] = tokens["0/0"][:0], np.nan, np.nan
    archive = write_tokens(tokens)
    result = classify_utterances(archive, hmm.train_hmm(archive, LABELS, HmmSettings()))
    assert [result.get_predicted_labels()[f"0/{i}"] for i in range(3)] == [None, None, "c"]
    assert (
        compute_accuracy_report(result, LABELS)["correct"],
        compute_accuracy_report(result, LABELS)["unlabelled"],
    ) == (70, 2)
    best = classify_utterances(
        archive, train_lda(archive, LABELS, LdaSettings(), speakers=SPEAKERS), speakers=SPEAKERS
    ).get_predicted_labels()
    assert best == LABELS | {"0/0": None}
    assert "'0/0', whose label is NA" in caplog.text


def test_untrainable_labels_are_named_in_errors(write_tokens, tokens):
    archive = write_tokens(tokens | {"0/0": tokens["0/0"][:0]})
    with pytest.raises(InputError, match="'rare' has no frame"):
        hmm.train_hmm(archive, LABELS | {"0/0": "rare"}, HmmSettings())
    with pytest.raises(InputError, match="only the label 'a'"):
        hmm.train_hmm(archive, dict.fromkeys(LABELS, "a"), HmmSettings())
    with pytest.raises(InputError, match="fewer than two groups"):
        run_holdout(archive, SPEAKERS, HoldoutSettings(), groups=SPEAKERS)


def test_holdout_ranks_inside_each_split_so_noise_stays_at_chance(write_tokens):
    """Among 300 columns of noise, some would fit the test tokens too if those took part in the ranking."""
    random = np.random.default_rng(0)
    archive = write_tokens({key: random.normal(size=(1, 300)) for key in LABELS})
    (row,) = run_holdout(archive, LABELS, HoldoutSettings(rounds=20, fewest=10, most=10, states=1), jobs=1)
    assert row["low"] < 100 / 3 < row["high"] and row["accuracy"] < 45


def test_groups_prevent_speaker_leakage_into_the_test_set(write_tokens):
    """Speakers lie along a line with alternating labels, so only those seen in training can be classified."""
    random = np.random.default_rng(0)
    archive = write_tokens({key: random.normal(10 * int(key[0]), 1, (10, 1)) for key in LABELS})
    labels = {key: "ab"[int(key[0]) % 2] for key in LABELS}
    settings = HoldoutSettings(rounds=8, fewest=1, states=1, components=4)
    ungrouped, grouped = (run_holdout(archive, labels, settings, groups=groups, jobs=2) for groups in (None, SPEAKERS))
    assert ungrouped[0]["accuracy"] > 95 and grouped[0]["accuracy"] < 50
    assert grouped == run_holdout(archive, labels, settings, groups=SPEAKERS, jobs=1)


def test_speaker_tiers_are_the_default_speakers_unless_they_are_the_labels(write_tokens, tokens):
    keys = {key: f"interview_{key[0]}_{key[2]:0>7}" for key in tokens}
    labels, speakers = ({keys[key]: value for key, value in values.items()} for values in (LABELS, SPEAKERS))
    frames = {keys[key]: values + int(key[0]) for key, values in tokens.items()}
    plain = write_tokens(frames)
    tiered = write_tokens(frames, "tiered.h5", tier_speakers={f"interview_{name}": name for name in SPEAKERS.values()})
    settings = HoldoutSettings(rounds=2, fewest=4, iterations=1)
    for targets, expected_speakers in (labels, speakers), (speakers, None):
        model = train_lda(tiered, targets, LdaSettings())
        np.testing.assert_array_equal(
            model["between"], train_lda(plain, targets, LdaSettings(), speakers=speakers)["between"]
        )
        np.testing.assert_array_equal(
            classify_utterances(tiered, model).log_likelihoods,
            classify_utterances(plain, model, speakers=expected_speakers).log_likelihoods,
        )
        expected = run_holdout(plain, targets, settings, groups=expected_speakers, jobs=1)
        assert run_holdout(tiered, targets, settings, jobs=1) == expected
