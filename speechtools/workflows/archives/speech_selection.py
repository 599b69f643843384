"""select --speech: the speech detector on the MFCCs that an archive holds."""

import re
from collections.abc import Callable
from dataclasses import fields, replace

import numpy as np

from speechtools.arrays import Mask, edges_to_slices, take_columns
from speechtools.errors import InputError
from speechtools.features import Column, UtteranceBlock
from speechtools.frontend.vad.detector import SPEECH_THRESHOLD, classify_envelope
from speechtools.frontend.vad.envelope import compute_envelope
from speechtools.frontend.vad.pauses import find_active_speech
from speechtools.io.hdf5.archive_reader import Archive
from speechtools.settings.extraction import MfccSettings
from speechtools.workflows.progress import logger

MIN_CEPSTRUM_COUNT = 6  # the fewest that the detector was trained on, apart from none


def make_speech_predicate(archive: Archive) -> Callable[[UtteranceBlock], Mask]:
    """The detector reads logE or c0, and the other cepstra that come unchanged from the same analysis."""
    level = _find_level_column(archive)
    command, signature = level.signature[0] if level.signature else ("", {})
    indices_by_order = {
        int(column.name[1:]): index
        for index, column in enumerate(archive.header.columns)
        if command == "extract-mfcc" and re.fullmatch(r"c\d+", column.name) and column.signature == level.signature
    }
    if level.name == "c0" and not indices_by_order:
        raise InputError(f"c0 in {archive.name} is not from extract-mfcc, so --speech needs the column logE. Paste it.")
    if len(indices_by_order) < MIN_CEPSTRUM_COUNT:
        logger.warning(
            f"{archive.name} has {len(indices_by_order)} unchanged cepstra from extract-mfcc, so --speech goes mainly "
            f"by {level.name} and makes more errors. Run it before the cepstra are dropped or normalized."
        )
    names = {field.name for field in fields(MfccSettings)} & signature.keys() if indices_by_order else set()
    settings = replace(MfccSettings(rate=8000, coefficients=1), **{name: signature[name] for name in names})
    orders, indices = tuple(indices_by_order), list(indices_by_order.values())
    level_index, step_s = archive.columns.index(level.name), archive.header.grid.step

    def find_speech_rows(block: UtteranceBlock) -> Mask:
        is_speech, levels = np.empty(len(block.frames), bool), np.ascontiguousarray(block.frames[:, level_index])
        cepstra = take_columns(block.frames, indices) if indices else block.frames[:, :0]
        for rows in edges_to_slices(block.offsets):
            envelope = compute_envelope(cepstra[rows], orders, levels[rows], settings)
            log_power = levels[rows] if level.name == "logE" else envelope.mean(axis=1)
            is_speech[rows] = find_active_speech(classify_envelope(envelope, step_s) > SPEECH_THRESHOLD, log_power)
        return is_speech

    return find_speech_rows


def _find_level_column(archive: Archive) -> Column:
    columns = [column for name in ("logE", "c0") for column in archive.header.columns if column.name == name]
    if not columns:
        raise InputError(
            f"--speech needs the column logE or c0, which {archive.name} lacks. Paste it from extract-mfcc."
        )
    for column in columns:
        if len(column.signature) <= 1:
            return column
    name, later_command = columns[0].name, columns[0].signature[1][0]
    raise InputError(f"{name} in {archive.name} was changed by {later_command}. Run select --speech before that.")
