"""Training one HMM for each label of an archive, and scoring utterances with them."""

from collections.abc import Iterator, Mapping
from functools import partial, reduce
from operator import add

import numpy as np

from speechtools.arrays import Floats, Integers
from speechtools.errors import InputError
from speechtools.io.hdf5.archive_reader import Archive
from speechtools.io.hdf5.model_file import ModelFile
from speechtools.models.classifiers import hmm
from speechtools.models.classifiers.hmm import HmmSet, SequenceBatch
from speechtools.models.mixture import em
from speechtools.settings.classification import HmmSettings
from speechtools.workflows.classification.batches import encode_labels, plan_batches, read_sequences, sort_by_label
from speechtools.workflows.parallel import limit_blas_threads, parallel_map
from speechtools.workflows.progress import logger, track_progress
from speechtools.workflows.training.frames import compute_frame_statistics
from speechtools.workflows.training.gmm import check_model_size, gmm_to_arrays, load_gmm

INITIALIZATION_FRAMES_PER_GAUSSIAN = 1000
# A corpus of up to this many values is read once, and cached across iterations.
MAX_CACHED_VALUES = 1 << 24


def load_hmms(model: ModelFile) -> HmmSet:
    return HmmSet(model["starts"], model["transitions"], model["ends"], load_gmm(model))


def train_hmm(
    archive: Archive, labels: Mapping[str, str], settings: HmmSettings, *, jobs: int | None = None
) -> ModelFile:
    """`labels` maps each key to its label."""
    (names, codes), keys, column_count = encode_labels(archive, labels), list(archive), len(archive.columns)
    check_model_size(
        len(names) * settings.states * settings.components, column_count ** (2 if settings.covariance == "full" else 1)
    )
    with limit_blas_threads():
        frame_statistics = compute_frame_statistics(archive, len(names), "labels")
        floor = em.compute_variance_floor(frame_statistics.mean, frame_statistics.variance, settings.floor)
        hmms = hmm.initialize_hmms(_sample_each_label(archive, names, codes, settings), floor, settings)
    values_per_frame = hmms.gmm.coefficients.shape[1] + settings.states * (
        settings.components + hmms.chains.sources.shape[1] + 2
    )

    def read_batches() -> Iterator[SequenceBatch]:
        parts = (
            sort_by_label(read_sequences(archive, keys[part], codes[part]))
            for part in plan_batches(archive, values_per_frame)
        )
        return (part for part in parts if len(part.frames))

    cached_batches = list(read_batches()) if frame_statistics.count * column_count <= MAX_CACHED_VALUES else None
    iteration_progress = iter(track_progress(range(settings.iterations), settings.iterations, "iterations"))

    def run_e_step(hmms: HmmSet) -> hmm.HmmStatistics:
        next(iteration_progress)
        job_count = 1 if cached_batches and len(cached_batches) == 1 else jobs
        return reduce(
            add, parallel_map(partial(hmm.accumulate_statistics, hmms), cached_batches or read_batches(), job_count)
        )

    with limit_blas_threads():
        hmms, history = hmm.run_baum_welch(hmms, run_e_step, floor, settings)
    if history:
        logger.info(
            f"Trained {len(names)} models on {frame_statistics.count} frames. "
            f"Log-likelihood per frame in the last iteration, {len(history)}: {history[-1]:.4f}."
        )
    header = archive.header.append_history("train-hmm", settings.get_changes(), shard=None, skipped={})
    arrays = {"labels": names, "starts": hmms.starts, "transitions": hmms.transitions, "ends": hmms.ends}
    return ModelFile("hmm", header, arrays | gmm_to_arrays(hmms.gmm))


def score_hmm(archive: Archive, model: ModelFile, columns: list[int], jobs: int | None) -> Floats:
    """Log-likelihoods [utterances, labels]. They are NaN for an utterance that has no complete row."""
    hmms, keys = load_hmms(model), list(archive)
    scores, complete_row_counts = np.full((len(keys), len(hmms.starts)), np.nan), np.zeros(len(keys), np.intp)

    def score_batch(batch: tuple[slice, SequenceBatch]) -> None:
        part, sequences = batch
        complete_row_counts[part] = sequences.lengths
        if (usable := sequences.lengths > 0).any():
            scores[part][usable] = hmms.compute_log_likelihoods(sequences.select_sequences(usable))

    parts = plan_batches(archive, len(archive.columns) + 2 * hmms.starts.size)
    batches = (
        (part, read_sequences(archive, keys[part], np.zeros_like(complete_row_counts[part]), columns)) for part in parts
    )
    for _ in track_progress(parallel_map(score_batch, batches, jobs), len(parts), "batches"):
        pass
    if (rows := sum(archive.get_lengths())) > complete_row_counts.sum():
        logger.info(f"Left out {rows - complete_row_counts.sum()} of the {rows} rows of {archive.name} for NaN.")
    return scores


def _sample_each_label(
    archive: Archive, names: list[str], codes: Integers, settings: HmmSettings
) -> Iterator[SequenceBatch]:
    """Evenly spaced utterances of each label, for initialization."""
    keys, lengths = list(archive), np.array(archive.get_lengths())
    sample_size = INITIALIZATION_FRAMES_PER_GAUSSIAN * settings.states * settings.components
    # Labels are read together, since their utterances are interleaved in the archive.
    totals = np.bincount(codes, lengths).astype(int)
    label_utterances = [np.flatnonzero((codes == code) & (lengths > 0)) for code in range(len(names))]
    sampled = np.sort(
        np.concatenate(
            [indices[:: max(1, n // sample_size)] for indices, n in zip(label_utterances, totals, strict=True)]
        )
    )
    pooled_sample = sort_by_label(read_sequences(archive, [keys[i] for i in sampled], codes[sampled]))
    for code, name in enumerate(names):
        sample = pooled_sample.select_sequences(pooled_sample.labels == code)
        if not len(sample.frames):
            sample = sort_by_label(
                read_sequences(archive, [keys[i] for i in label_utterances[code]], codes[label_utterances[code]])
            )
        if not len(sample.frames):
            raise InputError(
                f"The label {name!r} has no frame without NaN in {archive.name}. "
                "Exclude its utterances with select --keys, or the columns with select --drop."
            )
        yield sample
