"""What a check is given, and the test by which it tells a real deviation from noise."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass

from mdflow.analysis import spectra
from mdflow.analysis.conduction import Conduction
from mdflow.analysis.observed import Observed
from mdflow.analysis.point_result import PointResult
from mdflow.core.evidence import Evidence, Measurement
from mdflow.stats.estimate import Estimate, student

CHANCE = 0.001


@dataclass(frozen=True)
class PointCase:
    """One state point: its runs, and all that the analysis has made of them."""

    evidence: Evidence
    runs: list[Measurement]
    result: PointResult
    state: Observed
    found: Conduction | None
    density: spectra.Density | None = None
    """κ(ν) on its full grid."""

    @property
    def imported(self) -> bool:
        return bool(self.evidence.provenance.get("source"))

    def remedy(self, in_a_study: str, for_imported_runs: str) -> str:
        return for_imported_runs if self.imported else in_a_study

    @property
    def longer(self) -> str:
        """The remedy that lengthens the runs."""
        if self.evidence.target_error:
            return "raise max_production_ps"
        return self.remedy("raise production_ps", "run for longer")


Check = Callable[[PointCase], Iterator[str]]
"""Yields a warning for each reason to doubt the result, as a sentence with its remedy.

A check that knows how far κ may be off yields a `Doubt`, which is ranked by that.
"""


def beyond(value: Estimate, expected: float, tolerance: float) -> bool:
    """Whether the gap is both large enough to matter and too large to be chance."""
    gap = abs(value.mean - expected)
    return gap > tolerance and not gap <= min(student(value.freedom, CHANCE), 6) * value.error
