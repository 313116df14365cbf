"""A machine with several GPUs, under real Snakemake. The cards are only names."""

import os
import sys
from contextlib import suppress

import psutil
import pytest
from studies import MDFLOW, call, rows, run_here, samples, started, wait_for, write_study

from mdflow.workflow.jobs.gpus import OFFERED, own_gpu, visible_gpus
from mdflow.workflow.scheduler.launcher import Launcher
from mdflow.workflow.scheduler.site import Machine, Site

# Stands in for gpumd: it notes its card and its job, and ends when that job does.
GPUMD = 'echo "$CUDA_VISIBLE_DEVICES $PPID" >> {log}; while kill -0 $PPID; do sleep 0.1; done'
# Deals the jobs for a GPU. They find none, and take the CPU.
ON_A_GPU = """
from dataclasses import replace
from mdflow.workflow import launch
from mdflow.cli import main
choose = launch.local_machine
launch.local_machine = lambda *given: (replace(choose(*given)[0], gpu=True), "")
main()
"""


def program(path, text):
    path.write_text(f"#!/bin/sh\n{text}\n")
    path.chmod(0o755)
    return str(path)


@pytest.fixture
def three_cards(tmp_path, monkeypatch):
    program(tmp_path / "nvidia-smi", "echo GPU-a; echo GPU-b; echo GPU-c")
    monkeypatch.setenv("PATH", f"{tmp_path}{os.pathsep}{os.environ['PATH']}")
    monkeypatch.delenv("CUDA_VISIBLE_DEVICES", raising=False)


@pytest.mark.parametrize(
    ("visible", "expected"),
    [(None, ["GPU-a", "GPU-b", "GPU-c"]), ("2, 0", ["2", "0"]), ("1,-1,2", ["1"]), ("", [])],
)
def test_only_the_visible_gpus_count(three_cards, monkeypatch, visible, expected):
    if visible is not None:
        monkeypatch.setenv("CUDA_VISIBLE_DEVICES", visible)
    assert visible_gpus() == expected


def test_a_machine_whose_driver_does_not_answer_has_no_cards_to_share(three_cards, tmp_path):
    program(tmp_path / "nvidia-smi", "echo It has failed; exit 9")
    assert visible_gpus() == []


def test_more_jobs_than_cards_share_them_evenly(tmp_path, monkeypatch):
    (tmp_path / "jobs").mkdir()
    monkeypatch.setenv("CUDA_VISIBLE_DEVICES", "4,7")

    def cards_of(jobs):
        monkeypatch.setenv(OFFERED, "4,7")
        with own_gpu(tmp_path):
            return [os.environ["CUDA_VISIBLE_DEVICES"], *(cards_of(jobs - 1) if jobs > 1 else [])]

    assert cards_of(5) == ["4", "7", "4", "7", "4"]


def test_only_a_local_job_that_asks_for_a_gpu_is_offered_the_cards(tmp_path):
    for slurm, wants_gpu in ((False, True), (False, False), (True, True)):
        machine = Machine(Site(), slurm, True, 2, 60, 60, ["0", "1"], 2)
        command = Launcher(tmp_path, machine).command_for(machine.resources(wants_gpu, 1, 1))
        assert (OFFERED in command) == (wants_gpu and not slurm)


def test_a_profile_that_limits_the_gpu_jobs_is_obeyed(three_cards, tmp_path):
    """As the one that `mdflow init` used to write does."""
    (profile := tmp_path / "cluster" / "local").mkdir(parents=True)
    (profile / "config.yaml").write_text("cores: all\nresources:\n  local_gpus: 1\n")
    said = call([*MDFLOW, "run", write_study(tmp_path), "--dry-run"], tmp_path)
    assert "GPUs here: 3. GPU jobs at once: 1." in said


@pytest.mark.skipif(len(os.sched_getaffinity(0)) < 2, reason="each job needs a core")
def test_each_job_has_its_own_gpu_and_a_killed_job_frees_it(three_cards, tmp_path, monkeypatch):
    log = tmp_path / "cards.txt"
    log.touch()
    monkeypatch.setenv("CUDA_VISIBLE_DEVICES", "GPU-c,GPU-a")
    monkeypatch.setenv("MDFLOW_GPUMD", program(tmp_path / "gpumd", GPUMD.format(log=log)))

    def taken(count):
        lines = [line.split() for line in log.read_text().splitlines()]
        return len(lines) >= count and [
            (card, psutil.Process(int(job))) for card, job in lines[-2:]
        ]

    study = write_study(tmp_path, engine="gpumd", replicas=3)
    with started([*MDFLOW, "run", study], tmp_path) as controller:
        try:
            (card, _), (other, job) = wait_for(lambda: taken(2), 100)
            assert {card, other} == {"GPU-a", "GPU-c"}
            job.kill()
            wait_for(lambda: len(log.read_text().splitlines()) > 2, 100)
            assert [line.split()[0] for line in log.read_text().splitlines()][2:] == [other]
        finally:
            processes = psutil.Process(controller.pid).children(recursive=True)
            controller.kill()
            for process in processes:
                with suppress(psutil.NoSuchProcess):
                    process.kill()
    assert "GPUs here: 2. GPU jobs at once: 2." in (tmp_path / "said.txt").read_text()


def test_the_rounds_of_several_points_share_jobs_and_outlive_one_point_s_failure(tmp_path):
    sized = {
        "device": "cpu",
        "method": "green-kubo",
        "temperatures_K": [300, 600],
        "target_error": 0.01,
        "max_production_ps": 0.8,
    }
    materials = {"Mixed": "(Mg,Ni)O", "Crushed": {"formula": "MgO", "pressure_GPa": 1000}}
    study = write_study(tmp_path, **sized, materials=materials)
    said = call([sys.executable, "-c", ON_A_GPU, "run", study], tmp_path, status=1)
    assert "Failed: Crushed, 300 K" in said and "The study is incomplete" in said
    assert len(list(tmp_path.glob("results/jobs/*.done"))) == 2
    assert [row.sampled_ps for row in rows(tmp_path / "results")[:2]] == pytest.approx([0.8, 0.8])
    assert samples(tmp_path / "results") == samples(run_here(tmp_path / "apart", **sized))
