"""The speaker on each side of a trial, and the labels, speaker groups and conditions that follow from it."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from speechtools.arrays import Floats, Integers
from speechtools.errors import InputError, format_truncated_list
from speechtools.io.filesystem.atomic_file import PathOrStdio
from speechtools.io.tables.kaldi_lists import KEY_FIELD, read_mapping, read_utt2spk
from speechtools.io.tables.parser import CategoricalColumn, Field
from speechtools.io.tables.trials import ScoredTrials, TrialList, look_up_scores, map_codes, read_trials
from speechtools.keys import resolve_key
from speechtools.workflows.progress import logger

CONDITION_FIELD = Field("condition sex gender handset channel group label")


class SideSpeakers(NamedTuple):
    """The speaker of each distinct name on the two sides of a trial list. `utt2spk` is their source, if any."""

    enrolled: list[str]
    test: list[str]
    utt2spk: PathOrStdio | None

    def encode_trials(self, trials: TrialList) -> Integers:
        """An integer for the speaker on each side, [2, trials]."""
        codes = np.unique([*self.enrolled, *self.test], return_inverse=True)[1]
        return np.array([codes[trials.enrolled.codes], codes[len(self.enrolled) + trials.test.codes]])


class LabeledScores(NamedTuple):
    """Labelled trials of both classes. `scores` is [trials, systems]."""

    trials: TrialList
    scores: Floats
    speakers: SideSpeakers


def label_scores(
    systems: Sequence[ScoredTrials], trials_source: PathOrStdio | None, utt2spk: PathOrStdio | None
) -> LabeledScores:
    """Align `systems` with the trials of `trials_source`, or else of the first system. `utt2spk` can label them."""
    trials = systems[0].trials
    if trials_source is not None:
        trials = read_trials(
            trials_source, *(_collect_name_variants(side.values) for side in (trials.enrolled, trials.test))
        )
    speakers = _map_sides_to_speakers(trials, utt2spk)
    if trials.labels is None and utt2spk is not None:
        labels = np.equal(*speakers.encode_trials(trials))
        # An utterance against itself is not a trial.
        trials = replace(trials, labels=labels).select_rows(
            map_codes(trials.enrolled, trials.test) != trials.test.codes
        )
    labels = trials.get_labels()
    if labels.all() or not labels.any():
        raise InputError(f"{trials.name} has no {'non-' * bool(labels.any())}target trials. Give both classes.")
    return LabeledScores(trials, np.column_stack([look_up_scores(trials, system) for system in systems]), speakers)


def infer_trial_speakers(trials: TrialList, speakers: SideSpeakers) -> Integers:
    """An integer for the speaker on each side, [2, trials], such that the sides of a target trial are equal.

    Without utt2spk, names with the same first directory are one speaker, unless a non-target trial contradicts that.
    """
    from scipy.sparse import coo_array
    from scipy.sparse.csgraph import connected_components

    trials.require_names()
    labels, by_name = trials.get_labels(), SideSpeakers(trials.enrolled.values, trials.test.values, None)
    for candidate in [speakers] if speakers.utt2spk else [speakers, by_name]:
        nodes = candidate.encode_trials(trials)
        graph = coo_array((np.ones(labels.sum(), bool), nodes[:, labels]), shape=(nodes.max() + 1,) * 2)
        components: Integers = connected_components(graph, directed=False)[1][nodes]
        if not len(conflicts := np.flatnonzero(np.equal(*components) & ~labels)):
            return components
    raise InputError(
        f"{trials.name} labels {trials.format_rows(conflicts)} as non-target, but its target trials"
        f"{f' and {speakers.utt2spk}' if speakers.utt2spk else ''} make both sides one speaker. Correct the labels."
    )


def read_trial_conditions(trials: TrialList, speakers: SideSpeakers, source: PathOrStdio) -> CategoricalColumn:
    """Each trial's condition, from a table of speakers or keys. Sides that differ give a condition such as `f-m`.

    The table must cover both sides, unless it lists the names of one side and none of the other.
    """
    trials.require_names()
    columns, side_speakers = (trials.enrolled, trials.test), (speakers.enrolled, speakers.test)
    names = [*trials.enrolled.values, *trials.test.values]
    known = _collect_name_variants([*names, *speakers.enrolled, *speakers.test])
    table = read_mapping(source, Field(f"{KEY_FIELD.names} speaker spk talker", known=known), CONDITION_FIELD)
    # `M` and `m` are one condition, with the most frequent spelling.
    spellings = {value.casefold(): value for value, _ in reversed(Counter(table.values()).most_common())}
    table = {resolve_key(name, known): spellings[value.casefold()] for name, value in table.items()}
    listed = [[table.get(resolve_key(name, table), "") for name in column.values] for column in columns]
    sides = [
        [condition or table.get(speaker, "") for condition, speaker in zip(*side, strict=True)]
        for side in zip(listed, side_speakers, strict=True)
    ]
    if all(listed[0]) and not any(sides[1]) and speakers.enrolled == trials.enrolled.values:
        sides[1] = _infer_test_conditions(trials, sides[0]) or sides[1]
    covered = [index for index, conditions in enumerate(sides) if any(conditions)]
    if len(covered) == 1 and all(listed[covered[0]]):
        if covered == [0]:
            logger.warning(
                f"{source} has no condition for the test keys, so trials are grouped by the enrolled side alone. "
                "Give --utt2spk to use both sides."
            )
    elif missing := [name for name, condition in zip(names, sides[0] + sides[1], strict=True) if not condition]:
        raise InputError(
            f"{source} has no condition for {format_truncated_list(missing)} of {trials.name}. List each speaker or "
            "each key, and map the keys of both sides to speakers with --utt2spk."
        )
    values = sorted({condition for index in covered for condition in sides[index]})
    first, last = (np.searchsorted(values, sides[index])[columns[index].codes] for index in (covered[0], covered[-1]))
    pairs, codes = np.unique(first * len(values) + last, return_inverse=True)
    return CategoricalColumn(codes, ["-".join(dict.fromkeys(values[i] for i in divmod(p, len(values)))) for p in pairs])


def _map_sides_to_speakers(trials: TrialList, utt2spk: PathOrStdio | None) -> SideSpeakers:
    """A key's speaker is its row of `utt2spk`, or else its first directory. An enrolled name may be a speaker."""
    enrolled, test = trials.enrolled.values, trials.test.values
    if utt2spk is None:
        return SideSpeakers(
            [name.partition("/")[0] for name in enrolled], [key.partition("/")[0] for key in test], None
        )
    trials.require_names()
    table = read_utt2spk(utt2spk, _collect_name_variants([*enrolled, *test]))
    table = {resolve_key(key, ()): speaker for key, speaker in table.items()} | table
    speaker_names = set(table.values())
    missing = [key for key in test if resolve_key(key, table) not in table]
    if not speaker_names.issuperset(enrolled):
        enrolled = [table.get(resolve_key(name, table), name) for name in enrolled]
    if trials.labels is None:
        missing += [name for name in enrolled if name not in speaker_names]
    if missing:
        raise InputError(f"{utt2spk} has no speaker for {format_truncated_list(missing)} of {trials.name}. Add them.")
    return SideSpeakers(enrolled, [table[resolve_key(key, table)] for key in test], utt2spk)


def _infer_test_conditions(trials: TrialList, enrolled_conditions: Sequence[str]) -> list[str] | None:
    """Each test key's condition from its target trials, or None unless these give exactly one to every key."""
    targets = trials.select_rows(trials.get_labels())
    conditions = dict(zip(trials.enrolled.values, enrolled_conditions, strict=True))
    pairs = set(zip(targets.test.tolist(), map(conditions.__getitem__, targets.enrolled.tolist()), strict=True))
    by_key = dict(pairs)
    return [by_key[key] for key in trials.test.values] if len(pairs) == len(by_key) == len(trials.test.values) else None


def _collect_name_variants(names: Sequence[str]) -> set[str]:
    """`names`, and those that are audio file names also without their extension."""
    return {*names, *(resolve_key(name, ()) for name in names)}
