from pathlib import Path
from typing import Annotated

import typer


def import_(
    folders: Annotated[
        list[Path], typer.Argument(metavar="DIR...", help="Searched for finished GPUMD runs.")
    ],
    out: Annotated[Path, typer.Option(metavar="DIR", help="For the tables and the report.")],
    structure: Annotated[
        Path | None, typer.Option(metavar="FILE", help="The model.xyz of folders that have none.")
    ] = None,
) -> None:
    """Turn finished GPUMD runs into mdflow's tables and report."""
    from mdflow.workflow.results.importing import import_runs

    print(import_runs(folders, out, structure))
