"""Kernels that carry positions into the force evaluation's tables, and its sums back out."""

from typing import Any

import numpy as np

from mdflow.engine.kernels.arrays import NO_ALARM, STALE_LIST, Anchors, Atoms, Box, Rows, Sums
from mdflow.jit import device, traced
from mdflow.jit.values import FLOAT32, FLOAT64, INT32, INT64, convert, elementwise

_MEMORY_STEPS = 256
_ROUNDING_A = 1e-3
"""More than float32 can misjudge a distance."""


def separation(fixed_difference: Any, metric: Any) -> Any:
    """In Å. The integers' wrapping round has already taken the minimum image."""
    return elementwise(lambda x: convert(x, FLOAT32), fixed_difference) @ metric


def invert(matrix: Any) -> tuple[Any, Any]:
    """The inverse and determinant of a 3×3 matrix."""
    after, before = np.roll(matrix, -1, axis=0), np.roll(matrix, 1, axis=0)
    cofactors = np.roll(after, -1, axis=1) * np.roll(before, 1, axis=1)
    cofactors = cofactors - np.roll(after, 1, axis=1) * np.roll(before, -1, axis=1)
    determinant = matrix[0] @ cofactors[0]
    return cofactors.T * (1 / determinant), determinant


@traced
def follow_cell(replica: Any, box: Any, anchors: Any) -> None:
    """Update all that depends on the cell.

    An unlisted pair was at least cutoff + skin apart. Strain has shrunk that by at most a factor λ,
    which Gershgorin's theorem bounds, so each atom may move (λ(cutoff + skin) − cutoff)/2.
    """
    cell = box.cell[replica, :3, :3]
    box.inverse[replica, :3, :3] = invert(cell)[0]
    box.metric[replica, :3, :3] = (box.span[:3][:, None] * cell) @ box.axes[:3, :3].T * 2.0**-32
    strain = anchors.inverse[replica, :3, :3] @ cell
    shear = elementwise(lambda x: np.maximum(x, -x), (strain + strain.T) * 0.5)
    discs = [strain[a, a] - shear[a, a - 1] - shear[a, a - 2] for a in range(3)]
    stretch = np.minimum(np.minimum(discs[0], discs[1]), discs[2])
    shortest, longest, skin = anchors.radii[:3]
    room = np.minimum(*(stretch * (cutoff + skin) - cutoff for cutoff in (shortest, longest)))
    anchors.slack[replica] = (room - _ROUNDING_A) * 0.5


@device
def update_box(replica: int, item: int, worker: int, box: Box, anchors: Anchors) -> None:
    follow_cell(replica, box, anchors)


@traced
def _place_image(replica: Any, atom: Any, image: Any, atoms: Any, box: Any, rows: Any) -> None:
    in_cells = atoms.fractional[replica, atom, :3] + rows.shifts[image, :3]
    fixed = elementwise(lambda x: convert(x, INT64), in_cells * (2.0**32 / box.span[:3]))
    rows.positions[rows.of_atom[replica, atom] + image, :3] = fixed


@traced
def _follow_atom(replica: Any, atom: Any, atoms: Any, box: Any, anchors: Any) -> Any:
    """Update its mean place, and return whether it is still near its anchor."""
    fractional, mean = atoms.fractional[replica, atom, :3], anchors.mean[replica, atom, :3]
    anchors.mean[replica, atom, :3] = mean + (fractional - mean) * (1 / _MEMORY_STEPS)
    moved = (fractional - anchors.fractional[replica, atom, :3]) @ box.cell[replica, :3, :3]
    return np.sqrt(moved @ moved) < anchors.slack[replica]


@device
def place_atom(
    replica: int, atom: int, worker: int, atoms: Atoms, box: Box, anchors: Anchors, rows: Rows
) -> None:
    """Write the atom's images in fixed point, and raise the alarm if a pair could be missed."""
    if box.alarm[0] != NO_ALARM:
        return
    for image in range(len(rows.shifts)):
        _place_image(replica, atom, image, atoms, box, rows)
    if not _follow_atom(replica, atom, atoms, box, anchors):
        box.alarm[0] = STALE_LIST


@traced
def _no_counts() -> Any:
    return [convert(0, INT32)] * 6


@traced
def _drain(counts: Any, sums: Any, worker: Any, half: Any, row: Any) -> Any:
    found = sums.counts[worker, half, row, :6]
    sums.counts[worker, half, row, :6] = 0
    for low in range(0, 6, 2):  # A negative low word has borrowed one from the high word.
        found[low + 1] += (found[low] < 0) & (worker < sums.paired_copies)
    return counts + found


@device
def _drain_all(sums: Sums, half: int, first_row: int, images: int) -> Any:
    counts = _no_counts()
    for worker in range(len(sums.counts)):
        for row in range(first_row, first_row + images):
            counts = _drain(counts, sums, worker, half, row)
    return counts


@traced
def _keep(replica: Any, atom: Any, atoms: Any, box: Any, sums: Any, first: Any, other: Any) -> None:
    counts = np.concatenate([first, other]).reshape(4, 3)
    axes = box.axes[:3, :3]
    turned = counts @ (axes * (1 / convert(sums.scale[0], FLOAT64)))
    atoms.forces[replica, atom, :3] = turned[0]
    atoms.virials[replica, atom, :3, :3] = axes.T @ turned[1:]


@device
def collect_atom(
    replica: int, atom: int, worker: int, atoms: Atoms, box: Box, rows: Rows, sums: Sums
) -> None:
    """Total the atom's counts over workers and images, and clear them for the next step."""
    if box.alarm[0] != NO_ALARM:
        return
    row, images = rows.of_atom[replica, atom], len(rows.shifts)
    first = _drain_all(sums, 0, row, images)
    other = _drain_all(sums, 1, row, images) if sums.whole_virial[replica] else _no_counts()
    _keep(replica, atom, atoms, box, sums, first, other)
    slot, lanes = np.uint32(row) // np.uint32(images), np.uint32(sums.energies.shape[1])
    atoms.energies[replica, atom] = sums.energies[slot // lanes, slot % lanes]
