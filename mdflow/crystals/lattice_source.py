"""Find the lattice that a study names: a shipped one, a user's file, or a stored one."""

from fractions import Fraction
from pathlib import Path
from typing import Any

import numpy as np

from mdflow.core.errors import InputError
from mdflow.crystals.formats.lattice_file import read_lattice
from mdflow.crystals.lattice import FORMAT, Lattice, Sublattice, shipped_lattices


def is_lattice_file(name: str) -> bool:
    """Whether a study's `lattice` is a path, and not the name of a shipped lattice."""
    return "." in name or "/" in name or name.upper().startswith(("POSCAR", "CONTCAR"))


def load_lattice(source: str | Path | dict[str, Any]) -> Lattice:
    """The lattice of a shipped name, of a CIF or other structure file, or of `Lattice.stored`."""
    if isinstance(source, dict):
        return _restored(source)
    if isinstance(source, Path) or is_lattice_file(source):
        return read_lattice(Path(source))
    lattices = shipped_lattices()
    name = source.lower().replace(" ", "").replace("-", "").replace("_", "")
    if name not in lattices:
        raise InputError(
            f"there is no lattice {source[:60]!r}",
            f"Choose from {', '.join(lattices)}, or give the path of a CIF",
        )
    return lattices[name]


def _restored(data: dict[str, Any]) -> Lattice:
    if data["format"] > FORMAT:
        raise InputError("a later mdflow stored this lattice", "Upgrade mdflow")
    sublattices = tuple(
        Sublattice(
            entry["name"],
            np.array(entry["sites"]),
            {name: Fraction(share) for name, share in entry["shares"]},
            entry["charge"],
        )
        for entry in data["sublattices"]
    )
    return Lattice(data["name"], np.array(data["cell"]), data["lattice_constant_A"], sublattices)
