"""The half neighbour list of a training frame, which holds each pair once."""

import numpy as np

from mdflow.core.errors import InputError
from mdflow.core.structure_checks import check_lengths
from mdflow.core.system import System, cell_widths
from mdflow.engine.layout import working_cell
from mdflow.pair_search import PairList, find_pairs

MAX_IMAGES = 20_000
MAX_NEIGHBOURS = 5000
MIN_DISTANCE_A = 0.01


def list_pairs(system: System, cutoff: float) -> PairList:
    """Raises InputError, without a file, for a geometry that no material has."""
    check_lengths(system)
    cell, periodic = working_cell(system), np.array(system.periodic)
    reach = np.where(periodic, cutoff / cell_widths(cell), 0)
    sides = 2 * np.ceil(reach) + 1
    sphere = 4 / 3 * np.pi * cutoff**3
    crowd = len(system) * sphere / abs(np.linalg.det(cell)) if periodic.all() else 0
    if sides.prod() > MAX_IMAGES or crowd > MAX_NEIGHBOURS:
        raise InputError(
            f"the cell is too small or too skewed for a cutoff of {cutoff:g} Å",
            "Check that its lattice vectors are in Å",
        )
    pairs = find_pairs(system.positions @ np.linalg.inv(cell), cell, cutoff, None, system.periodic)
    if len(pairs.first) and pairs.distances.min() < MIN_DISTANCE_A:
        closest = pairs.distances.argmin()
        raise InputError(
            f"atoms {pairs.first[closest] + 1} and {pairs.second[closest] + 1} are in one place",
            "Correct the structure, or remove it",
        )
    return pairs
