from functools import partial
from pathlib import Path
from typing import Annotated

import typer

from mdflow.cli.common import DeviceOption, ThreadsOption
from mdflow.cli.progress_bar import terminal_bar


def md(
    folder: Annotated[
        Path, typer.Argument(metavar="DIR", help="Holds run.in and model.xyz.")
    ] = Path(),
    device: DeviceOption = "auto",
    threads: ThreadsOption = None,
    seed: Annotated[
        int | None,
        typer.Option(min=0, help="Fixes every random number. Without any seed, each run differs."),
    ] = None,
) -> None:
    """Run a GPUMD folder, and write GPUMD's output files there."""
    from mdflow.gpumd.replay.native_run import run_folder

    with terminal_bar() as bar:
        run_folder(folder, device, threads, seed, partial(print, flush=True), bar)
