"""Speech analysis on HDF5 feature archives. docs/python.md describes these names, which load on first use."""

import importlib
from typing import TYPE_CHECKING

from speechtools.errors import InputError

if TYPE_CHECKING:
    from speechtools.io.hdf5.archive_reader import Archive, open_archive
    from speechtools.workflows.extraction.in_memory import Features, extract_mfcc, get_f0, read_audio, track_formants
else:

    def __getattr__(name: str) -> object:
        if name not in __all__:
            raise AttributeError(f"module 'speechtools' has no attribute {name!r}")
        module = "io.hdf5.archive_reader" if name in ("Archive", "open_archive") else "workflows.extraction.in_memory"
        return getattr(importlib.import_module(f"speechtools.{module}"), name)


__version__ = "2.0.0"
__all__ = [
    "Archive",
    "Features",
    "InputError",
    "extract_mfcc",
    "get_f0",
    "open_archive",
    "read_audio",
    "track_formants",
]
