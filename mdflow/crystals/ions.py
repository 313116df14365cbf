"""Oxidation states and Shannon radii, from pymatgen. Jobs never need them."""

from functools import cache
from typing import Any

import numpy as np

from mdflow.crystals.formula import VACANCY, Composition
from mdflow.crystals.lattice import ANIONS

_COORDINATIONS = ("VI", "V", "VII", "VIII", "IV", "IX", "XII", "III", "II")
# What oxides often hold, and pymatgen's lists leave out.
_ALSO_COMMON, _ALSO_POSSIBLE = {"Mn": {3}, "U": {4}}, {"Fe": {4}, "Co": {4}}


def _element(symbol: str) -> Any:
    from pymatgen.core import Element

    return Element(symbol)


@cache
def _radii(symbol: str) -> dict[int, float]:
    """Shannon radii in Å by charge, at high spin and nearest to sixfold coordination."""
    radii = {}
    for charge, by_coordination in _element(symbol).data.get("Shannon radii", {}).items():
        known = [by_coordination[each] for each in _COORDINATIONS if each in by_coordination]
        if charge and known:
            radii[int(charge)] = max(spin["ionic_radius"] for spin in known[0].values())
    return dict(sorted(radii.items()))


def _common_states(symbol: str) -> set[int]:
    return {*_element(symbol).common_oxidation_states, *_ALSO_COMMON.get(symbol, ())}


def possible_states(symbol: str, site_charge: float) -> list[int]:
    """The oxidation states of the site's sign that are common, or known with a radius."""
    element = _element(symbol)
    if site_charge < 0:
        return [min(0, *element.common_oxidation_states)]
    found = set(element.icsd_oxidation_states) & _radii(symbol).keys()
    found |= _common_states(symbol) | _ALSO_POSSIBLE.get(symbol, set())
    return sorted(q for q in found if q > 0) or [0]


def usual_state(symbol: str, site_charge: float) -> int:
    """The common oxidation state nearest to the site's; the highest for a tellurate's Te."""
    possible = possible_states(symbol, site_charge)
    if symbol in ANIONS:
        return max(possible)
    common = [q for q in possible if q in _common_states(symbol)]
    return min(common or possible, key=lambda state: abs(state - site_charge))


def radius(symbol: str, state: float) -> float:
    """The ionic radius in Å, interpolated between states; NaN if none has this sign."""
    known = {q: size for q, size in _radii(symbol).items() if q * state > 0}
    return float(np.interp(state, list(known), list(known.values()))) if known else np.nan


def usual_radii(shares: Composition, site_charge: float) -> dict[str, float]:
    elements = (name for name in shares if name != VACANCY)
    return {name: radius(name, usual_state(name, site_charge)) for name in elements}


def mean_over(shares: Composition, values: dict[str, float]) -> float:
    """The mean over the atoms of a sublattice, leaving out its vacancies."""
    total = sum(shares[name] for name in values)
    return sum(float(shares[name] / total) * value for name, value in values.items())
