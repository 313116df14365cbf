"""The end of a step, for each replica: its thermostat, its accumulators and a row of its log."""

from typing import Any

import numpy as np

from mdflow.core.system import VOIGT
from mdflow.engine.kernels import dynamics
from mdflow.engine.kernels.arrays import NO_ALARM, Array
from mdflow.engine.kernels.dynamics import LOG_ROWS, BathArrays, Dynamics
from mdflow.engine.kernels.geometry import invert
from mdflow.engine.kernels.thermostats import velocity_factor
from mdflow.engine.kernels.verlet import gather_measures
from mdflow.jit import device, traced


@traced
def _remove_drift(replica: Any, control: Any, totals: Any) -> Any:
    """Returns Σ m v ⊗ v about the drift, and the kinetic energy."""
    momentum = totals[replica, dynamics.MOMENTUM : dynamics.KINETIC]
    drift = momentum * control.drift_mobility[replica]
    control.drift[replica, :3] = drift
    flux = totals[replica, dynamics.KINETIC : dynamics.VIRIAL] - [
        momentum[a] * drift[b] for a, b in VOIGT
    ]
    return flux, 0.5 * sum(flux[:3])


@traced
def _record(
    replica: Any, row: Any, box: Any, control: Any, totals: Any, flux: Any, factor: Any
) -> None:
    control.rescale[replica, :3, :3] = factor * np.eye(3)
    flux = flux * (factor * factor)
    cell = box.cell[replica, :3, :3]
    determinant = invert(cell)[1]
    virial = totals[replica, dynamics.VIRIAL : dynamics.HEAT]
    pressure = (flux + virial) / np.maximum(determinant, -determinant)
    heat = control.heat[replica, :9] + factor * totals[replica, dynamics.HEAT : dynamics.TOTALS]
    control.pressure[replica, :6], control.heat[replica, :9] = pressure, heat
    energies = [0.5 * sum(flux[:3]), totals[replica, dynamics.POTENTIAL]]
    control.log[replica, row, : dynamics.LOG_COLUMNS] = [*energies, *pressure, *cell.flat, *heat]


@device
def is_due(step: int, every: int) -> bool:
    return every > 0 and step % every == 0


@device
def halts(replica: int, md: Dynamics) -> bool:
    is_halted: bool = md.box.alarm[0] != NO_ALARM
    md.control.is_halted[replica] = is_halted
    return is_halted


@device
def finish(replica: int, md: Dynamics, whole_virial: Array) -> float:
    """Once the totals are gathered. Returns the thermostat's factor."""
    box, control, settings, totals = md.box, md.control, md.settings, md.control.gathered
    flux, kinetic = _remove_drift(replica, control, totals)
    factor: float = velocity_factor(replica, kinetic, settings, control)
    step = control.step[replica] + 1
    _record(replica, step % LOG_ROWS, box, control, totals, flux, factor)
    if is_due(step, settings.heat_every):
        for component in range(9):
            control.heat[replica, component] = 0
    first, second = settings.whole_virial_every
    whole_virial[replica] = is_due(step + 1, first) or is_due(step + 1, second)
    control.step[replica] = step
    return factor


@device
def close_step(
    replica: int, item: int, worker: int, md: Dynamics, baths: BathArrays, whole_virial: Array
) -> None:
    if not halts(replica, md):
        gather_measures(md.control, replica)
        finish(replica, md, whole_virial)
