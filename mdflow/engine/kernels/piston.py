"""The barostat of Martyna, Tobias and Klein, J. Chem. Phys. 101, 4177 (1994), or MTTK.

The cell h has a symmetric strain rate ω, with the mass W:

    dh/dt = h ω,    dv/dt = F/m − v (ω + tr ω/N_f),    W dω/dt = V (P − P₀) + 2K/N_f.

With no thermostat, K + U + P₀V + W tr(ω²)/2 is conserved. With one, ω has a Nosé–Hoover chain of
its own, and the NPT ensemble is sampled. The split is symmetric: ω, and then v, take half a step on
each side of velocity Verlet, whose drift is made in the cell of the step's middle.
"""

from typing import Any, NamedTuple

import numpy as np

from mdflow.core.system import VOIGT
from mdflow.engine.kernels import closing, dynamics
from mdflow.engine.kernels.arrays import ALARM_KINDS, NO_ALARM, RUNAWAY_CELL, Anchors, Array
from mdflow.engine.kernels.barostats import MAX_STRAIN
from mdflow.engine.kernels.dynamics import FROM_VOIGT, NOSE_HOOVER, BathArrays, Dynamics
from mdflow.engine.kernels.geometry import follow_cell, invert
from mdflow.engine.kernels.thermostats import nose_hoover, target_kT
from mdflow.engine.kernels.verlet import gather_measures
from mdflow.jit import device, traced


class Piston(NamedTuple):
    """Time is counted in steps, and tensors are (R, 6), in Voigt order."""

    rates: Array
    """ω."""
    forces: Array
    """W dω/dt in eV, at the end of the latest step."""
    mass: Array
    """(R,): W in eV."""
    chain: Array
    """(R, CHAIN_LENGTH), as `Control.chain`."""
    final_pressures: Array
    whole_virial: Array
    freedom: float
    """The number of components of ω that move independently."""
    coupling: float
    """The time step over the barostat's time constant."""


def _exponential(small: Any) -> Any:
    square = small @ small
    return np.eye(3) + small + 0.5 * square + (square @ small) * (1 / 6)


def _rate_tensor(replica: Any, piston: Any) -> Any:
    return piston.rates[replica, :6][np.array(FROM_VOIGT)]


@traced
def _slowing(replica: Any, md: Any, piston: Any) -> Any:
    """What multiplies the velocities in half a step, flattened."""
    rates = _rate_tensor(replica, piston)
    friction = rates + sum(rates.diagonal()) / md.control.freedom[replica] * np.eye(3)
    return list(_exponential(-0.5 * friction).flat)


@traced
def _rescale(replica: Any, control: Any, slowing: Any) -> None:
    control.rescale[replica, :3, :3] = control.rescale[replica, :3, :3] @ slowing.reshape(3, 3)


@traced
def _push(replica: Any, piston: Any) -> Any:
    """Half a step of ω. Returns tr(ω²)."""
    change = piston.forces[replica, :6] * (0.5 / piston.mass[replica])
    piston.rates[replica, :6] = rates = piston.rates[replica, :6] + change
    return rates[:3] @ rates[:3] + 2 * (rates[3:] @ rates[3:])


@traced
def _move_cell(replica: Any, md: Any, piston: Any) -> Any:
    """Returns the inverse of the cell at half the step, flattened."""
    half = _exponential(0.5 * _rate_tensor(replica, piston))
    md.control.earlier_cell[replica, :3, :3] = cell = md.box.cell[replica, :3, :3]
    middle = cell @ half
    md.box.cell[replica, :3, :3] = middle @ half
    return list(invert(middle)[0].flat)


@traced
def _drift_through(replica: Any, box: Any, inverse: Any) -> None:
    box.inverse[replica, :3, :3] = inverse.reshape(3, 3)


@device
def move_piston(
    replica: int, item: int, worker: int, md: Dynamics, anchors: Anchors, piston: Piston
) -> None:
    if md.box.alarm[0] != NO_ALARM:
        return
    if _push(replica, piston) < MAX_STRAIN**2:
        _rescale(replica, md.control, _slowing(replica, md, piston))
        inverse = _move_cell(replica, md, piston)
        follow_cell(replica, md.box, anchors)
        _drift_through(replica, md.box, inverse)
    else:
        md.box.alarm[0] = RUNAWAY_CELL + ALARM_KINDS * replica


@traced
def _slow_totals(replica: Any, totals: Any, slowing: Any) -> None:
    slowing = slowing.reshape(3, 3)
    flux = totals[replica, dynamics.KINETIC : dynamics.VIRIAL][np.array(FROM_VOIGT)]
    flux = slowing @ flux @ slowing
    totals[replica, dynamics.KINETIC : dynamics.VIRIAL] = [flux[pair] for pair in VOIGT]


@traced
def _find_forces(replica: Any, md: Any, piston: Any, progress: Any, factor: Any) -> None:
    """With the velocities of the totals, times a thermostat's factor."""
    control, settings, totals = md.control, md.settings, md.control.gathered
    first = control.targets.pressures[replica, :6]
    target = first + (piston.final_pressures[replica, :6] - first) * progress
    determinant = invert(md.box.cell[replica, :3, :3])[1]
    flux = totals[replica, dynamics.KINETIC : dynamics.VIRIAL] * (factor * factor)
    forces = flux + totals[replica, dynamics.VIRIAL : dynamics.HEAT]
    forces = forces - target * np.maximum(determinant, -determinant)
    forces[:3] = forces[:3] + sum(flux[:3]) / control.freedom[replica]
    moves = [np.where(compliance > 0, 1.0, 0.0) for compliance in settings.compliances]
    mean = (forces[:3] @ moves[:3]) / np.maximum(sum(moves[:3]), 1.0)
    piston.forces[replica, :6] = [
        move * np.where(settings.isotropic > 0, mean, force)
        for move, force in zip(moves, forces, strict=True)
    ]


@device
def close_piston_step(
    replica: int, item: int, worker: int, md: Dynamics, baths: BathArrays, piston: Piston
) -> None:
    """In the place of `closing.close_step`."""
    control, settings = md.control, md.settings
    if closing.halts(replica, md):
        return
    gather_measures(control, replica)
    slowing, progress = _slowing(replica, md, piston), (control.step[replica] + 1) / settings.steps
    _slow_totals(replica, control.gathered, slowing)
    _find_forces(replica, md, piston, progress, 1.0)
    twice_kinetic = _push(replica, piston) * piston.mass[replica]
    if settings.thermostat == NOSE_HOOVER:
        excess = twice_kinetic / (piston.freedom * target_kT(replica, settings, control))
        damping = nose_hoover(piston.chain[replica], excess, piston.freedom, piston.coupling)
        for component in range(6):
            piston.rates[replica, component] *= damping
    factor = closing.finish(replica, md, piston.whole_virial)
    _rescale(replica, control, slowing)
    _find_forces(replica, md, piston, progress, factor)
