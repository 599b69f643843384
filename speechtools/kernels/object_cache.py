"""Loading a kernel's object code with llvmlite, from a cache on disk.

Importing numba takes longer than analyzing a short file, so a kernel is compiled only on a cache miss. The cache
key covers the processor, the compiler and the sources, so racing processes write equivalent files.
"""

import ctypes
import hashlib
import logging
import os
import sys
import tempfile
import threading
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from functools import cache
from importlib.util import find_spec
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
from llvmlite import binding as llvm

from speechtools.kernels.signatures import parse_signature

# The address of the current call's table is the thread-specific value with this key.
TABLE_KEY_SYMBOL = "speechtools_table_key"
# Numba calls these to report an uncaught exception, or to free an array of its own. A kernel has neither.
UNREACHABLE_SYMBOLS = (
    "numba_gil_ensure",
    "numba_gil_release",
    "numba_unpickle",
    "numba_runtime_build_excinfo_struct",
    "numba_do_raise",
    "NRT_Free",
    "NRT_MemInfo_call_dtor",
)
COMPILER_MODULES = (
    "array_intrinsics.py",
    "compiler.py",
    "object_cache.py",
    "signatures.py",
    "vector_intrinsics.py",
    "vectors.py",
)


class Definition(NamedTuple):
    function: Callable[..., Any]  # the undecorated source
    is_kernel: bool


definitions: dict[Callable[..., Any], Definition] = {}
libc = ctypes.CDLL(None)
_table_key = ctypes.c_int64()
_thread_lock = threading.Lock()
_worker_lock: Any = threading.Lock()  # held by the forked worker that is compiling
_announcement_lock: Any = threading.Lock()  # acquired once, and never released


def register_function(decorated: Callable[..., Any], definition: Definition) -> None:
    """The source is hashed at import, since the file may have changed by the time of the first call."""
    definitions[decorated] = definition
    _hash_file(definition.function.__code__.co_filename)
    _describe_toolchain()


def share_locks(create_lock: Callable[[], Any]) -> Callable[[], None]:
    """Prepare for a fork, so that one worker compiles a kernel and logs that. Each worker must call the result."""
    global _announcement_lock
    is_announced, _announcement_lock, worker_lock = _announcement_lock.locked(), create_lock(), create_lock()
    if is_announced:
        _announcement_lock.acquire()

    def initialize_worker() -> None:
        global _thread_lock, _worker_lock
        _thread_lock, _worker_lock = threading.Lock(), worker_lock

    return initialize_worker


def load_entry_point(function: Callable[..., Any], compile_object_code: Callable[[str], bytes]) -> int:
    """The address of a kernel, which is compiled only if the cache has no intact file for it."""
    symbol, directory = f"kernel_{_compute_cache_key(function)}", _find_cache_directory()
    path = directory and directory / f"{symbol}.o"
    with _thread_lock:
        engine = _create_engine()
        if not (code := _read_cache_file(path)):
            with _wait_for_other_worker():
                if not (code := _read_cache_file(path)):
                    _announce_compilation(is_cached=path is not None)
                    _write_cache_file(path, code := compile_object_code(symbol))
        engine.add_object_file(llvm.ObjectFileRef.from_data(code))
        engine.finalize_object()
        return int(engine.get_function_address(symbol))


@contextmanager
def _wait_for_other_worker() -> Iterator[None]:
    """Hold the workers' lock if it is free. After a wait it is not held, since the cache may be unwritable."""
    if _worker_lock.acquire(False):
        try:
            yield
        finally:
            _worker_lock.release()
    else:
        with _worker_lock:
            pass
        yield


def create_target_machine() -> Any:
    llvm.initialize_native_target()
    llvm.initialize_native_asmprinter()
    target = llvm.Target.from_triple(llvm.get_process_triple())
    return target.create_target_machine(llvm.get_host_cpu_name(), llvm.get_host_cpu_features().flatten(), 3, jit=True)


