from pathlib import Path
from typing import Annotated, Literal

import typer

from mdflow.cli.common import SeedOption


def build(
    formula: Annotated[
        str,
        typer.Argument(
            metavar="FORMULA", help="Like '(Mg,Co,Ni,Cu,Zn)O', or a CIF with partial occupancies."
        ),
    ],
    supercell: Annotated[
        tuple[int, int, int], typer.Option(metavar="A B C", help="Unit cells along each axis.")
    ],
    out: Annotated[
        Path, typer.Option("--out", "-o", metavar="FILE", help="Its name gives the format.")
    ],
    lattice: Annotated[
        str | None,
        typer.Option(help="rocksalt (default), fluorite, perovskite, spinel, pyrochlore or a CIF."),
    ] = None,
    arrangement: Annotated[
        Literal["random", "sqs", "monte-carlo"],
        typer.Option(help="How to place the atoms that share a sublattice."),
    ] = "random",
    seed: SeedOption = 1,
    lattice_constant: Annotated[
        float | None, typer.Option(help="In Å; by default from ionic radii.")
    ] = None,
    compensation: Annotated[
        Literal["none", "vacancies"], typer.Option(help="How to balance the charge.")
    ] = "none",
    oxidation_state: Annotated[
        list[str] | None, typer.Option(metavar="Co=3", help="Once for each element to be fixed.")
    ] = None,
    potential: Annotated[
        str | None, typer.Option(help="For monte-carlo: a nep.txt, or a shipped name.")
    ] = None,
    temperature: Annotated[float | None, typer.Option(help="For monte-carlo, in K.")] = None,
    sweeps: Annotated[
        int | None,
        typer.Option(min=1, max=1_000_000, help="For monte-carlo: swaps a site, by default 100."),
    ] = None,
    file_format: Annotated[
        str | None, typer.Option("--format", help="ASE's name for the format.")
    ] = None,
) -> None:
    """Write one supercell, and print its composition, entropy and short-range order."""
    from mdflow.crystals.builder import BuildRequest, build_file

    request = BuildRequest(
        formula=formula,
        lattice=lattice,
        repeats=supercell,
        arrangement=arrangement,
        seed=seed,
        lattice_constant_A=lattice_constant,
        compensation=compensation,
        oxidation_states=oxidation_state or (),
        potential=potential,
        temperature_K=temperature,
        sweeps=sweeps,
    )
    note = [f"Warning: this replaced the earlier {out}."] * out.exists()
    print(*build_file(request, out, file_format), *note, sep="\n")
