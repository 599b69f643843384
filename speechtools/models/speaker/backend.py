"""The interface of a speaker verification back end."""

from collections.abc import Callable, Iterator, Sequence
from typing import Any, Protocol

import numpy as np

from speechtools.arrays import Floats, Integers, find_runs

type ModelLookup = Callable[[Any], Floats]
"""Maps a speaker's index to its model. For a back end whose models are vectors, it also takes an array of indices."""


class Backend(Protocol):
    """Enrollment data and tests are arrays [rows, columns] with no NaN. Several utterances are concatenated."""

    @property
    def model_shape(self) -> tuple[int, ...]: ...

    def enroll(self, rows: Floats) -> Floats:
        """A speaker's model, of `model_shape`."""

    def score(
        self, tests: Sequence[Floats], get_model: ModelLookup, model_indices: Integers, test_indices: Integers
    ) -> Floats:
        """The score of each pair of indices. It is NaN for a test with no rows."""


def group_rows(codes: Integers) -> Iterator[tuple[int, Integers]]:
    """Each distinct value of the non-negative `codes`, with the rows that hold it."""
    order = np.argsort(codes, kind="stable")
    for run in find_runs(codes[order]):
        yield int(codes[order[run.start]]), order[run]
