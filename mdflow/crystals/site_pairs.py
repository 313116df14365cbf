"""Neighbours among a lattice's sites. One unit cell's list serves every cell, by translation."""

import itertools
import math
from collections.abc import Sequence

import numpy as np

from mdflow.core.system import System
from mdflow.crystals.lattice import Lattice, site_ranges
from mdflow.pair_search import PairList, find_pairs


def bonds_within(lattice: Lattice, reach: float) -> PairList:
    """From each of `Lattice.sites` to the sites around it, with lengths in lattice constants."""
    sites = lattice.sites
    bonds = find_pairs(sites, lattice.cell, reach * (1 + 1e-9), np.arange(len(sites)))
    # NumPy's rounding, and not the tree's, decides a bond that is as long as the reach.
    bonds = bonds._replace(distances=np.linalg.norm(bonds.vectors, axis=1))
    bonds = bonds.where(bonds.distances < reach)
    return bonds.where(np.lexsort((*bonds.shifts.T[::-1], bonds.second, bonds.first)))


def site_indices(lattice: Lattice, repeats: Sequence[int]) -> np.ndarray:
    """(*repeats, sites of a unit cell): the place of each among the supercell's sites."""
    blocks = [np.arange(own.start, own.stop) for own in site_ranges(lattice, repeats)]
    return np.concatenate([block.reshape(*repeats, -1) for block in blocks], axis=-1)


def bonded_sites(bonds: PairList, lattice: Lattice, repeats: Sequence[int]) -> np.ndarray:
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
    """The lattice constant in Å from the volume, rounded to undo the errors of building."""
    cube = system.volume / abs(np.linalg.det(lattice.cell)) / math.prod(repeats)
    return round(math.cbrt(cube), 10)
