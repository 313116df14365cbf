"""The stages from which experiments build their MD, in a cell that has been relaxed."""

import math
from dataclasses import replace

import numpy as np

from mdflow.core.protocol import Barostat, Stage, Thermostat
from mdflow.core.system import System
from mdflow.crystals.lattice_source import load_lattice
from mdflow.store.points import THERMOSTAT_STEPS, Conditions

THERMO_STEPS = 5
SETTLING_SHARE = 0.2
"""Each sampled stage follows an unsampled one that is this share of its length."""

_BAROSTAT_STEPS = 200
# Typical of oxides. They set how fast the cell relaxes, and not where it ends.
MODULI_GPA = (200.0, 200.0, 200.0, 100.0, 100.0, 100.0)
_MOST_SAMPLES, _LEAST_SAMPLES = 4000, 10
_FRAMES = 100
_STORED_POSITIONS = 10_000_000


def samples_per_frame(samples: int, atoms: int) -> int:
    """Frames fall on thermodynamic samples, which hold their cells."""
    return max(1, samples // int(np.clip(_STORED_POSITIONS // atoms, _LEAST_SAMPLES, _FRAMES)))


def frame_steps(stage: Stage, start: System | None) -> int:
    """The steps between stored frames."""
    atoms = len(start) if start else 1
    return stage.thermo_every * samples_per_frame(stage.steps // stage.thermo_every, atoms)


def sampled_stage(picoseconds: float, conditions: Conditions) -> Stage:
    """NVT, with thermodynamic samples."""
    temperature_K, time_step_fs = conditions.temperature_K, conditions.time_step_fs
    wanted = picoseconds * 1000 / time_step_fs
    every = THERMO_STEPS * max(1, math.ceil(wanted / (THERMO_STEPS * _MOST_SAMPLES)))
    steps = every * max(_LEAST_SAMPLES, round(wanted / every))
    # Langevin noise reaches every mode, even of a cold and nearly harmonic crystal.
    thermostat = Thermostat("langevin", temperature_K, THERMOSTAT_STEPS * time_step_fs)
    return Stage(steps, time_step_fs, thermostat, thermo_every=every)


def settling_stage(sampled: Stage) -> Stage:
    steps = round(sampled.steps * SETTLING_SHARE)
    return replace(sampled, steps=steps, thermo_every=0, frames_every=0)


def barostat_at(
    pressure_GPa: float, moduli_GPa: tuple[float, ...], time_step_fs: float
) -> Barostat:
    """Berendsen's gets the mean right, and adds no noise of its own to it."""
    pressures = ((pressure_GPa,) * 3 + (0.0,) * 3)[: len(moduli_GPa)]
    return Barostat("berendsen", pressures, moduli_GPa, _BAROSTAT_STEPS * time_step_fs)


def cell_freedoms(conditions: Conditions, built: System) -> int:
    """1, 3 or 6 for a barostat: a cubic lattice stays cubic, and a rectangular cell rectangular."""
    if (lattice := conditions.recipe.lattice) and load_lattice(lattice).is_cubic:
        return 1
    return 3 if np.allclose(built.cell, np.diag(np.diag(built.cell)), atol=1e-6) else 6
