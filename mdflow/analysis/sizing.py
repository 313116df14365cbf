"""How hard to drive and how long to run. Each decision follows from the samples so far alone."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Literal

from mdflow.analysis import green_kubo, hnemd, linearity, methods
from mdflow.analysis.runs import length_ps
from mdflow.core.evidence import Evidence, Measurement
from mdflow.stats.estimate import Estimate

FORCES_PER_A = tuple(1.6e-3 / 2**rung for rung in range(11))
SHORTEST_PILOT_PS = 100.0
BLOCKS_TO_STOP = 15
GROWTH = (1.25, 6.0)
"""The least and the most by which one extension multiplies the runs' length."""
MARGIN = 1.2
"""On the time that should just do. Creeping up on the target would stop at a lucky low error."""


@dataclass(frozen=True)
class ForceStep:
    force_per_A: float
    sampled_ps: float
    """How long to sample at this force, over all its runs; 0 once settled."""
    settled: bool


@dataclass(frozen=True)
class ProductionStep:
    status: Literal["extend", "done", "unreachable", "exhausted"]
    production_ps: float
    """How long each run should be."""


def _strongest_force(kappa_W_mK: float, response: float) -> float:
    return next((f for f in FORCES_PER_A if f * kappa_W_mK <= response), FORCES_PER_A[-1])


def choose_force(
    tried: Sequence[Sequence[Measurement]],
    volume_A3: float,
    precision: float = 0.05,
    assumed_kappa: float = 2.5,
    longest_ps: float = math.inf,
) -> ForceStep:
    """Halve the force until κ agrees, at the 5% level, with that at twice the force.

    Each pilot aims at the relative error `precision`, so the test finds a bias of 1.3 times that in
    four cases of five. Agreement counts only below `MAX_RESPONSE`, since two forces that both
    saturate the response can agree too.
    """

    def pilot(force: float, kappa: float) -> ForceStep:
        ps = predicted_ps("hnemd", kappa, volume_A3, precision, force)
        return ForceStep(force, min(max(ps, SHORTEST_PILOT_PS), longest_ps), False)

    forces = [hnemd.force_of(runs[0]) for runs in tried if runs]
    if not forces:
        return pilot(_strongest_force(assumed_kappa, 2 * linearity.MAX_RESPONSE), assumed_kappa)
    weakest, found = min(forces), linearity.trials(tried)
    if weakest < 1.01 * FORCES_PER_A[-1]:
        return ForceStep(weakest, 0.0, True)
    if not found or found[0].force_per_A > weakest:
        return pilot(weakest / 2, assumed_kappa)
    kappa = found[0].kappa
    plausible = kappa.least * weakest <= linearity.MAX_RESPONSE
    if plausible and len(found) > 1 and found[1].force_per_A < 2.01 * weakest:
        shift = linearity.shift(found[0], found[1])
        if shift.low <= 0 <= shift.high:
            return ForceStep(weakest, 0.0, True)
    force = min(weakest / 2, _strongest_force(kappa.least, 2 * linearity.MAX_RESPONSE))
    return pilot(force, max(kappa.mean, kappa.error))


def next_production(evidence: Evidence, longest_ps: float = math.inf) -> ProductionStep:
    """Whether the runs, which may each last `longest_ps`, have met `evidence.target_error`."""
    found = methods.conduction(evidence)
    if found is None or not evidence.target_error:
        lengths = [length_ps(run) for run in evidence.runs]
        return ProductionStep("unreachable" if found is None else "done", max(lengths, default=0))
    reached_ps = max(found.durations_ps) + found.dropped_ps
    growth = growth_needed(found.kappa, evidence.target_error, found.predicted_error)
    if found.green_kubo and not found.green_kubo.converged:
        growth = max(growth, 2.0)
    if growth == 1:
        met = found.kappa.error <= evidence.target_error * found.kappa.mean
        return ProductionStep("done" if met else "unreachable", reached_ps)
    if reached_ps >= longest_ps * 0.999:
        return ProductionStep("exhausted", reached_ps)
    return ProductionStep("extend", min(reached_ps * growth, longest_ps))


def growth_needed(kappa: Estimate, target: float, predicted_error: float | None = None) -> float:
    """By what to multiply the runs' length; 1 to stop.

    An error that is low by luck must not stop the runs, or the interval would cover too seldom. So
    it must rest on enough blocks, and theory's prediction must meet the target too.
    """
    wanted, thermal = target * kappa.mean, max(kappa.thermal_error or 0.0, predicted_error or 0.0)
    if not (wanted > 0 and math.isfinite(thermal)):
        return GROWTH[1]
    if thermal > wanted:
        needed = MARGIN * (thermal / wanted) ** 2
        return max(needed, GROWTH[0]) if needed <= GROWTH[1] else min(needed / 3, GROWTH[1])
    if kappa.blocks < BLOCKS_TO_STOP and thermal > wanted / 2:
        return 2.0
    if kappa.error <= wanted or thermal <= wanted / 2:
        return 1.0
    # The arrangements differ, perhaps by chance. One long step settles that; after it, thermal
    # noise is too small a part of the error for more time to help.
    return max(MARGIN * (2 * thermal / wanted) ** 2, GROWTH[0])


def predicted_error(
    method: str,
    kappa_W_mK: float,
    volume_A3: float,
    ps: float,
    force_per_A: float | None = None,
    length_A: float | None = None,
    relative_difference: float | None = None,
) -> float:
    """The relative thermal error after `ps` over all runs.

    With no force, HNEMD is taken to search for one, and `ps` to include the search. For NEMD the
    volume is the channel's, and the gradient ΔT/(T L) takes the place of the force.
    """
    if method == "green-kubo":
        return math.sqrt(green_kubo.relative_variance(green_kubo.least_cutoff_ps(kappa_W_mK), ps))
    if method == "nemd":
        force_per_A = (relative_difference or 0.2) / (length_A or volume_A3 ** (1 / 3))
    elif force_per_A is None:
        # Each stronger rung costs a quarter of the one below, which adds up to a third.
        force_per_A, ps = _strongest_force(kappa_W_mK, linearity.MAX_RESPONSE / 4), ps * 3 / 4
    return math.sqrt(hnemd.predicted_variance(kappa_W_mK, volume_A3, ps, force_per_A)) / kappa_W_mK


def predicted_ps(
    method: str,
    kappa_W_mK: float,
    volume_A3: float,
    relative_error: float,
    force_per_A: float | None = None,
    length_A: float | None = None,
    relative_difference: float | None = None,
) -> float:
    """The time over all runs at which `predicted_error` falls to `relative_error`."""
    settings = (force_per_A, length_A, relative_difference)
    return (predicted_error(method, kappa_W_mK, volume_A3, 1.0, *settings) / relative_error) ** 2
