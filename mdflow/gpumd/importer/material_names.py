"""Name a structure by its elements' shares of their sites, as in Co0.25Ni0.75O."""

from collections import Counter
from collections.abc import Sequence

import numpy as np

from mdflow.core.elements import ATOMIC_NUMBERS, format_counts
from mdflow.core.system import System
from mdflow.gpumd.importer.unit_cells import ANIONS, find_repeats

_WEAK_ANIONS = ("C", "P", "As", "Sb")
_OTHER_SITE = 1.15
"""Cations whose bonds differ in length by this factor sit on different kinds of site."""
_MOST_VACANT = 0.06
_SIMPLE_CATIONS, _MOST_CATIONS = 4, 12
_PROBES = 200


def name_by_shares(system: System) -> str:
    """The amounts in one formula unit of the lattice. Whole ones give the plain formula."""
    counts = dict(sorted(Counter(system.symbols).items()))
    anions = [e for e in counts if e in ANIONS] or [e for e in counts if e in _WEAK_ANIONS]
    cations = [element for element in counts if element not in anions]
    if anions and cations:
        kinds = [sum(counts[e] for e in kind) for kind in _kinds_of_site(system, cations, anions)]
        units = _formula_units(kinds, sum(counts[element] for element in anions))
    elif _is_solution(system):
        units = len(system)
    else:
        return format_counts(counts)
    if not any(count % units for count in counts.values()):
        return format_counts(counts)
    order = [*cations, *sorted(anions, key=lambda element: element != "O")]
    return "".join(element + _amount(counts[element], units) for element in order)


def _is_solution(system: System) -> bool:
    """Whether the sites repeat and the elements on them do not."""
    by_element = [system.numbers == number for number in np.unique(system.numbers)]
    return max(find_repeats(system)) > 1 == max(find_repeats(system, by_element))


def _kinds_of_site(system: System, cations: list[str], anions: list[str]) -> list[list[str]]:
    from scipy.spatial import KDTree

    places = system.positions @ np.linalg.inv(system.cell) % 1 @ system.cell
    tree = KDTree(places[np.isin(system.numbers, [ATOMIC_NUMBERS[e] for e in anions])])
    bonds_A = {}
    for element in cations:
        own = places[system.numbers == ATOMIC_NUMBERS[element]]
        bonds_A[element] = np.median(tree.query(own[:: 1 + len(own) // _PROBES])[0])
    kinds: list[list[str]] = []
    for element in sorted(cations, key=bonds_A.__getitem__):
        if not kinds or bonds_A[element] > _OTHER_SITE * bonds_A[kinds[-1][-1]]:
            kinds.append([])
        kinds[-1].append(element)
    return kinds


def _formula_units(kinds: Sequence[int], anions: int) -> float:
    """How many formula units hold these cations of each kind of site, and these anions."""
    cations = sum(kinds)
    exact = int(np.gcd.reduce([*kinds, anions]))
    if cations / exact <= (_MOST_CATIONS if len(kinds) > 1 else _SIMPLE_CATIONS):
        return exact
    for size in range(1, _SIMPLE_CATIONS + 1):
        from_anions = anions / max(round(anions * size / cations), 1)
        fewer, more = sorted((cations / size, from_anions))
        if fewer > (1 - _MOST_VACANT) * more and (size <= 2 or fewer == more):
            return more
    return exact if cations / exact <= _MOST_CATIONS else cations


def _amount(count: int, units: float) -> str:
    """To three decimals, or as many more as tell single atoms apart."""
    digits = next(n for n in range(3, 12) if abs(round(count / units, n) * units - count) < 0.5)
    text = f"{count / units:.{digits}f}".rstrip("0").rstrip(".")
    return "" if text == "1" else text
