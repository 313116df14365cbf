"""A neuroevolution potential: Fan et al., J. Chem. Phys. 157, 114801 (2022)."""

from dataclasses import dataclass, replace
from pathlib import Path

import numpy as np

from mdflow.core.elements import ATOMIC_NUMBERS, SYMBOLS
from mdflow.core.errors import InputError

INVARIANTS = ((2, 2, 2), (1, 1, 1, 1), (1, 1, 2), (1, 2, 3), (2, 3, 3), (1, 3, 4))
"""The degrees l that each many-body invariant couples, in file and descriptor order."""
MANY_ELEMENTS = 10
"""A model of more is cut to those in use, for fine-tuning and for GPUMD."""
UNIVERSAL_ZBL = (0.18175, 3.1998, 0.50986, 0.94229, 0.28022, 0.4029, 0.02817, 0.20162)
"""The four (weight, exponent) pairs of the screening function."""


@dataclass(frozen=True, eq=False)
class Zbl:
    """Short-range repulsion, switched off between an inner and an outer radius in Å."""

    inner: float
    outer: float
    typewise_factor: float | None = None
    flexible: np.ndarray | None = None
    """(unordered element pairs, 10): inner, outer and four (weight, exponent) pairs."""


@dataclass(frozen=True, eq=False)
class NepModel:
    """U_i = Σ w1 tanh(w0·(q_scaler q) − b0) − element_bias − bias, in eV.

    A kind is an index into `elements`. Every version is held with one network for each kind.
    """

    version: int
    elements: tuple[str, ...]
    radial_cutoffs: np.ndarray
    """(kinds,) in Å; a pair uses the mean of its two. Where no means give them, (kinds, kinds)."""
    angular_cutoffs: np.ndarray
    l_max: int
    invariants: tuple[tuple[int, ...], ...]
    """Those of `INVARIANTS` that are in use."""
    w0: np.ndarray
    """(kinds, neurons, descriptors)."""
    b0: np.ndarray
    """(kinds, neurons)."""
    w1: np.ndarray
    """(kinds, neurons)."""
    element_bias: np.ndarray
    """(kinds,); zero before NEP5."""
    bias: float
    c_radial: np.ndarray
    """(n, k, centre kind, neighbour kind)."""
    c_angular: np.ndarray
    q_scaler: np.ndarray
    """(descriptors,): radial, then a block over n for each l, then one for each invariant."""
    zbl: Zbl | None = None
    neighbour_counts: tuple[int, int] | None = None
    """The most radial and angular neighbours seen in training. Only GPUMD needs them."""

    @property
    def has_cutoffs_by_pair(self) -> bool:
        return self.radial_cutoffs.ndim == 2

    def pair_cutoffs(self) -> tuple[np.ndarray, np.ndarray]:
        """The radial and the angular cutoff of each pair: (kinds, kinds) in Å."""
        if self.has_cutoffs_by_pair:
            return self.radial_cutoffs, self.angular_cutoffs
        return _means(self.radial_cutoffs), _means(self.angular_cutoffs)

    def without_constant_neurons(self) -> "NepModel":
        """The same potential, with neurons that have no inputs moved into `element_bias`.

        A NEP4 file holds each element's zero of energy in one, which may be too large for float32.
        """
        is_constant = ~self.w0.any(axis=(0, 2))
        if is_constant.all() or not is_constant.any():
            return self
        carried = (self.w1 * np.tanh(-self.b0))[:, is_constant].sum(axis=1)
        w0, b0, w1 = (layer[:, ~is_constant] for layer in (self.w0, self.b0, self.w1))
        bias = self.element_bias - carried
        return replace(self, version=5, w0=w0, b0=b0, w1=w1, element_bias=bias)

    def cut_to(self, kinds: np.ndarray) -> "NepModel":
        """The same potential for these kinds alone, in their order."""
        zbl = self.zbl
        if zbl and zbl.flexible is not None:
            rows = np.zeros((len(self.elements),) * 2, int)
            rows[np.triu_indices_from(rows)] = range(len(zbl.flexible))
            rows = np.maximum(rows, rows.T)[np.ix_(kinds, kinds)]
            zbl = replace(zbl, flexible=zbl.flexible[rows[np.triu_indices_from(rows)]])
        radial, angular = self.radial_cutoffs[kinds], self.angular_cutoffs[kinds]
        if self.has_cutoffs_by_pair:
            radial, angular = by_kind_if_possible(radial[:, kinds], angular[:, kinds])
        by_kind = ("w0", "b0", "w1", "element_bias")
        return replace(
            self,
            radial_cutoffs=radial,
            angular_cutoffs=angular,
            elements=tuple(self.elements[kind] for kind in kinds),
            c_radial=self.c_radial[:, :, kinds][..., kinds],
            c_angular=self.c_angular[:, :, kinds][..., kinds],
            zbl=zbl,
            **{name: getattr(self, name)[kinds] for name in by_kind},
        )

    def kinds_of(self, numbers: np.ndarray, path: Path | None = None) -> np.ndarray:
        """The kind of each atomic number. `path` is the file to blame for a missing element."""
        lookup = np.full(len(SYMBOLS), -1)
        lookup[[ATOMIC_NUMBERS[symbol] for symbol in self.elements]] = range(len(self.elements))
        kinds = lookup[numbers]
        if (kinds < 0).any():
            missing = ", ".join(SYMBOLS[z] for z in np.unique(np.asarray(numbers)[kinds < 0]))
            raise InputError(
                f"the potential has no parameters for {missing}; "
                f"it covers {', '.join(self.elements)}",
                "Use a potential that was trained on every element of the material",
                path=path,
            )
        return kinds


def by_kind_if_possible(radial: np.ndarray, angular: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Cutoffs by pair, or by kind if the means of those give the same."""
    if all(abs(_means(own.diagonal()) - own).max() < 1e-9 for own in (radial, angular)):
        return radial.diagonal().copy(), angular.diagonal().copy()
    return radial, angular


def _means(cutoffs: np.ndarray) -> np.ndarray:
    return np.add.outer(cutoffs, cutoffs) / 2
