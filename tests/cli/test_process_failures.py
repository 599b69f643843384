"""Real processes under signals and resource limits."""

import fcntl
import os
import shutil
import signal
import subprocess
import sys
import time
from pathlib import Path

import pytest

from speechtools.workflows.parallel import get_default_job_count

PACKAGE = Path(__file__).parents[2] / "speechtools"


def list_partial_outputs(directory):
    return list(directory.glob(".*.partial"))


@pytest.fixture
def start_blocked(demo):
    """Starts a command that has opened out.h5, and whose worker waits for a recording."""
    (demo / "out.h5").write_text("earlier")
    (demo / "list.scp").write_text("a audio/s01/01.wav\nb echo $PPID > worker; echo $$ > decoder; exec sleep 60 |\n")
    processes = []

    def start(*command):
        processes.append(subprocess.Popen(command, cwd=demo, stderr=subprocess.PIPE, text=True, start_new_session=True))
        while not (list_partial_outputs(demo) and (demo / "decoder").exists() and (demo / "decoder").read_text()):
            assert processes[0].poll() is None
            time.sleep(0.02)
        return processes[0]

    yield start
    subprocess.run(["kill", "-9", (demo / "decoder").read_text().strip()], capture_output=True)


EXTRACT = "speechtools", "extract-mfcc", "list.scp", "--allow-pipes", "-j", "2", "-o", "out.h5"


@pytest.mark.parametrize("number", [signal.SIGTERM, signal.SIGINT, signal.SIGKILL], ids=lambda number: number.name)
def test_signal_leaves_the_old_output(demo, start_blocked, number):
    if signal.getsignal(number) == signal.SIG_IGN:
        # A background shell ignores Ctrl-C, and its children inherit that.
        signal.signal(number, signal.default_int_handler)
    process = start_blocked(*EXTRACT)
    process.send_signal(number)
    assert process.wait() == -number
    assert process.stderr.read() == ""
    assert (demo / "out.h5").read_text() == "earlier"
    assert number == signal.SIGKILL or not list_partial_outputs(demo)


@pytest.mark.parametrize("number", [signal.SIGTERM, signal.SIGINT], ids=lambda number: number.name)
def test_signal_removes_a_partial_directory_that_workers_are_filling(demo, number):
    (demo / "many.scp").write_text("".join(f"s{i}/a audio/s01/01.wav\n" for i in range(5000)))
    if signal.getsignal(number) == signal.SIG_IGN:
        signal.signal(number, signal.default_int_handler)
    process = subprocess.Popen(["speechtools", "add-noise", "many.scp", "-j", "4", "-o", "noisy"], cwd=demo)
    while len(list(demo.glob(".*.partial/*"))) < 30:
        assert process.poll() is None
        time.sleep(0.02)
    process.send_signal(number)
    assert process.wait() == -number
    assert not list_partial_outputs(demo)


def test_full_temporary_directory_is_not_skipped_as_bad_audio(run, demo):
    """The command ignores a failed write and exits with status 0, as sox does."""
    (demo / "list.scp").write_text("a audio/s01/01.wav\nb trap '' XFSZ; cat audio/s01/0[12].wav; true |\n")
    result = run("ulimit -f 60; speechtools extract-mfcc list.scp --allow-pipes --skip-bad -j 1 -o out.h5", 1)
    assert "TMPDIR" in result.stderr


@pytest.mark.parametrize(("pid_file", "cause"), [("decoder", "failed with status -9"), ("worker", "worker was killed")])
def test_killed_process_fails_the_command(demo, start_blocked, pid_file, cause):
    process = start_blocked(*EXTRACT)
    if (number := int((demo / pid_file).read_text())) == process.pid:
        process.kill()
        pytest.skip("workers are threads here")
    os.kill(number, signal.SIGKILL)
    assert process.wait() == 1
    (line,) = process.stderr.readlines()
    assert cause in line
    assert (demo / "out.h5").read_text() == "earlier"
    assert not list_partial_outputs(demo)


