"""Input files that share a bounded pool of file descriptors, so that any number can be read under `ulimit -n`."""

import os
import threading
import weakref
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import IO

from speechtools.errors import InputError
from speechtools.io.filesystem.atomic_file import PathOrStdio
from speechtools.io.filesystem.readers import get_display_name, open_input

MAX_OPEN_FILES = 64

_lock = threading.RLock()
# The files that can be reopened by path and are open now, least recently used first.
_pool: dict[IO[bytes], None] = {}


class PooledFile:
    """An input that is reopened on demand. A pipe, which is spooled and has no path, stays open."""

    def __init__(self, source: PathOrStdio) -> None:
        self.name, self._path = get_display_name(source), Path(source).absolute()
        self._open(source)
        self._identity = _get_identity(os.fstat(self._file.fileno()))
        self._is_pooled = source != "-" and _get_identity(self._path.stat()) == self._identity
        self._is_closed = False
        self._mark_used()

    @contextmanager
    def acquire(self) -> Iterator[IO[bytes]]:
        """The open file, for one thread and for the `with` block only."""
        with _lock:
            if self._is_closed:
                raise InputError(f"{self.name} has been closed. Open it again.")
            if self._file.closed:
                self._finalizer.detach()
                self._open(self._path)
                if _get_identity(os.fstat(self._file.fileno())) != self._identity:
                    self._finalizer()
                    raise InputError(f"{self.name} changed while it was being read. Run the command again.")
            self._mark_used()
            yield self._file

    def close(self) -> None:
        self._is_closed = True
        self._finalizer()

    def _mark_used(self) -> None:
        if self._is_pooled:
            with _lock:
                _pool.pop(self._file, None)
                _pool[self._file] = None
                if len(_pool) > MAX_OPEN_FILES:
                    _close_file(next(iter(_pool)))

    def _open(self, source: PathOrStdio) -> None:
        self._file = open_input(source)
        self._finalizer = weakref.finalize(self, _close_file, self._file)


def _get_identity(status: os.stat_result) -> tuple[int, ...]:
    return status.st_dev, status.st_ino, status.st_size, status.st_mtime_ns


def _close_file(file: IO[bytes]) -> None:
    with _lock:
        _pool.pop(file, None)
        file.close()
