"""Reading the frames of tokens from an archive of recordings or of tokens, and measuring them in batches."""

import math
import re
from collections.abc import Callable, Iterator, Sequence

import numpy as np

from speechtools.arrays import Floats
from speechtools.errors import InputError
from speechtools.features import Column, Utterance
from speechtools.frontend.transforms.token_measures import (
    UTTERANCE_STRIDE,
    MeasurementPoint,
    TrackBatch,
    measure_tokens,
)
from speechtools.io.hdf5.archive_reader import Archive
from speechtools.keys import get_tier_prefix
from speechtools.workflows.corpus.textgrids import Token

FORMANT_NAME = re.compile(r"F\d")
END_TOLERANCE_SECONDS = 0.01  # aligners round the end of a recording up
BATCH_VALUE_COUNT = 1 << 20
# A larger relative change between adjacent frames is a discontinuity (an octave jump, a formant swap), not a glide.
F0_JUMP_THRESHOLD, FORMANT_JUMP_THRESHOLD = 0.25, 0.5


def is_in_hertz(column: Column) -> bool:
    """Whether `column` holds frequencies that were not normalized. Imported columns may have no unit."""
    return column.unit in ("Hz", "") and all(command != "normalize" for command, _ in column.signature)


def get_jump_threshold(column: Column) -> float:
    """The relative change above which `column` is not interpolated. A rescaled F0 has no ratios, and never is."""
    if re.fullmatch(r"(log_|rad_)?f0", column.name):
        return F0_JUMP_THRESHOLD if column.name == "f0" and is_in_hertz(column) else 0.0
    return FORMANT_JUMP_THRESHOLD if FORMANT_NAME.fullmatch(column.name) and is_in_hertz(column) else math.inf


def read_merged_utterances(archive: Archive, keys: Sequence[str]) -> Utterance:
    """Utterances of one recording as one, with each frame once and in order."""
    block = archive.read_utterance_block(keys)
    if len(keys) == 1:
        return Utterance(keys[0], block.recordings[0], block.frames, block.frame_index)
    frame_index, rows = np.unique(block.frame_index, return_index=True)
    return Utterance(block.recordings[0], block.recordings[0], block.frames[rows], frame_index)


def iterate_token_utterances(archive: Archive, tokens: Sequence[Token]) -> Iterator[tuple[list[int], Utterance]]:
    """Indices into `tokens`, and the utterance that has their frames.

    That is the token's own utterance if the archive has it, and else all of its recording. Utterances that were cut by
    another speaker's tier are excluded, since they may be of another channel.
    """
    recordings, keys_by_recording = archive.get_recordings(), archive.group_keys_by_recording()
    groups: dict[tuple[str, str, str], list[int]] = {}
    for index, token in enumerate(tokens):
        if token.recording not in keys_by_recording:
            raise InputError(f"{archive.name} lacks the recording {token.recording!r}. Give archives of one corpus.")
        own_key = token.key if recordings.get(token.key) == token.recording else ""
        groups.setdefault((token.recording, own_key, token.speaker), []).append(index)
    tier_speakers = archive.header.tier_speakers
    own_indices = {own_key: indices for (_, own_key, _), indices in groups.items() if own_key}
    for utterance in archive.select_keys(filter(own_indices.__contains__, archive)).iterate_utterances():
        yield own_indices[utterance.key], utterance
    for (recording, own_key, speaker), indices in groups.items():
        if own_key:
            continue
        keys = keys_by_recording[recording]
        if speaker:
            keys = [key for key in keys if tier_speakers.get(get_tier_prefix(key), speaker) == speaker]
        if not keys:
            raise InputError(
                f"{archive.name} has no tokens of the speaker {speaker!r} in {recording!r}. "
                "Extract the features with the same --segments and --tier."
            )
        yield indices, read_merged_utterances(archive, keys)


def measure_archive(
    archive: Archive,
    tokens: list[Token],
    columns: Sequence[tuple[int, Callable[[Floats], Floats] | None]],
    points: list[MeasurementPoint],
) -> Floats:
    """[tokens, columns, points]. Each of `columns` is an index into the archive's, and a conversion of its frames.

    In `tokens`, an infinite end is replaced by the end of the recording.
    """
    grid, indices = archive.header.grid, [index for index, _ in columns]
    thresholds = np.array([get_jump_threshold(archive.header.columns[index]) for index in indices])
    values = np.empty((len(tokens), len(columns), len(points)))
    for batch in _iterate_batches(archive, tokens):
        rows = [row for token_indices, _ in batch for row in token_indices]
        frames = np.concatenate([utterance.frames for _, utterance in batch])[:, indices]
        for index, (_, convert) in enumerate(columns):
            if convert:
                frames[:, index] = convert(frames[:, index])
        utterance_indices = np.arange(len(batch), dtype=np.int64)
        frame_ids = np.repeat(utterance_indices * UTTERANCE_STRIDE, [len(utterance.frames) for _, utterance in batch])
        frame_ids += np.concatenate([utterance.frame_index for _, utterance in batch])
        spans = (np.array([(tokens[row].start, tokens[row].end) for row in rows]) - grid.first) / grid.step
        token_utterances = np.repeat(utterance_indices, [len(token_indices) for token_indices, _ in batch])
        values[rows] = measure_tokens(TrackBatch(frames, frame_ids, thresholds), token_utterances, spans, points)
    return values


def _iterate_batches(archive: Archive, tokens: list[Token]) -> Iterator[list[tuple[list[int], Utterance]]]:
    batch, value_count = [], 0
    for indices, utterance in iterate_token_utterances(archive, tokens):
        _resolve_token_ends(archive, utterance, tokens, indices)
        batch.append((indices, utterance))
        if (value_count := value_count + utterance.frames.size) >= BATCH_VALUE_COUNT:
            yield batch
            batch, value_count = [], 0
    if batch:
        yield batch


def _resolve_token_ends(archive: Archive, utterance: Utterance, tokens: list[Token], indices: list[int]) -> None:
    """Replace infinite ends in `tokens`, and refuse a token that ends after a complete recording does."""
    grid, frame_count = archive.header.grid, len(utterance.frame_index)
    last_frame = int(utterance.frame_index[-1]) if frame_count else -1
    duration = 2 * grid.first + grid.step * last_frame if frame_count else 0.0
    is_complete = utterance.key == utterance.recording and 0 < frame_count == last_frame + 1
    is_complete = is_complete and utterance.key in archive and not archive.header.selection.may_lack_frames
    for index in indices:
        if (token := tokens[index]).end == math.inf:
            tokens[index] = token = token._replace(end=max(duration, token.start))
        if is_complete and token.end > duration + grid.step + END_TOLERANCE_SECONDS:
            raise InputError(
                f"The token {token.label or token.key!r} runs from {token.start:g} to {token.end:g} s, but "
                f"{token.recording!r} ends at {duration:.2f} s. Check that the times are seconds in this recording."
            )
