"""Training frames, streamed from disk without the rows that have missing (non-finite) values."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass

import numpy as np

from speechtools.arrays import Floats, Mask
from speechtools.errors import InputError
from speechtools.io.hdf5.archive_reader import Archive
from speechtools.workflows.progress import logger

MAX_INCOMPLETE_FRACTION = 0.1
BLOCK_VALUE_COUNT = 1 << 19
MIN_BLOCK_ROWS = 256
GOLDEN_RATIO_CONJUGATE = 0.6180339887498949


class MissingValueCounter:
    """Finds the complete rows of frames from `source`, and counts the others over all calls."""

    def __init__(self, column_names: Sequence[str], source: str) -> None:
        self.column_names, self.source = column_names, source
        self.missing_counts = np.zeros(len(column_names), np.int64)
        self.row_count = self.incomplete_count = 0

    def find_complete_rows(self, frames: Floats) -> Mask | None:
        """The mask of the rows in which every value is finite, or None if that is all rows."""
        self.row_count += len(frames)
        is_finite = np.isfinite(frames)
        if is_finite.all():
            return None
        is_complete = is_finite.all(axis=1)
        self.missing_counts += len(frames) - is_finite.sum(axis=0)
        self.incomplete_count += len(frames) - int(is_complete.sum())
        return is_complete

    def drop_incomplete_rows(self, frames: Floats) -> Floats:
        is_complete = self.find_complete_rows(frames)
        return frames if is_complete is None else frames[is_complete]

    def check_fraction(self) -> None:
        """Log the incomplete rows. Over `MAX_INCOMPLETE_FRACTION` of them would bias a model, and are an error."""
        column = self.column_names[int(self.missing_counts.argmax())]
        if self.incomplete_count > MAX_INCOMPLETE_FRACTION * self.row_count:
            raise InputError(
                f"{self.incomplete_count / self.row_count:.0%} of the rows of {self.source} have NaN, most of them in "
                f"{column}. Drop the column with select --drop '{column}', or the rows with select --where "
                f"'{column}=={column}'."
            )
        if self.incomplete_count:
            logger.info(
                f"Left out {self.incomplete_count} of the {self.row_count} rows of {self.source} for NaN, most of "
                f"them in {column}."
            )


def iterate_complete_blocks(archive: Archive, fraction: float = 1.0) -> Iterator[Floats]:
    """Blocks of the complete rows, or of an evenly spaced `fraction` of them."""
    counter, start = MissingValueCounter(archive.columns, archive.name), 0
    for block in archive.iterate_blocks(max(MIN_BLOCK_ROWS, BLOCK_VALUE_COUNT // len(archive.columns))):
        if fraction < 1:
            # A low-discrepancy sequence is evenly spaced, and cannot alias with a period in the data.
            sequence = np.arange(start, start := start + len(block)) * GOLDEN_RATIO_CONJUGATE
            block = block[np.flatnonzero(sequence - np.floor(sequence) < fraction)]
        yield counter.drop_incomplete_rows(block)


@dataclass(frozen=True)
class FrameStatistics:
    """The number of complete rows, and each column's mean and variance over them."""

    count: int
    mean: Floats
    variance: Floats


def compute_frame_statistics(archive: Archive, min_count: int, unit: str) -> FrameStatistics:
    """Raises `InputError` for too much NaN, or fewer complete rows than the model's `min_count` of `unit`."""
    column_count, counter = len(archive.columns), MissingValueCounter(archive.columns, archive.name)
    sums, count = np.zeros((2, column_count)), 0
    origin = np.zeros(column_count, np.float32)  # Sums about the first row avoid cancellation in the variance.
    for block in archive.iterate_blocks(max(MIN_BLOCK_ROWS, BLOCK_VALUE_COUNT // 8 // column_count)):
        frames = counter.drop_incomplete_rows(block)
        if not count and len(frames):
            origin = frames[0]
        centered = np.subtract(frames, origin, dtype=np.float64)
        sums += np.ones(len(centered)) @ centered, np.einsum("ij,ij->j", centered, centered)
        count += len(frames)
    counter.check_fraction()
    if count < min_count:
        raise InputError(
            f"{archive.name} has {count} usable frames for {min_count} {unit}. Give more speech, or fewer {unit}."
        )
    return FrameStatistics(count, origin + sums[0] / count, sums[1] / count - (sums[0] / count) ** 2)


def sample_frames(archive: Archive, frame_count: int, sample_size: int) -> Floats:
    """About `sample_size` of the archive's `frame_count` complete rows."""
    return np.concatenate(list(iterate_complete_blocks(archive, sample_size / frame_count)))
