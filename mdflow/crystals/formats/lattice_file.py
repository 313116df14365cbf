"""A lattice from a user's file.

Cation sites that symmetry relates form a sublattice, and so do anion sites with the same mixture.
"""

import math
from collections.abc import Iterable
from fractions import Fraction
from pathlib import Path

import numpy as np

from mdflow.core.errors import InputError, located
from mdflow.crystals.formats.cif import CifSites, check_apart, read_cif
from mdflow.crystals.formats.structure_file import format_of, read_structure
from mdflow.crystals.formats.symmetry import equivalent_sites
from mdflow.crystals.formula import VACANCY, Composition, is_rounded
from mdflow.crystals.ions import mean_over, usual_radii, usual_state
from mdflow.crystals.lattice import ANIONS, Lattice, Sublattice

MAX_SITES = 1000
MAX_SUBLATTICES = 26
MAX_SITE_VOLUME_A3 = 1000
# No anion comes this close to an oxygen.
_BOND_TO_OXYGEN_A = 2.2

_Group = tuple[Composition, np.ndarray]
"""The shares of some sites, and their fractional coordinates."""


def read_lattice(path: Path) -> Lattice:
    with located(path):
        sites = _read_sites(path)
        found = _group_sites(sites)
    is_anion = [_are_anions(each[0]) and not _binds_oxygen(each, sites) for each in found]
    anions = [each for each, chosen in zip(found, is_anion, strict=True) if chosen]
    cations = [each for each, chosen in zip(found, is_anion, strict=True) if not chosen]
    charge = _cation_charge(cations, anions)

    def falling_size(group: _Group) -> tuple[float, int]:
        return -np.nan_to_num(mean_over(group[0], usual_radii(group[0], charge))), len(group[1])

    cations.sort(key=falling_size)
    sublattices = [
        Sublattice(name, places, shares, sign)
        for own, word, sign in ((cations, "cation", charge), (anions, "anion", -2.0))
        for name, (shares, places) in zip(_names(word, len(own)), own, strict=True)
    ]
    constant = float(np.linalg.norm(sites.cell[0]))
    cell = (sites.cell / constant).round(12) + 0.0
    return Lattice(
        "the file's lattice", cell, round(constant, 10), tuple(sublattices), warnings=sites.warnings
    )


def _are_anions(names: Iterable[str]) -> bool:
    return set(names) <= {*ANIONS, VACANCY}


def _binds_oxygen(group: _Group, sites: CifSites) -> bool:
    """Whether these sites are bonded to oxygen, like Te in a tellurate or C in a carbonate."""
    from ase.geometry import get_distances

    oxygens = sites.fractional[["O" in own for own in sites.shares]] @ sites.cell
    if group[0].keys() & {"O", "F"} or not len(oxygens):
        return False
    distances = get_distances(group[1][0] @ sites.cell, oxygens, sites.cell, pbc=True)[1]
    return bool(distances.min() < _BOND_TO_OXYGEN_A)


def _group_sites(sites: CifSites) -> list[_Group]:
    def check(count: float, limit: int, what: str) -> None:
        if count > limit:
            raise InputError(
                f"the cell has {count:,.0f} {what}, and the limit for a lattice is {limit}",
                "Give a crystal's unit cell, or give the file as a `structure`",
            )

    check(len(sites.shares), MAX_SITES, "sites")
    check(abs(np.linalg.det(sites.cell)) / len(sites.shares), MAX_SITE_VOLUME_A3, "Å³ a site")
    mixtures = list(dict.fromkeys(frozenset(own.items()) for own in sites.shares))
    check(len(mixtures), MAX_SUBLATTICES, "kinds of site")
    kinds = [mixtures.index(frozenset(own.items())) for own in sites.shares]
    groups: dict[tuple[int, int], list[int]] = {}
    for index, orbit in enumerate(equivalent_sites(sites.cell, sites.fractional, kinds)):
        key = kinds[index], -1 if _are_anions(sites.shares[index]) else orbit
        groups.setdefault(key, []).append(index)
    check(len(groups), MAX_SUBLATTICES, "kinds of site")
    return [(_exact(sites.shares[own[0]]), sites.fractional[own]) for own in groups.values()]


def _read_sites(path: Path) -> CifSites:
    if format_of(path) != "cif":
        system = read_structure(path)
        fractional = (system.positions @ np.linalg.inv(system.cell)).round(12) % 1
        return CifSites(system.cell, fractional, [{symbol: 1.0} for symbol in system.symbols])
    sites = read_cif(path)
    check_apart(sites)
    return sites


def _exact(occupancies: dict[str, float]) -> Composition:
    """Shares that add up to one. Three of 0.333 are thirds, but 0.99 alone has vacancies."""
    shares = {name: _simplest(x) for name, x in occupancies.items()}
    total = sum(shares.values(), Fraction(0))
    if total >= 1 or is_rounded(shares.values()):
        return {name: x / total for name, x in shares.items()}
    return shares | {VACANCY: 1 - total}


def _simplest(share: float) -> Fraction:
    simple = Fraction(share).limit_denominator(12)
    if 0 < simple < 1 and abs(simple - share) < 5e-4:
        return simple
    return Fraction(math.ceil(share * 1e6 - 1e-6) or 1, 10**6)


def _cation_charge(cations: list[_Group], anions: list[_Group]) -> float:
    """The mean charge of a cation, in e, that would balance the anions."""
    negative = sum(
        len(places) * share * usual_state(name, -2)
        for shares, places in anions
        for name, share in shares.items()
        if name != VACANCY
    )
    return round(float(-negative / max(1, sum(len(places) for _, places in cations))), 6)


def _names(word: str, count: int) -> list[str]:
    if count == 1:
        return [word]
    return [chr(ord("A") + i) if word == "cation" else f"{word}{i + 1}" for i in range(count)]
