"""Whether the heat flow was steady, and sampled for long enough."""

from collections.abc import Iterator

from mdflow.analysis.case import PointCase, beyond
from mdflow.core.doubt import WHOLLY, Doubt

MAX_RELATIVE_ERROR = 0.1
MIN_RUN_PS = 50.0


def _shortest_ps(case: PointCase) -> float:
    assert case.found
    return min(case.found.durations_ps) + case.found.dropped_ps


def _is_brief(case: PointCase) -> bool:
    return _shortest_ps(case) < MIN_RUN_PS * (1 - 1e-9)


def why_unusable(case: PointCase) -> str | None:
    """The warning for a κ that says nothing at all, after which its error is not worth judging."""
    assert case.found
    kappa, shortest = case.found.kappa, _shortest_ps(case)
    if _is_brief(case):
        # Runs that meet a target error early stop there, whatever their budget.
        keys = "production_ps" + " and max_production_ps" * bool(case.evidence.target_error)
        remedy = case.remedy(f"raise {keys} to {MIN_RUN_PS:g}", f"run for {MIN_RUN_PS:g} ps")
        return f"Runs of {shortest:g} ps are too short to trust κ or its error: {remedy} or more."
    if kappa.mean < 0 and beyond(kappa, 0, 0):
        remedy = case.numerical_remedy or "check that the structure is stable with this potential"
        return f"κ is negative beyond its noise, which no steady solid gives: {remedy}."
    if not kappa.least > 0:
        return f"The runs are too short to tell κ from zero: {case.longer}."
    return None


def too_short(case: PointCase) -> Iterator[str]:
    assert case.found
    if not (case.result.is_comparable or _is_brief(case)):
        return  # No length of run helps a cell that cannot give a κ.
    if warning := why_unusable(case):
        yield Doubt(warning, WHOLLY)
        return
    kappa, target = case.found.kappa, case.evidence.target_error
    relative, wanted = kappa.error / kappa.mean, target or MAX_RELATIVE_ERROR
    if relative > wanted:
        scatter = kappa.error**2 > 2 * (kappa.thermal_error or 0) ** 2
        more = "arrangements" if scatter else case.remedy("production_ps", "time")
        if target:
            cause = "the arrangements differ" if scatter else "the runs are too short"
            opening = f"The error of {relative:.1%} misses target_error, because {cause}"
            more = "arrangements" if scatter else "max_production_ps"
        else:
            opening = f"The runs are too short or too few, with an error of {relative:.0%}"
        factor = max((relative / wanted) ** 2, 1.1)
        remedy = f"about {factor:.1f} times the {more} would give {100 * wanted:g}%"
        yield Doubt(f"{opening}: {remedy}.", relative)


def unsteady(case: PointCase) -> Iterator[str]:
    assert case.found
    found = case.found
    if found.dropped_ps >= 0.99 * max(found.durations_ps) >= MIN_RUN_PS / 2:
        remedy = case.remedy("raise equilibration_ps", "switch the drive on earlier")
        yield (
            "The heat flow may not be steady yet, since half of each run was dropped as a "
            f"transient: {remedy}, or {case.longer}."
        )
