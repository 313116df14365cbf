"""Neighbours among a lattice's sites. One unit cell's list serves every cell, by translation."""

import itertools
import math
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from mdflow.core.system import System, cell_widths
from mdflow.crystals.lattice import Lattice, site_ranges


@dataclass(frozen=True, eq=False)
class Bonds:
    """From each site of one unit cell to the sites around it, in the order of the first."""

    first: np.ndarray
    """Indices into `Lattice.sites`."""
    second: np.ndarray
    shifts: np.ndarray
    """(bonds, 3): the cell that the second is in."""
    vectors: np.ndarray
    """(bonds, 3), in units of the lattice constant."""

    @property
    def lengths(self) -> np.ndarray:
        return np.linalg.norm(self.vectors, axis=1)

    def where(self, chosen: np.ndarray) -> "Bonds":
        return Bonds(*(a[chosen] for a in (self.first, self.second, self.shifts, self.vectors)))


def bonds_within(lattice: Lattice, reach: float) -> Bonds:
    """Those shorter than `reach` lattice constants."""
    spans = np.ceil(reach / cell_widths(lattice.cell)).astype(int)
    shifts = np.array(list(itertools.product(*(range(-n, n + 1) for n in spans))))
    images = (lattice.sites[:, None] + shifts) @ lattice.cell
    parts = []
    for index, centre in enumerate(lattice.sites @ lattice.cell):
        lengths = np.linalg.norm(images - centre, axis=-1)
        second, shift = np.nonzero((lengths > 1e-9) & (lengths < reach))
        vectors = images[second, shift] - centre
        parts.append((np.full(len(second), index), second, shifts[shift], vectors))
    return Bonds(*(np.concatenate(column) for column in zip(*parts, strict=True)))


def site_indices(lattice: Lattice, repeats: Sequence[int]) -> np.ndarray:
    """(*repeats, sites of a unit cell): the place of each among the supercell's sites."""
    blocks = [np.arange(own.start, own.stop) for own in site_ranges(lattice, repeats)]
    return np.concatenate([block.reshape(*repeats, -1) for block in blocks], axis=-1)


def bonded_sites(bonds: Bonds, lattice: Lattice, repeats: Sequence[int]) -> np.ndarray:
    """(2, bonds, cells): the supercell's sites at the two ends of each bond."""
    indices = site_indices(lattice, repeats).astype(np.int32)
    ends = np.empty((2, len(bonds.first), math.prod(repeats)), dtype=np.int32)
    for bond, shift in enumerate(bonds.shifts):
        ends[0, bond] = indices[..., bonds.first[bond]].ravel()
        ends[1, bond] = np.roll(indices[..., bonds.second[bond]], -shift, (0, 1, 2)).ravel()
    return ends


def occupants_of(system: System, lattice: Lattice, repeats: Sequence[int]) -> np.ndarray:
    """The atomic number on each site, or zero, with every atom given to its nearest site."""
    from scipy.spatial import KDTree

    around = np.array(list(itertools.product((-1, 0, 1), repeat=3)))
    tree = KDTree(((lattice.sites[:, None] + around) @ lattice.cell).reshape(-1, 3))
    corners, inside = np.divmod(system.positions @ np.linalg.inv(system.cell) * repeats, 1)
    site, image = np.divmod(tree.query(inside @ lattice.cell)[1], len(around))
    x, y, z = ((corners.astype(int) + around[image]) % repeats).T
    indices = site_indices(lattice, repeats)
    occupants = np.zeros(indices.size, dtype=int)
    occupants[indices[x, y, z, site]] = system.numbers
    if np.count_nonzero(occupants) != len(system):
        raise ValueError("the atoms are not on the sites of this lattice")
    return occupants


def lattice_constant_of(system: System, lattice: Lattice, repeats: Sequence[int]) -> float:
    """In Å, from the volume, rounded so that a built cell gives the one it was built with."""
    cube = system.volume / abs(np.linalg.det(lattice.cell)) / math.prod(repeats)
    return round(math.cbrt(cube), 10)
