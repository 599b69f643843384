"""Praat's text files, and tracks as its Formant, FormantGrid and PitchTier objects.

An object's domain runs from the start of its first frame to the end of its last, so importing it restores the frames.
"""

import codecs
import math
import re
from collections.abc import Iterator, Sequence
from itertools import islice
from typing import NamedTuple

import numpy as np

from speechtools.arrays import Floats, Mask
from speechtools.errors import InputError
from speechtools.features import Column, Grid, Utterance
from speechtools.io.interchange.matrix import ImportedMatrix
from speechtools.limits import MAX_DURATION_HOURS

# As in Praat, everything but strings and free-standing numbers is a comment.
# The possessive prefix skips it in one step, which is several times faster than a failed match at each character.
TOKEN = re.compile(r'[^"!.+\-0-9]*+(?:![^\r\n]*|("[^"]*(?:""[^"]*)*"|(?<![^\s=])[-+.\d][^\s"]*)|\d++|.|\Z)')
UNDEFINED = "--undefined--"
FORMANT_COUNT = 4
FORMANT_COLUMNS = tuple(Column(f"{letter}{i + 1}", "Hz") for letter in "FB" for i in range(FORMANT_COUNT))
MAX_PITCH_STEP_S = 0.05  # A PitchTier with sparser points is a stylized contour, not a sequence of frames.
IMPORT_REMEDIES = {
    "Pitch": "In Praat, choose Down to PitchTier and save that",
    "TextGrid": "Give it to --segments",
    "Collection": "In Praat, select one object at a time and save it",
}

type FormantColumns = Sequence[tuple[int, int | None]]
"""The column indexes of each formant's frequency and bandwidth."""


class Tier(NamedTuple):
    times: Floats
    values: Floats


def tokenize_praat_file(data: bytes, name: str) -> list[str]:
    """Return the numbers and quoted strings of a text file in long or short form. The second is the object's class."""
    if data.startswith(b"ooBinaryFile"):
        raise InputError(f"{name} is a binary Praat file. In Praat, choose Save as text file.")
    try:
        text = data.decode("utf-16" if data.startswith((codecs.BOM_UTF16_BE, codecs.BOM_UTF16_LE)) else "utf-8-sig")
    except UnicodeError as error:
        raise InputError(f"{name} is not UTF-8 or UTF-16 text. Save it from Praat as UTF-8.") from error
    return [token for token in TOKEN.findall(text) if token]


def encode_pitch_tier(utterance: Utterance, grid: Grid, column: int) -> bytes:
    """Encode a point for each voiced frame."""
    return _encode_object("PitchTier", _list_tier_values(utterance, grid, column))


def encode_formant_grid(utterance: Utterance, grid: Grid, columns: FormantColumns) -> bytes:
    """Encode a point for each measured frequency and bandwidth."""
    values = _compute_domain(utterance, grid)
    for tier_columns in zip(*columns, strict=True):
        values += [len(columns), *(x for column in tier_columns for x in _list_tier_values(utterance, grid, column))]
    return _encode_object("FormantGrid", values)


def encode_formant(utterance: Utterance, grid: Grid, columns: FormantColumns) -> bytes:
    """Encode every frame of the domain. One that `select` dropped has no formants."""
    first, last = _get_frame_range(utterance)
    rows = dict(zip(utterance.frame_index.tolist(), utterance.frames.tolist(), strict=True))
    first_time = grid.first + first * grid.step
    values = [*_compute_domain(utterance, grid), last - first + 1, grid.step, first_time, len(columns)]
    for row in map(rows.get, range(first, last + 1)):
        formants = [(row[f], math.nan if b is None else row[b]) for f, b in columns] if row else []
        while formants and math.isnan(formants[-1][0]):
            formants.pop()
        values += [1, len(formants), *(value for formant in formants for value in formant)]  # 1 is the intensity.
    return _encode_object("Formant 2", values)


