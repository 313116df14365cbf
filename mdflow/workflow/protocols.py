"""What a run does: relax the cell, then equilibrate and measure at the mean cell."""

from dataclasses import replace
from pathlib import Path

import numpy as np

from mdflow.core.extxyz import read_frame
from mdflow.core.protocol import Barostat, Protocol, Stage, Thermostat
from mdflow.core.result import RunResult
from mdflow.core.system import System
from mdflow.crystals.lattice import load_lattice
from mdflow.crystals.supercell import build_supercell, repeat_system
from mdflow.workflow.points import SAMPLE_STEPS, Conditions, Run, structure_path

THERMOSTAT_STEPS = 100
# Typical of oxides. They set how fast the cell relaxes, and not where it ends.
_MODULI_GPA = (200.0, 200.0, 200.0, 100.0, 100.0, 100.0)


def starting_system(out: Path, run: Run) -> System:
    recipe = run.conditions.recipe
    if recipe.structure_sha256 is not None:
        system = read_frame(out / structure_path(recipe.structure_sha256)).system
        return repeat_system(system, recipe.repeats)
    return build_supercell(
        recipe.counts,
        load_lattice(recipe.lattice or ""),
        recipe.repeats,
        run.seeds["arrangement"],
        recipe.lattice_constant_A,
    )


def relaxation(conditions: Conditions, start: System) -> Protocol:
    """NPT. A built cell stays cubic, and a file's rectangular cell stays rectangular."""
    steps, time_step = conditions.relaxation_steps, conditions.time_step_fs
    rectangular = np.allclose(start.cell, np.diag(np.diag(start.cell)), atol=1e-6)
    freedoms = 1 if conditions.recipe.lattice else 3 if rectangular else 6
    pressures = (conditions.pressure_GPa or 0.0,) * 3 + (0.0,) * 3
    # Many coupling times fit in the first half, which is left out of the mean.
    coupling_fs = float(np.clip(steps / 20, 50, 500)) * time_step
    stage = Stage(
        steps,
        time_step,
        # Langevin noise reaches every mode, even of a nearly harmonic crystal.
        Thermostat("langevin", conditions.temperature_K, THERMOSTAT_STEPS * time_step),
        Barostat("berendsen", pressures[:freedoms], _MODULI_GPA[:freedoms], coupling_fs),
        new_velocities_K=conditions.temperature_K,
        thermo_every=max(1, steps // 500),
    )
    return Protocol((stage,))


def at_mean_cell(relaxed: RunResult) -> System:
    """The last frame, scaled to the mean cell of the second half."""
    cells, final = relaxed.stages[0].cell_A, relaxed.final
    cell = cells[len(cells) // 2 :].mean(axis=0)
    # einsum, unlike BLAS, sums in one order whatever the thread count.
    positions = np.einsum("ia,ab->ib", final.positions, np.linalg.solve(final.cell, cell))
    return System(final.numbers, positions, cell, custom_masses=final.custom_masses)


def measurement(conditions: Conditions, production_steps: int) -> Protocol:
    """HNEMD. The force is on during equilibration too, so production has no transient."""
    x, y, z = (conditions.driving_force_per_A * (axis == conditions.direction) for axis in "xyz")
    kelvin, time_step = conditions.temperature_K, conditions.time_step_fs
    production = Stage(
        production_steps,
        time_step,
        Thermostat("nose-hoover", kelvin, THERMOSTAT_STEPS * time_step),
        driving_force_per_A=(x, y, z),
        thermo_every=SAMPLE_STEPS,
        heat_every=SAMPLE_STEPS,
    )
    equilibration = replace(
        production,
        steps=conditions.equilibration_steps,
        new_velocities_K=kelvin,
        thermo_every=0,
        heat_every=0,
    )
    return Protocol((equilibration, production))
