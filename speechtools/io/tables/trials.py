"""Trial lists and score files. A trial pairs an enrolled speaker or utterance with a test utterance.

A score of `NA` means no evidence, and is NaN in memory.
"""

from collections.abc import Container
from dataclasses import dataclass, replace
from typing import NamedTuple, Self

import numpy as np

from speechtools.arrays import Floats, Integers, Mask
from speechtools.errors import InputError
from speechtools.io.filesystem.atomic_file import PathOrStdio
from speechtools.io.tables.cells import is_na
from speechtools.io.tables.parser import CategoricalColumn, Field, Table, read_table
from speechtools.io.tables.report import write_columns
from speechtools.keys import resolve_key

SCORE_DIGITS = 8
TARGET_WORDS = "tgt tar true yes same ss genuine 1.0"
NONTARGET_WORDS = "non-target non_target non imp impostor imposter false no different ds 0.0"

ENROLLED_FIELD = Field("speaker spk model enroll enrol enrollment enrolment claim known suspect utt1 file1 path1 e")
TEST_FIELD = Field("key test utt utterance segment seg file questioned utt2 file2 path2 t")
SIDE_FIELD = Field("side", choices={"a": 0, "b": 1})
SCORE_FIELD = Field("score llr loglr", number=True)
DECISION_FIELD = Field("decision", choices={"accept": 1, "reject": 0})
LABEL_FIELD = Field(
    "label target targettype type truth class same samespeaker answer",
    choices={"target": 1, "nontarget": 0, "1": 1, "0": 0}
    | dict.fromkeys(TARGET_WORDS.split(), 1)
    | dict.fromkeys(NONTARGET_WORDS.split(), 0),
)


@dataclass(frozen=True)
class TrialList:
    """`labels` is true for target trials, or None if unknown. An anonymous list has no names on either side."""

    enrolled: CategoricalColumn
    test: CategoricalColumn
    labels: Mask | None = None
    name: str = "the trials"
    is_anonymous: bool = False

    def __len__(self) -> int:
        return len(self.test.codes)

    def select_rows(self, rows: Mask | Integers) -> Self:
        enrolled, test = (CategoricalColumn(side.codes[rows], side.values) for side in (self.enrolled, self.test))
        return replace(self, enrolled=enrolled, test=test, labels=None if self.labels is None else self.labels[rows])

    def get_labels(self) -> Mask:
        if self.labels is None:
            raise InputError(
                f"{self.name} does not say which trials are targets. Give --trials with a label column, or --utt2spk."
            )
        return self.labels

    def require_names(self) -> None:
        if self.is_anonymous:
            raise InputError(
                f"{self.name} has only scores and labels, but this operation needs to identify each trial. "
                "Give lines of `speaker key score`."
            )

    def format_rows(self, rows: Integers) -> str:
        """The first three of `rows` and a count of the rest, for a message."""
        first = self.select_rows(rows[:3])
        pairs = zip(first.enrolled.tolist(), first.test.tolist(), strict=True)
        text = "some trials" if self.is_anonymous else ", ".join(repr(" ".join(pair)) for pair in pairs)
        return f"{text} and {len(rows) - 3} more" if len(rows) > 3 else text

    def encode_pairs(self, reference: TrialList) -> Integers:
        """An integer for each trial that identifies it in `reference`, or -1 if that lacks one of its names."""
        enrolled, test = map_codes(self.enrolled, reference.enrolled), map_codes(self.test, reference.test)
        pair_ids = enrolled.astype(np.int64) * len(reference.test.values) + test
        pair_ids[(enrolled < 0) | (test < 0)] = -1
        return pair_ids


class ScoredTrials(NamedTuple):
    trials: TrialList
    scores: Floats


def read_trials(
    source: PathOrStdio, enrolled_names: Container[str] | None = None, test_keys: Container[str] | None = None
) -> TrialList:
    """Read `speaker key [side] [label]`, or VoxCeleb's `1|0 a.wav b.wav`.

    `enrolled_names` and `test_keys` are the expected names, which distinguish a first row from a header.
    """
    pair = ENROLLED_FIELD.with_known(enrolled_names), TEST_FIELD.with_known(test_keys)
    layouts = (*pair, LABEL_FIELD), (LABEL_FIELD, *pair), pair, (*pair, SIDE_FIELD, LABEL_FIELD), (*pair, SIDE_FIELD)
    return _build_trial_list(read_table(source, *layouts), "`speaker key target` or `speaker key nontarget`")


def read_scores(source: PathOrStdio) -> ScoredTrials:
    """Read `speaker key score [label|decision]`, or the layout of NIST, SpeechBrain, VoxSRC or Kaldi's compute-eer."""
    pair = ENROLLED_FIELD, TEST_FIELD
    table = read_table(
        source,
        (*pair, SCORE_FIELD),
        (*pair, SIDE_FIELD, SCORE_FIELD),
        (*pair, SIDE_FIELD, SCORE_FIELD, LABEL_FIELD),
        (*pair, SCORE_FIELD, LABEL_FIELD),
        (*pair, SCORE_FIELD, DECISION_FIELD),
        (*pair, LABEL_FIELD, SCORE_FIELD),
        (SCORE_FIELD, *pair),
        (SCORE_FIELD, LABEL_FIELD),
    )
    return ScoredTrials(_build_trial_list(table, "`speaker key score`"), _get_scores(table))


