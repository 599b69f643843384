"""verify: the score of each trial. Tests are read once, in batches, and large models as they are needed."""

import math
from collections.abc import Iterable, Iterator
from functools import lru_cache
from typing import NamedTuple

import numpy as np

from speechtools.arrays import Integers
from speechtools.errors import InputError, SettingError, format_truncated_list
from speechtools.evaluation.rivals import subtract_rival_scores
from speechtools.features import Shard, Utterance
from speechtools.io.filesystem.atomic_file import PathOrStdio
from speechtools.io.hdf5.archive_reader import Archive
from speechtools.io.hdf5.speakers_file import SpeakersFile
from speechtools.io.tables.parser import CategoricalColumn
from speechtools.io.tables.trials import ScoredTrials, TrialList
from speechtools.keys import resolve_key
from speechtools.models.speaker.backend import Backend, ModelLookup, group_rows
from speechtools.selection import warn_if_detectors_differ
from speechtools.settings.verification import EnrollSettings, VerifySettings
from speechtools.workflows.parallel import parallel_map
from speechtools.workflows.progress import logger, track_progress
from speechtools.workflows.verification.backends import EMBEDDING_BACKENDS, BackendInputReader, load_backend
from speechtools.workflows.verification.overlap import EnrollmentIndex
from speechtools.workflows.verification.trial_selection import (
    Tests,
    build_all_trials,
    group_keys_into_tests,
    read_job_trials,
)

BATCH_ROWS = 1 << 14
MODEL_CACHE_BYTES = 1 << 26


class _Batch(NamedTuple):
    """Consecutive tests, the `rows` of the trials that use them, and each of those trials' index into `names`."""

    names: list[str]
    rows: Integers
    test_indices: Integers


def score_trials(
    archive: Archive,
    speakers: SpeakersFile,
    settings: VerifySettings,
    *,
    trials_source: PathOrStdio | None = None,
    shard: Shard | None = None,
    jobs: int | None = None,
) -> ScoredTrials:
    """Score the listed trials in order, or else every pair. The concatenated shards equal one job's output.

    A trial whose test was part of the model's enrollment is not scored: it is NaN.
    """
    reader = BackendInputReader(archive, speakers.backend)
    warn_if_detectors_differ(archive.header.selection, archive.name, speakers.backend.header.selection, speakers.name)
    _check_speakers(speakers, settings, has_trials=trials_source is not None)
    backend, get_model = _load_models(speakers, settings)
    tests = group_keys_into_tests(archive, per_recording=settings.per_recording)
    if trials_source is None:
        trials = build_all_trials(archive, tests, speakers, shard)
    else:
        trials = read_job_trials(trials_source, archive, tests, speakers, shard, sort=bool(settings.rank))
    enrollment_index = EnrollmentIndex([] if settings.keep_enrolled else speakers.provenances)
    model_indices, model_count = _find_indices(trials.enrolled, speakers.names), len(speakers.names)
    scores, is_enrolled = np.empty(len(trials), np.float32), np.zeros(len(trials), bool)

    def score_batch(item: tuple[_Batch, list[list[Utterance]]]) -> list[str]:
        """Fill the batch's rows of `scores` and `is_enrolled`, and return its tests that have no speech."""
        (names, rows, test_indices), utterances = item
        inputs = [np.concatenate([utterance.frames for utterance in test]) for test in utterances]
        # A pair of a model and a test is identified by its index in the flattened [models, tests] table.
        overlaps = [m * len(names) + t for t, test in enumerate(utterances) for m in enrollment_index.find_models(test)]
        if overlaps:
            is_enrolled[rows] = np.isin(model_indices[rows] * np.int64(len(names)) + test_indices, overlaps)
        if settings.rivals is None:
            scores[rows] = backend.score(inputs, get_model, model_indices[rows], test_indices)
        else:
            table = backend.score(inputs, get_model, *np.indices((model_count, len(names))).reshape(2, -1))
            table[overlaps] = np.nan
            table = subtract_rival_scores(table.reshape(model_count, -1), settings.rivals)
            scores[rows] = table[model_indices[rows], test_indices]
        return [name for name, rows in zip(names, inputs, strict=True) if not len(rows)]

    batches = list(_plan_batches(trials, tests, archive))
    items = ((batch, [list(map(reader.read_utterance, tests[name])) for name in batch.names]) for batch in batches)
    results = track_progress(parallel_map(score_batch, items, jobs), len(batches), "batches")
    silent_tests = [name for names in results for name in names]
    reader.missing_values.check_fraction()
    if silent_tests:
        logger.warning(f"{archive.name} has no speech in {format_truncated_list(silent_tests)}, so the scores are NA.")
    if is_enrolled.any():
        scores[is_enrolled] = np.nan
        logger.warning(
            f"The trials {trials.format_rows(np.flatnonzero(is_enrolled))} test a recording that was part of the "
            "enrollment, so they are NA. --keep-enrolled scores them."
        )
    scored = ScoredTrials(trials, scores)
    return _select_best_speakers(scored, settings.rank) if settings.rank else scored


