"""What archives and model files share: checksummed HDF5 with a file kind, a version and a `Header`.

Every byte that is read is covered by a checksum. That requires HDF5 1.10 metadata, Fletcher-32 on each dataset, and
fixed-length strings, since those of variable length are stored in a heap with no checksum.
"""

import json
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import asdict, replace
from typing import IO, Any

import h5py
import numpy as np

from speechtools.errors import InputError
from speechtools.features import Column, Grid, Header, Shard
from speechtools.io.filesystem.atomic_file import PathOrStdio, open_atomic_output
from speechtools.io.filesystem.readers import get_display_name, get_file_size, open_input
from speechtools.io.hdf5.migration import restore_selection
from speechtools.limits import MAX_COLUMNS
from speechtools.selection import Selection

VERSION = 1
FORMAT_PREFIX = "speechtools-"
HDF5_SIGNATURE = b"\x89HDF\r\n\x1a\n"
MAX_CHUNK_BYTES = 1 << 20
MAX_COMPRESSION_RATIO = 100  # for files that were compressed afterwards, as by h5repack
SKIPPED_DATASETS = "skipped_keys", "skipped_reasons"
TIER_DATASETS = "tier_prefixes", "tier_speakers"
HEADER_DATASETS = {"columns", "units", "signatures", "history", *SKIPPED_DATASETS, *TIER_DATASETS}
FILE_KINDS = {
    "features": "a feature archive",
    "gmm": "a GMM",
    "statistics": "a statistics file",
    "codebook": "a codebook",
    "backend": "a PLDA back end",
    "speakers": "a speakers file",
    "hmm": "a set of HMMs",
    "lda": "a linear discriminant",
    "predictor": "a predictor",
    "calibration": "a calibration",
}


class DeferredErrorFile:
    """A file object that defers a write error until `check`, since h5py segfaults at exit after seeing one."""

    def __init__(self, file: IO[bytes]) -> None:
        self.error: BaseException | None = None
        self.read, self.tell, self._file = file.read, file.tell, file

    def _call_deferring_errors(self, action: Any, *arguments: Any) -> Any:
        try:
            return None if self.error else action(*arguments)
        except BaseException as error:
            self.error = error

    def write(self, data: bytes) -> int:
        self._call_deferring_errors(self._file.write, data)
        return len(data)

    def seek(self, *position: int) -> None:
        self._call_deferring_errors(self._file.seek, *position)

    def truncate(self, size: int) -> None:
        self._call_deferring_errors(self._file.truncate, size)

    def flush(self) -> None:
        self._call_deferring_errors(self._file.flush)

    def check(self) -> None:
        if self.error:
            raise self.error


@contextmanager
def create_container(target: PathOrStdio, kind: str) -> Iterator[tuple[h5py.File, DeferredErrorFile]]:
    with open_atomic_output(target) as file:
        output = DeferredErrorFile(file)
        try:
            with h5py.File(output, "w", libver=("v110", "v110"), rdcc_nbytes=0) as root:
                root.attrs["format"] = np.bytes_(FORMAT_PREFIX + kind)
                root.attrs["version"] = VERSION
                yield root, output
        finally:
            output.check()


