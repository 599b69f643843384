"""Values of tracks over tokens: interpolated at a percentage of the duration, or summarized by a statistic."""

from typing import NamedTuple

import numpy as np

from speechtools.arrays import Floats, Integers, Mask, find_runs
from speechtools.frontend.transforms.dct import compute_dct_coefficients

type MeasurementPoint = float | str
"""A percentage of a token's duration, one of `STATISTICS`, `n` (the frame count) or `dctK`."""

STATISTICS = "mean", "median", "min", "max", "sd"
FRAME_TOLERANCE = 1e-7
UTTERANCE_STRIDE = 1 << 32


class TrackBatch(NamedTuple):
    """The concatenated frames of several utterances.

    `frame_ids` ascend, and are `utterance_index * UTTERANCE_STRIDE + frame_index`.
    `jump_thresholds` has each column's threshold for `detect_jumps`.
    """

    frames: Floats
    frame_ids: Integers
    jump_thresholds: Floats

    def get_frames(self, frame_ids: Integers) -> Floats:
        """[*frame_ids.shape, columns], with NaN for frames that the batch does not have."""
        rows = np.searchsorted(self.frame_ids, frame_ids).clip(max=len(self.frames) - 1)
        return np.where((self.frame_ids[rows] == frame_ids)[..., None], self.frames[rows], np.nan)


def detect_jumps(left: Floats, right: Floats, thresholds: Floats | float) -> Mask:
    """Where `left` and `right` differ by more than `thresholds`, as a fraction of the smaller magnitude."""
    return np.abs(right - left) > thresholds * np.minimum(np.abs(left), np.abs(right)).clip(1e-30)


def measure_tokens(
    batch: TrackBatch, utterance_indices: Integers, spans: Floats, points: list[MeasurementPoint]
) -> Floats:
    """[tokens, columns, points] for `spans` [tokens, 2]: each token's start and end, in frames of its utterance.

    Only frames centered within a token count, so a token with none gets NaN. A zero-length token is interpolated.
    """
    values = np.full((len(spans), batch.frames.shape[1], len(points)), np.nan)
    if "n" in points:
        values[:, :, points.index("n")] = 0
    if not len(batch.frames):
        return values
    offsets = utterance_indices.astype(np.int64) * UTTERANCE_STRIDE
    frame_count = (batch.frame_ids % UTTERANCE_STRIDE).max() + 1
    start, end = spans.T
    first, stop = np.ceil(start - FRAME_TOLERANCE).clip(0), np.ceil(end - FRAME_TOLERANCE)
    has_frames = (first < stop) & (first < frame_count)
    is_instant = (start == end) & (start <= frame_count)
    instant_values = _interpolate_frames(batch, offsets[is_instant], start[is_instant])
    for index, point in enumerate(points):
        if not isinstance(point, str):
            positions = np.clip(start + point / 100 * (end - start), first, np.minimum(stop - 1, frame_count))
            values[has_frames, :, index] = _interpolate_frames(batch, offsets[has_frames], positions[has_frames])
        if point == "n":
            values[is_instant, :, index] = np.isfinite(instant_values)
        elif is_location_measure(point):
            values[is_instant, :, index] = instant_values
    if statistics := {index: point for index, point in enumerate(points) if isinstance(point, str)}:
        # Tokens of equal length form one dense array.
        lengths = np.minimum(stop, frame_count) - first
        by_length = np.flatnonzero(has_frames)[np.argsort(lengths[has_frames])]
        for tokens in (by_length[run] for run in find_runs(lengths[by_length])):
            frame_ids = (offsets[tokens] + first[tokens].astype(np.int64))[:, None] + np.arange(int(lengths[tokens[0]]))
            results = _compute_statistics(batch, batch.get_frames(frame_ids), list(statistics.values()))
            for index, name in statistics.items():
                values[tokens, :, index] = results[name]
    return values


def is_location_measure(point: MeasurementPoint) -> bool:
    """Whether adding a constant to a track adds it to the value at `point`, unlike for `sd` or a slope."""
    return not isinstance(point, str) or point in ("mean", "median", "min", "max", "dct0")


def _interpolate_frames(batch: TrackBatch, offsets: Integers, positions: Floats) -> Floats:
    """Linear interpolation, as in Praat. The nearest frame's value is used alone if the other is NaN or past a jump."""
    nearest = np.floor(positions + 0.5 + FRAME_TOLERANCE).astype(np.int64)
    near = batch.get_frames(offsets + nearest)
    far = batch.get_frames(offsets + nearest + np.sign(positions - nearest).astype(np.int64))
    interpolated = near + np.abs(positions - nearest)[:, None] * (far - near)
    return np.where(np.isnan(far) | detect_jumps(near, far, batch.jump_thresholds), near, interpolated)


def _compute_statistics(batch: TrackBatch, frames: Floats, names: list[str]) -> dict[str, Floats]:
    """Name -> [tokens, columns], over the values of `frames` [tokens, frames, columns] that are not NaN."""
    ordered = np.sort(frames, axis=1).astype(np.float64)  # NaN sorts last
    counts = (~np.isnan(ordered)).sum(axis=1)
    lower, upper, maximum = (
        np.take_along_axis(ordered, ranks[:, None], axis=1)[:, 0]
        for ranks in ((counts - 1) // 2, counts // 2, counts - 1)
    )
    mean = np.nansum(ordered, axis=1) / np.where(counts, counts, np.nan)
    median = np.where(detect_jumps(lower, upper, batch.jump_thresholds), lower, (lower + upper) / 2)
    results = {"n": counts, "mean": mean, "median": median, "min": ordered[:, 0], "max": maximum}
    if "sd" in names:
        squared_error = np.nansum((ordered - mean[:, None]) ** 2, axis=1)
        results["sd"] = np.sqrt(squared_error / np.where(counts > 1, counts - 1, np.nan))
    if dct_names := [name for name in names if name.startswith("dct")]:
        terms = np.array([compute_dct_coefficients(token, np.arange(len(token)), len(dct_names)) for token in frames])
        results |= {name: terms[:, order] for order, name in enumerate(dct_names)}
    return results
