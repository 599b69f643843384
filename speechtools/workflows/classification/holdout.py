"""holdout: the accuracy of HMMs on the best few columns, over many random splits of one archive."""

from collections.abc import Mapping
from dataclasses import replace
from functools import partial
from itertools import islice
from typing import Any

import numpy as np

from speechtools.arrays import Floats, Integers, Mask
from speechtools.errors import InputError, SettingError, format_truncated_list
from speechtools.evaluation import fratio
from speechtools.evaluation.holdout import compute_confidence_margin, generate_splits
from speechtools.features import match_columns
from speechtools.io.hdf5.archive_reader import Archive
from speechtools.models.classifiers import hmm
from speechtools.models.classifiers.hmm import SequenceBatch
from speechtools.models.mixture import em
from speechtools.settings.classification import HoldoutSettings
from speechtools.workflows.classification.batches import (
    encode_labels,
    encode_values,
    get_tier_speakers,
    read_sequences,
    sort_by_label,
)
from speechtools.workflows.parallel import parallel_map
from speechtools.workflows.progress import logger, track_progress
from speechtools.workflows.training.frames import MissingValueCounter
from speechtools.workflows.training.gmm import check_model_size


def run_holdout(
    archive: Archive,
    labels: Mapping[str, str],
    settings: HoldoutSettings,
    *,
    groups: Mapping[str, str] | None = None,
    columns: str | None = None,
    jobs: int | None = None,
) -> list[dict[str, Any]]:
    """A row for each number of columns: the mean accuracy in percent, and its difference from that of the last row.

    Both come with a 95% interval. The utterances of one of `groups` are never split. All frames are held in memory.
    """
    column_indices = sorted(match_columns(archive.columns, columns or "*", archive.name))
    names = [archive.columns[i] for i in column_indices]
    column_counts = range(settings.fewest, min(settings.most, len(column_indices)) + 1)
    if not column_counts:
        raise SettingError(
            f"--fewest is {settings.fewest}, but {archive.name} has {len(column_indices)} columns. Lower it."
        )
    corpus, group_indices = _load_corpus(archive, labels, groups or _get_tier_groups(archive, labels), column_indices)
    gaussian_count = (int(corpus.labels.max()) + 1) * settings.states * settings.components
    check_model_size(gaussian_count, column_counts[-1] ** (2 if settings.covariance == "full" else 1))
    test_masks = islice(
        generate_splits(corpus.labels, group_indices, settings.held_out, settings.seed), settings.rounds
    )
    rounds = parallel_map(partial(_run_round, corpus, column_counts, settings), test_masks, jobs, fork=True)
    accuracies, orders = map(np.array, zip(*track_progress(rounds, settings.rounds, "rounds"), strict=True))
    differences = accuracies - accuracies[:, -1:]
    means, margins = accuracies.mean(axis=0), compute_confidence_margin(accuracies, settings.held_out)
    mean_differences, difference_margins = (
        differences.mean(axis=0),
        compute_confidence_margin(differences, settings.held_out),
    )
    statistics = {
        "accuracy": means,
        "low": np.maximum(means - margins, 0),
        "high": np.minimum(means + margins, 100),
        "difference": mean_differences,
        "difference_low": mean_differences - difference_margins,
        "difference_high": mean_differences + difference_margins,
    }
    mean_ranking = np.argsort(np.argsort(orders, axis=1).mean(axis=0), kind="stable")
    return [
        {
            "columns": column_count,
            **{name: round(float(f[row]), 2) for name, f in statistics.items()},
            "adds": names[mean_ranking[column_count - 1]],
        }
        for row, column_count in enumerate(column_counts)
    ]


def _get_tier_groups(archive: Archive, labels: Mapping[str, str]) -> dict[str, str] | None:
    """The speakers of the TextGrid tiers, unless each label has one speaker, as when the labels are the speakers."""
    if not (speakers := get_tier_speakers(archive)):
        return None
    pairs = {(labels.get(key), speaker) for key, speaker in speakers.items()}
    if len(pairs) == len({label for label, _ in pairs}):
        return None
    logger.info("Each speaker of the TextGrid tiers stays on one side of a split.")
    return speakers


def _load_corpus(
    archive: Archive, labels: Mapping[str, str], groups: Mapping[str, str] | None, column_indices: list[int]
) -> tuple[SequenceBatch, Integers]:
    """The non-empty utterances, and the group index of each."""
    (names, codes), keys = encode_labels(archive, labels), list(archive)
    counter = MissingValueCounter([archive.columns[i] for i in column_indices], archive.name)
    corpus = read_sequences(archive, keys, codes, column_indices, counter)
    counter.check_fraction()
    if empty := [keys[i] for i in np.flatnonzero(corpus.lengths == 0)]:
        logger.warning(
            f"{archive.name} has no frame without NaN for {format_truncated_list(empty)}, which are ignored."
        )
    corpus = corpus.select_sequences(usable := corpus.lengths > 0)
    usable_keys = [keys[i] for i in np.flatnonzero(usable)]
    group_indices = encode_values(usable_keys, groups, "group")[1] if groups else np.arange(len(usable_keys))
    if unsplittable := [
        name for code, name in enumerate(names) if len(set(group_indices[corpus.labels == code].tolist())) < 2
    ]:
        raise InputError(
            f"The labels {format_truncated_list(unsplittable)} have fewer than two "
            f"{'groups' if groups else 'utterances'} in "
            f"{archive.name}, too few to split. Exclude them with select --keys."
        )
    return corpus, group_indices


def _run_round(
    corpus: SequenceBatch, column_counts: range, settings: HoldoutSettings, is_test: Mask
) -> tuple[list[float], Integers]:
    """The accuracy at each of `column_counts`, and the column ranking. Only training data is fitted."""
    training, test = sort_by_label(corpus.select_sequences(~is_test)), corpus.select_sequences(is_test)
    samples = [training.select_sequences(training.labels == label) for label, _ in training.iterate_label_runs()]
    shape = len(samples), corpus.frames.shape[1]
    order = fratio.rank_by_fratio(
        lambda: enumerate(s.frames for s in samples), shape, partial=settings.ranking == "partial"
    ).order
    mean, variance = training.frames.mean(axis=0, dtype=np.float64), training.frames.var(axis=0, dtype=np.float64)
    floors: Floats = em.compute_variance_floor(mean, variance, settings.floor)
    accuracies = []
    for column_count in column_counts:
        best_columns, floor = order[:column_count], floors[order[:column_count]]
        reduced_training, reduced_test, *reduced_samples = (
            replace(s, frames=s.frames[:, best_columns]) for s in (training, test, *samples)
        )
        hmms = hmm.initialize_hmms(reduced_samples, floor, settings)
        hmms, _ = hmm.run_baum_welch(
            hmms, partial(hmm.accumulate_statistics, sequences=reduced_training), floor, settings
        )
        predicted = hmms.compute_log_likelihoods(reduced_test, separately=False).argmax(axis=1)
        accuracies.append(100 * float(np.mean(predicted == test.labels)))
    return accuracies, order
