"""The resource usage of a whole process."""

import os
import subprocess
import tempfile
import time
from typing import NamedTuple

from tests.benchmarks.inputs import INPUT_DIRECTORY


class ResourceUsage(NamedTuple):
    cpu_seconds: float
    wall_seconds: float
    peak_megabytes: float
    stderr: str


def measure_process(command, core_count):
    """Run a shell command pinned to `core_count` cores, with its output in a temporary directory. Linux only."""
    cores = ",".join(map(str, sorted(os.sched_getaffinity(0))[:core_count]))
    thread_limits = {f"{library}_NUM_THREADS": str(core_count) for library in ("OMP", "OPENBLAS", "MKL")}
    with tempfile.TemporaryDirectory(dir=INPUT_DIRECTORY) as directory, tempfile.TemporaryFile("w+") as stderr_file:
        start_time = time.perf_counter()
        process = subprocess.Popen(
            ["taskset", "-c", cores, "bash", "-eo", "pipefail", "-c", f"exec >stdout; {command}"],
            cwd=directory,
            env=os.environ | thread_limits,
            stderr=stderr_file,
        )
        _, status, usage = os.wait4(process.pid, 0)
        wall_seconds, process.returncode = time.perf_counter() - start_time, status
        stderr_file.seek(0)
        stderr = stderr_file.read()
    if status:
        raise ChildProcessError("".join(stderr.strip().splitlines()[-1:]))
    return ResourceUsage(usage.ru_utime + usage.ru_stime, wall_seconds, usage.ru_maxrss / 1000, stderr)
