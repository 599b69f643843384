"""The result of reading one utterance from another program's feature file."""

from typing import NamedTuple

from speechtools.arrays import Floats, Mask
from speechtools.features import Column, Grid
from speechtools.selection import Selection


class ImportedMatrix(NamedTuple):
    """One utterance, with the metadata that its file holds.

    `frames` is [rows, columns]. Without `times`, row i is frame i. `is_interpolated` has the shape of `frames`, and
    marks the values that lie between the points of a Praat tier.
    """

    key: str
    frames: Floats
    columns: tuple[Column, ...] | None = None
    grid: Grid | None = None
    times: Floats | None = None
    recording: str | None = None
    is_interpolated: Mask | None = None
    selection: Selection = Selection(has_unknown_filters=True)
