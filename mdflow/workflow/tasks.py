"""What Snakemake's rules run, through `mdflow job`. The working directory is the results folder."""

from pathlib import Path

from mdflow.workflow.jobs.description import MdJob, TrainingJob, read_job
from mdflow.workflow.jobs.gpus import own_gpu
from mdflow.workflow.jobs.stop_requests import stoppable


def run_task(name: str, arguments: list[str], threads: int) -> None:
    if name == "table":
        from mdflow.workflow.results.table import write_outputs

        print(write_outputs(Path.cwd()))
    elif name == "node":
        from mdflow.workflow.doctor import check_node

        check_node(arguments[0])
    else:
        # Relative paths follow a folder that is moved, so the last checkpoint is not lost.
        run_job(Path(), arguments[0], threads)


def run_job(out: Path, name: str, threads: int) -> None:
    """Do what the stored description says, and then tell Snakemake through the job's marker."""
    job = read_job(out, name)
    with stoppable(out, name), own_gpu(out):
        if isinstance(job, MdJob):
            from mdflow.workflow.jobs.md_job import run_md_job

            run_md_job(out, job, threads)
        elif isinstance(job, TrainingJob):
            from mdflow.workflow.training.training_job import run_training_job

            run_training_job(out, job, threads)
        (out / job.marker).touch()
