from pathlib import Path
from typing import Annotated

import typer


def convert(
    nep: Annotated[Path, typer.Argument(metavar="NEP", help="A nep.txt, in any form.")],
    out: Annotated[Path, typer.Option("--out", "-o", metavar="FILE", help="The file to write.")],
) -> None:
    """Write a potential as NEP4 with neighbour counts, which GPUMD and calorine read."""
    from mdflow.core.formats.nep_convert import convert_file

    print(convert_file(nep, out))
