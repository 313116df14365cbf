"""What to train, and how."""

from dataclasses import dataclass
from pathlib import Path

import numpy as np

from mdflow.core import typewise
from mdflow.core.nep import Zbl


@dataclass(frozen=True, eq=False)
class Hyperparameters:
    """The architecture, loss and optimiser. The defaults are GPUMD's, but for `virial_weight`."""

    version: int = 4
    elements: tuple[str, ...] = ()
    """Empty takes those of the starting model, or else of the data."""
    cutoffs: tuple[float, ...] = (8.0, 4.0)
    """Radial and angular in Å: once, or once for each element."""
    cutoff_factors: tuple[float, ...] = ()
    """Radial and angular, for typewise cutoffs. With them typewise ZBL has its older form too."""
    n_max: tuple[int, int] = (6, 6)
    basis_size: tuple[int, int] = (6, 6)
    l_max: int = 4
    invariants: tuple[tuple[int, ...], ...] = ((2, 2, 2),)
    neurons: int = 30
    zbl: Zbl | None = None

    energy_weight: float = 1.0
    force_weight: float = 1.0
    virial_weight: float = 0.5
    shear_weight: float = 1.0
    element_weights: tuple[float, ...] = ()
    force_delta: float = 0.0

    epochs: int | None = None
    learning_rate: float | None = None
    batch_atoms: int | None = None
    early_stop: int | None = None
    memory_mb: float = 1000.0
    fine_tune: Path | None = None

    given: frozenset[str] = frozenset()
    """The keys that were set."""
    path: Path | None = None
    notes: tuple[str, ...] = ()
    """For the user: which keys were set aside."""

    def cutoffs_for(self, elements: tuple[str, ...]) -> tuple[np.ndarray, np.ndarray]:
        """The radial and angular cutoffs, as `NepModel` holds them."""
        if self.cutoff_factors:
            return typewise.capped_cutoffs(self.cutoffs, self.cutoff_factors, elements)
        radial, angular = np.resize(self.cutoffs, (len(elements), 2)).T
        return radial, angular

    def zbl_for(self, elements: tuple[str, ...]) -> Zbl | None:
        if self.cutoff_factors and self.zbl and self.zbl.typewise_factor:
            return typewise.halved_zbl(self.zbl, elements)
        return self.zbl