def read_tracks(data: bytes, name: str, key: str, grid: Grid) -> ImportedMatrix:
    """Sample a Formant, FormantGrid or PitchTier on `grid`."""
    tokens = tokenize_praat_file(data, name)
    kind = "".join(tokens[1:2]).strip('"').partition(" ")[0]
    if kind not in ("PitchTier", "Formant", "FormantGrid"):
        remedy = IMPORT_REMEDIES.get(kind, "Convert it to one of these in Praat")
        raise InputError(f"{name} holds a Praat {kind[:40]!r}, not a Formant, FormantGrid or PitchTier. {remedy}.")
    try:
        start, end, *numbers = (math.nan if token == UNDEFINED else float(token) for token in tokens[2:])
        if not -1e9 < start <= end <= MAX_DURATION_HOURS * 3600 or any(abs(number) > 1e30 for number in numbers):
            raise ValueError("a number is out of range")
        times, values = _compute_frame_times(grid, start, end), iter(numbers)
        if kind == "PitchTier":
            matrix = _sample_pitch_tier(_parse_tier(values), key, grid, times)
        elif kind == "Formant":
            matrix = ImportedMatrix(key, _sample_formant(values, times), FORMANT_COLUMNS, grid, times)
        else:
            frames, is_interpolated = _sample_formant_grid(values, times, grid.step)
            matrix = ImportedMatrix(key, frames, FORMANT_COLUMNS, grid, times, is_interpolated=is_interpolated)
        if next(values, None) is not None:
            raise ValueError("numbers follow the object")
    except (ValueError, OverflowError, StopIteration) as error:
        raise InputError(f"{name} is truncated or damaged. Check that Praat opens it, and save it again.") from error
    return matrix


def read_headerless_pitch_tier(points: Floats, name: str, key: str, grid: Grid) -> ImportedMatrix:
    """Sample `points`, [time, F0] rows from Praat's `Save as headerless spreadsheet file`, on `grid`."""
    times = points[:, 0]
    if points.shape[1] != 2 or not ((np.diff(times) > 0).all() and 0 <= times[-1] <= MAX_DURATION_HOURS * 3600):
        raise InputError(f"{name} does not list rising times in seconds and F0. Save it from Praat as a text file.")
    frame_times = _compute_frame_times(grid, 0, float(times[-1]) + grid.first + grid.step)
    return _sample_pitch_tier(Tier(times, points[:, 1]), key, grid, frame_times)


def _sample_pitch_tier(tier: Tier, key: str, grid: Grid, times: Floats) -> ImportedMatrix:
    """Give each frame the point within half of the tier's own step, or else NaN. Interpolate a stylized contour."""
    f0: Floats
    gaps = np.diff(tier.times)
    median_gap = float(np.median(gaps)) if len(gaps) else grid.step
    positions = (tier.times - grid.first) / grid.step
    # Points on frame centers were exported here, so their gaps are unvoiced frames unless the step is another.
    is_exported = np.allclose(positions, np.rint(positions), rtol=0, atol=1e-6)
    if median_gap > max(MAX_PITCH_STEP_S, grid.step) + 1e-6 and not is_exported:
        f0 = np.interp(times, tier.times, tier.values, np.nan, np.nan)[:, None]
    else:
        has_own_step = not is_exported or (len(gaps) >= 10 and gaps.min() > 1.5 * grid.step)
        step = max(grid.step, min(median_gap, MAX_PITCH_STEP_S)) if has_own_step else grid.step
        f0 = _sample_nearest(tier.times, tier.values[:, None], times, step / 2)
    return ImportedMatrix(key, f0, (Column("f0", "Hz"),), grid, times)


def _get_frame_range(utterance: Utterance) -> list[int]:
    return utterance.frame_index[[0, -1]].tolist() if len(utterance.frames) else [0, 0]


def _compute_domain(utterance: Utterance, grid: Grid) -> list[float]:
    first, last = _get_frame_range(utterance)
    return [first * grid.step, last * grid.step + 2 * _compute_margin(grid)]


