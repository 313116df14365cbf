"""`compute_phonon`: force constants by finite displacements, and the dynamical matrices."""

from collections.abc import Iterator
from dataclasses import replace
from pathlib import Path

import numpy as np

from mdflow.core.progress import Say
from mdflow.core.system import System, cell_widths
from mdflow.core.textfile import atomic_path, write_bytes, write_text
from mdflow.gpumd.formats.columns import TIME_UNIT_FS
from mdflow.gpumd.formats.measurements.phonon_files import STEPS_IN_SEGMENT, WaveVectors
from mdflow.gpumd.formats.measurements.statics import Phonons
from mdflow.gpumd.formats.writers import EIGENVECTORS, MATRICES, OMEGA2, table_text
from mdflow.gpumd.replay.observer import Observer
from mdflow.pair_search import find_pairs

_PER_PS2 = (1000 / TIME_UNIT_FS) ** 2
"""ω² in rad²/ps², for an eigenvalue in eV/Å²/amu."""
_EQUALLY_FAR_A = 1e-4
_POINTS_AT_ONCE = 128


def write_phonons(
    asked: Phonons, system: System, observer: Observer, folder: Path, say: Say
) -> None:
    model, kinds = observer.model, observer.model.kinds_of(system.numbers)
    # Two atoms are coupled if both are neighbours of a third.
    longest = max(model.radial_cutoffs[kinds].max(), model.angular_cutoffs[kinds].max())
    cutoff = min(asked.cutoff_A, 2 * float(longest))
    wave_vectors = asked.wave_vectors
    reciprocal = 2 * np.pi * np.linalg.inv(system.cell).T * np.array(asked.repeats)[:, None]
    points = wave_vectors.points @ reciprocal if wave_vectors.paths else wave_vectors.points
    say(f"Phonons of {len(asked.basis.atoms)} atoms at {len(points)} wave vectors.")
    if len(points) == 1:
        if points.any():
            say("Note: as in GPUMD, a single wave vector is taken to be 0.")
        (matrix,) = _dynamical_matrices(asked, system, observer, 0 * points, cutoff).real
        write_bytes(folder / EIGENVECTORS, _eigenvector_bytes(matrix))
        return
    if (cell_widths(system.cell) < 2 * cutoff)[np.array(system.periodic)].any():
        say(
            f"Note: force constants reach {cutoff:g} Å, and the cell is thinner than twice that. "
            "Repeat it further to see whether the dispersion has converged."
        )
    matrices = _dynamical_matrices(asked, system, observer, points, cutoff)
    with atomic_path(folder / MATRICES) as temporary, temporary.open("w") as file:
        for matrix in matrices:
            file.write(table_text(np.hstack([matrix.real, matrix.imag]), " %.8g"))
    squares = np.array([np.linalg.eigvalsh(_hermitian(one)) for one in matrices]) * _PER_PS2
    write_text(folder / OMEGA2, _omega2_text(squares, wave_vectors, reciprocal))


def _dynamical_matrices(
    asked: Phonons, system: System, observer: Observer, points: np.ndarray, cutoff_A: float
) -> np.ndarray:
    """(k, 3n, 3n) in eV/Å²/amu: D_ia,jb = Σ Φ_ia,j'b exp(i k·r_ij')/√(m_i m_j), over j's copies."""
    basis, count = asked.basis, len(asked.basis.atoms)
    matrices = np.zeros((len(points), count, 3, count, 3), complex)
    for i, atom in enumerate(basis.atoms):
        constants = np.stack([*_force_constants(system, observer, atom, asked.displacement_A)], 1)
        others, vectors, shares = _nearest_images(system, atom, cutoff_A)
        labels = basis.labels[others]
        for j in np.unique(labels):
            own = labels == j
            for first in range(0, len(points), _POINTS_AT_ONCE):
                some = slice(first, first + _POINTS_AT_ONCE)
                phases = np.exp(1j * points[some] @ vectors[own].T) * shares[own]
                matrices[some, i, :, j] = np.tensordot(phases, constants[others[own]], 1)
    roots = np.repeat(np.sqrt(basis.masses), 3)
    square = matrices.reshape(len(points), 3 * count, 3 * count)
    square /= np.outer(roots, roots)
    return square


def _force_constants(
    system: System, observer: Observer, atom: int, displacement_A: float
) -> Iterator[np.ndarray]:
    """For the atom's x, y and z in turn, (N, 3) in eV/Å²: Φ = −∂F/∂u, by central differences."""
    for axis in range(3):
        move = np.zeros_like(system.positions)
        move[atom, axis] = displacement_A
        ahead, behind = (
            observer.evaluate(replace(system, positions=system.positions + sign * move)).forces
            for sign in (1, -1)
        )
        yield (behind - ahead) / (2 * displacement_A)


def _nearest_images(system: System, atom: int, cutoff_A: float) -> tuple[np.ndarray, ...]:
    """The atoms within the cutoff, itself included, with the vector to each and its share.

    A periodic cell gives one constant for all images of an atom, which the nearest ones share.
    """
    fractional = system.positions @ np.linalg.inv(system.cell)
    pairs = find_pairs(fractional, system.cell, cutoff_A, np.array([atom]), system.periodic)
    others, distances = np.r_[atom, pairs.second], np.r_[0, pairs.distances]
    nearest = np.full(len(system), np.inf)
    np.minimum.at(nearest, others, distances)
    kept = distances < nearest[others] + _EQUALLY_FAR_A
    others, vectors = others[kept], np.vstack([np.zeros(3), pairs.vectors])[kept]
    return others, vectors, 1 / np.bincount(others)[others]


def _hermitian(matrix: np.ndarray) -> np.ndarray:
    return (matrix + matrix.conj().T) / 2


def _omega2_text(squares: np.ndarray, wave_vectors: WaveVectors, reciprocal: np.ndarray) -> str:
    """Along paths, a heading places the corners, and each row begins with its distance."""
    if wave_vectors.segments is None:
        return table_text(squares, " %.8g")
    lengths = np.linalg.norm(wave_vectors.segments @ reciprocal, axis=1)
    distances = np.r_[0, np.repeat(lengths / STEPS_IN_SEGMENT, STEPS_IN_SEGMENT).cumsum()]
    corners = " ".join(f"{distance:.6f}" for distance in distances[::STEPS_IN_SEGMENT])
    names = "|".join(map(" ".join, wave_vectors.paths))
    return f"# {corners} {names}\n" + table_text(np.column_stack([distances, squares]), " %.8g")


def _eigenvector_bytes(matrix: np.ndarray) -> bytes:
    """In float32: every ω², and then for each mode the atoms' x, their y and their z."""
    values, vectors = np.linalg.eigh(_hermitian(matrix))
    by_axis = vectors.T.reshape(len(values), -1, 3).swapaxes(1, 2)
    return np.r_[values * _PER_PS2, by_axis.ravel()].astype("<f4").tobytes()
