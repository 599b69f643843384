"""fratio-select, classify and holdout from their inputs to the files that they write."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any

from speechtools.features import Shard
from speechtools.io.filesystem.atomic_file import PathOrStdio
from speechtools.io.hdf5.archive_reader import Archive
from speechtools.io.hdf5.archive_writer import write_archive
from speechtools.io.hdf5.model_file import ModelFile
from speechtools.io.tables.report import write_json, write_rows
from speechtools.workflows.classification.fratio import select_best_columns
from speechtools.workflows.classification.inference import (
    classify_utterances,
    compute_accuracy_report,
    format_accuracy_rows,
)
from speechtools.workflows.progress import logger


@dataclass(frozen=True)
class ClassificationOutputs:
    """The paths to write. Those that are None are not written."""

    output: PathOrStdio | None = None
    report: PathOrStdio | None = None
    plot: PathOrStdio | None = None
    scores: PathOrStdio | None = None
    as_json: bool = False


def write_ranking(
    archive: Archive, ranking: Sequence[Mapping[str, Any]], top: int | None, outputs: ClassificationOutputs
) -> None:
    selected = select_best_columns(archive, ranking, top)
    if outputs.plot:
        from speechtools.plots.classification import plot_fratios

        plot_fratios(ranking, archive.columns, top, outputs.plot)
    if outputs.output:
        write_archive(selected, outputs.output)
    if outputs.report:
        _write_records("ranking", ranking, outputs.report, as_json=outputs.as_json)


def write_classification(
    archive: Archive,
    model: ModelFile,
    outputs: ClassificationOutputs,
    *,
    reference_labels: Mapping[str, str] | None,
    speakers: Mapping[str, str] | None,
    shard: Shard | None,
    jobs: int | None,
) -> None:
    """Classify `archive`. With `reference_labels`, JSON applies to the accuracy report, and else to the labels."""
    result = classify_utterances(archive, model, speakers=speakers, shard=shard, jobs=jobs)
    report = None if reference_labels is None else compute_accuracy_report(result, reference_labels)
    if report and outputs.plot:
        from speechtools.plots.classification import plot_confusion_matrix

        plot_confusion_matrix(report, outputs.plot)
    if outputs.scores:
        write_rows(result.format_score_rows(), outputs.scores)
    if outputs.output and outputs.as_json and not report:
        write_json(result.get_predicted_labels(), outputs.output)
    elif outputs.output:
        write_rows(result.get_predicted_labels().items(), outputs.output)
    if report and outputs.report and outputs.as_json:
        write_json(report, outputs.report)
    elif report and outputs.report:
        write_rows(format_accuracy_rows(report), outputs.report)
    elif report:
        logger.info(f"{report['correct']} of {report['utterances']} are correct: {report['accuracy']:.2f}%.")


def write_holdout(table: Sequence[Mapping[str, Any]], outputs: ClassificationOutputs) -> None:
    _write_records("table", table, outputs.output or "-", as_json=outputs.as_json)
    if outputs.plot:
        from speechtools.plots.classification import plot_holdout

        plot_holdout(table, outputs.plot)


def _write_records(name: str, records: Sequence[Mapping[str, Any]], target: PathOrStdio, *, as_json: bool) -> None:
    if as_json:
        write_json({name: records}, target)
    else:
        write_rows([list(records[0]), *(list(record.values()) for record in records)], target)
