"""What Snakemake's rules ask about any job: its command, threads and resources."""

import shlex
import sys
from collections.abc import Callable
from dataclasses import replace
from pathlib import Path
from typing import Any

from mdflow.workflow.jobs.description import Job, TrainingJob, read_job
from mdflow.workflow.jobs.gpus import OFFERED
from mdflow.workflow.scheduler.job_requests import with_resources
from mdflow.workflow.scheduler.site import Machine


class Launcher:
    """Answers from the stored descriptions, so it serves inside a SLURM job too.

    Users keep copies of the Snakefile, so every name that a released one uses must stay.
    """

    trained_potential: Callable[[], Path]
    """Set by training.smk."""

    def __init__(self, out: Path, machine: Machine) -> None:
        self.out = self.workdir = out
        self.machine = machine

    @property
    def local_command(self) -> str:
        """The shell words that start mdflow. With exec, signals reach it directly."""
        return f"exec {shlex.quote(sys.executable)} -m mdflow"

    @property
    def command(self) -> str:
        """The same on a compute node, with the site's modules loaded."""
        modules = " ".join(self.machine.site.modules)
        loading = f"set +u; module load {modules}; " if modules else ""
        return loading + self.machine.site.exports + self.local_command

    def command_for(self, resources: Any) -> str:
        """The same for a job with these resources, which may take one of this machine's GPUs."""
        ids = self.machine.gpu_ids if resources.get("local_gpus") else ()
        offer = f"export {OFFERED}={shlex.quote(','.join(ids))}; " if len(ids) > 1 else ""
        return offer + self.command

    def job(self, name: str) -> Job:
        job = read_job(self.out, name)
        # Release 0.1 stored only a training job's cost.
        if isinstance(job, TrainingJob) and not job.resources:
            return with_resources(job, self.machine)
        return job

    def threads(self, wildcards: Any) -> int:
        return self.job(job_name(wildcards)).threads

    @property
    def resources(self) -> dict[str, Callable[[Any], Any]]:
        """A function of the wildcards for each resource that a job may ask for."""

        def amount_of(name: str) -> Callable[[Any], Any]:
            return lambda wildcards: self.job(job_name(wildcards)).resources.get(name)

        with_gpu = replace(self.machine, gpu=True)
        names = with_gpu.resources(True, 1, 1) | with_gpu.resources(False, 1, 1)
        return {name: amount_of(name) for name in names}

    md_resources = resources

    def inputs(self, wildcards: Any) -> list[str]:
        """The markers of the jobs that this one waits for. Inside a job, that wait is over."""
        return []

    def markers(self) -> list[str]:
        """The markers that the table waits for."""
        return []

    def gate_marker(self) -> list[str]:
        return []


def job_name(wildcards: Any) -> str:
    """MD's rule calls it `job`, and training's rules call it `step`. Other rules have none."""
    return getattr(wildcards, "job", None) or getattr(wildcards, "step", "")
