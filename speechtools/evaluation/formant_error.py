"""The two measures of a prediction's relative error, e = |predicted - reference| / reference.

`gross_errors` is the percentage of frames with e > 0.2 or no prediction. `mean_error` averages e over the other frames.
"""

from dataclasses import dataclass

import numpy as np

from speechtools.arrays import Floats

GROSS_ERROR_THRESHOLD = 0.2


@dataclass(frozen=True)
class ErrorSums:
    """Sums over frames, each [columns]. A frame is scored if its reference is finite and nonzero."""

    frame_counts: Floats
    missing_counts: Floats
    inlier_counts: Floats
    inlier_errors: Floats

    def __add__(self, other: ErrorSums) -> ErrorSums:
        return ErrorSums(*(map(np.add, vars(self).values(), vars(other).values(), strict=True)))

    @property
    def mean_error(self) -> Floats:
        """In percent."""
        return 100 * self.inlier_errors / np.where(self.inlier_counts, self.inlier_counts, np.nan)

    @property
    def gross_errors(self) -> Floats:
        """In percent."""
        return 100 * (self.frame_counts - self.inlier_counts) / np.where(self.frame_counts, self.frame_counts, np.nan)


def mask_invalid_reference(reference: Floats) -> Floats:
    """The reference, with NaN where the relative error is undefined."""
    return np.where(np.isfinite(reference) & (reference != 0), reference.astype(np.float64), np.nan)


def compute_error_sums(predicted: Floats, reference: Floats) -> ErrorSums:
    """Both are [frames, columns]."""
    reference = mask_invalid_reference(reference)
    is_scored, errors = ~np.isnan(reference), np.abs((predicted - reference) / reference)
    is_inlier = errors <= GROSS_ERROR_THRESHOLD
    terms = is_scored, is_scored & np.isnan(predicted), is_inlier, np.where(is_inlier, errors, 0)
    return ErrorSums(*(term.sum(axis=0, dtype=np.float64) for term in terms))
