"""What a run does: relax the cell, then equilibrate and measure at the mean cell."""

from dataclasses import replace

import numpy as np

from mdflow.core.protocol import Barostat, Baths, Correlation, Profile, Protocol, Stage, Thermostat
from mdflow.core.result import RunResult
from mdflow.core.system import System
from mdflow.crystals.lattice_source import load_lattice
from mdflow.properties.protocols import MODULI_GPA, THERMOSTAT_STEPS
from mdflow.store.points import SAMPLE_STEPS, Conditions
from mdflow.study import layers, properties

# Samples this close see vibrations of up to 50 THz, and this many resolve them to about 1 THz.
_CORRELATION_FS, _LAGS = 10.0, 100
_PROFILE_STEPS = 10


def with_groups(conditions: Conditions, built: System) -> System:
    if not conditions.measures_kappa:
        return built
    axis = _axis(conditions)
    groups = layers.assign_groups(built, axis, conditions.recipe.repeats[axis], conditions.layers)
    return replace(built, groups=groups)


def _axis(conditions: Conditions) -> int:
    return "xyz".index(conditions.direction or "x")


def _cell_freedoms(conditions: Conditions, built: System) -> int:
    """A cubic lattice stays cubic, and a rectangular cell stays rectangular."""
    if (lattice := conditions.recipe.lattice) and load_lattice(lattice).is_cubic:
        return 1
    return 3 if np.allclose(built.cell, np.diag(np.diag(built.cell)), atol=1e-6) else 6


def _slow_coupling_fs(steps: int, time_step_fs: float) -> float:
    """Ten of these fit in the first half of a stage."""
    return float(np.clip(steps / 20, 50, 500)) * time_step_fs


def relaxation(conditions: Conditions, built: System) -> Protocol:
    """NPT."""
    steps, time_step = conditions.relaxation_steps, conditions.time_step_fs
    freedoms = _cell_freedoms(conditions, built)
    pressures = (conditions.pressure_GPa or 0.0,) * 3 + (0.0,) * 3
    coupling_fs = _slow_coupling_fs(steps, time_step)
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


def transport(conditions: Conditions, production_steps: int, has_groups: bool = True) -> Protocol:
    """Equilibration and production. A force or baths act in both, so production starts steady."""
    kelvin, time_step = conditions.temperature_K, conditions.time_step_fs
    coupling_fs = THERMOSTAT_STEPS * time_step
    every = max(n for n in (1, 2, 5, 10, 25, 50) if n == 1 or n * time_step <= _CORRELATION_FS)
    group = (layers.SPECTRA, layers.IN_SPECTRA)
    spectrum = Correlation(every, _LAGS, _axis(conditions), group) if has_groups else None
    steady = Stage(0, time_step, Thermostat("nose-hoover", kelvin, coupling_fs))
    if conditions.method == "green-kubo":
        # NVE keeps the energy that it is handed. A canonical thermostat would hand over a random
        # one, some percent off in a small cell. A slow Berendsen thermostat hands over the mean.
        slow_fs = _slow_coupling_fs(conditions.equilibration_steps, time_step)
        steady = replace(steady, thermostat=Thermostat("berendsen", kelvin, slow_fs))
        sampled = replace(steady, thermostat=None, heat_every=every, heat_is_instantaneous=True)
    elif conditions.method == "nemd":
        steady = _between_baths(conditions, coupling_fs)
        profile = Profile(layers.LAYOUT, _PROFILE_STEPS, SAMPLE_STEPS // _PROFILE_STEPS)
        sampled = replace(steady, profile=profile, spectrum=spectrum)
    else:
        steady = _driven(steady, conditions)
        sampled = replace(steady, heat_every=SAMPLE_STEPS, spectrum=spectrum)
    return Protocol(
        (
            replace(steady, steps=conditions.equilibration_steps, new_velocities_K=kelvin),
            replace(
                sampled, steps=production_steps, thermo_every=SAMPLE_STEPS, vibrations=spectrum
            ),
        )
    )


def _between_baths(conditions: Conditions, coupling_fs: float) -> Stage:
    assert conditions.layers and conditions.bath_offset_K
    baths = Baths(
        layers.LAYOUT,
        layers.SOURCE,
        layers.sink_label(conditions.layers),
        conditions.temperature_K,
        conditions.bath_offset_K,
        coupling_fs,
    )
    return Stage(0, conditions.time_step_fs, fixed_group=(layers.LAYOUT, layers.WALL), baths=baths)


def _driven(stage: Stage, conditions: Conditions) -> Stage:
    assert conditions.driving_force_per_A
    x, y, z = (conditions.driving_force_per_A * (axis == conditions.direction) for axis in "xyz")
    if coupling_fs := conditions.noise_coupling_fs:
        noise = Thermostat("langevin", conditions.temperature_K, coupling_fs)
        stage = replace(stage, thermostat=noise, adds_noise=True)
    return replace(stage, driving_force_per_A=(x, y, z))
