"""What each Snakemake rule runs, in the results folder."""

from pathlib import Path

from mdflow.workflow.jobs.gpus import own_card


def run_task(name: str, arguments: list[str], threads: int) -> None:
    with own_card(out := Path.cwd()):
        _run_task(out, name, arguments, threads)


def _run_task(out: Path, name: str, arguments: list[str], threads: int) -> None:
    if name == "md":
        from mdflow.workflow.jobs.description import read_job
        from mdflow.workflow.jobs.md_job import run_md_job

        run_md_job(out, read_job(out, arguments[0]), threads)
    elif name == "table":
        from mdflow.workflow.results.table import write_outputs

        print(write_outputs(out))
    elif name == "node":
        from mdflow.workflow.doctor import check_node

        check_node(arguments[0])
    else:
        from mdflow.workflow.training import tasks

        tasks.run_task(name, arguments, threads)
