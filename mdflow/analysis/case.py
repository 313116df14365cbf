"""What a check is given, and how it tells a fault from chance."""

from dataclasses import dataclass

from mdflow.analysis import spectra
from mdflow.analysis.conditions import Observed
from mdflow.analysis.findings import PointResult
from mdflow.analysis.runs import Conduction
from mdflow.core.evidence import Evidence, Measurement
from mdflow.stats.estimate import Estimate, student

CHANCE = 0.001


@dataclass(frozen=True)
class Case:
    evidence: Evidence
    runs: list[Measurement]
    result: PointResult
    seen: Observed
    found: Conduction | None
    density: spectra.Density | None

    @property
    def imported(self) -> bool:
        return bool(self.evidence.provenance.get("source"))

    def remedy(self, in_a_study: str, for_imported_runs: str) -> str:
        return for_imported_runs if self.imported else in_a_study

    @property
    def longer(self) -> str:
        if self.evidence.target_error:
            return "raise max_production_ps"
        return self.remedy("raise production_ps", "run for longer")


def beyond(value: Estimate, expected: float, tolerance: float) -> bool:
    """Whether the gap is both large enough to matter and too large to be chance."""
    gap = abs(value.mean - expected)
    return gap > tolerance and not gap <= min(student(value.freedom, CHANCE), 6) * value.error
