"""The parallel map over a corpus's recordings, with --skip-bad and progress."""

import math
from collections.abc import Callable, Iterator, Sequence
from itertools import chain
from typing import NamedTuple

import numpy as np

from speechtools.arrays import find_runs
from speechtools.errors import InputError, MixedCorpusError, ResourceError, SettingError
from speechtools.io.audio.decoder import AudioDecoder
from speechtools.workflows.corpus.sources import Corpus, Recording
from speechtools.workflows.parallel import get_default_job_count, parallel_map
from speechtools.workflows.progress import logger, show_progress

MAX_BATCH_BYTES = 1 << 22
MIN_BATCHES_PER_JOB = 16
MAX_PRELOADED_VALUES = 1 << 19


class BatchBuilder[Batch](NamedTuple):
    """`add` processes an open recording, and has no effect if it raises. `finish` returns the worker's result."""

    add: Callable[[Recording, AudioDecoder], None]
    finish: Callable[[], Batch]


def divide_jobs(corpus: Corpus, jobs: int | None) -> tuple[int, int]:
    """The job counts across recordings and within each. With fewer recordings than jobs, the jobs share each one."""
    jobs = jobs or get_default_job_count()
    return (jobs, 1) if len(corpus.recordings) >= jobs else (1, jobs)


def is_skippable(error: InputError) -> bool:
    """Whether `error` is caused by a single recording."""
    return not isinstance(error, MixedCorpusError | ResourceError | SettingError)


def map_recordings[Result](
    corpus: Corpus,
    function: Callable[[Recording, AudioDecoder], Result],
    *,
    jobs: int | None,
    skipped: dict[str, str],
    fork: bool,
) -> Iterator[Result]:
    """Yield `function` of each open recording that is not skipped, in order. See `map_recording_batches`."""

    def start_batch() -> BatchBuilder[list[Result]]:
        results: list[Result] = []
        return BatchBuilder(lambda recording, audio: results.append(function(recording, audio)), lambda: results)

    return chain.from_iterable(map_recording_batches(corpus, start_batch, jobs=jobs, skipped=skipped, fork=fork))


def map_recording_batches[Batch](
    corpus: Corpus,
    start_batch: Callable[[], BatchBuilder[Batch]],
    *,
    jobs: int | None,
    skipped: dict[str, str],
    fork: bool,
) -> Iterator[Batch]:
    """Yield a batch for each run of consecutive recordings. `jobs` and `fork` are those of `parallel_map`.

    Under --skip-bad, a recording that raises `InputError` is left out, and `skipped` gets the message for its keys.
    """

    def process_batch(recordings: Sequence[Recording]) -> tuple[Batch, dict[int, str]]:
        builder, errors = start_batch(), {}
        for index, (recording, audio) in enumerate(_open_ahead(recordings)):
            try:
                if isinstance(audio, InputError):
                    raise audio
                with audio:
                    builder.add(recording, audio)
            except InputError as error:
                if not (corpus.skip_bad and is_skippable(error)):
                    raise
                errors[index] = str(error)
        return builder.finish(), errors

    jobs, failure_count = jobs or get_default_job_count(), 0
    batches = _plan_batches(corpus, jobs)
    outcomes = parallel_map(lambda indices: process_batch(corpus.recordings[indices]), batches, jobs, fork=fork)
    with show_progress(len(corpus.recordings), "recordings") as advance:
        for indices, (batch, errors) in zip(batches, outcomes, strict=True):
            for index, message in errors.items():
                recording = corpus.recordings[indices.start + index]
                logger.warning(f"Skipped {recording.name}: {message}")
                skipped.update({segment.key: message for segment in recording.segments})
            failure_count += len(errors)
            advance(indices.stop - indices.start)
            yield batch
    if failure_count == len(corpus.all_recordings):
        raise InputError(f"All {failure_count} recordings failed (--skip-bad). The warnings above give each cause.")


def _open_ahead(recordings: Sequence[Recording]) -> Iterator[tuple[Recording, AudioDecoder | InputError]]:
    """Yield each recording with its decoder or its error. Short recordings are decoded ahead, many at a time.

    Alternating between system calls and the analysis for each short file would evict both from the CPU's caches.
    """
    ready: list[tuple[Recording, AudioDecoder | InputError]] = []
    value_count = 0.0
    for recording in recordings:
        try:
            audio = recording.open()
            value_count += audio.declared_length * audio.channels or math.inf
            if value_count <= MAX_PRELOADED_VALUES:
                audio.preload()
            ready.append((recording, audio))
        except InputError as error:
            ready.append((recording, error))
        if value_count > MAX_PRELOADED_VALUES:
            yield from ready
            ready, value_count = [], 0
    yield from ready


def _plan_batches(corpus: Corpus, jobs: int) -> list[slice]:
    """Batches are large enough to amortize the transfer to a worker, and small enough to balance the load."""
    sizes = np.array([recording.get_size() or MAX_BATCH_BYTES for recording in corpus.recordings], np.int64)
    batch_bytes = min(MAX_BATCH_BYTES, int(sizes.sum()) // (MIN_BATCHES_PER_JOB * jobs) + 1)
    return find_runs(sizes.cumsum() // batch_bytes)
