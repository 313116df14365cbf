"""Decide how a batch of systems is laid out in tiles and images."""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from mdflow.core.errors import InputError
from mdflow.core.system import System, cell_widths, complete_cell

_PATCH_A = 8.0
_PATCHES_IN_A_DISTRICT = 4
_MORTON_CELL_A, _MORTON_BITS = 2.7, 10
_SHRINK_ALLOWANCE = 1.02


def working_cell(system: System) -> np.ndarray:
    """The system's cell, or a completed one if its open directions leave it flat."""
    cell, periodic = np.asarray(system.cell, float), np.array(system.periodic)
    for candidate in (cell, complete_cell(cell, periodic)):
        if abs(np.linalg.det(candidate)) > 1e-9 * np.linalg.norm(candidate, axis=1).prod():
            return candidate
    raise InputError(
        "the cell has no volume, yet it is periodic",
        "Give a lattice vector for each periodic direction",
    )


class Slots(NamedTuple):
    of_atom: np.ndarray
    """(R, N), counted over the whole batch."""
    tile_kind: np.ndarray
    """(R, tiles)."""


Keys = tuple[np.ndarray, np.ndarray]
"""Each atom's patch and district, as rows of sort keys of which the last counts most."""


def by_district(positions: np.ndarray) -> Keys:
    """A district's atoms fit a core's cache."""
    patches = np.floor(positions / _PATCH_A).T
    return patches, patches // _PATCHES_IN_A_DISTRICT


def along_morton_curve(positions: np.ndarray) -> Keys:
    """One district, in which a sphere of neighbours is a few runs of consecutive slots."""
    cells = (positions / _MORTON_CELL_A).astype(int).T
    bits = np.concatenate([cells >> bit & 1 for bit in range(_MORTON_BITS)])
    return 2 ** np.arange(len(bits))[None] @ bits, np.zeros((1, len(positions)))


def assign_slots(
    kinds: np.ndarray,
    positions: np.ndarray,
    lanes: int,
    keys_of: Callable[[np.ndarray], Keys] = by_district,
) -> Slots:
    """Fill tiles with atoms of one kind that are close, and so share their neighbours.

    Tiles go district by district, and within one by kind.
    """
    replicas, atoms = kinds.shape
    tiles_of_kind = [-(-np.bincount(row) // lanes) for row in kinds]
    tiles = max(int(counts.sum()) for counts in tiles_of_kind)
    slots = Slots(np.empty((replicas, atoms), int), np.full((replicas, tiles), -1))
    for replica, counts in enumerate(tiles_of_kind):
        patches, districts = keys_of(positions[replica] - positions[replica].min(axis=0))
        order = np.lexsort((*patches, *districts, kinds[replica]))
        padding = counts * lanes - np.bincount(kinds[replica])
        skipped = (np.cumsum(padding) - padding)[kinds[replica, order]]
        tile, lane = np.divmod(np.arange(atoms) + skipped, lanes)
        leaders = order[lane == 0]
        sequence = np.lexsort(districts[:, leaders])
        slots.of_atom[replica, order] = (replica * tiles + sequence.argsort()[tile]) * lanes + lane
        slots.tile_kind[replica, : len(leaders)] = kinds[replica, leaders[sequence]]
    return slots


def box_span(
    cells: np.ndarray, extent: np.ndarray, periodic: np.ndarray, reach: float, span: np.ndarray
) -> np.ndarray:
    """The box's length in cells: `span` where that still serves, else a roomier one.

    The box must be twice as wide as the reach, for the minimum image. An open direction wraps
    round too, but only across a gap wider than the reach. `extent` is the atoms' range, in cells.
    """
    reach_in_cells = reach / cell_widths(cells).min(axis=0)
    needed = np.where(periodic, 2 * reach_in_cells, extent + 2 * reach_in_cells)
    roomier = np.ceil(needed * np.where(periodic, _SHRINK_ALLOWANCE, 1.5))
    return np.where(span >= needed, span, roomier)
