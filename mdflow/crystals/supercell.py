"""Supercells with exact counts and seeded mixing."""

from collections.abc import Mapping, Sequence

import numpy as np

from mdflow.core.elements import ATOMIC_NUMBERS
from mdflow.core.errors import InputError
from mdflow.core.system import System
from mdflow.crystals.formula import VACANCY
from mdflow.crystals.lattice import Lattice, system_of

MAX_ATOMS = 5_000_000
ARRANGEMENTS = ("random", "sqs")

Sites = dict[str, dict[str, int]]
"""For each sublattice's name, how many of each element it holds, and of `VACANCY`."""


def check_size(atoms: int) -> None:
    if atoms > MAX_ATOMS:
        raise InputError(
            f"the cell would hold {atoms:,} atoms, and the limit is {MAX_ATOMS:,}",
            "Use a smaller supercell",
        )


def implied_sites(counts: Mapping[str, int], lattice: Lattice) -> Sites:
    """With the cations on one sublattice and the anions on another, and no vacancies."""
    return {
        each.name: {name: n for name, n in counts.items() if lattice.home_of(name) is each}
        for each in lattice.sublattices
    }


def build_supercell(
    counts: Mapping[str, int],
    lattice: Lattice,
    repeats: Sequence[int],
    seed: int,
    lattice_constant_A: float | None = None,
    sites: Sites | None = None,
    arrangement: str = "random",
) -> System:
    """Place an `Occupancy`'s atoms on their sublattices."""
    if arrangement not in ARRANGEMENTS:
        raise InputError(f"there is no arrangement {arrangement!r}", "Use random or sqs")
    sites = sites or implied_sites(counts, lattice)
    # NumPy keeps a bit generator's raw stream the same for ever, unlike its shuffles.
    stream = np.random.PCG64(seed)
    shuffled = []
    for sublattice in lattice.sublattices:
        own = sorted(sites[sublattice.name].items())
        numbers = [0 if name == VACANCY else ATOMIC_NUMBERS[name] for name, _ in own]
        atoms = np.repeat(numbers, [count for _, count in own])
        shuffled.append(atoms[_radix_argsort(stream.random_raw(len(atoms)))])
    occupants = np.concatenate(shuffled)
    if arrangement == "sqs":
        from mdflow.crystals.arrangements.sqs import make_quasirandom

        occupants = make_quasirandom(occupants, lattice, repeats, stream)
    return system_of(occupants, lattice, repeats, lattice_constant_A or lattice.lattice_constant_A)


def _radix_argsort(keys: np.ndarray) -> np.ndarray:
    """`np.argsort` of random 64-bit keys, in O(N).

    Two radix passes order them by their top 32 bits, which leaves a merge sort next to nothing.
    """
    order = np.argsort((keys >> np.uint64(32)).astype(np.uint16), kind="stable")
    order = order[np.argsort((keys >> np.uint64(48)).astype(np.uint16)[order], kind="stable")]
    return order[np.argsort(keys[order], kind="stable")]
