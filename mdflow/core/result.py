"""What an MD run of one replica gives, whichever engine ran it."""

from dataclasses import dataclass

import numpy as np

from mdflow.core.errors import MdflowError
from mdflow.core.system import System

THERMO_SERIES = ("temperature_K", "kinetic_eV", "potential_eV", "pressure_GPa", "cell_A")
"""The fields of a StageResult that have a sample after every `thermo_every` steps."""


@dataclass(frozen=True, eq=False)
class SpectrumResult:
    """K(t) = Σ_i Σ_b ⟨W_i,ab(0) v_i,b(t)⟩ along one axis a, in a bounded number of time blocks."""

    correlation: np.ndarray
    """(blocks, 2 lags − 1, 2) in eV·Å/fs, from the most negative lag to the most positive. The last
    axis holds the sum over b = x and y, and then b = z."""
    weights: np.ndarray
    """(blocks,): the time origins in each block. No block is empty, but there may be no blocks."""
    direct: np.ndarray
    """(blocks,) in eV·Å/fs: the same atoms' heat current over every step; NaN if not measured."""
    by_group: np.ndarray | None = None
    """(blocks, groups, 2 lags − 1, 2): if asked for, the parts of `correlation` from group 1 on."""


@dataclass(frozen=True, eq=False)
class VibrationResult:
    numbers: np.ndarray
    """(elements,): atomic numbers."""
    atoms: np.ndarray
    """(elements,): how many of each were summed."""
    correlation: np.ndarray
    """(elements, lags) in eV: the mean over atoms and time of m v(0)·v(t). Zero until sampled."""


@dataclass(frozen=True, eq=False)
class ProfileResult:
    temperature_K: np.ndarray
    """(averages, groups): Σ m v²/(3 n k_B) over a group's n atoms; NaN for a label with none."""
    bath_energy_eV: np.ndarray
    """(averages, 2): what the source and the sink have given to the atoms since the stage began, at
    the end of each average. The source's rises and the sink's falls."""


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
    profile: ProfileResult | None = None
    spectrum: SpectrumResult | None = None
    vibrations: VibrationResult | None = None
    positions_A: np.ndarray | None = None
    """(frames, N, 3) in float32, after every `frames_every` steps; not wrapped into the cell."""
    velocity_correlation: np.ndarray | None = None
    """(groups, lags, 3) in Å²/fs²: ⟨v_a(0) v_a(t)⟩ over a group's atoms. Zero until sampled."""
    squared_displacement: np.ndarray | None = None
    """(groups, lags, 3) in Å²: likewise ⟨[r_a(t) − r_a(0)]²⟩, without the cell's own strain."""


@dataclass(frozen=True, eq=False)
class RunResult:
    stages: tuple[StageResult, ...]
    """One for each stage that has begun."""
    final: System
    """The latest positions, velocities and cell."""


class BlowUp(MdflowError):
    """The dynamics became unphysical. `event` is the message without its remedy."""

    def __init__(self, event: str, replica: int, last_good_frame: System, remedy: str = "") -> None:
        super().__init__(f"{event}. {remedy}" if remedy else event)
        self.event, self.replica, self.last_good_frame = event, replica, last_good_frame
