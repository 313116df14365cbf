"""The cubic lattices of `structures/`."""

import itertools
import tomllib
from dataclasses import dataclass
from functools import cache

import numpy as np

from mdflow.core.errors import InputError
from mdflow.core.shipped import shipped_folder
from mdflow.core.system import System, cell_widths
from mdflow.core.textfile import read_text

_NEIGHBOURS = 18
_SAMPLED_ATOMS = 16


@dataclass(frozen=True, eq=False)
class Sublattice:
    name: str
    sites: np.ndarray
    """(sites, 3), fractional."""
    elements: tuple[str, ...]
    """Those that belong here; empty for the sublattice that takes the rest."""


@dataclass(frozen=True, eq=False)
class Lattice:
    name: str
    oxide_lattice_constant_A: float
    sublattices: tuple[Sublattice, ...]

    @property
    def sites(self) -> np.ndarray:
        return np.concatenate([sublattice.sites for sublattice in self.sublattices])

    def home_of(self, element: str) -> Sublattice:
        claimed = [each for each in self.sublattices if element in each.elements]
        return (claimed or [each for each in self.sublattices if not each.elements])[0]

    def cells_in(self, system: System) -> float | None:
        """How many unit cells the atoms fill, or None if they are not on this lattice."""
        unit = System(np.ones(len(self.sites), dtype=int), self.sites, np.eye(3))
        on_lattice = np.allclose(_neighbour_shells(system), _neighbour_shells(unit), rtol=0.1)
        return len(system) / len(unit) if on_lattice else None


def _neighbour_shells(system: System) -> np.ndarray:
    """Mean distances to the nearest neighbours, in units of the mean spacing."""
    spacing = (system.volume / len(system)) ** (1 / 3)
    reach = np.minimum(np.round(2 * spacing / cell_widths(system.cell)), 8).astype(int)
    images = np.array(list(itertools.product(*(range(-n, n + 1) for n in reach))))
    fractional = system.positions @ np.linalg.inv(system.cell)
    shells = []
    for centre in fractional[np.linspace(0, len(system) - 1, _SAMPLED_ATOMS).astype(int)]:
        offsets = (fractional - centre + 0.5) % 1 - 0.5
        distances = np.linalg.norm((offsets[:, None] + images) @ system.cell, axis=-1)
        shells.append(np.resize(np.sort(distances, axis=None)[1:], _NEIGHBOURS))
    return np.mean(shells, axis=0) / spacing


@cache
def load_lattice(name: str) -> Lattice:
    files = {path.stem: path for path in shipped_folder("structures").glob("*.toml")}
    path = files.get(name.lower().replace(" ", "").replace("-", "").replace("_", ""))
    if path is None:
        raise InputError(f"there is no lattice {name!r}", f"Choose from {', '.join(sorted(files))}")
    data = tomllib.loads(read_text(path))
    sublattices = tuple(
        Sublattice(label, np.array(entry["sites"], dtype=float), tuple(entry.get("elements", ())))
        for label, entry in data["sublattices"].items()
    )
    return Lattice(path.stem, data["oxide_lattice_constant_A"], sublattices)
