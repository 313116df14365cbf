"""A lattice with its sublattices, and the lattices that ship in `structures/`."""

import math
import tomllib
from collections.abc import Sequence
from dataclasses import dataclass
from fractions import Fraction
from functools import cache
from pathlib import Path
from typing import Any

import numpy as np

from mdflow.core.shipped import shipped_folder
from mdflow.core.system import System, cell_widths, periodic_images
from mdflow.core.textfile import read_text
from mdflow.crystals.formula import Composition

ANIONS = ("O", "S", "Se", "Te", "F", "Cl", "Br", "I", "N", "C")
FORMAT = 1
_FACE_CENTRES = np.array([[0, 0, 0], [0, 0.5, 0.5], [0.5, 0, 0.5], [0.5, 0.5, 0]])
_NEIGHBOURS = 18
_SAMPLED_ATOMS = 16


@dataclass(frozen=True, eq=False)
class Sublattice:
    name: str
    sites: np.ndarray
    """(sites, 3), fractional."""
    shares: Composition
    """What the lattice's own compound has here."""
    charge: float
    """What an ion here usually has; negative on anion sites."""

    @property
    def is_anion(self) -> bool:
        return self.charge < 0


@dataclass(frozen=True, eq=False)
class Lattice:
    name: str
    cell: np.ndarray
    """(3, 3), in units of the lattice constant, which is the length of the first row."""
    lattice_constant_A: float
    """Of the lattice's own compound."""
    sublattices: tuple[Sublattice, ...]
    """In the order of a formula: cations, the larger first, and then anions."""
    is_shipped: bool = False
    keep_within: float = 0.0
    """An oxide starts at `lattice_constant_A` if its radii put it within this fraction of it."""
    warnings: tuple[str, ...] = ()
    """About the composition in its file."""

    @property
    def sites(self) -> np.ndarray:
        return np.concatenate([sublattice.sites for sublattice in self.sublattices])

    @property
    def is_cubic(self) -> bool:
        return np.allclose(self.cell, np.eye(3), atol=1e-6)

    @property
    def formula_units(self) -> int:
        """The number of formula units in a unit cell."""
        return math.gcd(*(len(sublattice.sites) for sublattice in self.sublattices))

    @property
    def ratio(self) -> list[int]:
        """The sites of each sublattice in a formula unit."""
        return [len(sublattice.sites) // self.formula_units for sublattice in self.sublattices]

    def home_of(self, element: str) -> Sublattice:
        """The first sublattice for ions of this element's sign."""
        fitting = [each for each in self.sublattices if each.is_anion == (element in ANIONS)]
        return (fitting or self.sublattices)[0]

    def stored(self) -> str | dict[str, Any]:
        """What `load_lattice` needs to make it again, as JSON, with no file of the user's."""
        if self.is_shipped:
            return self.name
        return {
            "format": FORMAT,
            "name": self.name,
            "cell": self.cell.tolist(),
            "lattice_constant_A": self.lattice_constant_A,
            "sublattices": [
                {
                    "name": each.name,
                    "sites": each.sites.tolist(),
                    "shares": [[name, str(share)] for name, share in each.shares.items()],
                    "charge": each.charge,
                }
                for each in self.sublattices
            ],
        }

    def cells_in(self, system: System) -> float | None:
        """How many unit cells the atoms fill, or None if they are not on this lattice."""
        unit = System(np.ones(len(self.sites), dtype=int), self.sites @ self.cell, self.cell)
        on_lattice = np.allclose(_neighbour_shells(system), _neighbour_shells(unit), rtol=0.1)
        return len(system) / len(unit) if on_lattice else None


def site_ranges(lattice: Lattice, repeats: Sequence[int]) -> list[slice]:
    """Where each sublattice lies among a supercell's sites, within which cells vary slowest."""
    sizes = [len(sublattice.sites) * math.prod(repeats) for sublattice in lattice.sublattices]
    return [slice(sum(sizes[:index]), sum(sizes[: index + 1])) for index in range(len(sizes))]


def system_of(
    occupants: np.ndarray, lattice: Lattice, repeats: Sequence[int], lattice_constant_A: float
) -> System:
    """The atoms of a supercell, from the atomic number on each site (zero for a vacancy)."""
    corners = np.indices(tuple(repeats), dtype=float).reshape(3, -1).T
    positions = np.empty((len(occupants), 3))
    for sublattice, own in zip(lattice.sublattices, site_ranges(lattice, repeats), strict=True):
        np.add(corners[:, None], sublattice.sites, out=positions[own].reshape(len(corners), -1, 3))
    if (lattice.cell != np.eye(3)).any():
        # einsum, unlike BLAS, sums in one order whatever the thread count.
        positions = np.einsum("ia,ab->ib", positions, lattice.cell)
    positions *= lattice_constant_A
    if not occupants.all():
        occupants, positions = occupants[occupants > 0], positions[occupants > 0]
    cell = lattice.cell * np.array(repeats)[:, None] * lattice_constant_A
    return System(occupants, positions, cell)


def _neighbour_shells(system: System) -> np.ndarray:
    """Mean distances to the nearest neighbours, in units of the mean spacing."""
    spacing = (system.volume / len(system)) ** (1 / 3)
    reach = min(3 * spacing, 8 * cell_widths(system.cell).min())
    wrapped = system.positions @ np.linalg.inv(system.cell) % 1
    atoms, shifts = periodic_images(wrapped, system.cell, (True,) * 3, reach, half=False)
    images, shells = (wrapped[atoms] + shifts) @ system.cell, []
    for centre in wrapped[np.linspace(0, len(system) - 1, _SAMPLED_ATOMS).astype(int)]:
        distances = np.linalg.norm(images - centre @ system.cell, axis=1)
        shells.append(np.resize(np.sort(distances)[1:], _NEIGHBOURS))
    return np.mean(shells, axis=0) / spacing


@cache
def shipped_lattices() -> dict[str, Lattice]:
    paths = sorted(shipped_folder("structures").glob("*.toml"))
    return {path.stem: _read_shipped(path) for path in paths}


def _read_shipped(path: Path) -> Lattice:
    data = tomllib.loads(read_text(path))
    centres = _FACE_CENTRES if data["face_centred"] else _FACE_CENTRES[:1]
    sublattices = tuple(
        Sublattice(
            name,
            (np.array(entry["sites"])[:, None] + centres).reshape(-1, 3) % 1,
            {entry["element"]: Fraction(1)},
            entry["charge"],
        )
        for name, entry in data["sublattices"].items()
    )
    constant, keep_within = data["lattice_constant_A"], data.get("keep_within", 0.0)
    return Lattice(path.stem, np.eye(3), constant, sublattices, True, keep_within)
