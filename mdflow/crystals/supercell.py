"""Supercells with exact counts and seeded random mixing."""

import math
from collections.abc import Mapping, Sequence
from fractions import Fraction

import numpy as np

from mdflow.core.elements import ATOMIC_NUMBERS
from mdflow.core.errors import InputError
from mdflow.core.system import System
from mdflow.crystals.formula import Composition
from mdflow.crystals.lattice import Lattice

MAX_ATOMS = 5_000_000
# Lets thirds be written as 0.33.
_MIXED_SITE_SLACK = Fraction(11, 1000)


def count_atoms(
    composition: Composition, lattice: Lattice, repeats: Sequence[int]
) -> dict[str, int]:
    """The whole numbers of atoms nearest to the composition that fill every site."""
    cells = math.prod(repeats)
    check_size(cells * len(lattice.sites))
    counts: dict[str, int] = {}
    for sites, shares in _site_shares(composition, lattice):
        exact = {element: share * sites * cells for element, share in shares.items()}
        whole = {element: math.floor(amount) for element, amount in exact.items()}
        by_remainder = sorted(exact, key=lambda element: (whole[element] - exact[element], element))
        for element in by_remainder[: sites * cells - sum(whole.values())]:
            whole[element] += 1
        counts |= whole
    if absent := [element for element, count in counts.items() if not count]:
        raise InputError(
            f"a {'x'.join(map(str, repeats))} supercell is too small to hold any {absent[0]}",
            "Use a larger supercell",
        )
    return counts


def check_size(atoms: int) -> None:
    if atoms > MAX_ATOMS:
        raise InputError(
            f"the cell would hold {atoms:,} atoms, and the limit is {MAX_ATOMS:,}",
            "Use a smaller supercell",
        )


def is_rounded(composition: Composition, counts: Mapping[str, int]) -> bool:
    """Whether some element's share of the atoms is off by more than 0.1% of itself."""
    scale = sum(counts.values()) / sum(composition.values())
    return any(abs(counts[name] / (x * scale) - 1) > 1e-3 for name, x in composition.items())


def is_mixed(counts: Mapping[str, int], lattice: Lattice) -> bool:
    return len(counts) > len(lattice.sublattices)


def _site_shares(composition: Composition, lattice: Lattice) -> list[tuple[int, Composition]]:
    """For each sublattice, its sites in a unit cell and each element's share of them."""
    groups = [
        {name: x for name, x in composition.items() if lattice.home_of(name) is sublattice}
        for sublattice in lattice.sublattices
    ]
    sites = [len(sublattice.sites) for sublattice in lattice.sublattices]
    totals = [sum(group.values(), Fraction(0)) for group in groups]
    filling = [total / count for total, count in zip(totals, sites, strict=True)]
    slack = _MIXED_SITE_SLACK if len(composition) > len(groups) + 1 else 0
    if min(filling) < max(filling) * (1 - slack):
        names = " : ".join(sublattice.name for sublattice in lattice.sublattices)
        raise InputError(
            f"the formula has {names} = {' : '.join(f'{float(total):g}' for total in totals)}, "
            f"but {lattice.name} needs {' : '.join(str(n // math.gcd(*sites)) for n in sites)}",
            "Correct the amounts, or give the material as a structure file",
        )
    return [
        (count, {name: x / total for name, x in group.items()})
        for count, group, total in zip(sites, groups, totals, strict=True)
    ]


def build_supercell(
    counts: Mapping[str, int],
    lattice: Lattice,
    repeats: Sequence[int],
    seed: int,
    lattice_constant_A: float | None = None,
) -> System:
    """Place `count_atoms`' atoms at random on their sublattices."""
    constant = lattice_constant_A or lattice.oxide_lattice_constant_A
    corners = np.indices(tuple(repeats)).reshape(3, -1).T
    # NumPy keeps a bit generator's raw stream the same for ever, unlike its shuffles.
    stream = np.random.PCG64(seed)
    numbers, positions = [], []
    for sublattice in lattice.sublattices:
        elements = sorted(name for name in counts if lattice.home_of(name) is sublattice)
        atoms = np.repeat([ATOMIC_NUMBERS[e] for e in elements], [counts[e] for e in elements])
        numbers.append(atoms[np.argsort(stream.random_raw(len(atoms)), kind="stable")])
        positions.append((corners[:, None] + sublattice.sites).reshape(-1, 3) * constant)
    return System(np.concatenate(numbers), np.concatenate(positions), np.diag(repeats) * constant)


def repeat_system(system: System, repeats: Sequence[int]) -> System:
    shifts = np.indices(tuple(repeats)).reshape(3, -1).T @ system.cell
    masses = system.custom_masses
    return System(
        np.tile(system.numbers, len(shifts)),
        (shifts[:, None] + system.positions).reshape(-1, 3),
        system.cell * np.array(repeats)[:, None],
        custom_masses=None if masses is None else np.tile(masses, len(shifts)),
    )
