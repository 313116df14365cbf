import json
import sys
from functools import partial
from typing import Annotated

import typer

from mdflow.cli.common import DeviceOption
from mdflow.core.errors import MdflowError


def bench(
    device: DeviceOption = "auto",
    potential: Annotated[
        str, typer.Option(help="The path of a nep.txt, or the name of a shipped potential.")
    ] = "j14",
    as_json: Annotated[bool, typer.Option("--json", help="Print the results as JSON.")] = False,
) -> None:
    """Check that this machine gives the right forces, and time its MD."""
    from mdflow.bench.survey import survey

    say = partial(print, file=sys.stderr if as_json else sys.stdout, flush=True)
    found = survey(device, potential, say)
    if as_json:
        print(json.dumps(found, indent=2))
    if not found["agrees"]:
        raise MdflowError(f"these kernels failed their check: {', '.join(found['faults'])}")
