"""What a check is given, and the test by which it tells a real deviation from noise."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from mdflow.analysis import spectra
from mdflow.analysis.conduction import Conduction
from mdflow.analysis.observed import Observed
from mdflow.analysis.point_result import PointResult
from mdflow.analysis.runs import running_integral
from mdflow.core.diagnosis import remedies
from mdflow.core.diagnosis.plausibility import guess_top_THz
from mdflow.core.evidence import Evidence, Measurement
from mdflow.stats.estimate import Estimate, student

CHANCE = 0.001
SHARE_BELOW_TOP = 0.99
"""Of an element's vibrations. The rest is an anharmonic tail."""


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

    def setting(self, key: str) -> str:
        """The study's key, or words for it where the runs were imported."""
        return remedies.setting(key, not self.imported)

    @cached_property
    def top_THz(self) -> float:
        """The highest frequency of any element; a guess where it was not, or cannot be, sampled."""
        run, densities = self.runs[0], self.result.vdos_per_THz.values()
        guess, sampling = guess_top_THz(run.start.masses), run.stage.vibrations
        if not (densities and sampling):
            return guess
        nyquist_THz = 500 / (sampling.sample_every * run.stage.time_step_fs)
        if guess > spectra.TRUSTED_SHARE_OF_NYQUIST * nyquist_THz:
            return guess
        areas = [(each.x, running_integral(each.y, each.x[1] - each.x[0])) for each in densities]
        return max(float(x[np.argmax(area >= SHARE_BELOW_TOP * area[-1])]) for x, area in areas)

    @property
    def numerical_remedy(self) -> str:
        """For a driving force or a time step that is enough to disrupt a solid; else empty."""
        return remedies.numerical_remedy(self.runs[0].stage, self.top_THz, not self.imported)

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
