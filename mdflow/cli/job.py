"""`mdflow job`, which is for Snakemake's rules and is not public."""

from typing import Annotated

import typer


def job(
    name: str, arguments: Annotated[list[str] | None, typer.Argument()] = None, threads: int = 1
) -> None:
    """Run one task of the workflow."""
    from mdflow.workflow.tasks import run_task

    run_task(name, arguments or [], threads)
