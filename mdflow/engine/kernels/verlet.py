"""The two halves of a velocity Verlet step, with HNEMD's driving force, and the step's totals.

HNEMD adds F_i,b = Σ_a Fe_a W_i,ab to each atom, less its mean over the atoms that move.
"""

from typing import Any

import numpy as np

from mdflow.core.system import VOIGT
from mdflow.engine.kernels import dynamics
from mdflow.engine.kernels.arrays import (
    ALARM_KINDS,
    NO_ALARM,
    RUNAWAY_ATOM,
    STALE_LIST,
    Anchors,
    Array,
    Rows,
    Sums,
)
from mdflow.engine.kernels.dynamics import LANGEVIN, BathArrays, Dynamics
from mdflow.engine.kernels.geometry import collect_atom, place_atom
from mdflow.engine.kernels.thermostats import apply_langevin, target_kT
from mdflow.engine.kernels.totals import totalling
from mdflow.jit import device, traced

MAX_STEP_A = 0.5
"""No atom of a sound run moves this far in one step."""


def _drive_on(replica: Any, atom: Any, md: Any) -> Any:
    return md.control.targets.drive[replica, :3] @ md.atoms.virials[replica, atom, :3, :3]


def _half_kick(replica: Any, atom: Any, md: Any) -> Any:
    drive = _drive_on(replica, atom, md) - md.control.mean_drive[replica, :3]
    force = md.atoms.forces[replica, atom, :3] + drive
    return force * (0.5 * md.settings.time_step * md.motion.mobilities[replica, atom])


@traced
def _kick_and_drift(replica: Any, atom: Any, md: Any) -> None:
    motion, control = md.motion, md.control
    velocity = motion.velocities[replica, atom, :3] - control.drift[replica, :3]
    velocity = velocity @ control.rescale[replica, :3, :3]
    fractional = md.atoms.fractional[replica, atom, :3]
    motion.earlier_velocities[replica, atom, :3] = velocity
    motion.earlier_fractional[replica, atom, :3] = fractional
    velocity = velocity + _half_kick(replica, atom, md)
    motion.velocities[replica, atom, :3] = velocity
    moved = (velocity * md.settings.time_step) @ md.box.inverse[replica, :3, :3]
    md.atoms.fractional[replica, atom, :3] = fractional + moved


@device
def first_half(
    replica: int, atom: int, worker: int, md: Dynamics, anchors: Anchors, rows: Rows
) -> None:
    """`place` shares its launch, so another atom may already have found the list stale.

    Every atom must move all the same. Only `is_halted` tells of a list that went stale earlier.
    """
    if md.box.alarm[0] in (NO_ALARM, STALE_LIST) and not md.control.is_halted[replica]:
        _kick_and_drift(replica, atom, md)


@device
def place(replica: int, atom: int, worker: int, md: Dynamics, anchors: Anchors, rows: Rows) -> None:
    place_atom(replica, atom, worker, md.atoms, md.box, anchors, rows)


@device
def _goes_on(atom: int, md: Dynamics) -> bool:
    """A kernel that adds to totals is also run by the lanes beyond the last atom."""
    return atom < md.motion.masses.shape[1] and md.box.alarm[0] == NO_ALARM


@device
def collect(replica: int, atom: int, worker: int, md: Dynamics, rows: Rows, sums: Sums) -> None:
    if _goes_on(atom, md):
        collect_atom(replica, atom, worker, md.atoms, md.box, rows, sums)


_add_drive, _gather_drive = totalling(dynamics.DRIVE, dynamics.POTENTIAL, _drive_on)


@device
def sum_drive(replica: int, atom: int, worker: int, md: Dynamics, rows: Rows, sums: Sums) -> None:
    moves = _goes_on(atom, md) and md.motion.mobilities[replica, atom] > 0
    _add_drive(replica, atom, worker, md, moves)


@traced
def _keep_mean_drive(replica: Any, control: Any) -> None:
    total = control.gathered[replica, dynamics.DRIVE : dynamics.POTENTIAL]
    control.mean_drive[replica, :3] = total * control.mobile_share[replica]


@device
def average_drive(
    replica: int, item: int, worker: int, md: Dynamics, rows: Rows, sums: Sums
) -> None:
    if md.box.alarm[0] == NO_ALARM:
        _gather_drive(md.control, replica)
        _keep_mean_drive(replica, md.control)


@traced
def _kick(replica: Any, atom: Any, md: Any) -> Any:
    """Returns whether the atom's speed is sound; a NaN is not."""
    motion, time_step = md.motion, md.settings.time_step
    velocity = motion.velocities[replica, atom, :3] + _half_kick(replica, atom, md)
    motion.velocities[replica, atom, :3] = velocity
    squared = velocity @ velocity
    is_slow = squared * time_step * time_step < MAX_STEP_A**2
    energy = 0.5 * motion.masses[replica, atom] * squared
    return is_slow & (energy < md.control.energy_limit[replica])


@traced
def _kinetic(replica: Any, atom: Any, motion: Any) -> Any:
    velocity = motion.velocities[replica, atom, :3]
    return 0.5 * motion.masses[replica, atom] * (velocity @ velocity)


@device
def _add_noise(replica: int, atom: int, md: Dynamics, baths: BathArrays) -> None:
    motion, control, settings = md.motion, md.control, md.settings
    if settings.thermostat == LANGEVIN:
        kT = target_kT(replica, settings, control)
        apply_langevin(replica, atom, kT, settings.coupling, motion, control)
    elif baths.coupling > 0 and baths.kT[replica, atom] > 0:
        before = _kinetic(replica, atom, motion)
        apply_langevin(replica, atom, baths.kT[replica, atom], baths.coupling, motion, control)
        baths.given[replica, atom] += _kinetic(replica, atom, motion) - before


def _measure(replica: Any, atom: Any, md: Any) -> Any:
    """In the order of the totals, from POTENTIAL on."""
    atoms, motion = md.atoms, md.motion
    velocity, virial = motion.velocities[replica, atom, :3], atoms.virials[replica, atom, :3, :3]
    momentum = motion.masses[replica, atom] * velocity
    kinetic = [momentum[a] * velocity[b] for a, b in VOIGT]
    stress, heat = [virial[a, b] for a, b in VOIGT], np.ravel(virial * velocity)
    return [atoms.energies[replica, atom], *momentum, *kinetic, *stress, *heat]


_add_measures, gather_measures = totalling(dynamics.POTENTIAL, dynamics.TOTALS, _measure)


@device
def second_half(
    replica: int, atom: int, worker: int, md: Dynamics, baths: BathArrays, whole_virial: Array
) -> None:
    is_sound = False
    if _goes_on(atom, md):
        is_sound = _kick(replica, atom, md)
        if is_sound:
            _add_noise(replica, atom, md, baths)
        else:
            culprit = replica * md.motion.masses.shape[1] + atom
            md.box.alarm[0] = RUNAWAY_ATOM + ALARM_KINDS * culprit
    _add_measures(replica, atom, worker, md, is_sound)
