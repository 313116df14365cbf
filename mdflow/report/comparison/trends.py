"""Straight lines through families of points, and NEMD's extrapolation in length."""

import math
from collections.abc import Iterator, Sequence
from dataclasses import dataclass

import numpy as np

from mdflow.analysis.point_result import PointResult
from mdflow.report.comparison.families import compared_in, families, kappa_of, subject
from mdflow.report.comparison.findings import LengthFit, Trend
from mdflow.stats import significance
from mdflow.stats.estimate import Curve, full_error
from mdflow.stats.fitting import Line, fit_line, fit_resistivity, reciprocal
from mdflow.stats.significance import spelled_out

LEAST_MATERIALS = 3
"""A line through two materials says no more than their difference."""
FIT_POINTS = 50
_WORDS = {
    "temperature_K": ("temperature", ""),
    "pressure_GPa": ("pressure", "for each GPa"),
    "entropy_kB": ("configurational entropy", "for each kB"),
    "mass_disorder": ("mass disorder", "for each unit of Γ"),
    "fraction": ("the fraction of {}", "from none to all"),
}


@dataclass(frozen=True)
class _Candidate:
    variable: str
    element: str
    members: tuple[int, ...]
    x: tuple[float, ...]
    line: Line


def _pressure(point: PointResult) -> float | None:
    if point.target_pressure_GPa is not None:
        return point.target_pressure_GPa
    return point.pressure_GPa.mean if point.pressure_GPa else None


def _abscissae(points: Sequence[PointResult]) -> Iterator[tuple[str, str, dict[int, float | None]]]:
    """The variable, the element, and each member's x, for every line worth fitting."""
    for family in families(points, "temperature_K"):
        # A logarithm needs a κ that is clear of zero.
        clear = [i for i in family if kappa_of(points[i]).least > 0]
        yield "temperature_K", "", {i: points[i].temperature_K for i in clear}
    for family in families(points, "target_pressure_GPa"):
        yield "pressure_GPa", "", {i: _pressure(points[i]) for i in family}
    for family in families(points, "material"):
        yield "entropy_kB", "", {i: points[i].entropy_kB for i in family}
        yield "mass_disorder", "", {i: points[i].mass_disorder for i in family}
        # Shares of a site and shares of all atoms cannot stand on one axis.
        known = [i for i in family if points[i].entropy_kB is not None]
        known = known or [i for i in family if points[i].fractions]
        for element in dict.fromkeys(name for i in known for name in points[i].fractions):
            yield "fraction", element, {i: points[i].fractions.get(element, 0.0) for i in known}


def _candidates(points: Sequence[PointResult]) -> Iterator[_Candidate]:
    for variable, element, places in _abscissae(points):
        pairs = sorted((x, index) for index, x in places.items() if x is not None)
        one_material = variable in ("temperature_K", "pressure_GPa")
        least = 2 if one_material else LEAST_MATERIALS
        if len(pairs) < least or math.isclose(pairs[0][0], pairs[-1][0], abs_tol=1e-9):
            continue
        x, members = zip(*pairs, strict=True)
        kappas = [kappa_of(points[index]) for index in members]
        y, errors = np.array([(each.mean, full_error(each)) for each in kappas]).T
        along = np.array(x)
        if variable == "temperature_K":
            along, y, errors = np.log(along), np.log(y), errors / y
        freedoms = [each.freedom for each in kappas]
        line = fit_line(along.tolist(), y.tolist(), errors.tolist(), freedoms, one_material)
        yield _Candidate(variable, element, members, x, line)


def find_trends(points: Sequence[PointResult]) -> list[Trend]:
    candidates, named, trends = list(_candidates(points)), compared_in(points), []
    for variable in _WORDS:
        kind = [each for each in candidates if each.variable == variable]
        verdicts = significance.resolved([each.line.slope for each in kind])
        for each, verdict in zip(kind, verdicts, strict=True):
            members = [points[index] for index in each.members]
            trends.append(_trend(each, members, subject(members, named), verdict, len(kind)))
    return trends


def _trend(
    found: _Candidate, members: list[PointResult], opening: str, resolved: bool, count: int
) -> Trend:
    line, slope = found.line, found.line.slope
    name, unit = _WORDS[found.variable]
    name = name.format(found.element)
    x = np.linspace(found.x[0], found.x[-1], FIT_POINTS)
    if found.variable == "temperature_K":
        y = np.exp(line.intercept.mean + slope.mean * np.log(x))
        interval = f"{slope.low:.2f} to {slope.high:.2f}".replace("-", "−")
        size = f"κ ∝ Tⁿ with n = {spelled_out(slope.mean, slope.error)}, 95% interval {interval}"
    else:
        y = line.intercept.mean + slope.mean * x
        size = f"{spelled_out(slope.mean, slope.error, '+')} W/m/K {unit}"
    more = None
    if resolved:
        verdict = f"κ {'rises' if slope.mean > 0 else 'falls'} with {name} ({size})"
        verdict += "" if line.fits else ", though the points stray from the fit beyond their errors"
    elif line.fits:
        more = significance.more_sampling(slope, count)
        advice = significance.advice(more, [kappa_of(point) for point in members])
        verdict = f"a trend with {name} is not resolved ({size}): {advice}"
    else:
        verdict = (
            f"a trend with {name} is not resolved ({size}): κ does differ, but the points stray "
            "from the fit beyond their errors, so go by their differences"
        )
    sentence = f"{opening}, {verdict}."
    curve = Curve(x, y)
    return Trend(
        found.variable,
        found.members,
        found.x,
        slope,
        curve,
        resolved,
        more,
        sentence,
        found.element,
    )


def fit_lengths(points: Sequence[PointResult]) -> list[LengthFit]:
    fits, named = [], [name for name in compared_in(points) if name != "method"]
    for family in families(points, "supercell"):
        channels = sorted(
            (length_nm, index)
            for index in family
            if (length_nm := points[index].length_nm) and kappa_of(points[index]).least > 0
        )
        if channels and channels[-1][0] > 1.05 * channels[0][0]:
            lengths, members = zip(*channels, strict=True)
            fits.append(_fit_length(points, members, lengths, named))
    return fits


def _fit_length(
    points: Sequence[PointResult],
    members: tuple[int, ...],
    lengths: tuple[float, ...],
    named: list[str],
) -> LengthFit:
    line = fit_resistivity([1 / each for each in lengths], [kappa_of(points[i]) for i in members])
    kappa, path = reciprocal(line.intercept), None
    opening = (
        f"{subject([points[i] for i in members], named)}, NEMD over {lengths[0]:.3g} to "
        f"{lengths[-1]:.3g} nm"
    )
    if kappa is None:
        sentence = f"{opening} does not bound the bulk κ: add a longer cell, or sample for longer."
    else:
        path = line.slope.mean * kappa.mean if line.slope.low > 0 else None
        sentence = f"{opening} extrapolates to {spelled_out(kappa.mean, kappa.error)} W/m/K"
        sentence += f", with a mean free path of {path:.2g} nm" if path else ""
        if path and path > lengths[-1]:
            sentence += ", which no cell reaches, so that it is probably too low: add a longer cell"
        sentence += "."
    x = np.linspace(0, 1 / lengths[0], FIT_POINTS)
    curve = Curve(x, line.intercept.mean + line.slope.mean * x)
    return LengthFit(members, lengths, kappa, path, curve, sentence)
