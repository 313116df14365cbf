"""Kernels that act on groups of atoms before a step: baths that rescale, and a group that is moved.

A bath scales its n atoms' velocities about their centre of mass, v → u + α (v − u). That keeps
their momentum, and leaves them 3n − 3 degrees of freedom.
"""

from typing import Any, NamedTuple

from mdflow.engine.kernels.arrays import NO_ALARM, Array, Box
from mdflow.engine.kernels.dynamics import NOSE_HOOVER, POTENTIAL, Control, Dynamics, Motion
from mdflow.engine.kernels.random import substream
from mdflow.engine.kernels.thermostats import THERMOSTAT_STREAM, bussi, nose_hoover, stream_of
from mdflow.engine.kernels.totals import totalling
from mdflow.jit import device, traced

_SUMS = 4
"""Of each bath: Σ m v, and Σ m v². They borrow places among the totals, which are clear by now."""


class RescalingBaths(NamedTuple):
    """The source and the sink are the axis of length 2."""

    members: Array
    """(R, N, 2): 1 for an atom of the bath, else 0."""
    masses: Array
    """(R, 2): of all its atoms."""
    freedom: Array
    kT: Array
    chain: Array
    """(R, 2, CHAIN_LENGTH)."""
    centres: Array
    """(R, 2, 3): u in this step."""
    factors: Array
    """(R, 2): α in this step."""
    given: Array
    """That of `BathArrays`."""
    method: int
    coupling: float


class Bathing(NamedTuple):
    """What the baths' kernels are given."""

    box: Box
    motion: Motion
    control: Control
    baths: RescalingBaths


def _bath_sums(replica: Any, atom: Any, md: Any) -> Any:
    velocity = md.motion.velocities[replica, atom, :3]
    momentum = md.motion.masses[replica, atom] * velocity
    sums = [*momentum, momentum @ velocity]
    return [member * each for member in md.baths.members[replica, atom, :2] for each in sums]


_add_sums, _gather_sums = totalling(POTENTIAL, POTENTIAL + 2 * _SUMS, _bath_sums)


@device
def sum_baths(replica: int, atom: int, worker: int, md: Bathing) -> None:
    has_share = atom < md.motion.masses.shape[1] and md.box.alarm[0] == NO_ALARM
    _add_sums(replica, atom, worker, md, has_share)


@device
def choose_factors(replica: int, item: int, worker: int, md: Bathing) -> None:
    if md.box.alarm[0] != NO_ALARM:
        return
    control, baths = md.control, md.baths
    _gather_sums(control, replica)
    for bath in range(2):
        first = POTENTIAL + _SUMS * bath
        twice_kinetic = control.gathered[replica, first + 3]
        for axis in range(3):
            momentum = control.gathered[replica, first + axis]
            baths.centres[replica, bath, axis] = centre = momentum / baths.masses[replica, bath]
            twice_kinetic -= momentum * centre
        freedom = baths.freedom[replica, bath]
        excess = twice_kinetic / (freedom * baths.kT[replica, bath])
        if excess <= 0:
            factor = 1.0
        elif baths.method == NOSE_HOOVER:
            factor = nose_hoover(baths.chain[replica, bath], excess, freedom, baths.coupling)
        else:
            stream = substream(stream_of(control, replica, THERMOSTAT_STREAM), bath)
            factor = bussi(stream, excess, freedom, baths.coupling)
        baths.factors[replica, bath] = factor


@traced
def _rescale(replica: Any, atom: Any, bath: Any, motion: Any, baths: Any) -> None:
    old, centre = motion.velocities[replica, atom, :3], baths.centres[replica, bath, :3]
    new = centre + (old - centre) * baths.factors[replica, bath]
    motion.velocities[replica, atom, :3] = new
    gain = 0.5 * motion.masses[replica, atom] * (new @ new - old @ old)
    baths.given[replica, atom] = baths.given[replica, atom] + gain


@device
def rescale_baths(replica: int, atom: int, worker: int, md: Bathing) -> None:
    for bath in range(2):
        if md.box.alarm[0] == NO_ALARM and md.baths.members[replica, atom, bath] > 0:
            _rescale(replica, atom, bath, md.motion, md.baths)


@traced
def _carry(replica: Any, atom: Any, md: Any, steps_A: Any) -> None:
    moved = steps_A[replica, atom, :3] @ md.box.inverse[replica, :3, :3]
    md.atoms.fractional[replica, atom, :3] = md.atoms.fractional[replica, atom, :3] + moved


@device
def carry(replica: int, atom: int, worker: int, md: Dynamics, steps_A: Array) -> None:
    """`steps_A` is (R, N, 3), and zero for an atom that is not moved."""
    if md.box.alarm[0] == NO_ALARM:
        _carry(replica, atom, md, steps_A)
