"""Chemical short-range order: α_ij = 1 − P(j | i)/c_j (Cowley, Phys. Rev. 77, 669 (1950)).

P(j | i) is the chance that a site in the shell around an i holds a j, and c_j is j's share of its
sublattice. α is zero for a random solution, and negative for a pair that attracts.
"""

import itertools
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from mdflow.core.elements import ATOMIC_NUMBERS, SYMBOLS
from mdflow.core.system import System
from mdflow.crystals.formula import VACANCY
from mdflow.crystals.lattice import ANIONS, Lattice, shipped_lattices, site_ranges
from mdflow.crystals.site_pairs import bonded_sites, bonds_within, lattice_constant_of, occupants_of
from mdflow.pair_search import PairList

SHELLS = 2
"""The nearest shells of neighbours, in which order is measured and an SQS removes it."""
# Distances that differ by less belong to one shell, which a distorted lattice splits.
_SHELL_GAP = 0.03


@dataclass(frozen=True)
class PairOrder:
    sublattices: str
    """Like cation-cation, or A-B."""
    shell: int
    """From 1, counting only the sites of these two sublattices."""
    distance_A: float
    first: str
    second: str
    alpha: float


@dataclass(frozen=True, eq=False)
class Shell:
    sublattices: tuple[int, int]
    number: int
    bonds: PairList
    """From the first sublattice to the second. Within one, a pair thus comes twice."""


def mixed_shells(occupants: np.ndarray, lattice: Lattice, repeats: Sequence[int]) -> list[Shell]:
    """The nearest shells within each mixed sublattice, and between each two of them."""
    ranges = site_ranges(lattice, repeats)
    mixed = [index for index, own in enumerate(ranges) if np.ptp(occupants[own])]
    homes = np.repeat(range(len(ranges)), [len(each.sites) for each in lattice.sublattices])
    reach = 2 * (abs(np.linalg.det(lattice.cell)) / len(homes)) ** (1 / 3)
    bonds, shells = bonds_within(lattice, reach), []
    for pair in itertools.combinations_with_replacement(mixed, 2):
        while True:
            own = bonds.where((homes[bonds.first] == pair[0]) & (homes[bonds.second] == pair[1]))
            edges = _shell_edges(own.distances)
            if len(edges) > SHELLS:
                break
            reach *= 1.3
            bonds = bonds_within(lattice, reach)
        numbers = np.searchsorted(edges, own.distances, side="right")
        shells += [Shell(pair, n, own.where(numbers == n)) for n in range(1, SHELLS + 1)]
    return shells


def _shell_edges(lengths: np.ndarray) -> list[float]:
    """The shortest distance of each shell. None is wider than three `_SHELL_GAP`s."""
    edges: list[float] = []
    previous = 0.0
    for length in np.unique(lengths):
        if length > previous * (1 + _SHELL_GAP) or length > edges[-1] * (1 + 3 * _SHELL_GAP):
            edges.append(length)
        previous = length
    return edges


def pair_counts(kinds: np.ndarray, ends: np.ndarray, size: int) -> np.ndarray:
    """(size, size): how many bonds lead from each kind to each kind."""
    pairs = kinds[ends[0]] * size + kinds[ends[1]]
    return np.bincount(pairs.ravel(), minlength=size * size).reshape(size, size)


def warren_cowley(system: System, lattice: Lattice, repeats: Sequence[int]) -> list[PairOrder]:
    """α for each pair of species, vacancies included, on the sublattices that are mixed."""
    occupants = occupants_of(system, lattice, repeats)
    constant, ranges = lattice_constant_of(system, lattice, repeats), site_ranges(lattice, repeats)
    names, found = (VACANCY, *SYMBOLS[1:]), []
    for shell in mixed_shells(occupants, lattice, repeats):
        counts = pair_counts(occupants, bonded_sites(shell.bonds, lattice, repeats), len(names))
        firsts, seconds = (
            np.bincount(own := occupants[ranges[index]]) / len(own) for index in shell.sublattices
        )
        label = "-".join(lattice.sublattices[index].name for index in shell.sublattices)
        distance = float(shell.bonds.distances.mean() * constant)
        for i, j in itertools.product(np.flatnonzero(firsts), np.flatnonzero(seconds)):
            if i <= j or shell.sublattices[0] != shell.sublattices[1]:
                alpha = float(1 - counts[i, j] / (counts.sum() * firsts[i] * seconds[j]))
                found.append(PairOrder(label, shell.number, distance, names[i], names[j], alpha))
    return found


def warren_cowley_of_file(system: System) -> list[PairOrder]:
    """α of atoms that fill whole cubic cells of a shipped lattice, from any origin; else empty."""
    lengths = np.linalg.norm(system.cell, axis=1)
    anions = [ATOMIC_NUMBERS[name] for name in ANIONS]
    cations = system.positions[~np.isin(system.numbers, anions)]
    for lattice in shipped_lattices().values():
        constant = (system.volume * len(lattice.sites) / len(system)) ** (1 / 3)
        repeats = np.rint(lengths / constant).astype(int)
        if repeats.prod() * len(lattice.sites) != len(system) or not len(cations):
            continue
        anion_sites = site_ranges(lattice, repeats.tolist())[-1]
        for site in lattice.sites[: -len(lattice.sublattices[-1].sites)]:
            shift = site / repeats @ system.cell - cations[0]
            moved = System(system.numbers, system.positions + shift, system.cell)
            try:
                is_anion = np.isin(occupants_of(moved, lattice, repeats.tolist()), anions)
            except ValueError:
                continue
            if is_anion[anion_sites].all() and not is_anion[: anion_sites.start].any():
                return warren_cowley(moved, lattice, repeats.tolist())
    return []
