"""Reading and appending the rows of an archive's two large datasets.

HDF5 maintains the chunk index, but chunks are moved and checksummed here, which avoids two copies and HDF5's scalar
checksum. A stored chunk is its rows followed by their Fletcher-32 checksum, so the files are those that HDF5 writes.
A dataset of at most `MAX_CHUNK_BYTES` is checksummed by HDF5, which is quicker than loading the kernel.
"""

import os
from collections.abc import Iterable
from functools import lru_cache
from typing import Any

import h5py
import numpy as np
from numpy.typing import DTypeLike, NDArray

from speechtools.arrays import copy_rows
from speechtools.io.hdf5.container import MAX_CHUNK_BYTES, open_root, translate_hdf5_errors, write_dataset
from speechtools.io.hdf5.pooled_file import PooledFile

CHECKSUM_BYTES = 4
DECODED_CHUNK_CACHE_SIZE = 16


def _compute_checksum(chunk: NDArray[Any]) -> bytes:
    from speechtools.io.hdf5.fletcher32 import compute_fletcher32

    return compute_fletcher32(chunk.reshape(-1).view(np.uint16)).to_bytes(CHECKSUM_BYTES, "little")


class RowReader:
    """Random access to the rows of a dataset. A chunk is verified once, after which a read costs only its own bytes."""

    def __init__(self, file: PooledFile, dataset: h5py.Dataset, dtype: DTypeLike) -> None:
        self._file, self._name, self._dtype, self.row_shape = file, dataset.name, np.dtype(dtype), dataset.shape[1:]
        self._row_bytes = np.empty(self.row_shape, dtype).nbytes
        self._chunk_rows = dataset.chunks[0] if dataset.chunks else max(1, MAX_CHUNK_BYTES // self._row_bytes)
        self._addresses = self._find_chunk_addresses(dataset)
        is_small = self._addresses is not None and dataset.nbytes <= MAX_CHUNK_BYTES
        if is_small:
            dataset[()]  # raises OSError on a checksum mismatch
        self._is_verified = [is_small] * len(self._addresses or ())

    def _find_chunk_addresses(self, dataset: h5py.Dataset) -> list[int] | None:
        """Each chunk's position in the file, or None if another program has compressed or rearranged the dataset."""
        has_only_checksum = dataset.fletcher32 and dataset.id.get_create_plist().get_nfilters() == 1
        chunk_bytes = self._chunk_rows * self._row_bytes
        has_row_chunks = dataset.chunks == (self._chunk_rows, *self.row_shape) and chunk_bytes <= MAX_CHUNK_BYTES
        if not (has_only_checksum and has_row_chunks and dataset.dtype == self._dtype):
            return None
        chunks: list[Any] = []
        dataset.id.chunk_iter(chunks.append)
        stored_bytes = chunk_bytes + CHECKSUM_BYTES
        addresses = {c.chunk_offset[0]: c.byte_offset for c in chunks if c.size == stored_bytes and not c.filter_mask}
        return [addresses[row] for row in range(0, len(dataset), self._chunk_rows)]

    def read_into(self, ranges: Iterable[tuple[int, int]], output: NDArray[Any]) -> int:
        """Fill the start of the C-contiguous `output` with the rows of each (start, stop), and return their count."""
        row_count = 0
        with self._file.acquire() as file, translate_hdf5_errors(self._file.name):
            for start, stop in ranges:
                while start < stop:
                    chunk_index, first_row = divmod(start, self._chunk_rows)
                    length = min(stop - start, self._chunk_rows - first_row)
                    self._read_from_chunk(file.fileno(), chunk_index, first_row, output[row_count : row_count + length])
                    start, row_count = start + length, row_count + length
        return row_count

    def _read_from_chunk(self, descriptor: int, chunk_index: int, first_row: int, output: NDArray[Any]) -> None:
        if self._addresses is None:
            output[:] = _decode_chunk(self, chunk_index)[first_row : first_row + len(output)]
        elif self._is_verified[chunk_index]:
            if (
                os.preadv(descriptor, [output], self._addresses[chunk_index] + first_row * self._row_bytes)
                < output.nbytes
            ):
                raise ValueError("the file ends inside a chunk")
        else:
            is_whole = len(output) == self._chunk_rows
            chunk = output if is_whole else np.empty((self._chunk_rows, *self.row_shape), self._dtype)
            checksum = bytearray(CHECKSUM_BYTES)
            byte_count = os.preadv(descriptor, [chunk, checksum], self._addresses[chunk_index])
            if byte_count < chunk.nbytes + CHECKSUM_BYTES or checksum != _compute_checksum(chunk):
                raise ValueError("a chunk does not match its checksum")
            self._is_verified[chunk_index] = True
            if not is_whole:
                output[:] = chunk[first_row : first_row + len(output)]


@lru_cache(DECODED_CHUNK_CACHE_SIZE)
def _decode_chunk(reader: RowReader, chunk_index: int) -> NDArray[Any]:
    """A chunk that needs HDF5's filters or type conversion."""
    start = chunk_index * reader._chunk_rows
    with reader._file.acquire() as file, open_root(file) as root:
        return root[reader._name][start : start + reader._chunk_rows]


class RowAppender:
    """A dataset that grows by whole chunks, since an HDF5 write per utterance would cost more than the analysis."""

    def __init__(self, root: h5py.File, name: str, dtype: DTypeLike, *row_shape: int) -> None:
        self._root, self._name, self._row_shape = root, name, row_shape
        row_bytes = np.empty(row_shape, dtype).nbytes
        self._stored_chunk = np.empty(max(1, MAX_CHUNK_BYTES // row_bytes) * row_bytes + CHECKSUM_BYTES, np.uint8)
        self._chunk = self._stored_chunk[:-CHECKSUM_BYTES].view(dtype).reshape(-1, *row_shape)
        self._buffered_rows = self._written_rows = 0
        self._dataset: h5py.Dataset | None = None

    def append(self, rows: NDArray[Any]) -> None:
        while len(rows):
            if self._buffered_rows == len(self._chunk):
                self._write_chunk()
            destination = self._chunk[self._buffered_rows : self._buffered_rows + len(rows)]
            copy_rows(destination, rows[: len(destination)])
            self._buffered_rows, rows = self._buffered_rows + len(destination), rows[len(destination) :]

    def finish(self) -> None:
        if self._dataset is None:
            write_dataset(self._root, self._name, self._chunk[: self._buffered_rows])
        else:
            self._chunk[self._buffered_rows :] = 0
            self._write_chunk()

    def _write_chunk(self) -> None:
        if self._dataset is None:
            shape, max_shape = (0, *self._row_shape), (None, *self._row_shape)
            self._dataset = self._root.create_dataset(
                self._name, shape, self._chunk.dtype, chunks=self._chunk.shape, maxshape=max_shape, fletcher32=True
            )
        self._stored_chunk.data[-CHECKSUM_BYTES:] = _compute_checksum(self._chunk)
        self._dataset.id.set_extent((self._written_rows + self._buffered_rows, *self._row_shape))
        self._dataset.id.write_direct_chunk((self._written_rows, *(0 for _ in self._row_shape)), self._stored_chunk)
        self._written_rows, self._buffered_rows = self._written_rows + self._buffered_rows, 0
