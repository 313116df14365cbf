"""Barostats, which strain the cell before a step by ε = c (P − P₀), with c = Δt/(3 τ C).

Stochastic cell rescaling (Bernetti and Bussi, J. Chem. Phys. 153, 114107 (2020)) adds noise of
variance 2 c k_BT/V, shared among the components that move as one, and strains velocities the
opposite way. It samples the NPT ensemble; Berendsen's gets only the mean right.
"""

from typing import Any

import numpy as np

from mdflow.engine.kernels.arrays import ALARM_KINDS, NO_ALARM, RUNAWAY_CELL, Anchors, Box
from mdflow.engine.kernels.dynamics import FROM_VOIGT, STOCHASTIC, Control, Settings
from mdflow.engine.kernels.geometry import follow_cell, invert
from mdflow.engine.kernels.random import normal
from mdflow.engine.kernels.thermostats import BAROSTAT_STREAM, stream_of, target_kT
from mdflow.jit import device, traced

MAX_STRAIN = 0.05
"""In one step of a sound run, noise aside."""


@traced
def _strain(replica: Any, box: Any, control: Any, settings: Any, kT: Any, noise: Any) -> Any:
    """In Voigt order; and the size of the part that the pressure drives."""
    compliance = settings.compliances
    excess = control.pressure[replica, :6] - control.targets.pressures[replica, :6]
    determinant = invert(box.cell[replica, :3, :3])[1]
    variance = 2 * kT * compliance / np.maximum(determinant, -determinant)
    moves = [np.where(c > 0, 1.0, 0.0) for c in compliance[:3]]
    axes = np.maximum(sum(moves), 1.0)
    strains = []
    for k in range(6):
        alone = compliance[k] * excess[k] + np.sqrt(variance[k] / (1 if k < 3 else 2)) * noise[k]
        as_one = (
            compliance[k] * (excess[:3] @ moves) / axes + np.sqrt(variance[k] / axes) * noise[0]
        )
        strains.append(np.where(settings.isotropic > 0, as_one, alone))
    driven = compliance * excess
    return strains, np.sqrt(driven @ driven)


@traced
def _deform(replica: Any, box: Any, control: Any, strains: Any, with_velocities: Any) -> None:
    strain = strains[np.array(FROM_VOIGT)]
    stretch = np.eye(3) + strain + 0.5 * (strain @ strain)
    control.earlier_cell[replica, :3, :3] = cell = box.cell[replica, :3, :3]
    box.cell[replica, :3, :3] = cell @ stretch
    rescale = control.rescale[replica, :3, :3]
    control.rescale[replica, :3, :3] = np.where(
        with_velocities, rescale @ invert(stretch)[0], rescale
    )


@device
def strain_cell(
    replica: int,
    item: int,
    worker: int,
    box: Box,
    anchors: Anchors,
    control: Control,
    settings: Settings,
) -> None:
    """A stage's first step has no pressure to go by yet."""
    if box.alarm[0] != NO_ALARM or control.step[replica] == 0:
        return
    is_stochastic = settings.barostat == STOCHASTIC
    kT = target_kT(replica, settings, control) if is_stochastic else 0.0
    stream = stream_of(control, replica, BAROSTAT_STREAM)
    stretches = (normal(stream, 0), normal(stream, 1), normal(stream, 2))
    shears = (normal(stream, 3), normal(stream, 4), normal(stream, 5))
    strains, size = _strain(replica, box, control, settings, kT, stretches + shears)
    if size < MAX_STRAIN:
        _deform(replica, box, control, strains, is_stochastic)
        follow_cell(replica, box, anchors)
    else:
        box.alarm[0] = RUNAWAY_CELL + ALARM_KINDS * replica


@traced
def _stretch(replica: Any, box: Any, strains: Any, lengthening: Any, step: Any) -> None:
    cell = box.cell[replica, :3, :3]
    growth = [np.where(d * d > 0, d / cell[a, a], 0.0) for a, d in enumerate(lengthening)]
    factors = (1 + strains * (step + 1)) / (1 + strains * step) + growth
    box.cell[replica, :3, :3] = cell * factors


@traced
def _remember_cell(replica: Any, box: Any, control: Any) -> None:
    control.earlier_cell[replica, :3, :3] = box.cell[replica, :3, :3]


@device
def stretch_cell(
    replica: int,
    item: int,
    worker: int,
    box: Box,
    anchors: Anchors,
    control: Control,
    settings: Settings,
    strains: tuple[float, float, float],
    lengthening: tuple[float, float, float],
) -> None:
    """After n steps, x, y and z are (1 + n·strains) times as long as at first, or else
    n·lengthening longer.
    """
    if box.alarm[0] != NO_ALARM:
        return
    if not settings.barostat:
        _remember_cell(replica, box, control)
    _stretch(replica, box, strains, lengthening, control.step[replica])
    follow_cell(replica, box, anchors)
