"""The seam between the engine and a kind of potential.

The engine places atoms in fixed point, lists their neighbours and collects integer sums. What lies
between is the potential's: any sequence of launches, so one with a global solve fits too.
"""

from collections.abc import Mapping
from typing import NamedTuple, Protocol

import numpy as np

from mdflow.engine.backend import Launch
from mdflow.engine.kernels.arrays import Array, Sums
from mdflow.engine.layout import Slots
from mdflow.engine.neighbour_list import NeighbourList
from mdflow.engine.variant import Variant


class Model(Protocol):
    """A potential's parameters, as they were read from its file."""

    @property
    def elements(self) -> tuple[str, ...]: ...


class Bound(NamedTuple):
    """Kernels that are bound to a neighbour list's present arrays."""

    after_listing: list[Launch]
    """To run each time that the neighbours have been listed."""
    forces: list[Launch]
    """In order, these take the list's `rows` to `sums`, or raise the alarm."""
    sums: Sums


class Family(Protocol):
    """One way to evaluate a potential on one backend."""

    def assign_slots(self, kinds: np.ndarray, positions: np.ndarray) -> Slots:
        """The order of the atoms in memory, from their first positions in Å."""

    def bind(
        self, variant: Variant, near: NeighbourList, scale: Array, whole_virial: Array
    ) -> Bound:
        """`scale` and `whole_virial` go into the `Sums`."""


class Potential(Protocol):
    """A model on a backend, for one batch of atoms. A kind is an element that the batch has."""

    kinds: np.ndarray
    """(R, N)."""
    offsets: np.ndarray
    """(R, N) in eV: the constant part of each atom's energy, which stays on the host."""
    cutoffs: np.ndarray
    """(K, K, 2) in Å: for any pair, and for the close ones that have many-body terms."""
    longest_cutoff: float
    """Among all of the model's elements, so that a replica's box does not depend on its batch."""
    families: Mapping[str, Family]
    """Those that can run this model, by name."""

    @property
    def digest(self) -> str:
        """Of all that decides the kernels' answers."""
