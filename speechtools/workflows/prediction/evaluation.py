"""formant-error: predictions against a reference, joined by key and frame."""

from collections.abc import Iterator
from typing import Any

import numpy as np

from speechtools.arrays import Floats
from speechtools.errors import InputError, format_truncated_list
from speechtools.evaluation.formant_error import compute_error_sums, mask_invalid_reference
from speechtools.features import (
    Utterance,
    align_frames,
    make_missing_column_error,
    match_columns,
    require_same_recording,
)
from speechtools.io.hdf5.archive_reader import Archive
from speechtools.settings.prediction import FORMANT_PATTERN
from speechtools.shards import require_same_grid
from speechtools.workflows.progress import logger


def compute_formant_error(predicted: Archive, reference: Archive, *, columns: str = FORMANT_PATTERN) -> dict[str, Any]:
    """The errors in percent of each predicted column that matches `columns`, and their means over the columns."""
    require_same_grid(predicted.header, predicted.name, reference.header, reference.name)
    predicted_indices = match_columns(predicted.columns, columns, predicted.name)
    names = [predicted.columns[i] for i in predicted_indices]
    reference_indices = [_find_reference_column(reference, predicted, i) for i in predicted_indices]
    missing_keys = [key for key in reference if key not in predicted]
    if len(missing_keys) == len(reference):
        raise InputError(
            f"{predicted.name} has the keys {format_truncated_list(predicted)}, but {reference.name} has "
            f"{format_truncated_list(reference)}. "
            "Extract both from the same audio."
        )
    if missing_keys:
        logger.warning(
            f"{predicted.name} lacks {format_truncated_list(missing_keys)}, whose frames count as gross errors."
        )

    total, frame_count = compute_error_sums(*np.empty((2, 0, len(names)))), 0
    for utterance in reference.iterate_utterances():
        expected = mask_invalid_reference(utterance.frames[:, reference_indices])
        total += compute_error_sums(
            _align_predictions(predicted, utterance, reference.name)[:, predicted_indices], expected
        )
        frame_count += int(np.isfinite(expected).any(axis=1).sum())
    if not total.frame_counts.all():
        raise InputError(
            f"{reference.name} has no value of {names[total.frame_counts.argmin()]}. Exclude it with --columns."
        )
    per_formant = zip(
        total.mean_error.tolist(), total.gross_errors.tolist(), total.frame_counts, total.missing_counts, strict=True
    )
    return {
        "mean_error": float(total.mean_error.mean()),
        "gross_errors": float(total.gross_errors.mean()),
        "frames": frame_count,
        "missing": int(total.missing_counts.max()),
        "formants": {
            name: {"mean_error": mean, "gross_errors": gross, "frames": int(count), "missing": int(missing)}
            for name, (mean, gross, count, missing) in zip(names, per_formant, strict=True)
        },
    }


def format_error_rows(report: dict[str, Any]) -> Iterator[tuple[object, ...]]:
    """The report as a table."""
    metrics = "mean_error", "gross_errors", "frames", "missing"
    yield "formant", *metrics
    for name, values in (*report["formants"].items(), ("mean", report)):
        yield name, *(values[metric] for metric in metrics)


def _find_reference_column(reference: Archive, predicted: Archive, index: int) -> int:
    column = predicted.header.columns[index]
    if column.name not in reference.columns:
        raise make_missing_column_error(column.name, reference.columns, reference.name)
    reference_index = reference.columns.index(column.name)
    unit = reference.header.columns[reference_index].unit
    if unit and column.unit and unit != column.unit:
        raise InputError(
            f"{column.name} is in {column.unit} in {predicted.name}, but in {unit} in {reference.name}. Convert one."
        )
    return reference_index


def _align_predictions(predicted: Archive, target: Utterance, name: str) -> Floats:
    """The predictions for the frames of `target`, NaN where there are none."""
    rows = np.full((len(target.frames), len(predicted.columns)), np.nan, np.float32)
    if target.key in predicted:
        prediction = predicted.read_utterance(target.key)
        require_same_recording(target.key, prediction.recording, predicted.name, target.recording, name)
        target_rows, prediction_rows = align_frames(target.frame_index, prediction.frame_index)
        rows[target_rows] = prediction.frames[prediction_rows]
    return rows