def read_score_list(source: PathOrStdio) -> Floats:
    """Read one score per line."""
    table = read_table(source, [Field("score llr target nontarget scores targets nontargets", number=True)])
    if not len(table.lines):
        raise InputError(f"{table.name} has no scores. Give one per line.")
    return _get_scores(table)


def write_scores(scored: ScoredTrials, target: PathOrStdio, *, threshold: float | None = None) -> None:
    """Write `speaker key score`, then a decision if there is a `threshold`, or else any labels."""
    trials, scores = scored
    columns: list[CategoricalColumn | Floats] = (
        [scores] if trials.is_anonymous else [trials.enrolled, trials.test, scores]
    )
    if threshold is not None:
        # The decision must agree with the printed score, so those that rounding could move are rounded first.
        printed = scores.astype(np.float64)
        rows = np.flatnonzero(np.isclose(printed, threshold, rtol=1e-6, atol=0))
        printed[rows] = [float(f"{score:.{SCORE_DIGITS}g}") for score in printed[rows]]
        columns.append(CategoricalColumn((printed >= threshold).astype(np.int8), ["reject", "accept"]))
    elif trials.labels is not None:
        columns.append(CategoricalColumn(trials.labels.astype(np.int8), ["nontarget", "target"]))
    write_columns(columns, target, digits=SCORE_DIGITS)


def find_trial_rows(trials: TrialList, reference: TrialList) -> Integers:
    """Each trial's row in `reference`, or -1."""
    trials.require_names()
    reference.require_names()
    pair_ids, reference_ids = trials.encode_pairs(reference), reference.encode_pairs(reference)
    if np.array_equal(pair_ids, reference_ids):
        return np.arange(len(pair_ids))
    rows = np.full(len(pair_ids), -1)
    if len(reference_ids):
        # searchsorted is several times faster on sorted queries.
        order, reference_order = np.argsort(pair_ids), np.argsort(reference_ids)
        positions = np.searchsorted(reference_ids[reference_order], pair_ids[order])
        rows[order] = reference_order[np.minimum(positions, len(reference_ids) - 1)]
        rows[reference_ids[rows] != pair_ids] = -1
    return rows


def look_up_scores(trials: TrialList, scored: ScoredTrials) -> Floats:
    """The score of each of `trials`. Scores of other pairs are ignored."""
    if trials is scored.trials:
        return scored.scores
    rows = find_trial_rows(trials, scored.trials)
    if len(missing := np.flatnonzero(rows < 0)):
        raise InputError(
            f"{scored.trials.name} has no score for {trials.format_rows(missing)} of {trials.name}. Score all "
            "trials with verify --trials, and concatenate any shards with cat."
        )
    return scored.scores[rows]


def map_codes(column: CategoricalColumn, reference: CategoricalColumn) -> Integers:
    """Each row's code in `reference`, or -1. Either column may hold file names instead of keys."""
    if column is reference:
        return column.codes
    codes = {resolve_key(value, ()): code for code, value in enumerate(reference.values)}
    codes |= {value: code for code, value in enumerate(reference.values)}
    return np.array([codes.get(resolve_key(value, codes), -1) for value in column.values], np.int32)[column.codes]


def _build_trial_list(table: Table, expected_row: str) -> TrialList:
    if not len(table.lines):
        raise InputError(f"{table.name} has no trials. Give lines of {expected_row}.")
    labels = table.numbers["label"].astype(bool) if "label" in table.numbers else None
    if "key" not in table.text:
        unnamed = CategoricalColumn(np.zeros(len(table.lines), np.int32), [""])
        return TrialList(unnamed, unnamed, labels, table.name, is_anonymous=True)
    test = table.text["key"]
    if "side" in table.numbers:
        # NIST's side b is another utterance than side a of the same segment. Its key is SEGMENT-b.
        pairs, codes = np.unique(2 * test.codes + table.numbers["side"], return_inverse=True)
        test = CategoricalColumn(codes, [test.values[pair // 2] + "-b" * (pair % 2) for pair in pairs.tolist()])
    trials = TrialList(table.text["speaker"], test, labels, table.name)
    pair_ids = trials.encode_pairs(trials)
    if not np.diff(np.sort(pair_ids)).all():
        order = np.argsort(pair_ids, kind="stable")
        duplicates = np.sort(order[1:][np.diff(pair_ids[order]) == 0])
        problem = f"the trials {trials.format_rows(duplicates)} are repeated. List each once."
        raise table.make_error(duplicates[0], problem)
    return trials


def _get_scores(table: Table) -> Floats:
    """`NA` is no evidence. Any other value that is not finite indicates a bug in the scoring program."""
    scores = table.numbers["score"]
    if len(invalid := np.flatnonzero(~np.isfinite(scores) & ~is_na(scores))):
        lines = ", ".join(map(str, table.lines[invalid[1:4]]))
        others = f", as are {len(invalid) - 1} more (lines {lines})" if lines else ""
        problem = f"the score is {scores[invalid[0]]}{others}. Give a finite score, or NA for no evidence."
        raise table.make_error(invalid[0], problem)
    return scores
