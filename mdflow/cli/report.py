from pathlib import Path
from typing import Annotated

import typer


def report(
    folder: Annotated[Path, typer.Argument(metavar="DIR", help="The results folder.")] = Path(),
    every_point: Annotated[
        bool, typer.Option("--all", help="Also draw the figures that the page has no room for.")
    ] = False,
    measured: Annotated[
        Path | None,
        typer.Option(metavar="FILE", help="A CSV of measured κ, to draw in place of the study's."),
    ] = None,
) -> None:
    """Rebuild the tables, figures and report.html from the stored runs, with no MD."""
    from mdflow.workflow.results.table import write_outputs

    print(write_outputs(folder, every_point, measured))
