"""The trials that one verify job scores, and the utterances that make up each test."""

from collections.abc import Container, Mapping

import numpy as np

from speechtools.arrays import find_run_edges
from speechtools.errors import InputError, format_truncated_list
from speechtools.features import Shard
from speechtools.io.filesystem.atomic_file import PathOrStdio
from speechtools.io.hdf5.archive_reader import Archive
from speechtools.io.hdf5.speakers_file import SpeakersFile
from speechtools.io.tables.parser import CategoricalColumn
from speechtools.io.tables.trials import TrialList, read_trials
from speechtools.keys import resolve_key
from speechtools.shards import select_shard

type Tests = Mapping[str, list[str]]
"""The name of each test, and the keys of the utterances that it pools, in the order of the archive."""


def group_keys_into_tests(archive: Archive, *, per_recording: bool) -> Tests:
    if not per_recording:
        return {key: [key] for key in archive}
    if archive.header.shard:
        raise InputError(f"{archive.name} is a shard and may hold part of a recording. Give all shards, and --shard.")
    return archive.group_keys_by_recording()


def build_all_trials(archive: Archive, tests: Tests, speakers: SpeakersFile, shard: Shard | None) -> TrialList:
    """Every speaker against every test of `shard`."""
    names = list(tests)
    if shard:
        names = names[_select_range(archive, list(map(archive.count_rows, tests.values())), shard)]
    test_codes, speaker_codes = np.indices((len(names), len(speakers.names)), np.int32).reshape(2, -1)
    return TrialList(CategoricalColumn(speaker_codes, speakers.names), CategoricalColumn(test_codes, names))


def read_job_trials(
    source: PathOrStdio, archive: Archive, tests: Tests, speakers: SpeakersFile, shard: Shard | None, *, sort: bool
) -> TrialList:
    """The listed trials without labels, by test if `sort`. A shard is a range of them that splits no test's run."""
    listed = read_trials(source, speakers, tests)
    trials = TrialList(listed.enrolled, listed.test, name=listed.name)
    if missing := _find_missing_names(trials.enrolled, speakers):
        option = " with --per-utterance" if resolve_key(missing[0], archive) in archive else ""
        raise InputError(
            f"{speakers.name} has no model of {format_truncated_list(missing)} of {trials.name}; it has "
            f"{format_truncated_list(speakers.names, 1)}. Enroll them{option}, under those names."
        )
    if missing := _find_missing_names(trials.test, tests):
        recordings = set(archive.get_recordings().values())
        if resolve_key(missing[0], recordings) in recordings:
            raise InputError(
                f"{trials.name} names the recording {missing[0]!r}, but {archive.name} holds its segments. Give "
                "--per-recording to score them as one test."
            )
        if not archive.header.shard:
            remedy = "Omit --per-recording" if missing[0] in archive else "Extract them too"
            raise InputError(f"{archive.name} lacks {format_truncated_list(missing)} of {trials.name}. {remedy}.")
        is_present = np.array([resolve_key(key, tests) in tests for key in trials.test.values])
        trials = trials.select_rows(is_present[trials.test.codes])
    if sort:
        trials = trials.select_rows(np.argsort(trials.test.codes, kind="stable"))
    if shard:
        edges = find_run_edges(trials.test.codes)
        runs = _select_range(archive, np.diff(edges).tolist(), shard)
        trials = trials.select_rows(np.arange(edges[runs.start], edges[runs.stop]))
    return trials


def _select_range(archive: Archive, sizes: list[int], shard: Shard) -> slice:
    archive.require_unsharded()
    return select_shard([], sizes, shard)[0]


def _find_missing_names(column: CategoricalColumn, known: Container[str]) -> list[str]:
    return [name for name in column.values if resolve_key(name, known) not in known]
