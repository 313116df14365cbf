"""The one table of methods and experiments, by the names that studies and stored results use.

Planning imports it, so what it lists must not import Numba, Matplotlib or SciPy's subpackages
until they are needed.
"""

from typing import Any

from mdflow.analysis.point_result import PointResult
from mdflow.core.errors import InputError
from mdflow.core.evidence import Evidence
from mdflow.methods.green_kubo.method import GreenKubo
from mdflow.methods.hnemd.method import Hnemd
from mdflow.methods.method import Analysis, Method, Npt
from mdflow.methods.nemd.method import Nemd

TABLE: dict[str, Analysis] = {
    each.name: each
    for each in (
        Hnemd(),
        GreenKubo(),
        Nemd(),
        Npt(),
    )
}
"""In the order of the report's text and columns. The first is a study's default method."""


def _named(name: str, kind: type, noun: str) -> Any:
    if not isinstance(found := TABLE.get(name), kind):
        known = ", ".join(key for key, each in TABLE.items() if isinstance(each, kind))
        raise InputError(
            f"there is no {noun} called {name!r}, only {known}",
            "Use the version of mdflow that made these results",
        )
    return found


def method_named(name: str) -> Method:
    return _named(name, Method, "method")


def analysis_named(name: str) -> Analysis:
    """Of any row of kappa.csv, which may be of imported runs that measure no κ."""
    return _named(name, Analysis, "method")


def methods() -> list[Method]:
    return [each for each in TABLE.values() if isinstance(each, Method)]


def analyse_point(evidence: Evidence) -> PointResult:
    return analysis_named(evidence.method).analyse(evidence)
