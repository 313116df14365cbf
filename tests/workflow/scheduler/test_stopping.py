"""Jobs that have no controller. The tests of the commands and of SLURM stop whole studies."""

import json
import shutil
import sys

import pytest
from studies import CPU, MDFLOW, plan, processes_in, started, wait_for

from mdflow.core.errors import InputError
from mdflow.store.files import try_lock
from mdflow.study.study_file import read_study
from mdflow.workflow.jobs.stop_requests import is_asked_to_stop, running_jobs
from mdflow.workflow.scheduler.controller import Controller
from mdflow.workflow.scheduler.stopping import stop_study
from mdflow.workflow.scheduler.takeover import lasting_slurm_name, stored_slurm_name
from mdflow.workflow.tasks import run_job

SLOW_LABELLER = """
import subprocess

class Slow:
    def get_forces(self, atoms):
        subprocess.run(["sh", "-c", "trap '' INT; touch begun; sleep 600"])
"""


def test_a_training_job_stops_with_its_labellers_programs(tmp_path, monkeypatch):
    (tmp_path / "slow.py").write_text(SLOW_LABELLER)
    training = {"labeller": {"calculator": "slow.Slow"}, "atoms": [8, 16], "held_out_frames": 2}
    study = {"materials": {"A": "MgO"}, "temperatures_K": [300], "training": training}
    (tmp_path / "study.yaml").write_text(json.dumps(study))
    controller = Controller(
        out := tmp_path / "results", CPU, *read_study(tmp_path / "study.yaml"), False
    )
    controller.start()
    controller.release()
    labels = next(
        job for name, job in controller.jobs.items() if name.startswith("held-out-labels")
    )
    with monkeypatch.context() as patch:
        patch.chdir(out)
        run_job(out, labels.spec["source"], 1)
    with started([*MDFLOW, "job", "training", labels.name], out):
        wait_for(lambda: list(out.glob("training/*/work/begun")), 100)
        assert "was stopped" in stop_study(tmp_path)
        assert not processes_in(out)
    assert labels.folders(out)[0].state() == "waiting"
    assert stop_study(tmp_path) == "Nothing of this study is running."


def test_gpumd_and_its_wrapper_die_with_a_killed_job(tmp_path):
    wrapper = ("sh", "-c", "trap '' TERM; sleep 600 & touch begun; wait")
    program = (
        "from pathlib import Path; from mdflow.gpumd.driver.binary import Binary; "
        f"Binary({wrapper}).run(Path())"
    )
    with started([sys.executable, "-c", program], tmp_path):
        wait_for((tmp_path / "begun").exists, 100)
        assert "sleep" in [process.name() for process in processes_in(tmp_path)]
    wait_for(lambda: not processes_in(tmp_path), 30)


@pytest.mark.parametrize(("change", "is_stopped"), [({"replicas": 2}, False), ({"seed": 2}, True)])
def test_a_local_survivor_is_stopped_only_if_it_is_outdated(tmp_path, change, is_stopped):
    (name,) = plan(tmp_path).jobs
    lock = tmp_path / "results/jobs/running" / f"{name}.0"
    lock.parent.mkdir()
    lock.with_suffix(".0123abcd").touch()  # A killed job left this.
    with try_lock(lock):
        assert (name not in plan(tmp_path, **change).jobs) == is_asked_to_stop(lock) == is_stopped
        assert list(running_jobs(tmp_path / "results")) == list(lock.parent.iterdir())


def test_the_slurm_jobs_of_a_moved_folder_are_its_own_but_not_a_copys(tmp_path):
    (tmp_path / "first/jobs").mkdir(parents=True)
    name = lasting_slurm_name(tmp_path / "first")
    assert stored_slurm_name(shutil.copytree(tmp_path / "first", tmp_path / "copy")) is None
    assert stored_slurm_name((tmp_path / "first").rename(tmp_path / "moved")) == name


def test_a_mistyped_folder_is_not_called_stopped(tmp_path):
    with pytest.raises(InputError, match="no study has run here"):
        stop_study(tmp_path / "reslts")