@cache
def _create_engine() -> Any:
    libc.pthread_key_create(ctypes.byref(_table_key), None)
    llvm.add_symbol(TABLE_KEY_SYMBOL, ctypes.addressof(_table_key))
    for name in UNREACHABLE_SYMBOLS:
        llvm.add_symbol(f"speechtools_{name}", ctypes.cast(libc.abort, ctypes.c_void_p).value)
    return llvm.create_mcjit_compiler(llvm.parse_assembly(""), create_target_machine())


def _announce_compilation(*, is_cached: bool) -> None:
    hint = "This happens once" if is_cached else "Set NUMBA_CACHE_DIR to a writable directory to do this only once"
    if _announcement_lock.acquire(False):
        logging.getLogger("speechtools").info(f"Compiling for this processor, which takes some seconds. {hint}.")


def _compute_cache_key(function: Callable[..., Any]) -> str:
    parts = _describe_toolchain(), function.__qualname__, repr(parse_signature(function))
    return hashlib.sha256("\n".join([*parts, *_describe_sources(function, set())]).encode()).hexdigest()[:24]


def _describe_sources(function: Callable[..., Any], visited_functions: set[Any]) -> Iterator[str]:
    """The source files of `function` and its callees, and the global values that numba freezes into their code."""
    visited_functions.add(function)
    yield _hash_file(function.__code__.co_filename)
    for value in map(function.__globals__.get, function.__code__.co_names):
        if isinstance(value, int | float | tuple | np.generic | np.ndarray):
            yield repr(value.tolist() if isinstance(value, np.ndarray) else value)
        elif isinstance(value, type):
            yield repr(getattr(value, "_fields", None))
        elif callable(value) and value in definitions and definitions[value].function not in visited_functions:
            yield from _describe_sources(definitions[value].function, visited_functions)


@cache
def _hash_file(path: str | Path) -> str:
    return hashlib.sha256(Path(path).read_bytes()).hexdigest()


@cache
def _describe_toolchain() -> str:
    numba_spec = find_spec("numba")
    assert numba_spec and numba_spec.origin
    paths = [Path(numba_spec.origin).with_name("_version.py"), *map(Path(__file__).with_name, COMPILER_MODULES)]
    processor = llvm.get_host_cpu_name(), llvm.get_host_cpu_features().flatten()
    return repr((processor, sys.version, *map(_hash_file, paths)))


def _read_cache_file(path: Path | None) -> bytes | None:
    with suppress(OSError):
        content = path.read_bytes() if path else b""
        if hashlib.sha256(content[32:]).digest() == content[:32]:
            return content[32:]
    return None


def _write_cache_file(path: Path | None, code: bytes) -> None:
    """Store a SHA-256 digest and `code`. After a failure, such as a full disk, the next run compiles again."""
    if path:
        with suppress(OSError), tempfile.NamedTemporaryFile(dir=path.parent, delete_on_close=False) as file:
            file.write(hashlib.sha256(code).digest() + code)
            file.close()
            Path(file.name).replace(path)


@cache
def _find_cache_directory() -> Path | None:
    """The first writable candidate. Only the user may have write access to it, since its contents are executed."""
    candidates: list[Callable[[], str | Path]] = [
        lambda: os.environ["NUMBA_CACHE_DIR"],
        lambda: os.environ.get("XDG_CACHE_HOME") or Path.home().resolve(strict=True) / ".cache",
        tempfile.gettempdir,
    ]
    for get_parent in candidates:
        with suppress(KeyError, OSError, RuntimeError):
            directory = Path(get_parent(), f"speechtools-{os.getuid()}")
            directory.mkdir(mode=0o700, parents=True, exist_ok=True)
            status = directory.lstat()
            if status.st_uid == os.getuid() and not status.st_mode & 0o022 and os.access(directory, os.W_OK):
                return directory
    return None