def test_make_runs_a_killed_step_again(run, demo, start_blocked):
    (demo / "Makefile").write_text(f"out.h5: list.scp\n\t{' '.join(EXTRACT)}\n")
    os.utime(demo / "out.h5", (0, 0))
    process = start_blocked("make")
    os.killpg(process.pid, signal.SIGKILL)
    process.wait()
    assert "extract-mfcc" in run("make --dry-run").stdout


@pytest.mark.parametrize("command", ["add-deltas mfcc.h5", "train-gmm mfcc.h5 -q --components 64 --covariance full"])
def test_full_disk_leaves_the_old_output(run, demo, command):
    (demo / "out.h5").write_text("earlier")
    (line,) = run(f"ulimit -f 20; speechtools {command} -o out.h5", 1).stderr.splitlines()
    assert line.startswith("Error: Cannot write out.h5")
    assert (demo / "out.h5").read_text() == "earlier"
    assert not list_partial_outputs(demo)


@pytest.mark.skipif(not Path("/dev/full").exists(), reason="there is no /dev/full")
def test_device_is_written_to_and_not_replaced(run, demo):
    for output in "-o /dev/full", "> /dev/full":
        (line,) = run(f"speechtools info mfcc.h5 {output}", 1).stderr.splitlines()
        assert "No space" in line
    assert Path("/dev/full").is_char_device()


def test_lock_held_by_another_process_does_not_block(run, demo):
    with (demo / "mfcc.h5").open("rb") as source, (demo / "f0.h5").open("rb") as target:
        earlier = (demo / "f0.h5").read_bytes()
        for file in source, target:
            fcntl.flock(file, fcntl.LOCK_EX)
        run("speechtools normalize mfcc.h5 -o f0.h5")
        assert target.read() == earlier
    assert "normalize" in run("speechtools info f0.h5").stdout


def test_failure_propagates_through_a_pipeline(run, demo):
    (demo / "out.h5").write_text("earlier")
    chain = "speechtools add-deltas mfcc.h5 | speechtools select --columns F1 | speechtools normalize -o out.h5"
    assert "before this one probably failed" in run(f"set +o pipefail; {chain}", 1).stderr
    assert (demo / "out.h5").read_text() == "earlier"


def test_pipe_into_head_is_quiet(run, demo):
    assert run("speechtools add-deltas mfcc.h5 | head -c 1 > /dev/null", 128 + signal.SIGPIPE).stderr == ""


def test_tasks_race_on_a_cold_cache_with_no_home(run, demo):
    """As on a cluster. The install must stay untouched."""
    shutil.copytree(PACKAGE, demo / "install/speechtools", ignore=shutil.ignore_patterns("__pycache__"))
    before = set(demo.glob("install/**/*"))
    task = f"{sys.executable} -B -m speechtools synthesize --speakers 1 --recordings 1"
    result = run(f"""
        unset XDG_CACHE_HOME NUMBA_CACHE_DIR; mkdir tmp; export HOME=/nonexistent TMPDIR=$PWD/tmp PYTHONPATH=install
        {task} -o a & {task} -o b & wait
        echo warm >&2; {task} -o c
        cmp a/audio/s01/01.wav b/audio/s01/01.wav; cmp a/audio/s01/01.wav c/audio/s01/01.wav
    """)
    assert "Compiling" in result.stderr and result.stderr.endswith("warm\n")
    assert {path.suffix for path in demo.glob("tmp/speechtools-*/*")} == {".o"}
    assert set(demo.glob("install/**/*")) == before


def test_slurm_cpu_count_limits_the_jobs(monkeypatch):
    monkeypatch.setattr(os, "process_cpu_count", lambda: 6)
    for slurm_cpu_count, jobs in ("4", 4), ("64", 6), ("", 6):
        monkeypatch.setenv("SLURM_CPUS_PER_TASK", slurm_cpu_count)
        assert get_default_job_count() == jobs
