"""Array types shared by all layers, and operations on their rows and columns."""

from collections.abc import Sequence
from itertools import pairwise
from typing import Any

import numpy as np
from numpy.typing import NDArray

type Floats = NDArray[np.floating[Any]]
type Integers = NDArray[np.integer[Any]]
type Mask = NDArray[np.bool_]


def edges_to_slices(edges: Integers) -> list[slice]:
    """The slices from each edge to the next."""
    return [slice(start, stop) for start, stop in pairwise(edges.tolist())]


def find_run_edges(numbers: Integers | Floats) -> Integers:
    """The start of each run of equal non-negative `numbers`, and the end of the last run."""
    padded = np.concatenate(([-1], numbers, [-1]))
    return np.flatnonzero(padded[1:] != padded[:-1])


def find_runs(numbers: Integers | Floats) -> list[slice]:
    return edges_to_slices(find_run_edges(numbers))


def copy_rows(destination: NDArray[Any], source: NDArray[Any]) -> None:
    """`destination[:] = source`. Viewing each row as one element halves the time for a slice of a few columns."""
    if source.ndim == 2 and source.size and source.dtype == destination.dtype and source.strides[1] == source.itemsize:
        row_type = f"V{source.shape[1] * source.itemsize}"
        destination, source = destination.view(row_type), source.view(row_type)
    destination[:] = source


def concatenate_columns(parts: Sequence[Floats]) -> Floats:
    """`np.hstack` by way of `copy_rows`. One part is returned as it is."""
    if len(parts) == 1:
        return parts[0]
    edges = np.cumsum([0, *(part.shape[1] for part in parts)])
    result = np.empty((len(parts[0]), edges[-1]), parts[0].dtype)
    for columns, part in zip(edges_to_slices(edges), parts, strict=True):
        copy_rows(result[:, columns], part)
    return result


def take_columns(frames: Floats, indices: Sequence[int]) -> Floats:
    """`frames[:, indices]`, copied a run of consecutive columns at a time. A single run is a view."""
    runs = find_runs(np.subtract(indices, np.arange(len(indices))) + len(indices))
    return concatenate_columns([frames[:, indices[run.start] : indices[run.stop - 1] + 1] for run in runs])


def make_column_index(indices: Sequence[int]) -> slice | list[int]:
    """An index for these columns: a slice, which makes no copy, if they are consecutive."""
    span = range(indices[0], indices[-1] + 1)
    return slice(span.start, span.stop) if list(indices) == list(span) else list(indices)
