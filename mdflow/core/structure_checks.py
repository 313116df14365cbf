"""Refuse structures that no potential describes, before any MD starts."""

from itertools import product

import numpy as np

from mdflow.core.elements import SYMBOLS, ZBL_RADII_A
from mdflow.core.errors import InputError
from mdflow.core.system import System, complete_cell, periodic_images

MAX_LENGTH_A = 1e6
"""Of a coordinate or a component of the cell."""

_COVALENT_RADII_A = np.pad(ZBL_RADII_A * 3 / 4, (0, len(SYMBOLS) - len(ZBL_RADII_A)), mode="edge")
# Atoms overlap within this share of a single bond's length, kept between two distances.
_OVERLAP_SHARE, _OVERLAP_RANGE_A = 0.45, (0.5, 1.0)
# Fractional coordinates can put two atoms √3 Å apart, so the test is stricter where all
# coordinates are small. The shortest triple bonds are over 0.75 of a single bond.
_FRACTIONAL_SHARE, _FRACTIONAL_RANGE_A = 0.65, (0.5, 1.8)
_GAS_A3_ATOM = 100.0


def check_lengths(system: System) -> None:
    """Refuse a coordinate that is not finite or is huge, which no neighbour search can take."""
    for name, values in (("cell", system.cell), ("positions", system.positions)):
        if not (np.abs(values) <= MAX_LENGTH_A).all():
            raise InputError(
                f"a number in the {name} is not finite, or is beyond {MAX_LENGTH_A:g} Å",
                "Give lengths in Å",
            )


def check_cartesian(system: System) -> None:
    """Refuse only fractional coordinates: training data may hold close pairs on purpose."""
    is_molecule = len(system) <= 3 and not 0 < system.volume < _GAS_A3_ATOM * len(system)
    if _looks_fractional(system) and not is_molecule:
        check_system(system)


def _looks_fractional(system: System) -> bool:
    return bool(
        np.abs(system.positions).max() <= 1.5
        and np.ptp(system.positions, axis=0).max() >= 0.2
        and np.abs(system.cell).max() > 1.5
    )


def check_system(system: System) -> None:
    """Raise InputError for a bad cell, fractional coordinates or overlaps."""
    if not len(system):
        raise InputError("the structure has no atoms", "Add some")
    check_lengths(system)
    periodic = np.array(system.periodic, dtype=bool)
    cell = _compact_cell(np.asarray(system.cell, dtype=float), periodic)
    looks_fractional = _looks_fractional(system)
    rule = (
        (_FRACTIONAL_SHARE, _FRACTIONAL_RANGE_A)
        if looks_fractional
        else (_OVERLAP_SHARE, _OVERLAP_RANGE_A)
    )
    overlap = _find_overlap(system, cell, periodic, *rule)
    if overlap is None:
        return
    first, second, distance = overlap
    names = [f"{atom + 1} ({SYMBOLS[system.numbers[atom]]})" for atom in (first, second)]
    if first == second:
        raise InputError(
            f"atom {names[0]} overlaps its own periodic image, {distance:.3g} Å away",
            "Give the lattice vectors in Å",
        )
    direct = np.linalg.norm(system.positions[first] - system.positions[second])
    problem = (
        f"atoms {names[0]} and {names[1]}, counting from 1, overlap: they are {distance:.3f} Å "
        f"apart{' across a periodic boundary' if direct > distance + 1e-6 else ''}"
    )
    if looks_fractional:
        raise InputError(
            f"the positions look like fractional coordinates, as all lie between "
            f"{system.positions.min():.3g} and {system.positions.max():.3g}, and {problem}",
            "Give Cartesian positions in Å: multiply them by the lattice vectors",
        )
    raise InputError(problem, "Remove or move one, and check that the cell and positions are in Å")


def _compact_cell(cell: np.ndarray, periodic: np.ndarray) -> np.ndarray:
    """The same lattice on its shortest vectors, so that few images matter however it is sheared."""
    for name, vector, repeats in zip("abc", cell, periodic, strict=True):
        if repeats and not vector.any():
            raise InputError(
                f"the structure is periodic along {name}, but the cell has no such vector",
                'Give the cell, in an XYZ file as Lattice="ax ay az bx by bz cx cy cz"',
            )
    vectors = list(cell[periodic])
    while vectors:
        vectors.sort(key=np.linalg.norm)
        if np.linalg.norm(vectors[0]) < _OVERLAP_RANGE_A[0]:
            raise InputError(
                f"the cell is flat or far too small: it repeats within {_OVERLAP_RANGE_A[0]} Å",
                "Give three lattice vectors, in Å, that do not lie in one plane",
            )
        if not any(_shorten(vectors, index) for index in range(1, len(vectors))):
            break
    compact = np.zeros((3, 3))
    compact[periodic] = np.reshape(vectors, (-1, 3))
    return complete_cell(compact, periodic)


def _shorten(vectors: list[np.ndarray], index: int) -> bool:
    """Subtract from one vector the nearest lattice point of those before it (Minkowski)."""
    basis, vector = np.array(vectors[:index]), vectors[index]
    nearest = np.rint(np.linalg.solve(basis @ basis.T, basis @ vector))
    trials = vector - (nearest + np.array(list(product((-1, 0, 1), repeat=index)))) @ basis
    best = trials[np.linalg.norm(trials, axis=1).argmin()]
    if best @ best >= (1 - 1e-9) * (vector @ vector):
        return False
    vectors[index] = best
    return True


def _find_overlap(
    system: System,
    cell: np.ndarray,
    periodic: np.ndarray,
    share: float,
    limits: tuple[float, float],
) -> tuple[int, int, float] | None:
    """Two atoms that are too close, and their distance.

    Points are sorted into cubes, and only occupied cubes cost anything. A crowded cube holds an
    overlap among its first few points, which ends the search, so the work per atom is bounded.
    A full pair list of a damaged file, with all its atoms in one place, would fill the memory.
    """
    wrapped = system.positions @ np.linalg.inv(cell)
    wrapped -= np.floor(wrapped) * periodic
    atoms, shifts = periodic_images(wrapped, cell, system.periodic, limits[1], half=True)
    points = (wrapped[atoms] + shifts) @ cell
    strides = np.array([2**42, 2**21, 1])
    keys = np.floor(points / limits[1]).astype(np.int64) @ strides
    order = np.argsort(keys, kind="stable")
    keys, points, atoms = keys[order], points[order], atoms[order]
    radii = _COVALENT_RADII_A[system.numbers[atoms]]
    everyone = np.arange(len(keys))
    # Three cubes in a row along z have consecutive keys, and half of the rows suffice.
    for row in ((0, 0, 0), (0, 1, 0), (1, -1, 0), (1, 0, 0), (1, 1, 0)):
        centres = keys + strides @ row
        ends = np.searchsorted(keys, centres + 1, side="right")
        i, j = everyone, np.searchsorted(keys, centres - 1) if any(row) else everyone + 1
        while (waiting := j < ends[i]).any():
            i, j = i[waiting], j[waiting]
            distances = np.linalg.norm(points[i] - points[j], axis=1)
            too_close = distances < np.clip(share * (radii[i] + radii[j]), *limits)
            if too_close.any():
                worst = np.where(too_close, distances, np.inf).argmin()
                first, second = sorted((int(atoms[i[worst]]), int(atoms[j[worst]])))
                return first, second, float(distances[worst])
            j += 1
    return None
