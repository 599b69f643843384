"""examples/slurm against mocks of Slurm's commands. tests/slurm/check_recipe.py runs it on a real Slurm."""

import re
from collections import Counter
from pathlib import Path

import pytest

RECIPE = Path(__file__).parents[2] / "examples/slurm"
VARIABLES = "BACKGROUND=$PWD/audio ENROLL=$PWD/audio TEST=$PWD/audio TRIALS=$PWD/trials OUT=$PWD/out"
SUBMIT = f"PATH=$PWD/bin:$PATH {RECIPE}/submit.sh {VARIABLES}"


@pytest.fixture(autouse=True)
def mock_commands(tmp_path):
    """sbatch saves each job's arguments and script, and speechtools logs its arguments."""
    scripts = {
        "sbatch": f'cd {tmp_path}; echo "$*" >>jobs; id=$(wc -l <jobs); cat >job-$id.sh; [ ! -e full-$id ] && echo $id',
        "scontrol": f"cat {tmp_path}/config",
        "squeue": f"cat {tmp_path}/queue",
        "scancel": f'echo "$*" >{tmp_path}/cancelled',
        "speechtools": f'echo "$*" >>{tmp_path}/commands',
    }
    for directory in "bin", "audio":
        (tmp_path / directory).mkdir()
    for name, script in scripts.items():
        (tmp_path / "bin" / name).write_text(f"#!/bin/sh\n{script}\n")
        (tmp_path / "bin" / name).chmod(0o755)
    for name in "audio/a.wav", "trials", "queue":
        (tmp_path / name).touch()
    (tmp_path / "config").write_text("MaxArraySize            = 1001\nMaxJobCount             = 10000\n")


def read_jobs(directory):
    """Each submitted job's name -> its ID and task count."""
    jobs = re.findall(r"--job-name (\S+) --array 1-(\d+)", (directory / "jobs").read_text())
    return {name: (job_id, int(task_count)) for job_id, (name, task_count) in enumerate(jobs, 1)}


@pytest.mark.parametrize(("variable", "shard_count"), [("", 8), ("SHARDS=1000", 1000)])
def test_plan_has_each_step_once(run, variable, shard_count):
    plan = run(f"timeout 60 make -n -C {RECIPE} {VARIABLES} {variable}").stdout
    counts = Counter(re.findall(r"speechtools (\S+)", plan))
    assert [counts[name] / shard_count for name in ("extract-mfcc", "accumulate-gmm", "enroll", "verify")] == [
        3,
        10,
        1,
        1,
    ]
    assert [counts[name] for name in ("start-gmm", "update-gmm", "det")] == [1, 10, 1]
    assert max(map(len, plan.splitlines())) < 2000


def test_em_task_runs_only_its_own_step_after_audio_changes(run, tmp_path):
    run(SUBMIT)
    job_id, task_count = read_jobs(tmp_path)["statistics7"]
    assert task_count == 8
    assert f"--dependency afterok:{job_id - 1} " in (tmp_path / "jobs").read_text().splitlines()[job_id - 1]
    run(f"touch audio/b.wav; PATH=$PWD/bin:$PATH SLURM_ARRAY_TASK_ID=3 bash job-{job_id}.sh")
    expected = "accumulate-gmm {0}/background-3.h5 --model {0}/ubm6.h5 -o {0}/statistics7-3.h5\n"
    assert (tmp_path / "commands").read_text() == expected.format(tmp_path / "out")


def test_thousand_shards_fit_default_job_limit(run, tmp_path):
    run(f"{SUBMIT} SHARDS=1000")
    assert 4000 < sum(task_count for _, task_count in read_jobs(tmp_path).values()) <= 5000


@pytest.mark.parametrize("config", ["MaxArraySize = 4", "SchedulerParameters = defer,max_array_tasks=3"])
def test_shards_beyond_array_limit_share_tasks(run, tmp_path, config):
    (tmp_path / "config").write_text(config)
    run(f"{SUBMIT} PASSES=1")
    job_id, task_count = read_jobs(tmp_path)["statistics1"]
    assert task_count == 3
    run(f"for task in 1 2 3; do PATH=$PWD/bin:$PATH SLURM_ARRAY_TASK_ID=$task bash job-{job_id}.sh; done")
    assert sorted(re.findall(r"statistics1-(\d+)", (tmp_path / "commands").read_text())) == list("12345678")


def test_rejected_submission_cancels_earlier_jobs(run, tmp_path):
    run(f"touch full-3; {SUBMIT}", 1)
    assert (tmp_path / "cancelled").read_text() == "1 2\n"


def test_resubmission_is_refused_while_jobs_are_queued(run):
    assert "still queued" in run(f"{SUBMIT} PASSES=1; echo 2 >queue; {SUBMIT} PASSES=1", 1).stderr
