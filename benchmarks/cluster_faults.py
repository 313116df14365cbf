"""Put studies through a cluster's troubles, and compare each with one that was left alone.

It disturbs the cluster, so it runs only on the project's own:

    .ci/slurm start /tmp/slurm && source /tmp/slurm/env
    python benchmarks/cluster_faults.py [SCENARIO ...]
    .ci/slurm stop /tmp/slurm
"""

import argparse
import re
import signal
import subprocess
import sys
import tempfile
import time
from collections import Counter
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager
from functools import partial
from pathlib import Path
from typing import Any

sys.path.insert(0, str(Path(__file__).parents[1] / "tests"))
sys.path.insert(0, str(Path(__file__).parents[1] / "tests" / "workflow"))

import psutil
from clusters import drained, forgetting_after, is_own_cluster, jobs, own_cluster_folder, preempt
from studies import (
    MDFLOW,
    MINIATURE,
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

from mdflow.store.files import read_json
from mdflow.store.points import digest
from mdflow.study.scaffold import create_study_folder
from mdflow.workflow.jobs.stop_requests import running_jobs
from mdflow.workflow.results.table import write_outputs
from mdflow.workflow.scheduler.takeover import stored_slurm_name

Way = Callable[[Path, subprocess.Popen], None]
"""A way to stop the study in this folder, which has this controller."""
UNDER_SLURM = [*SNAKEMAKE, "--profile", "cluster/slurm"]
# Long enough to be caught in the middle.
LONG = {"production_ps": 60, "checkpoint_minutes": 0.001}
PATIENCE_S = 900

# While the file `slow` exists, the labeller waits in a program of its own, as DFT would.
TEACHER = """
import pathlib, subprocess
from mdflow import NepCalculator

class Teacher(NepCalculator):
    calls = 0

    def calculate(self, *arguments):
        self.calls += 1
        if self.calls > 3 and pathlib.Path(__file__).with_name("slow").exists():
            pathlib.Path(__file__).with_name("waiting").touch()
            subprocess.run(["sleep", "3000"])
        super().calculate(*arguments)
"""
TRAINING = {
    "labeller": {"calculator": "teacher.Teacher", "arguments": {"path": "nep.txt"}},
    "atoms": [8, 16],
    "starting_frames": 20,
    "pinched_frames": 0,
    "held_out_frames": 2,
    "nep": {"cutoff": [4, 3.3], "n_max": [4, 4], "basis_size": [8, 8], "neuron": 8, "zbl": 1.8}
    | {"epoch": 1200},
    "active_learning": {"rounds": 0, "hot": {"rounds": 0}},
    # Only the sameness of two potentials is asked here, and not their worth.
    "gate": {"energy_meV_atom": 1000, "force_meV_A": 10_000, "stable_ps": 0},
}


def require(condition: object, complaint: str) -> None:
    if not condition:
        sys.exit(complaint)


def set_up(folder: Path, site: str = "", **study: Any) -> None:
    create_study_folder(folder)
    (folder / "cluster/slurm/site.yaml").write_text(site)
    write_study(folder, **study)


def compare(folder: Path, **study: Any) -> None:
    whole = folder.parents[1] / f"whole-{digest(study)}" / "results"
    if not (whole / "kappa.csv").exists():
        write_outputs(run_here(whole.parent, **study))
    require(samples(folder / "results") == samples(whole), "The samples differ.")
    require(table(folder / "results") == table(whole), "The tables differ.")


@contextmanager
def disturbed(folder: Path, site: str = "", **study: Any) -> Iterator[subprocess.Popen]:
    """A study under SLURM, which after the block must end by itself with the right numbers."""
    set_up(folder, site, **study)
    with started(UNDER_SLURM, folder) as controller:
        yield controller
        require(controller.wait(PATIENCE_S) == 0, said_in(folder))
    require("Traceback" not in said_in(folder), said_in(folder))
    compare(folder, **study)


def held_job(folder: Path) -> psutil.Process:
    """The MD job, paused once it has a new checkpoint. SLURM wakes a job before it ends it."""
    reached = saved_step(folder / "results")
    wait_for(lambda: saved_step(folder / "results") > reached, PATIENCE_S)
    (process,) = md_processes(folder / "results")
    process.suspend()
    return process


def states(folder: Path) -> str:
    counts = Counter(job["JobState"] for job in jobs(folder))
    return ", ".join(f"{count} {state}" for state, count in counts.items())


def forgotten_jobs(folder: Path) -> str:
    """MinJobAge=10. While the controller is suspended, one job is killed and one finishes."""
    with forgetting_after(seconds=10), disturbed(folder, replicas=2) as controller:
        wait_for(lambda: len(jobs(folder)) == 2)
        controller.send_signal(signal.SIGSTOP)
        wait_for(lambda: md_processes(folder / "results"))[0].kill()
        wait_for(lambda: not jobs(folder))
        controller.send_signal(signal.SIGCONT)
    require(said_in(folder).count("Trying to restart") == 1, said_in(folder))
    return "SLURM forgot both jobs, and only the killed one was sent again"


def drained_partition(folder: Path) -> str:
    with ExitStack() as drain:
        drain.enter_context(drained("cpu"))
        with disturbed(folder):
            wait_for(lambda: said_in(folder).count("the partition takes no jobs") > 3)
            drain.close()
    return f"4 refusals; {states(folder)}"


def submit_limit(folder: Path) -> str:
    with disturbed(folder, "qos: two-jobs", replicas=10):
        wait_for(lambda: "QOSMaxSubmitJobPerUserLimit" in said_in(folder))
    return states(folder)


def preemption(folder: Path) -> str:
    """Three times before any checkpoint, which would use up a run's attempts, and once after.

    Then the job is requeued, which is how other sites preempt.
    """
    with disturbed(folder, **LONG):
        for count in (1, 2, 3):
            wait_for(
                lambda n=count: [job["JobState"] for job in jobs(folder)][n - 1 :] == ["RUNNING"]
            )
            preempt()
        first = held_job(folder)
        preempt()
        wait_for(lambda: not first.is_running())
        held_job(folder)
        subprocess.run(["scontrol", "requeue", jobs(folder)[-1]["JobId"]], check=True)
    require(states(folder) == "4 PREEMPTED, 1 COMPLETED", states(folder))
    return f"{states(folder)} after {jobs(folder)[-1]['Restarts']} requeue"


def time_limit(folder: Path) -> str:
    with disturbed(folder, "qos: one-minute\nmax_hours: 0.017", **LONG):
        held_job(folder)
    require("TIMEOUT" in states(folder), states(folder))
    return states(folder)


def silent_slurm(folder: Path) -> str:
    """SLURM's own controller is suspended, at the launch and again while the job runs."""
    daemon = psutil.Process(int((own_cluster_folder() / "slurmctld.pid").read_text()))

    def resume_once_noticed() -> None:
        before = said_in(folder).count("does not answer")
        wait_for(lambda: said_in(folder).count("does not answer") > before)
        daemon.resume()

    try:
        daemon.suspend()
        with disturbed(folder, **LONG):
            resume_once_noticed()
            job = held_job(folder)
            daemon.suspend()
            resume_once_noticed()
            job.resume()
    finally:
        daemon.resume()
    return states(folder)


def controller_as_a_job(folder: Path) -> str:
    """The controller meets its own time limit while the MD job runs."""
    set_up(folder, "controller_sbatch_options: --time=3", **LONG)
    call([*MDFLOW, "run", "--profile", "slurm", "--submit"], folder)
    job, log = held_job(folder), folder / "results/jobs/controller.log"
    wait_for(lambda: "1 taken over" in log.read_text(), PATIENCE_S)
    job.resume()
    wait_for(lambda: jobs(folder)[0]["JobState"] in ("COMPLETED", "FAILED", "TIMEOUT"), PATIENCE_S)
    require(states(folder) == "2 COMPLETED", log.read_text())
    compare(folder, **LONG)
    return f"{states(folder)}, after {jobs(folder)[0]['Restarts']} restart of the controller"


def by_command(folder: Path, controller: subprocess.Popen) -> None:
    call([*MDFLOW, "stop", str(folder)], folder.parent)


def by_sigterm(folder: Path, controller: subprocess.Popen) -> None:
    controller.terminate()
    controller.wait(60)
    if stored_slurm_name(folder / "results"):  # There it ends only the controller.
        require("RUNNING" in states(folder), said_in(folder))
        by_command(folder, controller)


def by_moving(folder: Path, controller: subprocess.Popen) -> None:
    (folder / "results").rename(folder / "moved")
    controller.wait(60)
    require("was moved to" in said_in(folder), said_in(folder))
    require(not (folder / "results").exists(), "The results folder was made again.")
    (folder / "moved").rename(folder / "results")


def stop_when(is_at_work: Callable[[], object], way: Way, folder: Path, command: list[str]) -> str:
    with started(command, folder) as controller:
        wait_for(is_at_work, PATIENCE_S)
        began = time.monotonic()
        way(folder, controller)
        controller.wait(60)
        seconds = time.monotonic() - began
        require(not processes_in(folder), f"Left: {processes_in(folder)}")
    require(not any(each in states(folder) for each in ("ING", "SUSP")), states(folder))
    require(not re.search("Traceback|Error|incomplete", said_in(folder)), said_in(folder))
    require(seconds < 60, f"The stop took {seconds:.0f} s.")
    return f"{seconds:.0f} s {way.__name__.replace('_', ' ')}"


def stop_in_md(folder: Path, profile: str, *flags: str) -> str:
    out, command = folder / "results", [*MDFLOW, "run", "--cores", "1", "--profile", profile]
    # A second job waits its turn, in Snakemake or in SLURM's queue.
    site = "" if flags else "sbatch_options: --exclusive"
    set_up(folder, site, **LONG | {"production_ps": 1e4, "replicas": 2})
    times = []
    for way in [by_command] if flags else [by_command, by_sigterm, by_moving]:
        goal = saved_step(out) + 400
        times.append(stop_when(lambda n=goal: saved_step(out) > n, way, folder, [*command, *flags]))
    logs = "".join(path.read_text() for path in out.glob("runs/*/*/log.txt"))
    require(logs.count("by a signal, with a checkpoint") >= len(times), logs)
    furthest = max(read_json(path)["saved_step"] for path in out.glob("runs/*/*/progress.json"))
    study = LONG | {"production_ps": furthest * 0.002, "replicas": 2}
    write_study(folder, **study)
    call(command, folder)
    compare(folder, **study)
    return f"nothing was left after {', '.join(times)}"


def set_up_training(folder: Path) -> None:
    set_up(folder, "cores_per_job: 1", lattice_constant_A=3.95, training=TRAINING)
    study = folder / "study.yaml"
    study.write_text(study.read_text().replace(f'potential: "{MINIATURE["potential"]}"\n', ""))
    (folder / "teacher.py").write_text(TEACHER)


def stop_in_training(folder: Path, profile: str) -> str:
    """Stopped in the middle of labelling, and again in the fit."""
    out, command = folder / "results", [*MDFLOW, "run", "--cores", "1", "--only-potential"]
    launch, waiting = [*command, "--profile", profile], folder / "waiting"
    set_up_training(folder)
    (folder / "slow").touch()
    times = []
    for way in (by_command, by_sigterm, by_moving):
        times.append(stop_when(waiting.exists, way, folder, launch))
        waiting.unlink()
    (folder / "slow").unlink()

    def is_fitting() -> bool:
        logs = (out / "training" / name / "fit.log" for name in running_jobs(out).values())
        return any(log.exists() and log.stat().st_size for log in logs)

    in_fit = [stop_when(is_fitting, way, folder, launch) for way in (by_command, by_sigterm)]
    require(not list(out.glob("training/fit*/result.json")), "The fit ended before the stop.")
    call(launch, folder)
    if not (whole := folder.parents[1] / "trained").exists():
        set_up_training(whole)
        call(command, whole)
    potentials = {(each / "results/potential/nep.txt").read_bytes() for each in (folder, whole)}
    require(len(potentials) == 1, "The potentials differ.")
    return f"labelling ended after {', '.join(times)}; the fit after {', '.join(in_fit)}"


SCENARIOS: dict[str, Callable[[Path], str]] = {
    "forgotten-jobs": forgotten_jobs,
    "drained-partition": drained_partition,
    "submit-limit": submit_limit,
    "preemption": preemption,
    "time-limit": time_limit,
    "silent-slurm": silent_slurm,
    "controller-as-a-job": controller_as_a_job,
    "stop-md-local": lambda folder: stop_in_md(folder, "local"),
    "stop-md-slurm": lambda folder: stop_in_md(folder, "slurm"),
    "stop-controller-job": lambda folder: stop_in_md(folder, "slurm", "--submit"),
    "stop-training-local": partial(stop_in_training, profile="local"),
    "stop-training-slurm": partial(stop_in_training, profile="slurm"),
}


def main() -> None:
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    parser.add_argument("scenarios", nargs="*", help=f"by default all: {', '.join(SCENARIOS)}")
    parser.add_argument("--keep", type=Path, help="a new folder in which to keep the studies")
    arguments = parser.parse_args()
    names = arguments.scenarios or list(SCENARIOS)
    require(set(names) <= set(SCENARIOS), f"Choose from {', '.join(SCENARIOS)}.")
    require(is_own_cluster(), "Start a cluster with .ci/slurm, as --help says.")
    verdicts = []
    with tempfile.TemporaryDirectory() as scratch:
        for name in names:
            folder = Path(arguments.keep or scratch, name, "study").resolve()
            try:
                verdicts.append(f"{name}: {SCENARIOS[name](folder)}.")
            finally:
                subprocess.run([*MDFLOW, "stop", folder], capture_output=True)
            print(verdicts[-1], flush=True)
    print("\nEach of these gave the undisturbed study's numbers, bit for bit:", *verdicts, sep="\n")


if __name__ == "__main__":
    main()
