"""Times every command against its peers, and prints Markdown: `python -m tests.benchmarks.speed [PATTERN]`.

PATTERN is a regular expression that selects jobs by their command and input.
"""

import argparse
import os
import re
import subprocess
import sys
from statistics import median

from tests.benchmarks.inputs import resolve_inputs
from tests.benchmarks.jobs import JOBS
from tests.benchmarks.process import measure_process

SPEECHTOOLS, BASELINE = "speechtools", "baseline"
MAX_RUN_COUNT = 5
TIME_BUDGET_S = 3  # A command is not run again once its runs have taken this long in total.


def measure_warm_process(command, core_count):
    """A run that had to compile kernels is repeated."""
    usage = measure_process(command, core_count)
    return measure_process(command, core_count) if "Compiling" in usage.stderr else usage


def measure_interleaved(commands, clock, min_run_count=1):
    """Each command's median `clock`. Runs are interleaved, so that a change in machine load affects all of them.

    `commands` maps a name to a command and its core count. A command that fails is reported and omitted.
    """
    runs = {name: [] for name in commands}
    for run_index in range(MAX_RUN_COUNT):
        for name, usages in list(runs.items()):
            if run_index >= min_run_count and sum(usage.wall_seconds for usage in usages) >= TIME_BUDGET_S:
                continue
            command, core_count = commands[name]
            try:
                usages.append(measure_warm_process(resolve_inputs(command), core_count))
            except (ChildProcessError, subprocess.CalledProcessError) as error:
                print(f"{name} failed in `{command}`: {error}", file=sys.stderr)
                del runs[name]
    for name, usages in runs.items():
        for line in re.findall(r"Squared error.*", usages[0].stderr):  # k-means is compared at equal distortion
            print(f"{name}: {line}", file=sys.stderr)
    return {name: median(getattr(usage, clock) for usage in usages) for name, usages in runs.items()}


def format_command(job):
    return f"speechtools {job.command}" + ("" if " -o " in job.command else " -o out")


def format_time_cells(job, times):
    if SPEECHTOOLS not in times:
        return [job.command.split()[0], job.input, "failed", ""]
    peer_cells = (
        f"{peer} {times[peer]:.2f} (**{times[peer] / times[SPEECHTOOLS]:.3g}x**)"
        if peer in times
        else f"{peer}: missing"
        for peer in job.peers
    )
    return [job.command.split()[0], job.input, f"{times[SPEECHTOOLS]:.2f}", ", ".join(peer_cells)]


def benchmark_one_core(job):
    commands = {SPEECHTOOLS: format_command(job), **job.peers} | ({BASELINE: job.baseline} if job.baseline else {})
    single_core_commands = {name: (command, 1) for name, command in commands.items()}
    times = measure_interleaved(single_core_commands, "cpu_seconds", job.min_run_count)
    overhead = f"{times[SPEECHTOOLS] / times[BASELINE]:.1f}x" if {SPEECHTOOLS, BASELINE} <= times.keys() else ""
    return [*format_time_cells(job, times), overhead]


def benchmark_two_cores(job):
    """Two concurrent single-core copies give the speedup that the machine's second core can provide."""
    command = format_command(job)
    copies = f"{command}.1 -j 1 & {command}.2 -j 1; wait $!"
    times = measure_interleaved({"one": (command, 1), "two": (command, 2), "copies": (copies, 2)}, "wall_seconds", 3)
    if len(times) < 3:
        return [job.command.split()[0], job.input, "failed", "", "", ""]
    speedup, copies_speedup = times["one"] / times["two"], 2 * times["one"] / times["copies"]
    ratios = f"{speedup:.2f}x", f"{copies_speedup:.2f}x", f"{speedup / copies_speedup:.2f}"
    return [job.command.split()[0], job.input, f"{times['two']:.2f}", *ratios]


def print_table(titles, rows):
    print(f"\n| Command | Input | {' | '.join(titles)} |\n|{'---|' * (len(titles) + 2)}")
    for row in rows:
        print("|", " | ".join(row), "|", flush=True)


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("pattern", nargs="?", default="")
    parser.add_argument("--prepare", action="store_true", help="build the jobs' inputs, and time nothing")
    arguments = parser.parse_args()
    if "SPEECHTOOLS_TEST_DATA" not in os.environ:
        sys.exit("Set SPEECHTOOLS_TEST_DATA to the directory of real speech that docs/architecture.md describes.")
    jobs = [job for job in JOBS if re.search(arguments.pattern, f"{job.command} {job.input}")]
    if arguments.prepare:
        for job in jobs:
            resolve_inputs(" ".join([job.command, job.baseline, *job.peers.values()]))
        return
    print_table(["CPU s", "Peers' CPU s", "Over the baseline"], map(benchmark_one_core, jobs))
    parallel_jobs = [job for job in jobs if job.is_parallel]
    print_table(["Wall s", "Speedup", "Speedup of two copies", "Fraction"], map(benchmark_two_cores, parallel_jobs))


if __name__ == "__main__":
    main()
