"""Detection of an archive on standard input without consuming it, since it may belong to a `while read` loop."""

import ctypes
import os
import stat
import sys

from speechtools.io.hdf5.container import HDF5_SIGNATURE


def is_archive_on_stdin() -> bool:
    """Whether the next bytes start an HDF5 file. A pipe is inspected by tee(2), which only Linux has."""
    mode = os.fstat(0).st_mode
    if stat.S_ISREG(mode):
        return os.pread(0, len(HDF5_SIGNATURE), os.lseek(0, 0, os.SEEK_CUR)) == HDF5_SIGNATURE
    if not stat.S_ISFIFO(mode) or sys.platform != "linux":
        return False
    read_descriptor, write_descriptor = os.pipe()
    with os.fdopen(read_descriptor, "rb") as reader, os.fdopen(write_descriptor, "wb"):
        byte_count = ctypes.CDLL(None).tee(0, write_descriptor, ctypes.c_size_t(len(HDF5_SIGNATURE)), 0)
        return byte_count > 0 and HDF5_SIGNATURE.startswith(reader.read(byte_count))
