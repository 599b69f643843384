"""The cache of a reference population's measurements and validation. Nothing of a case is stored in it."""

import hashlib
import os
import zipfile
from collections.abc import Mapping
from contextlib import suppress
from importlib.metadata import version
from pathlib import Path
from typing import Any

import numpy as np

from speechtools.errors import InputError
from speechtools.io.filesystem.atomic_file import open_atomic_output

PACKAGE_DIRECTORY = Path(__file__).parents[2]


def get_default_cache_directory() -> Path:
    return Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache", "speechtools-references")


class ArrayCache:
    """Named arrays under a key. Keys include a hash of the package, so a change to it invalidates every entry.

    With no `directory` nothing is stored. An entry that cannot be read or written is computed again.
    """

    def __init__(self, directory: Path | None) -> None:
        self._directory, digest = directory, hashlib.sha256(version("numpy").encode())
        for path in sorted([*PACKAGE_DIRECTORY.rglob("*.py"), *PACKAGE_DIRECTORY.glob("bundled/*.*")]):
            digest.update(path.read_bytes())
        self._package_hash = digest.hexdigest()

    def load(self, key: object) -> dict[str, Any] | None:
        if self._directory is not None:
            with suppress(OSError, ValueError, EOFError, zipfile.BadZipFile), np.load(self._get_path(key)) as entry:
                return dict(entry)
        return None

    def store(self, key: object, arrays: Mapping[str, Any]) -> None:
        if self._directory is not None:
            with suppress(OSError, InputError):
                self._directory.mkdir(mode=0o700, parents=True, exist_ok=True)
                with open_atomic_output(self._get_path(key)) as file:
                    np.savez(file, allow_pickle=False, **arrays)

    def _get_path(self, key: object) -> Path:
        assert self._directory is not None
        return self._directory / f"{hashlib.sha256(repr((self._package_hash, key)).encode()).hexdigest()[:32]}.npz"
