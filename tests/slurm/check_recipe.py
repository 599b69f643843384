"""examples/slurm on a real Slurm. `make test-slurm` starts one and runs this."""

import json
import time
from pathlib import Path

RECIPE = Path(__file__).parents[2] / "examples/slurm"
TIMEOUT_S = 1200


def wait_until(condition):
    deadline = time.monotonic() + TIMEOUT_S
    while not (result := condition()):
        assert time.monotonic() < deadline
        time.sleep(0.2)
    return result


def wait_for_empty_queue(run):
    wait_until(lambda: not run("squeue -h").stdout)


def format_variables(corpus):
    audio = " ".join(f"{part}={corpus}/audio" for part in ("BACKGROUND", "ENROLL", "TEST"))
    return f"{audio} TRIALS={corpus}/trials VERIFY=--keep-enrolled"


def test_defaults_run_to_completion_despite_a_requeue(run, corpus, tmp_path):
    run(f"{RECIPE}/submit.sh {format_variables(corpus)} OUT={tmp_path}/out")
    requeue = "scontrol requeue $(squeue -h --states RUNNING --format %i --array | head -1) && echo requeued || true"
    wait_until(lambda: run(requeue).stdout)
    # Slurm delays a requeued job by the lifetime of its credential.
    run("for job in $(squeue -h --format %F | sort -u); do scontrol update JobId=$job StartTime=now || true; done")
    wait_for_empty_queue(run)
    report = json.loads((tmp_path / "out/det.json").read_text())
    assert (report["targets"], report["eer"]) == (32, 0)


def test_resubmission_repeats_only_the_killed_task(run, corpus, tmp_path):
    variables = f"{format_variables(corpus)} SHARDS=3 PASSES=2 COMPONENTS=16"
    out, wrapper = tmp_path / "slurm", tmp_path / "bin/speechtools"
    # The second task of the second EM pass waits, so that it is sure to be running when it is killed.
    wrapper.parent.mkdir()
    wrapper.write_text(
        f"#!/bin/bash\n[[ $* == accumulate*statistics2-2.h5 ]] && touch {tmp_path}/waiting && sleep 600\n"
        f'exec {run("command -v speechtools").stdout.strip()} "$@"\n'
    )
    wrapper.chmod(0o755)
    run(f"PATH={wrapper.parent}:$PATH {RECIPE}/submit.sh {variables} OUT={out}")
    wait_until((tmp_path / "waiting").exists)
    run("scancel --signal KILL --full $(squeue -h --name statistics2 --format %i --array | grep _2$)")
    wait_for_empty_queue(run)
    finished = {path: path.stat().st_mtime_ns for path in out.glob("*.h5")}
    assert {path.name for path in out.glob("statistics2*")} == {"statistics2-1.h5", "statistics2-3.h5"}
    assert not (out / "det.json").exists()

    run(f"{RECIPE}/submit.sh {variables} OUT={out}")
    wait_for_empty_queue(run)
    assert {path: path.stat().st_mtime_ns for path in finished} == finished
    assert json.loads((out / "det.json").read_text())["targets"] == 32
    assert run(f"{RECIPE}/submit.sh {variables} OUT={out}").stdout == ""

    run(f"make -j2 -C {RECIPE} {variables} OUT={tmp_path}/local")
    for name in "ubm2.h5", "scores-2.tsv", "det.json":
        assert (out / name).read_bytes() == (tmp_path / "local" / name).read_bytes()
