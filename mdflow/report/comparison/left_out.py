"""Say which trends a study's points invite, but do not allow, and why."""

from collections import defaultdict
from collections.abc import Iterator, Sequence

from mdflow.analysis.point_result import PointResult
from mdflow.render.wording import listed
from mdflow.report.comparison.families import (
    compared_in,
    families,
    has_kappa,
    kappa_of,
    label,
    subject,
)
from mdflow.report.comparison.findings import LengthFit, Trend
from mdflow.report.comparison.trades import LEAST_MATERIALS, by_lattice

_OF_MATERIALS = {
    "fraction": "composition",
    "entropy_kB": "entropy",
    "mass_disorder": "mass disorder",
}


def left_out(
    points: Sequence[PointResult], trends: Sequence[Trend], length_fits: Sequence[LengthFit]
) -> tuple[str, ...]:
    fitted = defaultdict(set, length={index for fit in length_fits for index in fit.points})
    for trend in trends:
        fitted[trend.variable].update(trend.points)
    sentences = [*_of_one_material(points, fitted), *_of_materials(points, fitted)]
    return tuple(dict.fromkeys(sentences))


def _of_one_material(points: Sequence[PointResult], fitted: dict[str, set[int]]) -> Iterator[str]:
    named = compared_in(points)
    for varies, variable, fit in (
        ("temperature_K", "temperature_K", "the fit of κ ∝ Tⁿ"),
        ("target_pressure_GPa", "pressure_GPa", "the trend with pressure"),
        ("supercell", "length", "NEMD's extrapolation in length"),
    ):
        for family in families(points, varies, unmeasured_too=True):
            members = [points[index] for index in family]
            missing = [points[index] for index in family if index not in fitted[variable]]
            if not missing or (variable == "length" and not any(p.length_nm for p in members)):
                continue
            causes = defaultdict(list)
            for point in missing:
                if not point.is_comparable:
                    causes["the cell is too small"].append(label(point, varies))
                elif not has_kappa(point):
                    causes["there is no κ with an error"].append(label(point, varies))
                elif variable != "pressure_GPa" and not kappa_of(point).least > 0:
                    causes["κ cannot be told from zero"].append(label(point, varies))
            why = listed(f"{cause} at {listed(places, 4)}" for cause, places in causes.items())
            verb = "is left out" if len(missing) == len(members) else "leaves out some points"
            why = why or "the points are not known to differ enough in that alone"
            yield f"{subject(members, named)}, {fit} {verb}, as {why}."


def _of_materials(points: Sequence[PointResult], fitted: dict[str, set[int]]) -> Iterator[str]:
    """These name no temperature, since most hold at each."""
    for family in families(points, "material", unmeasured_too=True):
        if len(family) < LEAST_MATERIALS:
            continue
        measured = [index for index in family if has_kappa(points[index])]
        peers = {index: len(each) for each in by_lattice(points, measured) for index in each}
        materials = defaultdict(list)
        for index in family:
            lacking = defaultdict(list)
            for variable, name in _OF_MATERIALS.items():
                if index not in fitted[variable]:
                    lacking[_cause(points[index], variable, peers.get(index, 0))].append(name)
            for cause, names in lacking.items():
                materials[listed(names, last="or"), cause].append(points[index].material)
        for (trend, cause), those in materials.items():
            yield f"A trend with {trend} is left out for {listed(those, 4)}: {cause}."


def _cause(point: PointResult, variable: str, on_its_lattice: int) -> str:
    if not point.is_comparable:
        return "the cell is too small"
    if not on_its_lattice:
        return "a κ with an error is missing"
    if on_its_lattice < LEAST_MATERIALS:
        return "a fit needs three materials that have a κ and share one lattice"
    if variable == "fraction":
        return "a fit needs three materials that differ by one trade of elements"
    if getattr(point, variable) is None:
        return "the sites of a structure file or an imported run are not known"
    return "the materials hardly differ in that"
