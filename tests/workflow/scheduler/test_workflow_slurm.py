"""Studies under whatever real SLURM `sbatch` reaches, if this machine is its only node."""

import os
import re
import shutil
import signal
import subprocess

import pytest
from clusters import drained, forgetting_after, is_own_cluster, is_this_machine, jobs, preempt
from studies import (
    MDFLOW,
    ROOT,
    SNAKEMAKE,
    call,
    md_processes,
    processes_in,
    run_here,
    said_in,
    samples,
    saved_step,
    started,
    table,
    wait_for,
    write_study,
)

from mdflow.core.errors import InputError
from mdflow.study.scaffold import create_study_folder
from mdflow.workflow.scheduler.machine_choice import slurm_machine
from mdflow.workflow.slurm import commands as slurm

BY_SNAKEMAKE = [*SNAKEMAKE, "--profile", "cluster/slurm", "--configfile", "study.yaml"]
BY_MDFLOW = [*MDFLOW, "run", "study.yaml", "--profile", "slurm"]


@pytest.fixture
def folder(tmp_path, request):
    """As `mdflow init` leaves it, under an awkward name."""
    if not is_this_machine():
        (pytest.fail if os.environ.get("CI") else pytest.skip)("no SLURM runs its jobs here")
    folder = tmp_path / getattr(request, "param", "a b; {c} é")
    create_study_folder(folder)
    yield folder
    for job in jobs(folder):
        subprocess.run(["scancel", "--signal=KILL", job["JobId"]], capture_output=True)


@pytest.fixture
def own_cluster():
    """The one that .ci/slurm starts, whose accounts are known and which a test may disturb."""
    if not is_own_cluster():
        (pytest.fail if os.environ.get("CI") else pytest.skip)("start a cluster with .ci/slurm")


def assert_as_if_local(folder, local, **changes):
    assert samples(folder / "results") == samples(run_here(local, **changes))
    assert all(row["kappa_W_mK"] for row in table(folder / "results"))


def test_the_unedited_profile_gives_the_local_numbers_past_a_killed_controller(folder, tmp_path):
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
    assert_as_if_local(folder, tmp_path / "local", **study)


def test_a_controller_that_is_a_job_asks_for_the_sites_gpu(own_cluster, folder, tmp_path):
    (folder / "cluster/slurm/site.yaml").write_text(
        "gpu_partition: hidden\ngpu_type: v100-32\ngpu_account: cards\ngpu_qos: two-jobs\n"
        "gpu_constraint: fast|wide\ncpu_constraint: wide\nsbatch_options: --nice 7\n"
    )
    write_study(folder, replicas=2)
    assert "Jobs ask SLURM for a GPU" in call([*BY_MDFLOW, "--submit"], folder)
    wait_for(lambda: jobs(folder)[0]["JobState"] in ("COMPLETED", "FAILED"))
    keys = ("JobState", "Partition", "Account", "QOS", "Features", "Nice", "TimeLimit")
    assert [tuple(map(job.get, keys)) for job in jobs(folder)] == [
        ("COMPLETED", "cpu", "root", "normal", "wide", "7", "1-00:00:00"),
        ("COMPLETED", "hidden", "cards", "two-jobs", "fast|wide", "7", "00:11:00"),
    ], (folder / "results/jobs/controller.log").read_text()
    assert jobs(folder)[1]["TresPerNode"].endswith("gpu:v100-32:1")
    assert_as_if_local(folder, tmp_path / "local", replicas=2)


def test_a_run_goes_on_through_every_kind_of_interruption(own_cluster, folder, tmp_path):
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
            lambda process, number: process.kill(),
            lambda process, number: preempt(),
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
    assert states == ["CANCELLED", "FAILED", "PREEMPTED", "TIMEOUT", "CANCELLED", "COMPLETED"]
    log = next(out.glob("runs/*/*/log.txt")).read_text()
    assert log.count("stopped by a signal, with a checkpoint") == 4, log
    assert samples(out) == samples(run_here(tmp_path / "whole", **length))


def test_stop_ends_a_controller_and_its_jobs(folder):
    write_study(folder, production_ps=1e4, checkpoint_minutes=0.001)
    with started(BY_MDFLOW, folder) as controller:
        wait_for(lambda: saved_step(folder / "results"))
        call([*MDFLOW, "stop", folder], folder.parent)
        assert controller.wait(60) == 1
    assert [job["JobState"] for job in jobs(folder)] in (["CANCELLED"], ["FAILED"])
    assert not processes_in(folder)
    log = next(folder.glob("results/runs/*/*/log.txt")).read_text()
    assert "stopped by a signal, with a checkpoint" in log


@pytest.mark.parametrize(
    ("site", "error"),
    [
        ("qos: normal\naccount: nobody", "line 2: SLURM will not run a CPU job .*Correct account,"),
        ("cpu_partition: hidden", "waits for ever.*account not permitted.*Correct cpu_partition,"),
    ],
)
def test_a_refusal_that_cannot_pass_stops_the_study(own_cluster, folder, site, error):
    (folder / "cluster/slurm/site.yaml").write_text(site)
    write_study(folder)
    assert re.search(error, call(BY_SNAKEMAKE, folder, status=2))
    assert {job["JobState"] for job in jobs(folder)} <= {"CANCELLED"}
    assert not list(folder.glob("results/runs/*/*/failure.json"))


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


# Snakemake takes braces in the path of a copied Snakefile for wildcards.
@pytest.mark.parametrize("folder", ["a b é"], indirect=True)
def test_the_released_workflow_waits_out_refusals_and_misses_no_end(own_cluster, folder, tmp_path):
    """Last, because SLURM forgets every job here."""
    for name in ("workflows", "cluster"):
        shutil.copytree(
            ROOT / "tests/workflow/stored_release" / name, folder / name, dirs_exist_ok=True
        )
    (folder / "cluster/slurm/site.yaml").write_text("qos: two-jobs")
    write_study(folder)
    held = ("sbatch", "--hold", "--qos=two-jobs", "--parsable", "--output=/dev/null", "--wrap=true")
    others = [slurm.call(*held).strip() for _ in range(2)]
    with started(BY_SNAKEMAKE, folder) as controller:
        try:
            with drained("cpu"):
                wait_for(lambda: "the partition takes no jobs" in said_in(folder))
            wait_for(lambda: "the limit on submitted jobs is reached" in said_in(folder))
        finally:
            slurm.cancel(others)
        wait_for(lambda: md_processes(folder / "results"))
        controller.send_signal(signal.SIGSTOP)
        with forgetting_after(seconds=2):
            wait_for(lambda: not jobs(folder))
        controller.send_signal(signal.SIGCONT)
        assert controller.wait(400) == 0, said_in(folder)
    assert "Trying to restart" not in said_in(folder)
    assert_as_if_local(folder, tmp_path / "local")
