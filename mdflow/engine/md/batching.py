"""Which replicas can share a batch, and still give the numbers that each gives alone."""

from collections.abc import Hashable, Sequence
from dataclasses import replace

import numpy as np

from mdflow.core.protocol import Protocol, Stage
from mdflow.core.system import System
from mdflow.engine import layout
from mdflow.engine.backend import Backend
from mdflow.engine.md import stages
from mdflow.engine.neighbour_list import MAX_SKIN_A
from mdflow.engine.potential import Model
from mdflow.engine.potentials import potential_for


def shared_part(protocol: Protocol) -> Hashable:
    """Equal for protocols that can share a batch. Those differ at most in their temperatures,
    their pressures and the size of their driving force.
    """
    return replace(protocol, stages=tuple(map(_shared_part, protocol.stages)))


def _shared_part(stage: Stage) -> Stage:
    thermostat, barostat, baths = stage.thermostat, stage.barostat, stage.baths
    if barostat:
        zeros = (0,) * len(barostat.pressures_GPa)
        barostat = replace(barostat, pressures_GPa=zeros, final_pressures_GPa=None)
    # All replicas' forces are found in one frame, which a driving force turns its own way.
    x, y, z = stages.force_axes(stage)[0].tolist()
    return replace(
        stage,
        thermostat=thermostat and replace(thermostat, temperature_K=0, final_temperature_K=None),
        barostat=barostat,
        baths=baths and replace(baths, temperature_K=0, offset_K=0),
        new_velocities_K=None,
        driving_force_per_A=(x, y, z) if stages.is_driven(stage) else None,
    )


def box_alone(system: System, model: Model, backend: Backend) -> tuple[float, ...]:
    """The length in cells of the box that this system starts in. A batch takes its members'
    largest, and positions round differently in another box.
    """
    reach = potential_for(model, system.numbers[None], backend).longest_cutoff + MAX_SKIN_A
    cell, periodic = layout.working_cell(system), np.array(system.periodic)
    extent = np.ptp(system.positions @ np.linalg.inv(cell), axis=0)
    return tuple(layout.box_span(cell[None], extent, periodic, reach, np.zeros(3)).tolist())


def families_for(systems: Sequence[System], model: Model, backend: Backend) -> frozenset[str]:
    """The families of kernels that can run these systems as one batch."""
    numbers = np.array([system.numbers for system in systems])
    return frozenset(potential_for(model, numbers, backend).families)
