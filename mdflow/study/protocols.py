"""What every run starts with: its atoms' groups, and a cell relaxed at its temperature."""

from dataclasses import replace

import numpy as np

from mdflow.core.protocol import Barostat, Protocol, Stage, Thermostat
from mdflow.core.result import RunResult
from mdflow.core.system import System
from mdflow.methods.method import slow_coupling_fs
from mdflow.properties.sampled_stages import MODULI_GPA, cell_freedoms
from mdflow.registry import measures_kappa, method_named
from mdflow.store.points import THERMOSTAT_STEPS, Conditions


def relaxation(conditions: Conditions, built: System) -> Protocol:
    """NPT."""
    steps, time_step = conditions.relaxation_steps, conditions.time_step_fs
    freedoms = cell_freedoms(conditions, built)
    pressures = (conditions.pressure_GPa or 0.0,) * 3 + (0.0,) * 3
    coupling_fs = slow_coupling_fs(steps, time_step)
    stage = Stage(
        steps,
        time_step,
        # Langevin noise reaches every mode, even of a nearly harmonic crystal.
        Thermostat("langevin", conditions.temperature_K, THERMOSTAT_STEPS * time_step),
        Barostat("berendsen", pressures[:freedoms], MODULI_GPA[:freedoms], coupling_fs),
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
    return replace(final, positions=positions, cell=cell, velocities=None)


def with_groups(conditions: Conditions, built: System) -> System:
    if not measures_kappa(conditions):
        return built
    return replace(built, groups=method_named(conditions.method).groups(conditions, built))
