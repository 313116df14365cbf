"""Whether a cell holds empty space, which κ counts as solid."""

from collections.abc import Iterator, Sequence
from itertools import product

import numpy as np

from mdflow.analysis.case import PointCase
from mdflow.analysis.runs import AXES
from mdflow.analysis.solid_checks import why_unstable
from mdflow.core.doubt import WHOLLY, Doubt
from mdflow.core.system import System

VACUUM_A = 4.0
"""No solid has planes of atoms so far apart: those of graphite are 3.35 Å."""
MAX_EMPTY_SLAB_A = 0.35
LEAST_ATOMS_FOR_GAPS, LEAST_WIDTH_FOR_GAPS_A = 200, 8.0
"""In a smaller cell a crystal's own gaps may not repeat."""
_PLANE_A, _SINGLE_LAYER_A = 2.0, 3.35
"""The least thickness that is counted for the two outer planes together, and for a sample."""

Plane = tuple[int, ...]
_FACES = {name: tuple(int(axis == n) for n in range(3)) for name, axis in AXES.items()}
_DIAGONALS = {
    f"the planes ({' '.join(map(str, plane))})": plane
    for plane in product((1, 0, -1), repeat=3)
    if plane > (0, 0, 0) and np.count_nonzero(plane) > 1
}


def _gaps_A(system: System, plane: Plane) -> np.ndarray:
    """Between the atoms, across the planes of these Miller indices, the widest last."""
    normal = np.linalg.inv(system.cell) @ plane
    along = np.sort(system.positions @ normal % 1)
    return np.sort(np.diff(along, append=along[0] + 1)) / np.linalg.norm(normal)


def _slab_A(system: System, plane: Plane) -> float:
    """By how much the widest gap exceeds the next. A crystal repeats its gaps, and has about 0."""
    gaps = _gaps_A(system, plane)
    return float(gaps[-1] - gaps[-2]) if gaps.sum() >= LEAST_WIDTH_FOR_GAPS_A else 0.0


def _with_vacuum(system: System, planes: dict[str, Plane]) -> list[tuple[str, Plane]]:
    return [each for each in planes.items() if _gaps_A(system, each[1])[-1] > VACUUM_A]


def empty_space(case: PointCase) -> Iterator[str]:
    run = case.runs[0]
    # NEMD measures its length from the atoms, so space behind its wall does no harm.
    along_channel = case.evidence.direction if case.result.length_nm else ""
    faces = {name: plane for name, plane in _FACES.items() if name != along_channel}
    if not all(run.start.periodic[AXES[name]] for name in faces):
        yield (
            "The cell is open on some side, and κ counts the whole box: if that holds vacuum, "
            "multiply κ by the box's thickness over the sample's."
        )
    elif not case.evidence.counts:
        return
    elif found := _with_vacuum(run.start, faces) or _with_vacuum(run.start, _DIAGONALS):
        yield Doubt(_about_vacuum(case, found), WHOLLY)
    elif len(run.start) >= LEAST_ATOMS_FOR_GAPS:
        gap, name = max((_slab_A(run.start, plane), name) for name, plane in faces.items())
        if gap > MAX_EMPTY_SLAB_A:
            remedy = "if the box was enlarged, scale the positions with it"
            if run.built and _slab_A(run.built, faces[name]) < MAX_EMPTY_SLAB_A / 2:
                remedy = _opened(case)
            yield Doubt(
                f"The structure has an empty slab of {gap:.1f} Å across {name}, which κ counts as "
                f"solid: {remedy}.",
                WHOLLY,
            )


def _opened(case: PointCase) -> str:
    return f"it opened in relaxation, so {why_unstable(case, from_the_start=True)}"


def _about_vacuum(case: PointCase, found: Sequence[tuple[str, Plane]]) -> str:
    run, (_, plane) = case.runs[0], found[0]
    gaps = _gaps_A(run.start, plane)
    is_vacuum, width = gaps > VACUUM_A, gaps.sum()
    spacing = gaps[~is_vacuum].max(initial=_PLANE_A)
    filled = max(gaps[~is_vacuum].sum() + spacing * is_vacuum.sum(), _SINGLE_LAYER_A)
    if run.built and _gaps_A(run.built, plane)[-1] < VACUUM_A - MAX_EMPTY_SLAB_A:
        remedy = _opened(case)
    elif len(found) > 1:
        remedy = "multiply κ by the box's volume over the sample's"
    else:
        remedy = (
            f"the sample fills about {filled:.1f} of {width:.1f} Å, so multiply κ by "
            f"{width / filled:.1f} to get its own"
        )
    return (
        f"The box has an empty slab across {' and '.join(name for name, _ in found)}, and κ counts "
        f"that vacuum as solid: {remedy}."
    )
