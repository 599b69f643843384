"""Model files: named arrays with the header of the features that they describe."""

import hashlib
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np

from speechtools.errors import InputError
from speechtools.features import Header
from speechtools.io.filesystem.atomic_file import PathOrStdio
from speechtools.io.filesystem.readers import get_display_name, open_input
from speechtools.io.hdf5.container import (
    FILE_KINDS,
    HEADER_DATASETS,
    create_container,
    open_container,
    read_dataset,
    read_header,
    write_dataset,
    write_header,
)


@dataclass(frozen=True)
class ModelFile:
    """`arrays` holds numeric arrays with at least one axis, and lists of strings. `name` is for messages."""

    kind: str
    header: Header
    arrays: Mapping[str, Any]
    name: str = "the model"

    def __getitem__(self, array: str) -> Any:
        if array not in self.arrays:
            raise InputError(f"{self.name} is damaged: it has no {array!r}. Copy or make it again.")
        return self.arrays[array]

    def compute_digest(self) -> str:
        """A hash of the arrays, which identifies the model."""
        digest = hashlib.sha256()
        for name in sorted(self.arrays):
            digest.update(name.encode() + np.ascontiguousarray(self.arrays[name]).tobytes())
        return digest.hexdigest()[:16]


def write_model(model: ModelFile, target: PathOrStdio) -> None:
    with create_container(target, model.kind) as (root, _):
        write_header(root, model.header)
        for name in sorted(model.arrays):
            write_dataset(root, name, model.arrays[name])


def read_model(source: PathOrStdio, *kinds: str) -> ModelFile:
    """Read a model of one of `kinds`, or of any kind if none is named."""
    name = get_display_name(source)
    with (
        open_input(source) as file,
        open_container(file, name, kinds or [k for k in FILE_KINDS if k != "features"]) as (root, kind),
    ):
        return ModelFile(
            kind, read_header(root), {key: read_dataset(root, key) for key in root if key not in HEADER_DATASETS}, name
        )
