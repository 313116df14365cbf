"""Numbers that describe how mixed a material is. A vacancy is the species ""."""

import math
from collections.abc import Mapping, Sequence

from mdflow.core.elements import ATOMIC_NUMBERS, MASSES_AMU

Sites = Sequence[Mapping[str, int]]
ENTROPY_UNIT = "kB on one site of each kind"
"""The basis of `entropy_kB`. A formula unit, which may hold several, is the other usual one."""


def _shares(site: Mapping[str, int]) -> dict[str, float]:
    return {name: count / sum(site.values()) for name, count in site.items() if count}


def fractions(sites: Sites) -> dict[str, float]:
    """Each element's share of the kinds of site on which it sits."""
    elements = dict.fromkeys(name for site in sites for name in _shares(site) if name)
    return {
        name: sum(site.get(name, 0) for site in sites)
        / sum(sum(site.values()) for site in sites if site.get(name))
        for name in elements
    }


def share_of_one_atom(sites: Sites) -> float:
    """On the smallest kind of site that is mixed, or 0 if none is."""
    return max((1 / sum(site.values()) for site in sites if len(_shares(site)) > 1), default=0.0)


def entropy_kB(sites: Sites) -> float:
    """−Σ x ln x, added over the kinds of site."""
    return sum(x * math.log(1 / x) for site in sites for x in _shares(site).values())


def mass_disorder(sites: Sites) -> float:
    """Klemens's Γ: the variance of the mass on a site, averaged over sites, over the mean mass²."""
    count = mass = variance = 0.0
    for site in sites:
        masses = [(x, MASSES_AMU[ATOMIC_NUMBERS.get(name, 0)]) for name, x in _shares(site).items()]
        mean, size = sum(x * m for x, m in masses), sum(site.values())
        count += size
        mass += size * mean
        variance += size * sum(x * (m - mean) ** 2 for x, m in masses)
    return float(variance * count / mass**2)