def write_dataset(root: h5py.File, name: str, values: Any) -> None:
    """Store an array of numbers with at least one axis, or a sequence of strings."""
    if not isinstance(values, np.ndarray):
        encoded = [text.encode(errors="replace") for text in values]
        values = np.array(encoded, h5py.string_dtype("utf-8", max(map(len, encoded), default=0) or 1))
    chunk_rows = max(1, min(len(values), MAX_CHUNK_BYTES // max(1, values[:1].nbytes)))
    chunks = (chunk_rows, *(max(1, size) for size in values.shape[1:]))
    maxshape = None if values.size else (None,) * values.ndim
    root.create_dataset(name, data=values, chunks=chunks, maxshape=maxshape, fletcher32=True)


def write_header(root: h5py.File, header: Header) -> None:
    if len(header.columns) > MAX_COLUMNS:
        raise InputError(
            f"The result has {len(header.columns)} columns, over the limit of {MAX_COLUMNS}. Select fewer."
        )
    root.attrs["first_frame_time"], root.attrs["frame_step"] = header.grid.first, header.grid.step
    if header.shard:
        root.attrs["shard"] = [header.shard.index, header.shard.count]
        root.attrs["shard_plan"] = np.bytes_(header.shard.plan)
    write_dataset(root, "columns", header.names)
    write_dataset(root, "units", [column.unit for column in header.columns])
    write_dataset(root, "signatures", [json.dumps(column.signature) for column in header.columns])
    write_dataset(root, "history", header.history)
    root.attrs["selection"] = np.bytes_(json.dumps(asdict(header.selection)))
    _write_mapping(root, *SKIPPED_DATASETS, header.skipped)
    if header.tier_speakers:
        _write_mapping(root, *TIER_DATASETS, header.tier_speakers)


def _write_mapping(root: h5py.File, keys_name: str, values_name: str, mapping: Mapping[str, str]) -> None:
    write_dataset(root, keys_name, sorted(mapping))
    write_dataset(root, values_name, [mapping[key] for key in sorted(mapping)])


@contextmanager
def translate_hdf5_errors(name: str) -> Iterator[None]:
    try:
        yield
    except (OSError, KeyError, ValueError, TypeError, RuntimeError, IndexError, AttributeError) as error:
        raise InputError(f"{name} is damaged or cut short. Copy or make it again.") from error


def open_root(file: IO[bytes]) -> h5py.File:
    """Through a file object HDF5 takes no lock."""
    return h5py.File(file, "r", rdcc_nbytes=0)


@contextmanager
def open_container(file: IO[bytes], name: str, kinds: Sequence[str]) -> Iterator[tuple[h5py.File, str]]:
    """The root and the kind of a file that must be one of `kinds`."""
    expected = (
        "an archive or a model" if len(kinds) == len(FILE_KINDS) else " or ".join(FILE_KINDS[kind] for kind in kinds)
    )
    file.seek(0)
    if file.read(8) != HDF5_SIGNATURE:
        problem = "not an HDF5 file" if get_file_size(file) else "empty, so the command that wrote it probably failed"
        raise InputError(f"{name} is {problem}. Give {expected}.")
    with translate_hdf5_errors(name), open_root(file) as root:
        format_name = _decode_attribute(root.attrs.get("format", ""))
        if not format_name.startswith(FORMAT_PREFIX):
            raise InputError(f"{name} is an HDF5 file of another program. Give {expected}.")
        kind, version = format_name.removeprefix(FORMAT_PREFIX), int(root.attrs["version"])
        if version > VERSION or kind not in FILE_KINDS:
            raise InputError(
                f"{name} is {format_name} version {version}, newer than this program reads. Upgrade speechtools."
            )
        if kind not in kinds:
            raise InputError(f"{name} is {FILE_KINDS[kind]}. Give {expected}.")
        if sum(dataset.nbytes for dataset in root.values()) > MAX_COMPRESSION_RATIO * get_file_size(file):
            raise ValueError("the datasets are larger than the file can hold")
        yield root, kind


def read_file_kind(source: PathOrStdio, *kinds: str) -> str:
    with open_input(source) as file, open_container(file, get_display_name(source), kinds) as (_, kind):
        return kind


def read_dataset(root: h5py.File, name: str) -> Any:
    """The array or the list of strings that `write_dataset` stored."""
    dataset = root[name]
    return [text.decode() for text in dataset[()].tolist()] if dataset.dtype.kind in "SO" else dataset[()]


def read_header(root: h5py.File) -> Header:
    signatures = [
        tuple((command, dict(values)) for command, values in json.loads(s)) for s in read_dataset(root, "signatures")
    ]
    columns = zip(read_dataset(root, "columns"), read_dataset(root, "units"), signatures, strict=True)
    shard = None
    if "shard" in root.attrs:
        index, count = root.attrs["shard"].tolist()
        shard = Shard(index, count, _decode_attribute(root.attrs["shard_plan"]))
    header = Header(
        columns=tuple(Column(*column) for column in columns),
        grid=Grid(step=float(root.attrs["frame_step"]), first=float(root.attrs["first_frame_time"])),
        history=tuple(read_dataset(root, "history")),
        shard=shard,
        skipped=_read_mapping(root, *SKIPPED_DATASETS),
        tier_speakers=_read_mapping(root, *TIER_DATASETS) if TIER_DATASETS[0] in root else {},
    )
    if "selection" not in root.attrs:
        return restore_selection(header)
    return replace(header, selection=Selection.from_dict(json.loads(root.attrs["selection"])))


def _read_mapping(root: h5py.File, keys_name: str, values_name: str) -> dict[str, str]:
    return dict(zip(read_dataset(root, keys_name), read_dataset(root, values_name), strict=True))


def _decode_attribute(attribute: object) -> str:
    return attribute.decode(errors="replace") if isinstance(attribute, bytes) else str(attribute)
