"""What makes a property doubtful, each as a sentence with its remedy."""

import math
from collections.abc import Callable, Iterator, Sequence

import numpy as np

from mdflow.properties import summaries
from mdflow.properties.estimates import pooled
from mdflow.properties.point import Arrays, PropertyPoint, PropertyRun

_LEFT_SITES = 0.02
_UNRELAXED_EV_A = 2e-3
_SHORT_PS = 10.0
_LOOSE_BOUNDS = 1.5
_CREEP, _SWELLING, _DRIFT_ERRORS = 0.02, 5e-4, 3


def cautions(point: PropertyPoint, name: str) -> list[str]:
    """For the property `name`."""
    found = list(point.warnings)
    if point.runs and name != "order":
        found += _of_runs(point.runs, "the atoms")
        if point.options.get("sampling_ps", np.inf) < _SHORT_PS:
            found.append(
                f"Under {_SHORT_PS:g} ps of sampling gives too small an error: raise sampling_ps."
            )
        if check := _CHECKS.get(name):
            found += check(point)
    return list(dict.fromkeys(found))


def _of_runs(runs: Sequence[PropertyRun], atoms: str) -> Iterator[str]:
    left = max(float(run.arrays["left_sites"][0]) for run in runs)
    if left > _LEFT_SITES:
        yield (
            f"Up to {left:.0%} of {atoms} left their sites, by diffusion, melting or a change of "
            "phase. Displacements and bonds leave them out: look at the last frame."
        )
    force = max(float(run.arrays.get("force_left_eV_A", [0.0])[0]) for run in runs)
    if force > _UNRELAXED_EV_A:
        yield (
            f"Relaxing at 0 K left a force of {force:.2g} eV/Å on one of {atoms}: "
            "check that the potential covers this structure."
        )


def _has_drifted(
    point: PropertyPoint, series_of: Callable[[Arrays], np.ndarray], share: float
) -> bool:
    """Whether the second half differs from the first, both clearly and by this share."""

    def later_less_earlier(arrays: Arrays) -> np.ndarray:
        series = series_of(arrays)
        return series[-(len(series) // 2) :] - series[: len(series) // 2]

    drift, size = pooled(point, later_less_earlier), pooled(point, series_of).mean
    return abs(drift.mean) > max(_DRIFT_ERRORS * drift.error, share * abs(size))


def _of_lattice(point: PropertyPoint) -> Iterator[str]:
    if point.pressure_GPa is None:
        yield "The cell was kept as given, so it did not expand: set pressure_GPa."
    elif point.temperature_K and _has_drifted(point, lambda a: a["volume_A3"], _SWELLING):
        yield "The volume was still changing: raise relaxation_ps."


def _of_mixing(point: PropertyPoint) -> Iterator[str]:
    if point.pressure_GPa is None:
        yield "A mixing enthalpy compares cells at one pressure: set pressure_GPa."
    elif not (point.end_members or point.runs[0].arrays["is_pure"][0]):
        yield "It has no end members: give a formula with no vacancies, and not a file."
    for end in point.end_members:
        if end.runs:
            yield from _of_runs(end.runs, f"the atoms of {end.formula}")


def _of_elasticity(point: PropertyPoint) -> Iterator[str]:
    *_, upper, lower = summaries.elasticity(point).moduli
    if math.isnan(lower.mean):
        yield (
            "Some strain costs no energy, so this cell is unstable and has no shear modulus. "
            "Jahn–Teller axes that turn can do that; otherwise check the structure."
        )
    elif upper.mean > _LOOSE_BOUNDS * lower.mean:
        yield (
            "The crystal is so anisotropic that the shear and Young's moduli are rough: "
            "quote the elastic constants, or both bounds."
        )
    if not point.temperature_K:
        if not all(run.arrays["converged"][0] for run in point.runs):
            yield "The atoms' response did not converge, so the minimum is barely stable."
    elif _has_drifted(point, lambda a: np.trace(a["stiffness_GPa"], axis1=1, axis2=2), _CREEP):
        yield "The stress was still relaxing, so the constants depend on time: raise sampling_ps."


def _of_tension(point: PropertyPoint) -> Iterator[str]:
    end = 0.97 * point.options["max_strain"]
    for run in point.runs:
        if not summaries.strength_of(run.arrays).failed:
            yield (
                "A cell had not failed at the last strain, so the strength is a lower bound: "
                "raise max_strain."
                if run.arrays["strain"].max(initial=0) > end
                else "A run blew up before its stress had fallen, so the strength may be the "
                "potential's and not the material's: train on stretched cells."
            )
    if len(point.runs) == 1:
        yield "One run gives a strength no error: use more arrangements or replicas."
    if point.pressure_GPa is None:
        yield "The sides were held still, which raises the stress: set pressure_GPa to free them."


_CHECKS = {
    "lattice": _of_lattice,
    "mixing-enthalpy": _of_mixing,
    "elastic": _of_elasticity,
    "tensile": _of_tension,
}
