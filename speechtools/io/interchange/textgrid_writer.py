"""Writing a TextGrid with one interval tier."""

from collections.abc import Sequence
from pathlib import Path


def write_textgrid(
    path: Path, tier_name: str, intervals: Sequence[tuple[float, float, str]], duration_s: float
) -> None:
    """`intervals` are (start, end, label) and do not overlap. The gaps become unlabelled intervals."""
    from praatio import textgrid  # slow to import

    grid = textgrid.Textgrid()
    grid.addTier(textgrid.IntervalTier(tier_name, intervals, 0, duration_s))
    grid.save(str(path), "long_textgrid", includeBlankSpaces=True)
