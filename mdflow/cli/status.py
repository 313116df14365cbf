from pathlib import Path
from typing import Annotated

import typer


def status(
    folder: Annotated[Path, typer.Argument(metavar="DIR", help="The results folder.")] = Path(),
) -> None:
    """Show each point's progress, κ so far, time left and failures."""
    from mdflow.workflow.scheduler.status import describe_study

    print(describe_study(folder))
