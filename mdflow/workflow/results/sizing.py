"""Which runs a point needs now, when it finds its own driving force or length.

Every decision is made again from the stored samples, cut to the lengths that they had at the time.
So none is stored, and an interrupted study takes the same path as one that ran straight through.
"""

import math
from dataclasses import dataclass, field, replace
from pathlib import Path

from mdflow.core.elements import ATOMIC_NUMBERS, MASSES_AMU
from mdflow.core.evidence import Evidence
from mdflow.core.units import BOLTZMANN, EV_PER_AMU_A2_FS2
from mdflow.store.points import Point, whole_samples
from mdflow.workflow.results.gather import Runs

PILOT_PRECISION = 0.05
"""Of the search for a force, where the study sets no target error."""
MAX_BLOW_UPS = 2
"""Forces that the search passes over for blowing up. After that, the cause must lie elsewhere."""
NOISE_LEVELS = (1.0, 2.0, 3.0)
"""The added force noise, in units of the potential's own force error."""


@dataclass(frozen=True)
class Standing:
    main: Point
    """With the force and the length that it has reached."""
    other_forces: list[Point] = field(default_factory=list)
    is_searching: bool = False
    is_extending: bool = False
    shorter: Point | None = None
    """While it is being extended: `main`, at the last length that all its runs reached."""

    @property
    def noisy(self) -> list[Point]:
        """They wait until the force and the length are known."""
        error = None if self.is_searching or self.is_extending else self.main.force_error_eV_A
        return [_with_noise(self.main, level * error) for level in NOISE_LEVELS] if error else []

    @property
    def points(self) -> list[Point]:
        return [self.main, *self.other_forces, *self.noisy, *self.main.companions]

    def evidence(self, out: Path, unfinished_too: bool = False) -> Evidence:
        reported = self.main if unfinished_too else self.shorter or self.main
        evidence = Runs(out, reported, unfinished_too).evidence()
        noisy, ballistic = ([Runs(out, p) for p in ps] for ps in (self.noisy, self.main.companions))
        warnings = [text for each in noisy for text in each.missing_warning("runs with noise")]
        warnings += [text for each in ballistic for text in each.missing_warning("ballistic runs")]
        if self.is_searching:
            warnings.append("The search for a driving force is unfinished: run the study again.")
        if reported is not self.main:
            warnings += Runs(out, self.main).missing_warning("longer runs that target_error needs")
        return replace(
            evidence,
            warnings=[*evidence.warnings, *dict.fromkeys(warnings)],
            other_forces=[Runs(out, point).measurements() for point in self.other_forces],
            noisy=[each.measurements() for each in noisy if each.records],
            ballistic=[run for each in ballistic for run in each.measurements()],
        )


def standing_of(out: Path, point: Point) -> Standing:
    standing = _search_force(out, point) if point.searches_force else Standing(point)
    return _extend(out, standing) if point.target_error and not standing.is_searching else standing


def needed_points(out: Path, points: list[Point]) -> list[Point]:
    """These points as they stand, with the other runs that they need."""
    return [each for point in points for each in standing_of(out, point).points]


def _steps(point: Point, picoseconds: float) -> int:
    steps = picoseconds * 1000 / point.conditions.time_step_fs
    return whole_samples(min(steps, point.max_production_steps))


def _budget_ps(point: Point) -> float:
    return point.max_production_steps * point.conditions.time_step_fs / 1000


def _search_force(out: Path, point: Point) -> Standing:
    from mdflow.analysis.sizing import choose_force

    tried: dict[float, Runs] = {}
    too_strong: list[float] = []
    runs = len(point.runs)
    while True:
        step = choose_force(
            [each.measurements() for each in tried.values()],
            point.volume_A3,
            point.target_error or PILOT_PRECISION,
            point.assumed_kappa_W_mK,
            _budget_ps(point) * runs,
        )
        force = next((f for f in tried if math.isclose(f, step.force_per_A)), step.force_per_A)
        if step.settled:
            pilot = tried.pop(force).point
            steps = max(pilot.production_steps, point.production_steps)
            main = replace(pilot, production_steps=steps, may_be_too_strong=False)
            return Standing(main, [each.point for each in tried.values()])
        weaker = min([force, *(each / 2 for each in too_strong)])
        pilot = replace(
            point,
            conditions=replace(point.conditions, driving_force_per_A=weaker),
            production_steps=_steps(point, step.sampled_ps / runs * (force / weaker) ** 2),
            may_be_too_strong=len(too_strong) < MAX_BLOW_UPS,
        )
        found = Runs(out, pilot)
        if any(folder.failure().get("too_strong") for folder in found.missing):
            too_strong.append(weaker)
        elif found.missing:
            return Standing(pilot, [each.point for each in tried.values()], is_searching=True)
        else:
            tried[weaker] = found


def _extend(out: Path, standing: Standing) -> Standing:
    from mdflow.analysis.sizing import next_production

    point, shorter = standing.main, None
    while not (runs := Runs(out, point)).missing:
        step = next_production(runs.evidence(), _budget_ps(point))
        steps = _steps(point, step.production_ps)
        if step.status != "extend" or steps <= point.production_steps:
            return replace(standing, main=point)
        point, shorter = replace(point, production_steps=steps), point
    return replace(standing, main=point, is_extending=True, shorter=shorter)


def _with_noise(point: Point, noise_eV_A: float) -> Point:
    """A Langevin thermostat's random force has the variance 2 m k_BT/(τ Δt)."""
    conditions, recipe = point.conditions, point.conditions.recipe
    total_amu = sum(MASSES_AMU[ATOMIC_NUMBERS[name]] * n for name, n in recipe.counts.items())
    mass = total_amu / recipe.atoms * EV_PER_AMU_A2_FS2
    time_step = conditions.time_step_fs
    coupling_fs = 2 * mass * BOLTZMANN * conditions.temperature_K / (noise_eV_A**2 * time_step)
    rounded = float(f"{max(coupling_fs, 10 * time_step):.3g}")
    return replace(point, conditions=replace(conditions, noise_coupling_fs=rounded))
