"""MD on a potential that is not yet trusted: to find frames worth labelling, or to test it.

A crystal that melts takes a potential far from its data, where it may find a hole in the energy.
Labels from the way there, and from the hole, either confirm that state or close the way.
"""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from mdflow.core.errors import InputError
from mdflow.core.nep import NepModel
from mdflow.core.protocol import Barostat, Protocol, Stage, Thermostat
from mdflow.core.result import BlowUp
from mdflow.core.structure_checks import check_system
from mdflow.core.system import System
from mdflow.engine import Backend, Simulation
from mdflow.training.data.starting_frames import rounded

VOLUME_RANGE = (0.7, 1.4)
"""In starting volumes. Outside this range the crystal has collapsed or flown apart."""
OFF_SITE_A = 1.5
MELTED_SHARE = 0.25
"""A melt has over this share of atoms off their sites. One molten sublattice of two is half."""


@dataclass(frozen=True)
class MdConditions:
    temperature_K: float
    pressure_GPa: float | None
    """None keeps the cell."""
    time_step_fs: float
    duration_ps: float


@dataclass(frozen=True, eq=False)
class Trajectory:
    snapshots: list[System]
    """Evenly spaced in time, up to any failure."""
    survived_ps: float
    failure: str | None


def run_md(
    system: System,
    model: NepModel,
    conditions: MdConditions,
    snapshots: int,
    rng: np.random.Generator,
    backend: Backend,
    is_lost: Callable[[System], bool] = lambda snapshot: False,
    most_growth: float = VOLUME_RANGE[1],
) -> Trajectory:
    """Thermostatted MD that ends early, without raising, once the dynamics are unphysical."""
    temperature, pressure = conditions.temperature_K, conditions.pressure_GPa
    every = max(1, round(1000 * conditions.duration_ps / conditions.time_step_fs / snapshots))
    stage = Stage(
        steps=every * snapshots,
        time_step_fs=conditions.time_step_fs,
        thermostat=Thermostat("bussi", temperature, 100.0),
        barostat=None if pressure is None else Barostat("stochastic", (pressure,), (150.0,), 500.0),
        new_velocities_K=temperature,
    )
    number = int(rng.integers(2**31))
    simulation = Simulation([system], model, Protocol((stage,)), [number], backend)
    taken: list[System] = []
    failure = None
    while not simulation.finished and not failure:
        try:
            simulation.advance(every)
            snapshot = rounded(simulation.systems()[0])
            check_system(snapshot)
        except (BlowUp, InputError) as error:
            failure = getattr(error, "problem", str(error))
            continue
        growth = snapshot.volume / system.volume
        if VOLUME_RANGE[0] < growth < most_growth:
            taken.append(snapshot)
            failure = "it went far beyond the data" if is_lost(snapshot) else None
        else:
            failure = f"the volume changed by {growth - 1:+.0%}"
    return Trajectory(taken, len(taken) * every * conditions.time_step_fs / 1000, failure)


def off_site_share(start: System, end: System, mobile: Any = ()) -> float:
    """The share of atoms that have left their lattice sites: near 1 after melting.

    Atoms of the `mobile` atomic numbers hop into vacancies in a sound crystal, and do not count.
    """
    moves = end.positions @ np.linalg.inv(end.cell) - start.positions @ np.linalg.inv(start.cell)
    if not (hops := np.isin(start.numbers, mobile)).all():
        moves = moves[~hops]
    # The whole crystal may drift: a circular mean unwraps the moves, and their median is the drift.
    moves -= np.angle(np.exp(2j * np.pi * moves).mean(axis=0)) / (2 * np.pi)
    moves -= moves.round()
    lengths = np.linalg.norm((moves - np.median(moves, axis=0)) @ end.cell, axis=1)
    return float((lengths > OFF_SITE_A).mean())


def departure(start: System, run: Trajectory, share: float = 0.0, mobile: Any = ()) -> int | None:
    """The last snapshot before over `share` of the atoms are off their sites, or before a failure.

    None if the run ends well, with the crystal whole.
    """
    is_off = [off_site_share(start, snapshot, mobile) > share for snapshot in run.snapshots]
    if not run.failure and not is_off[-1]:
        return None
    return max(0, [*is_off, True].index(True) - 1)


def to_confirm(start: System, run: Trajectory, count: int, mobile: Any = ()) -> list[System]:
    """Frames of a run that melted or swelled: along its way, and at its largest volume.

    There are none if it stayed a crystal, or if it failed.
    """
    if run.failure:
        return []
    volumes = np.array([snapshot.volume for snapshot in run.snapshots])
    first = departure(start, run, MELTED_SHARE, mobile)
    if first is None and volumes.max() < VOLUME_RANGE[1] * start.volume:
        return []
    largest = run.snapshots[volumes.argmax()]
    way = evenly(run.snapshots[first:], count - 1)
    return [*(snapshot for snapshot in way if snapshot is not largest), largest]


def evenly(frames: Sequence[System], count: int) -> list[System]:
    """At most `count` evenly spaced frames, always with the last."""
    places = np.linspace(len(frames) - 1, 0, min(count, len(frames)))
    return [frames[index] for index in places[::-1].round().astype(int)]
