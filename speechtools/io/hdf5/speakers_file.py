"""Speakers files: a back end, and a model for each speaker. Models are written and read incrementally."""

import math
import weakref
from collections.abc import Iterable, Sequence
from dataclasses import replace
from itertools import batched
from typing import IO, Any, NamedTuple

import numpy as np

from speechtools.arrays import Floats, Integers
from speechtools.errors import InputError, format_truncated_list
from speechtools.features import Header
from speechtools.io.filesystem.atomic_file import PathOrStdio
from speechtools.io.hdf5 import container
from speechtools.io.hdf5.model_file import ModelFile
from speechtools.io.hdf5.pooled_file import PooledFile
from speechtools.keys import find_duplicates
from speechtools.shards import merge_headers

CHUNK_VALUES = 1 << 12
SPEAKER_DATASETS = {"speakers", "models", "speech_durations", "source_hashes", "source_offsets"}


class Provenance(NamedTuple):
    """What a model was enrolled on: seconds of speech, and the uint64 hashes that identify its utterances."""

    duration: float
    source_hashes: Integers


class Enrollment(NamedTuple):
    """The contents of a speakers file. `models` is lazy, with an array of `model_shape` for each of `names`.

    `backend` is the background model. Its `kind` is the name of the back end.
    """

    backend: ModelFile
    names: Sequence[str]
    model_shape: tuple[int, ...]
    models: Iterable[tuple[Floats, Provenance]]
    is_per_utterance: bool


def write_speakers(enrollment: Enrollment, target: PathOrStdio) -> None:
    backend, names, shape, models, is_per_utterance = enrollment
    with container.create_container(target, "speakers") as (root, output):
        root.attrs["backend"], root.attrs["per_utterance"] = np.bytes_(backend.kind), int(is_per_utterance)
        container.write_header(root, backend.header)
        for name, values in sorted({**backend.arrays, "speakers": names}.items()):
            container.write_dataset(root, name, values)
        chunk_rows, provenances = max(1, CHUNK_VALUES // math.prod(shape)), list[Provenance]()
        dataset = root.create_dataset(
            "models", (len(names), *shape), "f4", chunks=(chunk_rows, *shape), maxshape=(None, *shape), fletcher32=True
        )
        for chunk in batched(models, chunk_rows, strict=False):
            dataset[len(provenances) : len(provenances) + len(chunk)] = np.array([model for model, _ in chunk])
            provenances += (provenance for _, provenance in chunk)
            output.check()
        hashes = [np.empty(0, np.uint64), *(provenance.source_hashes for provenance in provenances)]
        container.write_dataset(root, "speech_durations", np.array([p.duration for p in provenances], np.float64))
        container.write_dataset(root, "source_hashes", np.concatenate(hashes))
        container.write_dataset(root, "source_offsets", np.cumsum(list(map(len, hashes))))


class _FileIndex(NamedTuple):
    """Everything in one speakers file but its models."""

    backend: ModelFile
    names: list[str]
    model_shape: tuple[int, ...]
    provenances: list[Provenance]
    is_per_utterance: bool
    file: PooledFile


class SpeakersFile:
    """One speakers file, or several with the same back end, read as one. Reading models is thread-safe."""

    def __init__(self, *sources: PathOrStdio) -> None:
        self._open_datasets: dict[IO[bytes], Any] = {}
        files = list(map(PooledFile, sources))
        # HDF5 calls back into the file objects, so it must release them before the interpreter shuts down.
        self.close = weakref.finalize(self, _close_files, self._open_datasets, files)
        first = _read_index(files[0])
        self.name, self.model_shape, self.backend = first.backend.name, first.model_shape, first.backend
        self._indices, digest = [first], self.backend.compute_digest()
        for index in map(_read_index, files[1:]):
            if index.backend.compute_digest() != digest or index.model_shape != self.model_shape:
                raise InputError(
                    f"{index.backend.name} has another --ubm, --backend or --adapt than {self.name}. Enroll both with "
                    "the same options."
                )
            self._indices.append(index._replace(backend=replace(index.backend, arrays={})))
        if len(files) > 1:
            self.backend = replace(self.backend, header=self._merge_headers())
        if duplicates := find_duplicates(name for index in self._indices for name in index.names):
            file_names = format_truncated_list(i.backend.name for i in self._indices if duplicates[0] in i.names)
            raise InputError(
                f"The speakers {format_truncated_list(duplicates)} are repeated, in {file_names}. Give each once."
            )
        self._locations = {name: (index, row) for index in self._indices for row, name in enumerate(index.names)}
        self.names = sorted(self._locations)
        self.provenances = [index.provenances[row] for index, row in map(self._locations.__getitem__, self.names)]
        self.is_per_utterance = any(index.is_per_utterance for index in self._indices)

    def __contains__(self, name: object) -> bool:
        return name in self._locations

    def read_model(self, speaker_index: int) -> Floats:
        """The model of `names[speaker_index]`."""
        return self._read_rows(*self._locations[self.names[speaker_index]])

    def read_all_models(self) -> Floats:
        """The models in the order of `names`, for back ends whose models are small."""
        models = np.empty((len(self.names), *self.model_shape), np.float32)
        positions = {name: position for position, name in enumerate(self.names)}
        for index in self._indices:
            models[[positions[name] for name in index.names]] = self._read_rows(index, slice(None))
        return models

    def to_enrollment(self) -> Enrollment:
        """What one unsharded job would have enrolled. An incomplete set of shards is an error."""
        models = zip(map(self.read_model, range(len(self.names))), self.provenances, strict=True)
        backend = replace(self.backend, header=self._merge_headers())
        return Enrollment(backend, self.names, self.model_shape, models, self.is_per_utterance)

    def _read_rows(self, index: _FileIndex, rows: int | slice) -> Floats:
        with index.file.acquire() as file, container.translate_hdf5_errors(index.file.name):
            if file not in self._open_datasets:
                self._open_datasets.clear()
                self._open_datasets[file] = container.open_root(file)["models"]
            return self._open_datasets[file][rows]

    def _merge_headers(self) -> Header:
        return merge_headers([i.backend.header for i in self._indices], [i.backend.name for i in self._indices])


def _read_index(file: PooledFile) -> _FileIndex:
    with file.acquire() as stream, container.open_container(stream, file.name, ["speakers"]) as (root, _):
        backend_names = set(root) - container.HEADER_DATASETS - SPEAKER_DATASETS
        arrays = {key: container.read_dataset(root, key) for key in backend_names}
        header, names = container.read_header(root), container.read_dataset(root, "speakers")
        if "backend" in root.attrs:
            kind, is_per_utterance = root.attrs["backend"].decode(), bool(root.attrs["per_utterance"])
            hashes = np.split(root["source_hashes"][()], root["source_offsets"][1:])[:-1]
            provenances = list(map(Provenance, root["speech_durations"][()].tolist(), hashes, strict=True))
        else:
            # Release 1.0.0 recorded no provenance, and the other two only implicitly.
            kind = "codebook" if "words" in arrays else "gmm"
            is_per_utterance = any(line.startswith("enroll ") and " --per-utterance" in line for line in header.history)
            provenances = [Provenance(math.nan, np.empty(0, np.uint64))] * len(names)
        if not len(names) == len(provenances) == len(root["models"]):
            raise ValueError("the datasets have different numbers of speakers")
        backend = ModelFile(kind, header, arrays, file.name)
        return _FileIndex(backend, names, root["models"].shape[1:], provenances, is_per_utterance, file)


def _close_files(datasets: dict[IO[bytes], Any], files: list[PooledFile]) -> None:
    datasets.clear()
    for file in files:
        file.close()
