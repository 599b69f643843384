"""Classifier input: labels as indices, and frames in batches."""

from collections.abc import Iterable, Mapping, Sequence

import numpy as np

from speechtools.arrays import Integers, find_runs
from speechtools.errors import InputError, format_truncated_list
from speechtools.io.hdf5.archive_reader import Archive
from speechtools.keys import get_tier_prefix
from speechtools.models.classifiers.hmm import SequenceBatch
from speechtools.workflows.training.frames import MissingValueCounter

BATCH_VALUES = 1 << 22


def encode_values(
    keys: Iterable[str], values: Mapping[str, str], value_name: str = "label"
) -> tuple[list[str], Integers]:
    """The distinct values of `keys` in sorted order, and each key's index among them."""
    keys = list(keys)
    if missing := [key for key in keys if key not in values]:
        raise InputError(
            f"There is no {value_name} for {format_truncated_list(missing)}. Give one for every utterance."
        )
    indices = {name: index for index, name in enumerate(sorted({values[key] for key in keys}))}
    return list(indices), np.array([indices[values[key]] for key in keys], np.intp)


def encode_labels(archive: Archive, labels: Mapping[str, str]) -> tuple[list[str], Integers]:
    """As `encode_values`, but requires at least two labels."""
    names, codes = encode_values(archive, labels)
    if len(names) < 2:
        found = f"only the label {names[0]!r}" if names else "no utterances"
        raise InputError(f"{archive.name} has {found}. Give utterances with two labels or more.")
    return names, codes


def get_tier_speakers(archive: Archive) -> dict[str, str] | None:
    """Each key's speaker from its TextGrid tier, or else its recording. None if no tier names a speaker."""
    if not (tier_speakers := archive.header.tier_speakers):
        return None
    return {key: tier_speakers.get(get_tier_prefix(key), name) for key, name in archive.get_recordings().items()}


def plan_batches(archive: Archive, values_per_frame: int) -> list[slice]:
    """Runs of utterances of about BATCH_VALUES values each."""
    return find_runs(np.cumsum(archive.get_lengths()) // max(1, BATCH_VALUES // values_per_frame))


def read_sequences(
    archive: Archive,
    keys: Sequence[str],
    labels: Integers,
    columns: slice | list[int] = slice(None),
    counter: MissingValueCounter | None = None,
) -> SequenceBatch:
    """The utterances without their rows that have NaN, so some may be empty. `counter` counts those rows."""
    subset = archive.select_keys(keys)
    lengths = np.array(subset.get_lengths(), np.intp)
    frames = next(subset.iterate_blocks(int(lengths.sum())), np.empty((0, len(archive.columns)), np.float32))
    frames = frames[:, columns]
    counter = counter or MissingValueCounter(np.array(archive.columns)[columns].tolist(), archive.name)
    if (is_complete := counter.find_complete_rows(frames)) is not None:
        utterance_indices = np.repeat(np.arange(len(keys)), lengths)
        frames, lengths = frames[is_complete], np.bincount(utterance_indices[is_complete], minlength=len(keys))
    return SequenceBatch(frames, lengths, labels)


def sort_by_label(sequences: SequenceBatch) -> SequenceBatch:
    """The non-empty sequences, sorted by label."""
    order = np.argsort(sequences.labels, kind="stable")
    return sequences.select_sequences(order[sequences.lengths[order] > 0])
