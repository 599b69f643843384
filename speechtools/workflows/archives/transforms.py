"""add-deltas, normalize and rescale on an archive."""

from collections.abc import Mapping
from pathlib import Path

import numpy as np

from speechtools.arrays import Floats, edges_to_slices, take_columns
from speechtools.errors import InputError, SettingError, format_truncated_list
from speechtools.features import BlockStream, Shard, UtteranceBlock, match_columns
from speechtools.frontend.transforms.cmvn import compute_moments, standardize_frames, standardize_sliding
from speechtools.frontend.transforms.deltas import append_deltas, compute_interior_mask, find_gaps
from speechtools.io.filesystem.atomic_file import PathOrStdio
from speechtools.io.hdf5.archive_reader import Archive
from speechtools.io.tables.kaldi_lists import map_keys_to_speakers
from speechtools.keys import find_duplicates
from speechtools.selection import DROP_EDGES_FILTER
from speechtools.settings.archives import DeltaSettings, NormalizeSettings, RescaleSettings


def add_deltas(archive: Archive, settings: DeltaSettings, *, columns: str | None = None) -> BlockStream:
    """All columns, then the deltas of those that match `columns`."""
    column_indices, selection = match_columns(archive.columns, columns or "*", archive.name), archive.header.selection
    signature = {"window": settings.window, "step": archive.header.grid.step} | selection.to_signature()
    delta_columns = [
        column.append_signature_step(
            "add-deltas",
            signature,
            name=f"{'d' * order}_{column.name}",
            unit=column.unit and column.unit + "/frame" * order,
        )
        for order in range(1, settings.order + 1)
        for column in (archive.header.columns[index] for index in column_indices)
    ]
    if duplicates := find_duplicates([*archive.columns, *(column.name for column in delta_columns)]):
        raise InputError(
            f"{archive.name} already has {format_truncated_list(duplicates)}. For deltas of deltas, give --order 2 "
            "once."
        )

    def transform_block(block: UtteranceBlock) -> UtteranceBlock:
        is_gap, frames = find_gaps(block.frame_index, block.offsets), take_columns(block.frames, column_indices)
        block = block.with_frames(
            append_deltas(block.frames, frames, is_gap, order=settings.order, window=settings.window)
        )
        return block.take_rows(np.flatnonzero(compute_interior_mask(is_gap))) if settings.drop_edges else block

    header = archive.header.append_history(
        "add-deltas",
        settings.get_changes() | {"columns": columns},
        columns=(*archive.header.columns, *delta_columns),
        selection=selection.add_filters(DROP_EDGES_FILTER) if settings.drop_edges else selection,
    )
    return BlockStream(header, map(transform_block, archive.iterate_utterance_blocks()))


def normalize_features(
    archive: Archive,
    settings: NormalizeSettings,
    *,
    columns: str | None = None,
    utt2spk: PathOrStdio | None = None,
    shard: Shard | None = None,
) -> BlockStream:
    """Normalize the columns that match `columns`. A shard uses all of a speaker's utterances in `archive`."""
    if utt2spk is not None and settings.per != "speaker":
        raise SettingError(f"--utt2spk has no use with --per {settings.per}. Give --per speaker.")
    if "window" in settings.get_changes() and settings.per != "window":
        raise SettingError(f"--window has no use with --per {settings.per}. Give --per window.")
    column_indices = sorted(match_columns(archive.columns, columns or "*", archive.name))
    subset = archive.select_shard(shard)
    if settings.per == "speaker":
        archive.require_whole_speakers()
        speakers = map_keys_to_speakers(archive, utt2spk, archive.header.tier_speakers)
        speaker_moments = _compute_speaker_moments(archive, column_indices, speakers, settings.variance)

    def transform_block(block: UtteranceBlock) -> UtteranceBlock:
        frames = take_columns(block.frames, column_indices)
        if settings.per == "window":
            for rows in edges_to_slices(block.offsets):
                frames[rows] = standardize_sliding(frames[rows], settings.window, variance=settings.variance)
        else:
            if settings.per == "speaker":
                moments = np.stack([speaker_moments[speakers[key]] for key in block.keys], axis=1)
            else:
                moments = compute_moments(frames, block.offsets, variance=settings.variance)
            frames = standardize_frames(frames, moments, block.offsets)
        if frames.shape == block.frames.shape:
            return block.with_frames(frames)
        block.frames[:, column_indices] = frames
        return block

    signature = settings.to_dict(without=[] if settings.per == "window" else ["window"])
    signature |= archive.header.selection.to_signature()
    output_columns = list(archive.header.columns)
    for index in column_indices:
        unit = "" if settings.variance else output_columns[index].unit
        output_columns[index] = output_columns[index].append_signature_step("normalize", signature, unit=unit)
    options = settings.get_changes() | {"columns": columns, "utt2spk": utt2spk and Path(utt2spk).name}
    header = subset.header.append_history("normalize", options, columns=tuple(output_columns))
    return BlockStream(header, map(transform_block, subset.iterate_utterance_blocks()))


def _compute_speaker_moments(
    archive: Archive, column_indices: list[int], speakers: Mapping[str, str], variance: bool
) -> dict[str, Floats]:
    totals: dict[str, Floats] = {}
    for block in archive.iterate_utterance_blocks():
        moments = compute_moments(take_columns(block.frames, column_indices), block.offsets, variance=variance)
        for index, key in enumerate(block.keys):
            totals[speakers[key]] = totals.get(speakers[key], 0) + moments[:, index]
    return totals


def rescale_columns(archive: Archive, settings: RescaleSettings) -> BlockStream:
    """The same columns in the same order, with some as log_NAME and some as rad_NAME."""
    log_indices, radian_indices = (
        [] if patterns is None else match_columns(archive.columns, patterns, archive.name)
        for patterns in (settings.log, settings.radians)
    )
    columns = list(archive.header.columns)
    if conflicts := [columns[index].name for index in log_indices if index in radian_indices]:
        raise SettingError(
            f"{format_truncated_list(conflicts)} match both --log and --radians. Give each column to one of them."
        )
    if not_hertz := [columns[index].name for index in radian_indices if columns[index].unit not in ("Hz", "")]:
        raise InputError(
            f"{format_truncated_list(not_hertz)} of {archive.name} are not in Hz. Leave them out of --radians."
        )
    for index in log_indices:
        name, unit = f"log_{columns[index].name}", columns[index].unit and f"log {columns[index].unit}"
        columns[index] = columns[index].append_signature_step("rescale", {}, name=name, unit=unit)
    for index in radian_indices:
        name = f"rad_{columns[index].name}"
        columns[index] = columns[index].append_signature_step("rescale", {"rate": settings.rate}, name=name, unit="rad")
    if duplicates := find_duplicates(column.name for column in columns):
        raise InputError(
            f"{archive.name} already has {format_truncated_list(duplicates)}. Remove them with select --drop."
        )

    def transform_block(block: UtteranceBlock) -> UtteranceBlock:
        values = block.frames[:, log_indices]
        block.frames[:, log_indices] = np.log(np.where(values > 0, values, np.nan))
        block.frames[:, radian_indices] *= 2 * np.pi / settings.rate
        return block

    header = archive.header.append_history("rescale", settings.get_changes(), columns=tuple(columns))
    return BlockStream(header, map(transform_block, archive.iterate_utterance_blocks()))
