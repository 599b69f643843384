"""Atomic output files, and the removal of partial outputs after a failure or a signal."""

import ctypes
import io
import os
import shutil
import stat
import sys
import tempfile
from collections.abc import Buffer, Iterator
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path
from typing import IO

from speechtools.errors import ResourceError

type PathOrStdio = str | os.PathLike[str]
"""A path, or `-` for standard input or output."""

COPY_BUFFER_BYTES = 1 << 20
WRITEBACK_BYTES, SYNC_FILE_RANGE_WRITE = 1 << 24, 2
MAX_REMOVAL_ATTEMPTS = 100

# Each reserved temporary path -> the path that it is a backup of, or None.
_temporary_paths: dict[Path, Path | None] = {}


@contextmanager
def open_atomic_output(target: PathOrStdio) -> Iterator[IO[bytes]]:
    """Yield a seekable file whose contents reach `target` only if the block succeeds."""
    name = os.fspath(target)
    is_stream = (
        name == "-" or name.startswith(("/dev/std", "/dev/fd/")) or (Path(name).exists() and not Path(name).is_file())
    )
    try:
        with _write_through_spool(name) if is_stream else _write_and_rename(Path(name).resolve()) as file:
            yield file
    except BrokenPipeError:
        raise
    except OSError as error:
        if error.filename and not str(error.filename).endswith((".partial", name)):
            raise
        destination = f"standard output (through TMPDIR, {tempfile.gettempdir()})" if name == "-" else name
        raise ResourceError(
            f"Cannot write {destination}: {error.strerror or error}. Free disk space or write elsewhere."
        ) from error


@contextmanager
def reserve_temporary_path(target: Path, *, is_backup: bool = False) -> Iterator[Path]:
    """Yield an unused hidden path beside `target`, and remove what it holds afterwards.

    A backup is moved back instead if `target` is missing, as it is between the two renames that replace a directory.
    """
    path = target.with_name(f".{target.name[:50]}.{os.urandom(6).hex()}.partial")
    _temporary_paths[path] = target if is_backup else None
    try:
        yield path
    finally:
        _release_temporary_path(path)


def remove_partial_outputs() -> None:
    """Release every reserved path, for a process that is about to exit without unwinding its stack."""
    for path in list(_temporary_paths):
        _release_temporary_path(path)


def _release_temporary_path(path: Path) -> None:
    if (original := _temporary_paths.get(path)) and path.exists() and not original.exists():
        path.rename(original)
    for _ in range(MAX_REMOVAL_ATTEMPTS):  # workers may still be adding files
        if not path.is_dir():
            with suppress(OSError):
                path.unlink()
            break
        shutil.rmtree(path, ignore_errors=True)
    _temporary_paths.pop(path, None)


def copy_stream(source: IO[bytes], destination: IO[bytes]) -> None:
    """Copy the rest of `source`."""
    if _is_linux_pipe(source):
        _enlarge_pipe(source)
    shutil.copyfileobj(source, destination, COPY_BUFFER_BYTES)
    destination.flush()


def _is_linux_pipe(file: IO[bytes]) -> bool:
    return sys.platform == "linux" and not file.seekable() and stat.S_ISFIFO(os.fstat(file.fileno()).st_mode)


def _enlarge_pipe(pipe: IO[bytes]) -> None:
    import fcntl

    with suppress(OSError):  # above the system's limit
        fcntl.fcntl(pipe, fcntl.F_SETPIPE_SZ, COPY_BUFFER_BYTES)


class _WritebackFile(io.FileIO):
    """On Linux, the disk writes this file while it grows, so that little is left to wait for in fsync."""

    _unscheduled_bytes = 0

    def write(self, data: Buffer, /) -> int:
        byte_count = super().write(data)
        self._unscheduled_bytes += byte_count
        if sys.platform == "linux" and self._unscheduled_bytes > WRITEBACK_BYTES:
            self._unscheduled_bytes, whole_file = 0, (ctypes.c_int64(0),) * 2
            ctypes.CDLL(None).sync_file_range(self.fileno(), *whole_file, SYNC_FILE_RANGE_WRITE)  # fsync reports errors
        return byte_count


@contextmanager
def _write_and_rename(target: Path) -> Iterator[IO[bytes]]:
    with reserve_temporary_path(target) as path:
        with io.BufferedRandom(_WritebackFile(path, "x+")) as file:
            if target.exists():
                shutil.copymode(target, path)
            yield file
            file.flush()
            os.fsync(file.fileno())
        path.replace(target)


@contextmanager
def _write_through_spool(name: str) -> Iterator[IO[bytes]]:
    with ExitStack() as stack:
        spool = stack.enter_context(tempfile.TemporaryFile())
        yield spool
        spool.flush()
        destination, offset = sys.stdout.buffer if name == "-" else stack.enter_context(Path(name).open("ab")), 0
        if _is_linux_pipe(destination):  # The pipe can take the spool's pages, with no copy.
            _enlarge_pipe(destination)
            destination.flush()
            with suppress(OSError):  # Some kernels and file systems refuse this, and any other error recurs below.
                while byte_count := os.sendfile(destination.fileno(), spool.fileno(), offset, COPY_BUFFER_BYTES):
                    offset += byte_count
        spool.seek(offset)
        copy_stream(spool, destination)
