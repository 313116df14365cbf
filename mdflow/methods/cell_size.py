"""Whether a periodic cell is large enough to give a κ, and which supercell would serve better."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from mdflow.analysis.case import PointCase
from mdflow.analysis.runs import cell_of
from mdflow.core.doubt import UNKNOWN_SHIFT, WHOLLY, Doubt
from mdflow.core.system import cell_widths

SMALL_ATOMS, SMALL_WIDTH_A = 200, 10.0
TINY_ATOMS, TINY_WIDTH_A = 50, 6.0
AMPLE_WIDTH_A = 42.0
"""That of the published J14 cell."""


@dataclass(frozen=True, eq=False)
class CellSize:
    atoms: int
    widths_A: np.ndarray
    """(3,): between opposite faces; infinite where that says nothing, as along an open axis."""
    repeats: Sequence[int] | None = None
    """The study's `supercell`. Imported runs have none."""

    def _is_under(self, atoms: int, width_A: float) -> bool:
        return bool(self.atoms < atoms or self.widths_A.min() < width_A)

    @property
    def is_tiny(self) -> bool:
        """About one unit cell across, so that its κ means nothing."""
        return self._is_under(TINY_ATOMS, TINY_WIDTH_A)

    def ample_repeats(self) -> np.ndarray:
        assert self.repeats
        return np.maximum(np.rint(AMPLE_WIDTH_A / self.widths_A * self.repeats), 1).astype(int)

    def offer(self, repeats: Sequence[int]) -> str:
        assert self.repeats
        atoms = round(self.atoms * np.prod(np.divide(repeats, self.repeats)))
        return f"`supercell: {list(map(int, repeats))}`, of {atoms:,} atoms"

    def too_small(self, method: str) -> list[str]:
        """The warning, if there is one."""
        if not self._is_under(SMALL_ATOMS, SMALL_WIDTH_A):
            return []
        size = f"{self.atoms:,} atoms"
        if self.widths_A.min() < SMALL_WIDTH_A:
            size += f" and {self.widths_A.min():.1f} Å across"
        effect = (
            "so it cannot give a conductivity, however long it runs"
            if self.is_tiny
            else "as it holds too few phonons, so κ may be far from the bulk's"
        )
        remedy = f"repeat it to about {AMPLE_WIDTH_A:g} Å each way"
        if self.repeats:
            larger = np.maximum(self.ample_repeats(), self.repeats).tolist()
            remedy = f"give this material {self.offer(larger)}"
        sentence = f"The cell, of {size}, is too small for {method}, {effect}: {remedy}."
        return [Doubt(sentence, WHOLLY if self.is_tiny else UNKNOWN_SHIFT)]


def size_of(case: PointCase) -> CellSize:
    """In a study, of the cell as it was planned, so that the row says what the launch said."""
    run, evidence = case.runs[0], case.evidence
    if case.imported:
        # With no structure file, nothing says which axes are periodic.
        counts = np.array(run.start.periodic) & bool(evidence.counts)
        return CellSize(len(run.start), np.where(counts, cell_widths(cell_of(run)), np.inf))
    repeats = [int(n) for n in evidence.supercell.split("x")]
    return CellSize(len(run.start), cell_widths((run.built or run.start).cell), repeats)
