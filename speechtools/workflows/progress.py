"""The logger and the progress bar."""

import logging
import sys
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager

logger = logging.getLogger("speechtools")


@contextmanager
def show_progress(total: int, unit: str) -> Iterator[Callable[[int], object]]:
    """Yield a function that advances a progress bar. The bar appears after a second, on a terminal only."""
    if not (logger.isEnabledFor(logging.INFO) and sys.stderr.isatty()):
        yield lambda _: None
        return
    from tqdm import tqdm

    with tqdm(total=total, unit=f" {unit}", delay=1, leave=False) as bar:
        yield bar.update


def track_progress[Item](items: Iterable[Item], total: int, unit: str) -> Iterator[Item]:
    with show_progress(total, unit) as advance:
        for item in items:
            yield item
            advance(1)
