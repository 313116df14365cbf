from pathlib import Path
from typing import Annotated

import typer


def init(
    folder: Annotated[Path, typer.Argument(metavar="DIR", help="The folder to fill.")],
    study: Annotated[
        str, typer.Option(metavar="NAME", help="The ready study to start from.")
    ] = "quickstart",
) -> None:
    """Start a study folder, with a study file and the cluster profiles."""
    from mdflow.study.scaffold import create_study_folder

    print(create_study_folder(folder, study))
