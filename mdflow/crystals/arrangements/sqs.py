"""Special quasirandom structures (Zunger et al., Phys. Rev. Lett. 65, 353 (1990)).

Swaps of two atoms on a sublattice are annealed to minimise Σ α², over every pair of species in
the nearest shells. A swap changes only the counts of its own bonds.
"""

from collections.abc import Sequence

import numba
import numpy as np

from mdflow.core.errors import InputError
from mdflow.crystals.arrangements.swaps import SwapDraws
from mdflow.crystals.arrangements.warren_cowley import mixed_shells, pair_counts
from mdflow.crystals.lattice import Lattice, site_ranges
from mdflow.crystals.site_pairs import bonded_sites

MAX_SITES = 1_000_000
_TEMPERATURES, _SWAPS_EACH = 50, 4000


def check_size(sites: int) -> None:
    if sites > MAX_SITES:
        raise InputError(
            f"the cell has {sites:,} sites, and the limit for an SQS is {MAX_SITES:,}",
            "Use a random arrangement, which at this size has next to no order",
        )


def make_quasirandom(
    occupants: np.ndarray, lattice: Lattice, repeats: Sequence[int], stream: np.random.PCG64
) -> np.ndarray:
    """The atomic number on each site, rearranged."""
    check_size(len(occupants))
    shells = mixed_shells(occupants, lattice, repeats)
    if not shells:
        return occupants
    numbers, kinds = np.unique(occupants, return_inverse=True)
    ranges, size = site_ranges(lattice, repeats), len(numbers)
    shares = [np.bincount(kinds[own], minlength=size) / len(kinds[own]) for own in ranges]
    ends = [bonded_sites(shell.bonds, lattice, repeats).reshape(2, -1) for shell in shells]
    expected = np.array(
        [
            own.shape[1] * np.outer(*(shares[index] for index in shell.sublattices))
            for shell, own in zip(shells, ends, strict=True)
        ]
    )
    excess = np.array([pair_counts(kinds, own, size) for own in ends]) - expected
    # A pair that is expected less than once cannot be put right, and must not outweigh the rest.
    weights = np.where(expected > 0, 1 / np.maximum(expected, 1) ** 2, 0)
    links = _links(ends, len(kinds))
    draws = SwapDraws(occupants, ranges, stream)
    temperature, coldest = 30 * weights.max(), 0.1 * weights[weights > 0].min()
    cooling = (coldest / temperature) ** (1 / (_TEMPERATURES - 1))
    for _ in range(_TEMPERATURES):
        sites, allowances = draws.take(_SWAPS_EACH + len(kinds) // 20)
        _try_swaps(kinds, *links, excess, weights, sites, temperature * allowances)
        temperature *= cooling
    return numbers[kinds]


def _links(ends: list[np.ndarray], sites: int) -> tuple[np.ndarray, np.ndarray]:
    """The bonds that touch each site: where its rows start, and (from, to, shell) in each row."""
    bonds = np.concatenate(
        [np.column_stack([*own, np.full_like(own[0], shell)]) for shell, own in enumerate(ends)]
    )
    # In a cell one unit wide, a site is its own neighbour.
    others = bonds[bonds[:, 0] != bonds[:, 1]]
    owners = np.concatenate([bonds[:, 0], others[:, 1]])
    starts = np.concatenate([[0], np.cumsum(np.bincount(owners, minlength=sites))])
    return starts, np.concatenate([bonds, others])[np.argsort(owners, kind="stable")]


@numba.njit(cache=True)
def _try_swaps(
    kinds: np.ndarray,
    starts: np.ndarray,
    links: np.ndarray,
    excess: np.ndarray,
    weights: np.ndarray,
    sites: np.ndarray,
    allowances: np.ndarray,
) -> None:
    def put(site: int, kind: int) -> float:
        """The change in Σ α², as the site's bonds are taken away and made again."""
        change = 0.0
        for step in (-1, 1):
            for link in range(starts[site], starts[site + 1]):
                pair = links[link, 2], kinds[links[link, 0]], kinds[links[link, 1]]
                change += weights[pair] * (2 * step * excess[pair] + 1)
                excess[pair] += step
            kinds[site] = kind
        return change

    for swap in range(len(sites)):
        a, b = sites[swap, 0], sites[swap, 1]
        kind_a, kind_b = kinds[a], kinds[b]
        if kind_a != kind_b and put(a, kind_b) + put(b, kind_a) > allowances[swap]:
            put(a, kind_a)
            put(b, kind_b)
