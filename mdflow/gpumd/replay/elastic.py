"""`compute_elastic`: the curvature of the energy under strain, with the atoms relaxed.

The constants are GPUMD's, which in a stressed cell differ from ∂σ/∂ε by about that stress. They
are found from the energy's slope, since single precision rounds away its change at small strains.
"""

from collections.abc import Callable
from dataclasses import replace
from pathlib import Path

import numpy as np

from mdflow.core.progress import Say
from mdflow.core.system import System
from mdflow.core.textfile import write_text
from mdflow.core.units import GPA_PER_EV_A3
from mdflow.gpumd.formats.measurements.statics import Elastic
from mdflow.gpumd.formats.writers import ELASTIC, table_text
from mdflow.gpumd.replay.observer import Observer

_ROWS, _COLUMNS = [0, 1, 2, 1, 2, 0], [0, 1, 2, 2, 0, 1]
"""The component of the deformation that GPUMD takes for each Voigt index."""
_GAUSS_POINTS = (1 + np.array([-1, 1]) / np.sqrt(3)) / 2
_RELAXED_EV_A = 1e-3

_Slope = Callable[[np.ndarray], np.ndarray]
"""∂E/∂F in GPa, per unstrained volume, when each position r has become F r; given F − 1."""


def write_elastic(
    asked: Elastic, system: System, observer: Observer, folder: Path, say: Say
) -> None:
    from mdflow.minimiser import Relaxer

    relaxer, forces_left = Relaxer(observer.model, system, observer.backend), []
    start = relaxer.relax(system, None).system

    def slope(change: np.ndarray) -> np.ndarray:
        to_rows = (np.eye(3) + change).T
        strained = replace(start, positions=start.positions @ to_rows, cell=start.cell @ to_rows)
        minimum = relaxer.relax(strained, None)
        forces_left.append(minimum.force_eV_A)
        virial = observer.evaluate(minimum.system).virials.sum(axis=0, dtype=float)
        return -virial @ np.linalg.inv(to_rows) / start.volume * GPA_PER_EV_A3

    text = (_cubic_text if asked.is_cubic else _matrix_text)(slope, asked.strain)
    write_text(folder / ELASTIC, text)
    say(text.rstrip())
    if max(forces_left) > _RELAXED_EV_A:
        say(f"Note: these are rough, as a strained cell kept {max(forces_left):.2g} eV/Å of force.")


def _matrix_text(slope: _Slope, strain: float) -> str:
    changes = strain * np.eye(3)[_ROWS, :, None] * np.eye(3)[_COLUMNS, None]
    differences = np.array([slope(change) - slope(-change) for change in changes])
    constants = differences[:, _ROWS, _COLUMNS] / (2 * strain)
    return "# Elastic Constants Matrix (GPa):\n" + table_text(
        (constants + constants.T) / 2, "%8.3f  "
    )


def _cubic_text(slope: _Slope, strain: float) -> str:
    """From the energies of a swelling, a shrinking and two shears that keep the volume."""

    def energy(change: np.ndarray) -> float:
        """Over ε². Gauss's rule with two points is exact up to the fourth power of the strain."""
        slopes = [(slope(point * change) * change).sum() for point in _GAUSS_POINTS]
        return float(np.mean(slopes)) / strain**2

    along_z = 1 / (1 - strain**2) - 1
    swelling = energy(strain * np.eye(3)) + energy(-strain * np.eye(3))
    tetragonal = energy(np.diag([strain, -strain, along_z]))
    monoclinic = energy(np.array([[0, strain, 0], [strain, 0, 0], [0, 0, along_z]]))
    c11, c12 = (swelling + 6 * tetragonal) / 9, (swelling - 3 * tetragonal) / 9
    return f"C11 = {c11:g} GPa\nC12 = {c12:g} GPa\nC44 = {monoclinic / 2:g} GPa\n"
