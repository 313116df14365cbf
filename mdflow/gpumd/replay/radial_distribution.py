"""`compute_rdf`: g_ab(r) = V ⟨dN_ab⟩/(N_a N_b 4π r² dr), with r at the middle of each bin."""

import math
from itertools import combinations_with_replacement

import numpy as np

from mdflow.core.nep import NepModel
from mdflow.core.system import System
from mdflow.gpumd.formats.measurements.fluid import Rdf
from mdflow.gpumd.formats.writers import table_text
from mdflow.pair_search import find_pairs

_PAIRS_AT_ONCE = 2_000_000
_SOLID_ATOMS_PER_A3 = 0.05
"""A cell with much vacuum still has about this density where its atoms are."""


class RadialDistribution:
    def __init__(self, asked: Rdf, model: NepModel, system: System) -> None:
        self._asked, self._elements = asked, model.elements
        self._present, self._kinds = np.unique(model.kinds_of(system.numbers), return_inverse=True)
        self._sums = np.zeros((len(self._present), len(self._present), asked.bins))
        """Of the volume times the number of ordered pairs."""
        self.samples = 0

    def sample(self, system: System) -> None:
        asked, kinds, volume = self._asked, self._kinds, system.volume
        fractional = system.positions @ np.linalg.inv(system.cell)
        expected = len(system) * asked.neighbours(max(len(system) / volume, _SOLID_ATOMS_PER_A3))
        pieces = min(math.ceil(expected / _PAIRS_AT_ONCE), len(system))
        for centres in np.array_split(np.arange(len(system)), pieces):
            pairs = find_pairs(fractional, system.cell, asked.cutoff_A, centres, system.periodic)
            bins = np.ceil(pairs.distances * (asked.bins / asked.cutoff_A)).astype(int) - 1
            places = (kinds[pairs.first], kinds[pairs.second], bins.clip(0, asked.bins - 1))
            np.add.at(self._sums, places, volume)
        self.samples += 1

    def text(self) -> str:
        """The radius in Å, g(r) of all atoms, and g(r) of each pair of elements."""
        asked, present, atoms = self._asked, self._present.tolist(), np.bincount(self._kinds)
        width = asked.cutoff_A / asked.bins
        radii = (np.arange(asked.bins) + 0.5) * width
        densities = self._sums / (self.samples * 4 * np.pi * radii**2 * width)
        names, columns = ["total"], [densities.sum(axis=(0, 1)) / atoms.sum() ** 2]
        for a, b in asked.pairs or combinations_with_replacement(present, 2):
            symbols = f"{self._elements[a]}-{self._elements[b]}"
            names.append(f"type_{a}_{b}" if asked.pairs else symbols)
            if a in present and b in present:
                i, j = present.index(a), present.index(b)
                columns.append(densities[i, j] / (atoms[i] * atoms[j]))
            else:
                columns.append(0 * radii)
        rows = table_text(np.column_stack([radii, *columns]), " %.5f")
        return f"#radius {' '.join(names)}\n{rows}"
