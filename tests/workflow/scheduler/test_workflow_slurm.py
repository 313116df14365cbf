"""Studies under whatever real SLURM `sbatch` reaches."""

import json
import os
import shutil
import subprocess

import pytest
from studies import (
    MDFLOW,
    SNAKEMAKE,
    call,
    md_processes,
    run_here,
    samples,
    saved_step,
    started,
    table,
    wait_for,
    write_study,
)

from mdflow.core.errors import InputError
from mdflow.study.scaffold import create_study_folder
from mdflow.workflow.results.table import write_outputs
from mdflow.workflow.scheduler import slurm
from mdflow.workflow.scheduler.machine_choice import slurm_machine
from mdflow.workflow.scheduler.status import describe_study

BY_SNAKEMAKE = [*SNAKEMAKE, "--profile", "cluster/slurm", "--configfile", "study.yaml"]
BY_MDFLOW = [*MDFLOW, "run", "study.yaml", "--profile", "slurm"]


@pytest.fixture
def folder(tmp_path):
    """As `mdflow init` leaves it, under an awkward name."""
    if not shutil.which("sbatch") or subprocess.run(["sinfo"], capture_output=True).returncode:
        (pytest.fail if os.environ.get("CI") else pytest.skip)("no working SLURM on PATH")
    folder = tmp_path / "a b; {c} é"
    create_study_folder(folder)
    yield folder
    for job in jobs(folder):
        subprocess.run(["scancel", "--signal=KILL", job["JobId"]], capture_output=True)


def jobs(folder):
    """SLURM's own records of this study's jobs, oldest first."""
    path = folder / "results" / "jobs" / "slurm.json"
    if not path.exists():
        return []
    name = json.loads(path.read_text())["name"]
    numbers = slurm.call("squeue", "-h", "--states=all", f"--name={name}", "-o", "%i").split()
    lines = [slurm.call("scontrol", "-o", "show", "job", n) for n in sorted(numbers, key=int)]
    return [dict(word.split("=", 1) for word in line.split() if "=" in word) for line in lines]


def local_table(folder, **changes):
    out = run_here(folder, **changes)
    write_outputs(out)
    return table(out)


def test_the_unedited_profile_gives_the_local_table_past_a_killed_controller(folder, tmp_path):
    study = {"replicas": 2, "materials": {"it's $HOME; {x} é": "(Mg,Ni)O"}}
    path = write_study(folder, **study)
    with started(BY_SNAKEMAKE, folder) as controller:
        wait_for(lambda: len(jobs(folder)) == 2)
        # Queued jobs must not read the study, which the user may be editing.
        path.write_text("materials: [")
        controller.terminate()
        assert controller.wait(60) == 128 + 15
    wait_for(lambda: md_processes(folder / "results"))[0].suspend()
    write_study(folder, **study)
    # One survivor is watched, and the other ends before its turn comes.
    (folder / "cluster/slurm/site.yaml").write_text("max_jobs: 1")
    with started(BY_SNAKEMAKE, folder) as controller:
        wait_for(lambda: "taken over" in (folder / "said.txt").read_text())
        for process in md_processes(folder / "results"):
            process.resume()
        assert controller.wait(400) == 0, (folder / "said.txt").read_text()
    default = next(each.name for each in slurm.partitions() if each.default)
    assert [(job["JobState"], job["Partition"]) for job in jobs(folder)] == [
        ("COMPLETED", default)
    ] * 2
    assert not any("gpu" in job.get("TresPerNode", "") for job in jobs(folder))
    assert table(folder / "results") == local_table(tmp_path / "local", **study)


def test_gpu_jobs_ask_for_a_gpu_and_share_it(folder, tmp_path):
    if "gpu:a100" not in slurm.call("sinfo", "-h", "--partition=gpu", "-o", "%G"):
        (pytest.fail if os.environ.get("CI") else pytest.skip)("no partition gpu with an a100")
    (folder / "cluster/slurm/site.yaml").write_text("gpu_partition: gpu\ngpu_type: a100\n")
    write_study(folder, replicas=2)
    assert "Jobs ask SLURM for a GPU" in call(BY_MDFLOW, folder)
    (job,) = jobs(folder)
    assert (job["Partition"], job["TimeLimit"]) == ("gpu", "00:11:00")
    assert job["TresPerNode"].endswith("gpu:a100:1")
    assert table(folder / "results") == local_table(tmp_path / "local", replicas=2)


