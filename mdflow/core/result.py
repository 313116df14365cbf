"""What an MD run of one replica gives, whichever engine ran it."""

from dataclasses import dataclass

import numpy as np

from mdflow.core.errors import MdflowError
from mdflow.core.system import System


@dataclass(frozen=True, eq=False)
class StageResult:
    """Instantaneous samples after every `thermo_every` steps, and averages over `heat_every`."""

    temperature_K: np.ndarray
    """(samples,)."""
    kinetic_eV: np.ndarray
    """(samples,)."""
    potential_eV: np.ndarray
    """(samples,)."""
    pressure_GPa: np.ndarray
    """(samples, 6) as xx, yy, zz, yz, xz, xy, with the kinetic part; positive in compression."""
    cell_A: np.ndarray
    """(samples, 3, 3)."""
    heat_current: np.ndarray
    """(averages, 3, 3) in eV·Å/fs: ⟨Σ_i W_i,ab v_i,b⟩, so that J_a is the sum over b.

    Under a driving force and without `transverse_heat`, only the part along the force is kept.
    """


@dataclass(frozen=True, eq=False)
class RunResult:
    stages: tuple[StageResult, ...]
    """One for each stage that has begun."""
    final: System
    """The latest positions, velocities and cell."""


class BlowUp(MdflowError):
    """The dynamics became unphysical. The message says when and where."""

    def __init__(self, message: str, replica: int, last_good_frame: System) -> None:
        super().__init__(message)
        self.replica, self.last_good_frame = replica, last_good_frame