def _check_speakers(speakers: SpeakersFile, settings: VerifySettings, *, has_trials: bool) -> None:
    if speakers.backend.header.shard and (has_trials or settings.rank or settings.rivals is not None):
        raise InputError(f"{speakers.name} is a shard of the speakers. Merge the shards, or give --speakers for each.")
    if settings.rivals is not None and speakers.is_per_utterance:
        raise SettingError(
            f"{speakers.name} was enrolled with --per-utterance, so --rivals would treat a speaker's other utterances "
            "as impostors. Omit --rivals, or enroll one model per speaker."
        )


def _load_models(speakers: SpeakersFile, settings: VerifySettings) -> tuple[Backend, ModelLookup]:
    # Only --adapt changes the shape of the models.
    for adapt in "means", "all":
        backend = load_backend(speakers.backend, EnrollSettings(adapt=adapt), settings)
        if backend.model_shape == speakers.model_shape:
            if speakers.backend.kind in EMBEDDING_BACKENDS:
                return backend, speakers.read_all_models().__getitem__
            return backend, lru_cache(MODEL_CACHE_BYTES // (4 * math.prod(backend.model_shape)))(speakers.read_model)
    raise InputError(f"{speakers.name} is damaged: its models do not fit its back end. Enroll again.")


def _find_indices(column: CategoricalColumn, names: Iterable[str]) -> Integers:
    """Each row's index in `names`, or -1."""
    indices = {name: index for index, name in enumerate(names)}
    return np.array([indices.get(resolve_key(name, indices), -1) for name in column.values], np.int32)[column.codes]


def _plan_batches(trials: TrialList, tests: Tests, archive: Archive) -> Iterator[_Batch]:
    """Divide the tests that `trials` uses into batches of about `BATCH_ROWS` rows, in the order of the archive."""
    names, test_indices = list(tests), _find_indices(trials.test, tests)
    row_counts = np.array(list(map(archive.count_rows, tests.values())), np.int64)
    is_used = np.bincount(test_indices, minlength=len(names)) > 0
    batch_numbers = (np.cumsum(is_used * row_counts) // BATCH_ROWS).astype(np.int32)
    for number, rows in group_rows(batch_numbers[test_indices]):
        members = np.flatnonzero(is_used & (batch_numbers == number))
        yield _Batch([names[i] for i in members], rows, np.searchsorted(members, test_indices[rows]))


def _select_best_speakers(scored: ScoredTrials, count: int) -> ScoredTrials:
    """Each test's `count` highest scores in descending order. A test with only NaN gets one row, with speaker NA."""
    order = np.lexsort((-scored.scores, scored.trials.test.codes))
    test_codes = scored.trials.test.codes[order]
    ranks = np.arange(len(order)) - np.searchsorted(test_codes, test_codes)
    rows = order[ranks < np.where(np.isnan(scored.scores[order]), 1, count)]
    trials, scores = scored.trials.select_rows(rows), scored.scores[rows]
    codes, names = trials.enrolled
    enrolled = CategoricalColumn(np.where(np.isnan(scores), len(names), codes), [*names, "NA"])
    return ScoredTrials(TrialList(enrolled, trials.test), scores)
