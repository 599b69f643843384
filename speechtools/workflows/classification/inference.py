"""classify: each utterance's most likely label, and the accuracy against reference labels."""

from collections import Counter
from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np

from speechtools.arrays import Floats
from speechtools.errors import InputError, SettingError, format_truncated_list
from speechtools.features import Shard, resolve_model_columns
from speechtools.io.hdf5.archive_reader import Archive
from speechtools.io.hdf5.model_file import ModelFile
from speechtools.io.tables.report import FormattedNumber
from speechtools.shards import require_same_grid
from speechtools.workflows.classification.batches import get_tier_speakers
from speechtools.workflows.classification.hmm import score_hmm
from speechtools.workflows.classification.lda import score_lda
from speechtools.workflows.progress import logger


@dataclass(frozen=True)
class Classification:
    """`log_likelihoods` is [keys, labels], and NaN for an utterance with no usable frame."""

    keys: list[str]
    labels: list[str]
    log_likelihoods: Floats

    def get_predicted_labels(self) -> dict[str, str | None]:
        label_indices = np.where(np.isnan(self.log_likelihoods[:, 0]), -1, self.log_likelihoods.argmax(axis=1)).tolist()
        return {
            key: None if index < 0 else self.labels[index] for key, index in zip(self.keys, label_indices, strict=True)
        }

    def format_score_rows(self) -> Iterator[tuple[str, str, str | None]]:
        """Label, key and log-likelihood."""
        for key, row in zip(self.keys, self.log_likelihoods, strict=True):
            for label, score in zip(self.labels, row.tolist(), strict=True):
                yield label, key, FormattedNumber(f"{score:.4f}") if score == score else None


def classify_utterances(
    archive: Archive,
    model: ModelFile,
    *,
    speakers: Mapping[str, str] | None = None,
    shard: Shard | None = None,
    jobs: int | None = None,
) -> Classification:
    """Score with HMMs or a discriminant. A discriminant adapts to `speakers`, by default those of the tiers."""
    columns = resolve_model_columns(archive.header, archive.name, model.header, model.name)
    require_same_grid(archive.header, archive.name, model.header, model.name)
    shard_archive = archive.select_shard(shard)
    if model.kind == "lda":
        # If the labels are the speakers, grouping tokens by tier would leak the reference labels.
        if not speakers and set(model["labels"]).isdisjoint(archive.header.tier_speakers.values()):
            speakers = get_tier_speakers(archive)
        if speakers:
            archive.require_whole_speakers()
        scores = score_lda(archive, list(shard_archive), model, columns, speakers, jobs)
    elif speakers:
        raise SettingError(
            f"--utt2spk does not apply to the HMMs in {model.name}. Run normalize --per speaker instead."
        )
    else:
        scores = score_hmm(shard_archive, model, columns, jobs)
    result = Classification(list(shard_archive), model["labels"], scores)
    if empty := [result.keys[row] for row in np.flatnonzero(np.isnan(scores[:, 0]))]:
        logger.warning(
            f"{archive.name} has no frame without NaN for {format_truncated_list(empty)}, whose label is NA."
        )
    return result


def compute_accuracy_report(result: Classification, reference_labels: Mapping[str, str]) -> dict[str, Any]:
    """Accuracy in percent, and `confusions[true][predicted]`. An utterance with no predicted label counts as wrong."""
    if not result.keys:
        raise InputError("There are no utterances to evaluate. Give some, or fewer shards.")
    confusion_counts = Counter((reference_labels[key], label) for key, label in result.get_predicted_labels().items())
    true_labels = sorted({true for true, _ in confusion_counts})
    if unknown := [label for label in true_labels if label not in result.labels]:
        logger.warning(
            f"The model lacks the labels {format_truncated_list(unknown)}, so their utterances count as wrong."
        )
    correct = sum(confusion_counts[label, label] for label in true_labels)
    return {
        "utterances": len(result.keys),
        "correct": correct,
        "unlabelled": sum(confusion_counts[label, None] for label in true_labels),
        "accuracy": 100 * correct / len(result.keys),
        "confusions": {true: {label: confusion_counts[true, label] for label in result.labels} for true in true_labels},
    }


def format_accuracy_rows(report: Mapping[str, Any]) -> Iterator[tuple[object, ...]]:
    """The summary, then the confusion matrix with a row for each true label."""
    yield from ((name, value) for name, value in report.items() if name != "confusions")
    yield "true/given", *next(iter(report["confusions"].values()))
    yield from ((true, *counts.values()) for true, counts in report["confusions"].items())
