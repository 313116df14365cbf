"""`mdflow run`, and `mdflow stop`, which ends what it began."""

from pathlib import Path
from typing import Annotated

import typer


def run(
    study: Annotated[
        Path | None, typer.Argument(help="The study file; by default study.yaml or study.yml.")
    ] = None,
    out: Annotated[Path, typer.Option(metavar="DIR", help="The results folder.")] = Path("results"),
    profile: Annotated[str, typer.Option(help="local, slurm, or a profile's folder.")] = "local",
    cores: Annotated[
        int | None, typer.Option(min=1, help="Cores to use on this machine; by default all.")
    ] = None,
    dry_run: Annotated[
        bool, typer.Option("--dry-run", help="Print the jobs and their cost, and stop.")
    ] = False,
    potential: Annotated[
        str | None, typer.Option(metavar="PATH", help="A file or a name, in place of the study's.")
    ] = None,
    only_potential: Annotated[
        bool, typer.Option("--only-potential", help="Stop once the potential has been trained.")
    ] = False,
    submit: Annotated[
        bool, typer.Option("--submit", help="Run the controller itself as a SLURM job.")
    ] = False,
) -> None:
    """Run a study, or whatever is left of it."""
    from mdflow.workflow.launch import run_study

    run_study(study, out, profile, cores, dry_run, potential, only_potential, submit)


def stop(
    folder: Annotated[Path, typer.Argument(metavar="DIR", help="The results folder.")] = Path(),
) -> None:
    """Stop a study's controller and jobs, each at a checkpoint."""
    from mdflow.workflow.scheduler.stopping import stop_study

    print(stop_study(folder))
