"""Kernels that look at the atoms once a step is closed. Each atom has its own sums."""

from typing import Any, NamedTuple

import numpy as np

from mdflow.engine.kernels.arrays import NO_ALARM, Array
from mdflow.engine.kernels.correlation import History, slot_at
from mdflow.jit import device, traced

KINETIC, HEAT, SPECTRUM, VIBRATIONS = 1, 2, 4, 8
"""Bits that say which probes are due."""


class View(NamedTuple):
    """The arrays of the force field and the dynamics that measurements read."""

    alarm: Array
    step: Array
    velocities: Array
    drift: Array
    rescale: Array
    masses: Array
    virials: Array


class Probes(NamedTuple):
    """Where the samples go. The arrays of a meter that the stage lacks are empty."""

    kinetic: Array
    """(R, N): sums of m v²."""
    heat: Array
    """(R, places): sums of Σ_b W_ab v_b, for the spectrum's members."""
    axis: int
    """That is a."""
    spectrum: History
    """The channels are W_ax, W_ay, W_az, v_x, v_y and v_z."""
    vibrations: History
    """The channels are the components of √m v."""


class Travel(NamedTuple):
    """What tells how far each atom has gone."""

    fractional: Array
    starts: Array
    """(R, N, 3): where it began, in the same fractions of the cell. Empty, to sample velocities."""
    cell: Array


def _velocity(replica: Any, atom: Any, view: Any) -> Any:
    """With the thermostat's pending changes."""
    velocity = view.velocities[replica, atom, :3] - view.drift[replica, :3]
    return velocity @ view.rescale[replica, :3, :3]


@traced
def _twice_kinetic(replica: Any, atom: Any, view: Any) -> Any:
    velocity = _velocity(replica, atom, view)
    return view.masses[replica, atom] * (velocity @ velocity)


@traced
def _heat(replica: Any, atom: Any, view: Any, axis: Any) -> Any:
    return view.virials[replica, atom, axis, :3] @ _velocity(replica, atom, view)


@traced
def _virial_and_velocity(replica: Any, atom: Any, view: Any, axis: Any) -> Any:
    return [*view.virials[replica, atom, axis, :3], *_velocity(replica, atom, view)]


@traced
def _weighted_velocity(replica: Any, atom: Any, view: Any) -> Any:
    return _velocity(replica, atom, view) * np.sqrt(view.masses[replica, atom])


@traced
def _plain_velocity(replica: Any, atom: Any, view: Any) -> Any:
    return _velocity(replica, atom, view)


@traced
def _displacement(replica: Any, atom: Any, travel: Any) -> Any:
    moved = travel.fractional[replica, atom, :3] - travel.starts[replica, atom, :3]
    return moved @ travel.cell[replica, :3, :3]


@traced
def _store(ring: Any, replica: Any, tile: Any, slot: Any, lane: Any, values: Any) -> None:
    for channel, value in enumerate(values):
        ring[replica, tile, channel, slot, lane] = value


@device
def _remember(replica: int, place: int, view: View, history: History, values: Any) -> None:
    index, width = np.uint32(place), np.uint32(history.ring.shape[4])
    tile, lane = np.int64(index // width), np.int64(index % width)
    _store(history.ring, replica, tile, slot_at(history, view.step[replica]), lane, values)


@device
def _member(history: History, replica: int, place: int) -> int:
    return history.members[replica, place] if place < history.members.shape[1] else -1


@device
def sample(replica: int, place: int, worker: int, view: View, probes: Probes, due: int) -> None:
    """Each probe has its own atom in this place, or none."""
    if view.alarm[0] != NO_ALARM:
        return
    if due & KINETIC and place < probes.kinetic.shape[1]:
        probes.kinetic[replica, place] += _twice_kinetic(replica, place, view)
    atom = _member(probes.spectrum, replica, place)
    if due & HEAT and atom >= 0:
        probes.heat[replica, place] += _heat(replica, atom, view, probes.axis)
    if due & SPECTRUM and atom >= 0:
        channels = _virial_and_velocity(replica, atom, view, probes.axis)
        _remember(replica, place, view, probes.spectrum, channels)
    atom = _member(probes.vibrations, replica, place)
    if due & VIBRATIONS and atom >= 0:
        _remember(replica, place, view, probes.vibrations, _weighted_velocity(replica, atom, view))


@device
def sample_motion(
    replica: int, place: int, worker: int, view: View, history: History, travel: Travel
) -> None:
    """Displacements or velocities. It stands apart, so that `sample` stays small for HNEMD."""
    atom = _member(history, replica, place)
    if view.alarm[0] != NO_ALARM or atom < 0:
        return
    if travel.starts.shape[1]:
        _remember(replica, place, view, history, _displacement(replica, atom, travel))
    else:
        _remember(replica, place, view, history, _plain_velocity(replica, atom, view))
