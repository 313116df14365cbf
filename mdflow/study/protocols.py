"""What a run does: relax the cell, then equilibrate and measure at the mean cell."""

from dataclasses import replace

import numpy as np

from mdflow.core.protocol import Barostat, Protocol, Stage, Thermostat
from mdflow.core.result import RunResult
from mdflow.core.system import System
from mdflow.crystals.lattice_source import load_lattice
from mdflow.methods.method import slow_coupling_fs
from mdflow.properties.protocols import MODULI_GPA
from mdflow.registry import method_named
from mdflow.store.points import THERMOSTAT_STEPS, Conditions
from mdflow.study import properties


def _cell_freedoms(conditions: Conditions, built: System) -> int:
    """A cubic lattice stays cubic, and a rectangular cell stays rectangular."""
    if (lattice := conditions.recipe.lattice) and load_lattice(lattice).is_cubic:
        return 1
    return 3 if np.allclose(built.cell, np.diag(np.diag(built.cell)), atol=1e-6) else 6


def relaxation(conditions: Conditions, built: System) -> Protocol:
    """NPT."""
    steps, time_step = conditions.relaxation_steps, conditions.time_step_fs
    freedoms = _cell_freedoms(conditions, built)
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


def experiment(conditions: Conditions, start: System | None = None) -> Protocol:
    """For a property. Its length does not depend on `start`."""
    return properties.protocol(
        conditions.method,
        conditions.options or {},
        conditions.temperature_K,
        conditions.pressure_GPa,
        conditions.time_step_fs,
        start,
        _cell_freedoms(conditions, start) if start else 1,
    )


def with_groups(conditions: Conditions, built: System) -> System:
    if not conditions.measures_kappa:
        return built
    return replace(built, groups=method_named(conditions.method).groups(conditions, built))
