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
    exclude: Annotated[
        list[str] | None,
        typer.Option(
            metavar="PATTERN",
            help="Leave out folders of this name or path, like 'test*'. Repeatable.",
        ),
    ] = None,
    name: Annotated[
        list[str] | None, typer.Option(metavar="OLD=NEW", help="Rename a material. Repeatable.")
    ] = None,
) -> None:
    """Turn finished GPUMD runs into mdflow's tables and report."""
    from mdflow.workflow.results.importing import import_runs

    print(import_runs(folders, out, structure, exclude or (), name or ()))
