import json
from pathlib import Path
from typing import Annotated

import typer

from mdflow.cli.common import DeviceOption, ThreadsOption


def validate(
    nep: Annotated[Path, typer.Argument(metavar="NEP", help="A nep.txt.")],
    data: Annotated[
        Path, typer.Argument(metavar="DATA", help="Extended XYZ, or a DFT code's output.")
    ],
    as_json: Annotated[bool, typer.Option("--json", help="Print the errors as JSON.")] = False,
    out: Annotated[Path, typer.Option(help="The folder for the page and plots.")] = Path(
        "validation"
    ),
    device: DeviceOption = "auto",
    threads: ThreadsOption = None,
) -> None:
    """Measure a potential's errors on labelled frames, with parity plots and a page."""
    from mdflow.training.train_and_validate import describe_validation, validate_files

    result = validate_files(nep, data, out, device, threads)
    print(json.dumps(result, indent=2) if as_json else describe_validation(result))


def potentials() -> None:
    """List the potentials that have names, with their ranges and known errors."""
    from mdflow.core.catalogue.named import describe_named

    print(describe_named())
