"""The crystal that an experiment starts from, its geometry, and what every experiment stores."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from mdflow.core.system import System
from mdflow.crystals.lattice import Lattice, site_ranges
from mdflow.crystals.site_pairs import occupants_of
from mdflow.pair_search import PairList, find_pairs
from mdflow.properties.estimates import block_means
from mdflow.properties.property_point import Arrays

_BLOCKS = 10
_PICTURE_A, _THINNEST_A, _THICKEST_A = 26.0, 1.5, 4.0


@dataclass(frozen=True, eq=False)
class Crystal:
    built: System
    """On its ideal sites, or as its file gave it."""
    lattice: Lattice | None
    repeats: Sequence[int]

    @property
    def is_pure(self) -> bool:
        """Whether it is on a lattice, and each sublattice is full of one element."""
        if self.lattice is None:
            return False
        occupants = occupants_of(self.built, self.lattice, self.repeats)
        return not any(np.ptp(occupants[own]) for own in site_ranges(self.lattice, self.repeats))


def fractional(system: System) -> np.ndarray:
    return system.positions @ np.linalg.inv(system.cell)


def spacing(system: System) -> float:
    """The cube root of the volume of an atom, in Å, which is close to a bond's length."""
    return (system.volume / len(system)) ** (1 / 3)


def pairs_within(system: System, reach_A: float, centres: np.ndarray) -> PairList:
    """The pairs from each of the atoms `centres` to every other atom or image."""
    return find_pairs(fractional(system), system.cell, reach_A, centres)


def at_most(atoms: np.ndarray, count: int) -> np.ndarray:
    """At most `count` of the atoms, chosen at random but the same on every call."""
    if len(atoms) <= count:
        return atoms
    return np.sort(np.random.default_rng(0).choice(atoms, count, replace=False))


def offsets_A(built: System, places: np.ndarray, cell: np.ndarray) -> np.ndarray:
    """(frames, N, 3) from the sites, for fractional `places`, less any drift of the whole."""
    offsets = places - fractional(built)
    offsets -= np.round(offsets[0])
    return (offsets - np.median(offsets, axis=1, keepdims=True)) @ cell


def have_stayed(built: System, offsets: np.ndarray) -> np.ndarray:
    """(N,): whether each atom's running mean stayed within half a bond of its site."""
    furthest = np.linalg.norm(block_means(offsets, _BLOCKS), axis=2).max(axis=0)
    return furthest < spacing(built) / 2


def _picture(built: System, shown: System) -> Arrays:
    """A corner of the lowest layer that holds every element, seen along the cell's normal."""
    frame = np.linalg.qr(shown.cell.T)
    axes = frame[0] * np.sign(np.diag(frame[1]))
    # The margin keeps an atom that lies on a face on the near side.
    sites = (fractional(built) + 1e-3) % 1 - 1e-3
    ideal = sites @ shown.cell @ axes
    corner = (sites[:, :2] * np.linalg.norm(shown.cell[:2], axis=1) < _PICTURE_A).all(axis=1)
    corner = corner if corner.any() else ~corner
    height = ideal[:, 2] - ideal[corner, 2].min()
    lowest = [height[corner & (built.numbers == z)].min(initial=99) for z in set(built.numbers)]
    thickness = max(_THINNEST_A, *(h + 0.1 for h in lowest if h < _THICKEST_A))
    layer = np.flatnonzero(corner & (height < thickness))
    offsets = offsets_A(built, fractional(shown)[None], shown.cell)[0]
    return {
        "picture_numbers": built.numbers[layer],
        "picture_A": (ideal + offsets @ axes)[layer, :2].astype(np.float32),
    }


def overview(crystal: Crystal, shown: System) -> Arrays:
    """The composition, a picture of `shown`, and the share of its atoms that left their sites."""
    built = crystal.built
    numbers, counts = np.unique(built.numbers, return_counts=True)
    offsets = offsets_A(built, fractional(shown)[None], shown.cell)
    return _picture(built, shown) | {
        "numbers": numbers,
        "counts": counts,
        "is_cubic": np.array([crystal.lattice is not None and crystal.lattice.is_cubic]),
        "is_pure": np.array([crystal.is_pure]),
        "left_sites": np.array([1 - have_stayed(built, offsets).mean()]),
    }
