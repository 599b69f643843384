"""Recursive search of a directory for files with given suffixes."""

import os
from collections.abc import Iterator
from pathlib import Path

from speechtools.io.filesystem.atomic_file import PathOrStdio
from speechtools.keys import normalize_key


def find_files(directory: PathOrStdio, suffixes: tuple[str, ...]) -> list[tuple[str, str]]:
    """(key, path) of each file with one of the lower-case `suffixes`. A key is a relative path without its suffix."""
    files = _walk_directory(os.fspath(directory), "", frozenset())
    return sorted(
        (normalize_key(name.rpartition(".")[0]), path) for name, path in files if name.lower().endswith(suffixes)
    )


def _walk_directory(directory: str, prefix: str, ancestors: frozenset[Path]) -> Iterator[tuple[str, str]]:
    """Yield (relative name, path) of each file that is not hidden. Symbolic links are followed, except in a cycle."""
    if (resolved := Path(directory).resolve()) in ancestors:
        return
    for entry in list(os.scandir(directory)):
        if entry.name.startswith("."):
            continue
        if entry.is_dir():
            yield from _walk_directory(entry.path, f"{prefix}{entry.name}/", ancestors | {resolved})
        else:
            yield prefix + entry.name, entry.path