def _compute_margin(grid: Grid) -> float:
    """Return the seconds from the last frame's center to the end of the domain."""
    return max(grid.first, grid.step / 4)


def _compute_frame_times(grid: Grid, start: float, end: float) -> Floats:
    frame_count = Grid(grid.step, _compute_margin(grid)).count_frames(end)
    return grid.compute_times(np.arange(grid.find_first_frame(start + grid.first), frame_count))


def _list_tier_values(utterance: Utterance, grid: Grid, column: int | None) -> list[float]:
    """Return a tier's domain, its number of points, and the time and value of each positive value in `column`."""
    values = np.zeros(len(utterance.frames)) if column is None else utterance.frames[:, column]
    points = np.column_stack([grid.compute_times(utterance.frame_index), values])[np.isfinite(values) & (values > 0)]
    return [*_compute_domain(utterance, grid), len(points), *points.ravel().tolist()]


def _encode_object(kind: str, values: Sequence[float]) -> bytes:
    lines = "".join(f"{value:.13g}\n" if math.isfinite(value) else f"{UNDEFINED}\n" for value in values)
    return f'File type = "ooTextFile"\nObject class = "{kind}"\n\n{lines}'.encode()


def _take_pairs(values: Iterator[float]) -> Floats:
    """Consume a count and that many pairs of numbers, and return them as [count, 2]."""
    count = int(next(values))
    return np.array(list(islice(values, 2 * count))).reshape(count, 2)


def _parse_tier(values: Iterator[float]) -> Tier:
    points = _take_pairs(values)
    if not (np.diff(points[:, 0]) > 0).all() or np.isnan(points[:, 0]).any():
        raise ValueError("the times of a tier do not rise")
    return Tier(*points[~np.isnan(points[:, 1])].T)


def _sample_formant(values: Iterator[float], times: Floats) -> Floats:
    """Return the nearest Formant frame within half a step of each of `times`, as [times, FORMANT_COLUMNS]."""
    frame_count, step, first_time, _max_formant_count = islice(values, 4)
    if not step > 0 or math.isnan(first_time):
        raise ValueError("the frame times do not rise")
    rows = []
    for _ in range(int(frame_count)):
        next(values)  # The intensity.
        pairs, row = _take_pairs(values)[:FORMANT_COUNT], np.full((2, FORMANT_COUNT), np.nan)
        row[:, : len(pairs)] = pairs.T
        rows.append(row)
    frames = np.reshape(rows, (len(rows), len(FORMANT_COLUMNS)))
    return _sample_nearest(first_time + step * np.arange(len(rows)), frames, times, step / 2)


def _sample_formant_grid(values: Iterator[float], times: Floats, step: float) -> tuple[Floats, Mask]:
    """Evaluate each tier as Praat does, linearly between its points and constant beyond them.

    Also return which values have no point within half of `step`.
    """
    frames = np.full((len(times), len(FORMANT_COLUMNS)), np.nan)
    is_interpolated = np.ones(frames.shape, bool)
    for offset in 0, FORMANT_COUNT:
        for formant in range(int(next(values))):
            _start, _end = islice(values, 2)
            if len((tier := _parse_tier(values)).times) and formant < FORMANT_COUNT:
                frames[:, offset + formant] = np.interp(times, tier.times, tier.values)
                nearest = _sample_nearest(tier.times, tier.values[:, None], times, step / 2)
                is_interpolated[:, offset + formant] = np.isnan(nearest[:, 0])
    return frames, is_interpolated


def _sample_nearest(row_times: Floats, rows: Floats, times: Floats, max_distance: float) -> Floats:
    """Return the row nearest to each of `times`, or NaN if none is within `max_distance` seconds."""
    if not len(row_times):
        return np.full((len(times), rows.shape[1]), np.nan)
    nearest = np.searchsorted((row_times[:-1] + row_times[1:]) / 2, times)
    return np.where((np.abs(row_times[nearest] - times) <= max_distance + 1e-9)[:, None], rows[nearest], np.nan)
