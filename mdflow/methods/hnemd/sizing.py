"""Which runs an HNEMD point needs: pilots that find a driving force, and runs with added noise."""

import math
from collections.abc import Sequence
from dataclasses import dataclass, field, replace

from mdflow.analysis.conduction import driven_error
from mdflow.core.evidence import Evidence, Measurement
from mdflow.methods.hnemd import linearity
from mdflow.methods.hnemd.conductivity import force_of
from mdflow.methods.hnemd.force_error import NOISE_LEVELS, with_noise
from mdflow.methods.sizing import Load, Standing, StoredRuns, budget_ps, steps_within_budget
from mdflow.store.points import Point

FORCES_PER_A = tuple(1.6e-3 / 2**rung for rung in range(11))
SHORTEST_PILOT_PS = 100.0
PILOT_PRECISION = 0.05
"""Of the search for a force, where the study sets no target error."""
MAX_BLOW_UPS = 2
"""Forces that the search passes over for blowing up. After that, the cause must lie elsewhere."""


@dataclass(frozen=True)
class HnemdStanding(Standing):
    other_forces: list[Point] = field(default_factory=list)
    is_searching: bool = False

    @property
    def noisy(self) -> list[Point]:
        """The points with added noise, which wait until the force and the length are known."""
        error = None if self.is_searching or self.is_extending else self.main.force_error_eV_A
        return [with_noise(self.main, level * error) for level in NOISE_LEVELS] if error else []

    @property
    def points(self) -> list[Point]:
        return [self.main, *self.other_forces, *self.noisy, *self.main.companions]

    def _with_others(self, evidence: Evidence) -> Evidence:
        noisy, ballistic = ([*map(self.load, each)] for each in (self.noisy, self.main.companions))
        warnings = [text for each in noisy for text in each.missing_warning("runs with noise")]
        warnings += [text for each in ballistic for text in each.missing_warning("ballistic runs")]
        if self.is_searching:
            warnings.append("The search for a driving force is unfinished: run the study again.")
        return replace(
            evidence,
            warnings=[*evidence.warnings, *dict.fromkeys(warnings)],
            other_forces=[self.load(point).measurements() for point in self.other_forces],
            noisy=[each.measurements() for each in noisy if each.records],
            ballistic=[run for each in ballistic for run in each.measurements()],
        )


@dataclass(frozen=True)
class ForceStep:
    """The next pilot of the search or, once it has settled, the force that it chose."""

    force_per_A: float
    sampled_ps: float
    """How long to sample at this force, over all its runs; 0 once settled."""
    settled: bool


def strongest_force(kappa_W_mK: float, response: float) -> float:
    """The strongest of `FORCES_PER_A` at which κ Fe is at most `response`."""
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
        ps = (driven_error(kappa, volume_A3, 1.0, force) / precision) ** 2
        return ForceStep(force, min(max(ps, SHORTEST_PILOT_PS), longest_ps), False)

    forces = [force_of(runs[0]) for runs in tried if runs]
    if not forces:
        return pilot(strongest_force(assumed_kappa, 2 * linearity.MAX_RESPONSE), assumed_kappa)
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
    force = min(weakest / 2, strongest_force(kappa.least, 2 * linearity.MAX_RESPONSE))
    return pilot(force, max(kappa.mean, kappa.error))


def search_force(point: Point, load: Load) -> HnemdStanding:
    """Replay the search over the stored pilots, up to the first that is missing."""
    tried: dict[float, StoredRuns] = {}
    too_strong: list[float] = []
    runs = len(point.runs)
    while True:
        step = choose_force(
            [each.measurements() for each in tried.values()],
            point.volume_A3,
            point.target_error or PILOT_PRECISION,
            point.assumed_kappa_W_mK,
            budget_ps(point) * runs,
        )
        force = next((f for f in tried if math.isclose(f, step.force_per_A)), step.force_per_A)
        if step.settled:
            pilot = tried.pop(force).point
            steps = max(pilot.production_steps, point.production_steps)
            main = replace(pilot, production_steps=steps, may_be_too_strong=False)
            return HnemdStanding(load, main, other_forces=[each.point for each in tried.values()])
        weaker = min([force, *(each / 2 for each in too_strong)])
        pilot = replace(
            point,
            conditions=replace(point.conditions, driving_force_per_A=weaker),
            production_steps=steps_within_budget(
                point, step.sampled_ps / runs * (force / weaker) ** 2
            ),
            may_be_too_strong=len(too_strong) < MAX_BLOW_UPS,
        )
        found = load(pilot)
        if any(folder.failure().get("too_strong") for folder in found.missing):
            too_strong.append(weaker)
        elif found.missing:
            others = [each.point for each in tried.values()]
            return HnemdStanding(load, pilot, other_forces=others, is_searching=True)
        else:
            tried[weaker] = found
