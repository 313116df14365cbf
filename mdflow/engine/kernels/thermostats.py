"""Thermostats. Each acts once, after a velocity Verlet step."""

import math
from typing import Any

from mdflow.engine.kernels.dynamics import (
    BERENDSEN,
    BUSSI,
    CHAIN_LENGTH,
    NOSE_HOOVER,
    Control,
    Motion,
    Settings,
)
from mdflow.engine.kernels.random import chi_squared, normal, substream
from mdflow.jit import device

THERMOSTAT_STREAM, BAROSTAT_STREAM, LANGEVIN_STREAM = range(3)
_CHAIN_SUBSTEPS_PER_PERIOD = 400
"""With fewer, a start far from the target can throw the chain into a state that it never leaves."""


@device
def target_kT(replica: int, settings: Settings, control: Control) -> float:
    first, last = control.targets.kT[replica, 0], control.targets.kT[replica, 1]
    return first + (last - first) * (control.step[replica] / settings.steps)


@device
def stream_of(control: Control, replica: int, purpose: int) -> Any:
    return substream(substream(control.key[replica], purpose), control.step[replica])


@device
def _push_link(chain: Any, link: int, excess: float, freedom: float, time: float) -> None:
    """The first thermostat has the mass N_f k_BT τ², and the others k_BT τ²."""
    if link == 0:
        force = excess - 1
    else:
        force = (freedom if link == 1 else 1.0) * chain[link - 1] * chain[link - 1] - 1
    drag = math.exp(-0.5 * time * chain[link + 1]) if link + 1 < CHAIN_LENGTH else 1.0
    chain[link] = (chain[link] * drag + force * time) * drag


@device
def nose_hoover(chain: Any, excess: float, freedom: float, coupling: float) -> float:
    """Martyna, Tuckerman, Tobias and Klein, Mol. Phys. 87, 1117 (1996)."""
    substeps = max(4, int(_CHAIN_SUBSTEPS_PER_PERIOD * coupling + 0.5))
    time, factor = coupling / substeps, 1.0
    for _ in range(substeps):
        for link in range(CHAIN_LENGTH - 1, -1, -1):
            _push_link(chain, link, excess * factor * factor, freedom, time / 2)
        factor *= math.exp(-time * chain[0])
        for link in range(CHAIN_LENGTH):
            _push_link(chain, link, excess * factor * factor, freedom, time / 2)
    return factor


@device
def bussi(stream: Any, excess: float, freedom: float, coupling: float) -> float:
    """Bussi, Donadio and Parrinello, J. Chem. Phys. 126, 014101 (2007), equation A7."""
    kept = math.exp(-coupling)
    share = (1 - kept) / (freedom * excess)
    along = math.sqrt(kept) + math.sqrt(share) * normal(stream, 0)
    return math.sqrt(along * along + share * chi_squared(substream(stream, 1), freedom - 1))


@device
def velocity_factor(replica: int, kinetic: float, settings: Settings, control: Control) -> float:
    """What a global thermostat multiplies every velocity by."""
    freedom, kT = control.freedom[replica], target_kT(replica, settings, control)
    if kinetic <= 0:
        return 1.0
    excess = 2 * kinetic / (freedom * kT)
    if settings.thermostat == NOSE_HOOVER:
        return nose_hoover(control.chain[replica], excess, freedom, settings.coupling)
    if settings.thermostat == BUSSI:
        stream = stream_of(control, replica, THERMOSTAT_STREAM)
        return bussi(stream, excess, freedom, settings.coupling)
    if settings.thermostat == BERENDSEN:
        return math.sqrt(1 + settings.coupling * (1 / excess - 1))
    return 1.0


@device
def apply_langevin(
    replica: int, atom: int, kT: float, coupling: float, motion: Motion, control: Control
) -> None:
    """v → c v + √((1 − c²) k_BT/m) ξ, with c = exp(−Δt/τ)."""
    velocity, kept = motion.velocities[replica, atom], math.exp(-coupling)
    spread = math.sqrt((1 - kept * kept) * kT * motion.mobilities[replica, atom])
    stream = stream_of(control, replica, LANGEVIN_STREAM)
    for axis in range(3):
        velocity[axis] = kept * velocity[axis] + spread * normal(stream, 3 * atom + axis)
