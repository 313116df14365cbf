"""The lines that measure the structure as it stands: `compute_elastic` and `compute_phonon`."""

import math
from collections.abc import Sequence
from dataclasses import dataclass

from mdflow.gpumd.formats.commands import Command
from mdflow.gpumd.formats.measurements.phonon_files import (
    BASIS,
    KPOINTS,
    Basis,
    WaveVectors,
    first_cell_basis,
    read_basis,
    read_kpoints,
)

MAX_MATRIX_ENTRIES = 50_000_000
"""Of the dynamical matrices of all wave vectors, which are held in memory."""


@dataclass(frozen=True)
class Elastic:
    strain: float
    is_cubic: bool
    """The older form, which gives C11, C12 and C44 alone."""


@dataclass(frozen=True, eq=False)
class Phonons:
    displacement_A: float
    cutoff_A: float
    """Of the force constants. Infinity keeps all that the potential gives."""
    basis: Basis
    wave_vectors: WaveVectors
    repeats: tuple[int, ...]
    """The unit cells along each vector of the cell."""


def read_elastic(command: Command) -> Elastic:
    command.expect(1, 2)
    if command.words[1:] and command.words[1].lower() != "cubic":
        raise command.error(
            f"there is no symmetry {command.words[1][:40]!r}",
            "Write cubic, or give the strain alone to have all 21 constants",
        )
    return Elastic(command.number(0, "strain", 1e-5, 0.1), len(command.words) == 2)


def read_phonons(command: Command, repeats: Sequence[int]) -> Phonons:
    """Up to GPUMD 4.9 the line has a cutoff, and basis.in gives the unit cell. Later, the unit
    cell is the one that `replicate` repeated.
    """
    command.expect(1, 2)
    system, folder, is_older = command.system, command.path.parent, len(command.words) == 2
    assert system is not None
    displacement = command.number(-1, "displacement in Å", 1e-5, 0.5)
    cutoff = command.number(0, "cutoff in Å", 1e-3, 1e6) if is_older else math.inf
    for name in (KPOINTS, BASIS)[: 1 + is_older]:
        if not (folder / name).exists():
            raise command.error(f"this form of compute_phonon needs {name}", "Put it beside run.in")
    wave_vectors = read_kpoints(folder / KPOINTS)
    if is_older and wave_vectors.paths:
        raise command.error(
            f"a cutoff goes with the older {KPOINTS}, which begins with the number of points",
            "Give the displacement alone, and repeat the unit cell with replicate",
        )
    basis = read_basis(folder / BASIS, system) if is_older else first_cell_basis(system, repeats)
    if len(wave_vectors.points) * (3 * len(basis.atoms)) ** 2 > MAX_MATRIX_ENTRIES:
        raise command.error(
            f"{len(wave_vectors.points):,} dynamical matrices of {len(basis.atoms):,} atoms pass "
            f"the limit of {MAX_MATRIX_ENTRIES:,} entries",
            "Use a smaller unit cell, or fewer wave vectors",
        )
    return Phonons(displacement, cutoff, basis, wave_vectors, tuple(repeats))
