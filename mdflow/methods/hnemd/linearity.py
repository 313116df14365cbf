"""Whether a driving force is weak enough, from runs at another.

The response is odd in the force, so κ(Fe) = κ₀ + c Fe² to leading order. Runs at 2Fe cost a quarter
as much for the same error, and differ from those at Fe by three times the bias at Fe.
"""

import math
from collections.abc import Sequence
from dataclasses import dataclass, replace

from mdflow.core.evidence import Measurement
from mdflow.methods.hnemd.conductivity import conduction, force_of, has_samples
from mdflow.stats.estimate import Estimate, joint_freedom, student, with_interval
from mdflow.stats.significance import POWER_QUANTILE

MAX_RESPONSE = 5e-3
"""The largest κ Fe, in W/m/K/Å, that can be linear. That needs Fe λ ≪ 1 for the longest mean free
path λ, which grows with κ."""


@dataclass(frozen=True)
class Linearity:
    """The evidence that the driving force is weak enough."""

    forces_per_A: tuple[float, ...]
    """Ascending, with the point's own among them."""
    kappas_W_mK: tuple[Estimate, ...]
    linear: bool
    detectable_W_mK: float
    """The bias that the test would find four times in five."""


@dataclass(frozen=True)
class ForceTrial:
    force_per_A: float
    runs: Sequence[Measurement]
    kappa: Estimate


def trials(groups: Sequence[Sequence[Measurement]]) -> list[ForceTrial]:
    """The forces that gave a κ, weakest first."""
    sampled = [[run for run in runs if has_samples(run)] for runs in groups]
    found = [ForceTrial(force_of(r[0]), r, conduction(r).kappa) for r in sampled if r]
    finite = [each for each in found if math.isfinite(each.kappa.mean + each.kappa.error)]
    return sorted(finite, key=lambda each: each.force_per_A)


def shift(trial: ForceTrial, other: ForceTrial) -> Estimate:
    """κ(Fe) − κ₀ at the trial's force. Arrangements that both share cancel."""
    shared = {run.arrangement for run in trial.runs} & {run.arrangement for run in other.runs}
    kappas, variances = [], []
    for each in (trial, other):
        runs = [run for run in each.runs if run.arrangement in shared]
        kappa = conduction(runs).kappa if 0 < len(runs) < len(each.runs) else each.kappa
        kappas.append(kappa)
        variances.append(((kappa.thermal_error or 0.0) if shared else kappa.error) ** 2)
    freedoms = [max(k.blocks * 0.8, 1) if shared else k.freedom for k in kappas]
    lever = 1 / ((other.force_per_A / trial.force_per_A) ** 2 - 1)
    return with_interval(
        lever * (kappas[1].mean - kappas[0].mean),
        abs(lever) * math.sqrt(sum(variances)),
        joint_freedom(variances, freedoms),
    )


def assess(trial: ForceTrial, others: Sequence[ForceTrial]) -> tuple[Estimate, Linearity | None]:
    """The trial's κ with the bias that cannot be excluded, and the evidence for it."""
    others = [each for each in others if not math.isclose(each.force_per_A, trial.force_per_A)]
    if not others:
        return trial.kappa, None
    stronger = [each for each in others if each.force_per_A > trial.force_per_A]
    found = shift(trial, stronger[0] if stronger else others[-1])
    bias, kappa = max(abs(found.low), abs(found.high)), trial.kappa
    # Not in quadrature: the search favours runs whose noise hides their bias.
    half = kappa.high - kappa.mean + bias
    forces_tried = sorted([trial, *others], key=lambda each: each.force_per_A)
    return replace(kappa, low=kappa.mean - half, high=kappa.mean + half, bias=bias), Linearity(
        tuple(each.force_per_A for each in forces_tried),
        tuple(each.kappa for each in forces_tried),
        # The search tested at 5%. A second look as loose would often reverse it by chance.
        abs(found.mean) <= student(found.freedom, 0.002) * found.error,
        (student(found.freedom) + POWER_QUANTILE) * found.error,
    )
