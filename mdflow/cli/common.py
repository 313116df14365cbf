"""Options that several commands take."""

from typing import Annotated, Literal

import typer

DeviceOption = Annotated[
    Literal["auto", "cpu", "cuda"],
    typer.Option(help="Where to compute; auto takes a GPU if it can."),
]
ThreadsOption = Annotated[
    int | None, typer.Option(min=1, max=1024, help="CPU threads; by default every allowed core.")
]
SeedOption = Annotated[int, typer.Option(min=0, help="Fixes every random number.")]
