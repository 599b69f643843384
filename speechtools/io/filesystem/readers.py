"""Opening an input as a seekable file, whether it is a file, a pipe or a shell command."""

import errno
import os
import stat
import sys
import tempfile
from collections.abc import Sequence
from contextlib import suppress
from pathlib import Path
from typing import IO

from speechtools.errors import InputError, ResourceError
from speechtools.io.filesystem.atomic_file import PathOrStdio, copy_stream
from speechtools.keys import find_duplicates


def get_display_name(source: PathOrStdio) -> str:
    return "standard input" if source == "-" else os.fspath(source)


def shorten_names(sources: Sequence[PathOrStdio]) -> list[str]:
    """A label for each file in a table or legend: the stems if they are unique, else the names, else the paths."""
    paths = [Path(get_display_name(source)) for source in sources]
    for names in [path.stem for path in paths], [path.name for path in paths], list(map(str, paths)):
        if not (duplicates := find_duplicates(names)):
            return names
    raise InputError(f"{duplicates[0]} is named twice. Give each file once.")


def open_input(source: PathOrStdio, *, buffering: int = -1) -> IO[bytes]:
    """Open `source` as a seekable file. A pipe is first copied to an anonymous temporary file."""
    name = get_display_name(source)
    if source == "-" and sys.stdin.isatty():
        raise InputError("There is no input. Name a file, or pipe one in.")
    try:
        file = open(os.dup(0) if source == "-" else source, "rb", buffering)  # noqa: PTH123, SIM115
    except OSError as error:
        if error.errno in (errno.EMFILE, errno.ENFILE, errno.ENOMEM):
            raise ResourceError(f"Cannot open {name}: {error.strerror}. Raise the limit, as with ulimit.") from error
        raise InputError(f"Cannot read {name}: {error.strerror}. Check the name.") from error
    if stat.S_ISREG(os.fstat(file.fileno()).st_mode) and (source != "-" or get_file_size(file)):
        return file
    with file:
        spool = _spool_pipe(file, name)
    if not get_file_size(spool):
        spool.close()
        raise InputError(
            f"{name.capitalize() if source == '-' else name} is empty. The command before this one probably failed."
        )
    return spool


def get_file_size(file: IO[bytes]) -> int:
    return os.fstat(file.fileno()).st_size


def capture_command_output(command: str) -> IO[bytes]:
    """Run a shell command, and return an anonymous temporary file with its standard output."""
    import subprocess
    from concurrent.futures import ThreadPoolExecutor

    # This process writes the file, since sox and others exit with status 0 after a failed write.
    pipe, name = subprocess.PIPE, f"`{command.strip()}`"
    process = subprocess.Popen(command, shell=True, stdin=subprocess.DEVNULL, stdout=pipe, stderr=pipe)
    assert process.stdout and process.stderr
    with process, ThreadPoolExecutor(1) as pool, process.stdout:
        error_output = pool.submit(process.stderr.read)
        spool = _spool_pipe(process.stdout, name)
    if process.returncode:
        spool.close()
        last_line = "".join(error_output.result().decode(errors="replace").strip().splitlines()[-1:])
        error_type = ResourceError if os.strerror(errno.ENOSPC) in last_line else InputError
        raise error_type(f"{name} failed with status {process.returncode} ({last_line}). Try it in a shell.")
    return spool


def _spool_pipe(pipe: IO[bytes], name: str) -> IO[bytes]:
    spool = None
    try:
        spool = tempfile.TemporaryFile()  # noqa: SIM115 (the caller closes it)
        copy_stream(pipe, spool)
    except OSError as error:
        if spool:
            with suppress(OSError):  # closing flushes the buffer again
                spool.close()
        raise ResourceError(
            f"Cannot copy {name} to a temporary file: {error.strerror}. Set TMPDIR to a directory with more space."
        ) from error
    spool.seek(0)
    return spool
