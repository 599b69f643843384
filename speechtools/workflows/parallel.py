"""The parallel map behind every --jobs."""

import ctypes
import os
import signal
import sys
from collections.abc import Callable, Iterable, Iterator
from contextlib import AbstractContextManager, nullcontext
from functools import cache
from itertools import chain, islice
from typing import TYPE_CHECKING, Any

from speechtools.errors import ResourceError

if TYPE_CHECKING:
    from concurrent.futures import Executor

PR_SET_PDEATHSIG = 1
_worker_functions: list[Callable[[Any], Any]] = []


def get_default_job_count() -> int:
    """The number of cores that CPU affinity and Slurm allow this process."""
    core_count = os.process_cpu_count() or 1
    slurm_cpu_count = os.environ.get("SLURM_CPUS_PER_TASK", "")
    return max(1, min(core_count, int(slurm_cpu_count))) if slurm_cpu_count.isdecimal() else core_count


def limit_blas_threads() -> AbstractContextManager[object]:
    """Limit BLAS to one thread. More would oversubscribe the cores, and change the last bits of results."""
    if os.environ.get("OPENBLAS_NUM_THREADS") == os.environ.get("MKL_NUM_THREADS") == "1":
        return nullcontext()
    return _get_thread_pool_controller().limit(limits=1)


@cache
def _get_thread_pool_controller() -> Any:
    """Finding the libraries takes milliseconds, longer than the analysis of a sentence."""
    from threadpoolctl import ThreadpoolController

    return ThreadpoolController()


def parallel_map[Item, Result](
    function: Callable[[Item], Result], items: Iterable[Item], jobs: int | None, *, fork: bool = False
) -> Iterator[Result]:
    """`map` on `jobs` workers, in order, with few items in flight. `items` is consumed by the caller's thread.

    Workers are threads. A `function` that makes many short numpy calls would contend for the GIL, so it sets `fork`
    and runs in processes (on Linux only, where that is safe). Its side effects on memory are then lost.
    """
    jobs, items = jobs or get_default_job_count(), iter(items)
    with limit_blas_threads():
        first_items = list(islice(items, jobs))
        worker_count, items = len(first_items), chain(iter(first_items), items)
        del first_items
        if worker_count < 2:
            yield from map(function, items)
            return
        from concurrent import futures

        if fork and sys.platform == "linux":
            pool, function = _create_process_pool(function, worker_count), _call_worker_function
        else:
            pool = futures.ThreadPoolExecutor(worker_count)
        try:
            yield from pool.map(function, items, buffersize=2 * worker_count)
        except futures.BrokenExecutor as error:
            raise ResourceError(
                "A worker was killed, perhaps out of memory. Allow more, or give fewer --jobs."
            ) from error
        finally:
            pool.shutdown(cancel_futures=True)


def _create_process_pool(function: Callable[[Any], Any], worker_count: int) -> Executor:
    from concurrent.futures import ProcessPoolExecutor
    from multiprocessing import get_context

    from speechtools.kernels.object_cache import share_locks

    context = get_context("fork")
    initialize_kernel_locks = share_locks(context.Lock)

    def initialize_worker(parent_pid: int) -> None:
        _worker_functions.append(function)
        initialize_kernel_locks()
        # The parent handles SIGINT and removes partial outputs. A worker is killed when its parent exits.
        signal.signal(signal.SIGINT, lambda *_: None)  # its shell commands would inherit SIG_IGN
        signal.signal(signal.SIGTERM, signal.SIG_DFL)
        ctypes.CDLL(None).prctl(PR_SET_PDEATHSIG, signal.SIGKILL)
        if os.getppid() != parent_pid:
            os._exit(1)

    return ProcessPoolExecutor(worker_count, context, initialize_worker, (os.getpid(),))


def _call_worker_function(item: Any) -> Any:
    return _worker_functions[-1](item)