def test_a_run_goes_on_through_every_kind_of_interruption(folder, tmp_path):
    out = folder / "results"
    write_study(folder, production_ps=1e4, checkpoint_minutes=0.001)

    def held_job():
        """The job, once it has got further. It is paused, so that waiting costs no CPU."""
        wait_for(lambda: not any(p.status() == "stopped" for p in md_processes(out)))
        (process,) = wait_for(lambda: md_processes(out))
        reached = saved_step(out)
        wait_for(lambda: saved_step(out) > reached + 200)
        process.suspend()
        return process, jobs(folder)[-1]["JobId"]

    with started(BY_MDFLOW, folder):
        for interrupt in (
            lambda process, number: slurm.call("scancel", number),
            lambda process, number: slurm.call("scontrol", "requeue", number),
            lambda process, number: process.kill(),
            # SLURM refuses a time that has passed, as "now" has once the second turns.
            lambda process, number: slurm.call(
                "scontrol", "update", f"job={number}", "EndTime=now+5"
            ),
        ):
            process, number = held_job()
            interrupt(process, number)
            wait_for(lambda process=process: process not in md_processes(out))
        held_job()
    # The held job runs on for up to a second before it sees the signal, and must not get there.
    length = {"production_ps": saved_step(out) * 0.002 + 80}
    write_study(folder, **length)
    assert "1 stopped at a checkpoint" in call(BY_MDFLOW, folder)
    states = [job["JobState"] for job in jobs(folder)]
    assert states == ["CANCELLED", "FAILED", "TIMEOUT", "CANCELLED", "COMPLETED"]
    log = next(out.glob("runs/*/*/log.txt")).read_text()
    assert log.count("stopped by a signal, with a checkpoint") == 4, log
    assert samples(run_here(folder, **length)) == samples(run_here(tmp_path / "whole", **length))


def test_a_job_that_slurm_refuses_is_given_up_with_the_reason(folder):
    (folder / "cluster/slurm/site.yaml").write_text("gpu_type: nosuchcard\n")
    write_study(folder, device="cuda")
    assert call(BY_MDFLOW, folder, status=1).count("Trying to restart") == 2
    assert "sbatch: error" in describe_study(folder)
    assert table(folder / "results")[0]["kappa_W_mK"] == ""


def test_mistakes_are_refused_before_anything_is_submitted(folder):
    site = folder / "cluster/slurm/site.yaml"
    site.write_text("\ncpu_partition: nowhere\n")
    with pytest.raises(InputError, match="line 2: this cluster has no partition 'nowhere'"):
        slurm_machine("auto", site, dry_run=False)
    write_study(folder)
    assert "a path with '$'" in call([*BY_MDFLOW, "--out", "a$b"], folder, status=2)
    assert not (folder / "a$b").exists()


def test_requests_follow_the_size_of_the_job_up_to_the_limit(folder):
    machine, _ = slurm_machine("cpu", folder / "cluster/slurm/site.yaml", dry_run=False)
    small, large = machine.md_resources(64, 10, 1), machine.md_resources(10**6, 10, 1e7)
    assert small["runtime"] < large["runtime"] == machine.cpu_minutes <= 24 * 60
    assert large["mem_mb"] - small["mem_mb"] > 8000


def test_doctor_runs_a_test_job(folder):
    said = call([*MDFLOW, "doctor", "--submit"], folder)
    assert all(part in said for part in ("ok      SLURM", "ok      Test job", "ran mdflow"))


@pytest.mark.parametrize(
    ("limit", "minutes"), [("2-12:00:00", 3600), ("20:00:00", 1200), ("30:00", 30), ("n/a", None)]
)
def test_partition_limits(limit, minutes):
    assert slurm.limit_in_minutes(limit) == minutes
