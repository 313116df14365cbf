"""List the pairs of a frame, once: its geometry never changes."""

from typing import NamedTuple

import numpy as np
from scipy.spatial import KDTree

from mdflow.core.errors import InputError
from mdflow.core.structure_checks import check_lengths
from mdflow.core.system import System, cell_widths
from mdflow.engine.layout import working_cell

MAX_IMAGES = 20_000
MAX_NEIGHBOURS = 5000
MIN_DISTANCE_A = 0.01


class HalfList(NamedTuple):
    """Each pair once. In a small cell an atom pairs with images of itself."""

    first: np.ndarray
    second: np.ndarray
    vectors: np.ndarray
    """(pairs, 3) in Å, from the first atom to the second."""
    distances: np.ndarray

    def where(self, kept: np.ndarray) -> "HalfList":
        return HalfList(*(column[kept] for column in self))


def list_pairs(system: System, cutoff: float) -> HalfList:
    """Raises InputError, without a file, for a geometry that no material has."""
    check_lengths(system)
    cell, periodic = working_cell(system), np.array(system.periodic)
    fractional = system.positions @ np.linalg.inv(cell)
    fractional -= np.floor(fractional) * periodic
    reach = np.where(periodic, cutoff / cell_widths(cell), 0)
    sides = 2 * np.ceil(reach) + 1
    sphere = 4 / 3 * np.pi * cutoff**3
    crowd = len(system) * sphere / abs(np.linalg.det(cell)) if periodic.all() else 0
    if sides.prod() > MAX_IMAGES or crowd > MAX_NEIGHBOURS:
        raise InputError(
            f"the cell is too small or too skewed for a cutoff of {cutoff:g} Å",
            "Check that its lattice vectors are in Å",
        )
    shifts = np.indices(sides.astype(int)).reshape(3, -1).T - sides // 2
    # Half of the images give each pair once; the first of them is the cell itself.
    images = shifts[len(shifts) // 2 :, None] + fractional
    is_near = ((abs(images - 0.5) <= 0.5 + reach) | ~periodic).all(axis=-1)
    image, atom = np.nonzero(is_near)
    homes, others = fractional @ cell, images[is_near] @ cell
    found = KDTree(homes).sparse_distance_matrix(KDTree(others), cutoff, output_type="ndarray")
    found = found[(image[found["j"]] > 0) | (found["i"] < atom[found["j"]])]
    pairs = HalfList(
        found["i"], atom[found["j"]], others[found["j"]] - homes[found["i"]], found["v"]
    )
    if len(found) and pairs.distances.min() < MIN_DISTANCE_A:
        closest = pairs.distances.argmin()
        raise InputError(
            f"atoms {pairs.first[closest] + 1} and {pairs.second[closest] + 1} are in one place",
            "Correct the structure, or remove it",
        )
    return pairs
