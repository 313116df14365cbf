"""How many atoms of each element a supercell holds on each sublattice, and how large it starts."""

import itertools
import math
from collections import Counter
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from fractions import Fraction

import numpy as np

from mdflow.core.errors import InputError
from mdflow.crystals import charge
from mdflow.crystals.formula import VACANCY, Composition, read_formula, total_of
from mdflow.crystals.ions import mean_over, radius
from mdflow.crystals.lattice import Lattice
from mdflow.crystals.sites import Shares, site_shares, write_formula
from mdflow.crystals.supercell import MAX_ATOMS, Sites, check_size, implied_sites

COMPENSATIONS = ("none", "vacancies")
_SEARCHED_REPEATS = 8
_ROUNDED_OCCUPANCY = Fraction(1, 100)
# Half of what an atom has in diamond.
_MIN_SITE_VOLUME_A3 = 2.8


@dataclass(frozen=True)
class Occupancy:
    formula: str
    """As the user wrote it, or that of the lattice's file."""
    counts: dict[str, int]
    sites: Sites
    needs_sites: bool
    """Whether `counts` alone leaves it open where the atoms go."""
    mixed: bool
    lattice_constant_A: float
    entropy_kB: float
    """Ideal configurational entropy of a formula unit: −Σ x ln x over its sites."""
    charge: str
    """A phrase about its balance."""
    warnings: list[str]


def occupy(
    formula: str | None,
    lattice: Lattice,
    repeats: Sequence[int],
    compensation: str = "none",
    oxidation_states: Mapping[str, int] | None = None,
    lattice_constant_A: float | None = None,
) -> Occupancy:
    """The whole numbers of atoms nearest to the formula, or to the lattice's own occupancies."""
    if compensation not in COMPENSATIONS:
        raise InputError(f"there is no compensation {compensation!r}", "Use none or vacancies")
    if min(repeats) < 1:
        raise InputError(f"there is no {_times(repeats)} supercell", "Give three numbers above 0")
    cells, states = math.prod(repeats), oxidation_states or {}
    check_size(cells * len(lattice.sites))
    if lattice_constant_A:
        _check_room(lattice, lattice_constant_A)
    wanted = written = site_shares(formula, lattice)
    whole = _whole_numbers(written, lattice, cells)
    deficient = formula is not None and read_formula(formula).deficient
    as_written = charge.ions_of(written, lattice, states)
    if deficient and charge.net_charge(as_written) > 0:
        raise InputError(
            f"{formula} asks for anion vacancies, but with {charge.describe_states(as_written)} "
            "it has too few anions already",
            "Set the oxidation states, or write the amount of each anion",
        )
    compensating = deficient or compensation == "vacancies"
    if compensating:
        wanted = charge.compensate(written, lattice, states)
        # Vacancies balance the ions that were built, and not those that were asked for.
        neutral = charge.compensate(_shares_of(whole), lattice, states)
        whole = _whole_numbers(neutral, lattice, cells)
    built = _shares_of(whole)
    meant = _without_rounding(written, whole, lattice)
    for asked, own in zip(meant, whole, strict=True):
        if absent := [name for name in asked if name not in own]:
            raise InputError(
                f"a {_times(repeats)} supercell is too small to hold any "
                f"{absent[0].replace(VACANCY, 'vacancy')}",
                _better_cell(wanted, lattice, repeats),
            )
    counts = _total(whole)
    sites = {each.name: own for each, own in zip(lattice.sublattices, whole, strict=True)}
    ions = charge.ions_of(built, lattice, states)
    can_be_neutral, balance = charge.describe_balance(ions)
    warnings = (
        [] if formula else [*lattice.warnings, *_doubts_of_vacancies(written, whole, lattice)]
    )
    if built != wanted:
        warnings.append(
            f"The composition was rounded to {describe_counts(counts)}. "
            f"{_better_cell(wanted, lattice, repeats)}."
        )
    if compensating:
        warnings += _doubts_of_compensation(as_written, deficient)
    if compensating and charge.net_charge(ions):
        warnings.append(f"Whole vacancies cannot balance the charge in this cell: {balance}.")
    elif not can_be_neutral and charge.describe_balance(as_written)[0]:
        warnings.append(f"Rounding leaves the cell charged: {balance}.")
    elif not can_be_neutral:
        warnings.append(
            f"The charge is not balanced: {balance}. "
            "Correct the formula, or ask for compensation by vacancies."
        )
    # Vacancies that balance the charge exactly are no slip of the pen.
    is_balanced = as_written and not charge.net_charge(as_written)
    if formula and not is_balanced and VACANCY not in total_of(read_formula(formula).terms):
        warnings += [
            f"The formula leaves {float(own[VACANCY]):.2%} of the {each.name} sites vacant. "
            f"If that is meant, write {write_formula(written, lattice)}."
            for own, each in zip(written, lattice.sublattices, strict=True)
            if VACANCY in own
        ]
    return Occupancy(
        formula=formula or write_formula(meant, lattice),
        counts=counts,
        sites=sites,
        needs_sites=sites != implied_sites(counts, lattice),
        mixed=any(len(own) > 1 for own in whole),
        lattice_constant_A=lattice_constant_A or _starting_constant(wanted, lattice, states),
        entropy_kB=entropy_kB(built, lattice),
        charge=balance,
        warnings=warnings,
    )


def _without_rounding(shares: Shares, whole: list[dict[str, int]], lattice: Lattice) -> Shares:
    """Less what a file's rounded occupancies leave over, if the cell holds no vacancy for it."""
    return [
        {name: share for name, share in own.items() if name != VACANCY}
        if own == each.shares and VACANCY not in built and _may_be_rounding(own)
        else own
        for own, built, each in zip(shares, whole, lattice.sublattices, strict=True)
    ]


def _may_be_rounding(own: Composition) -> bool:
    """A mixture's two decimals may add up to 0.99, but one element's 0.99 is meant."""
    vacant = own.get(VACANCY, 0)
    return 0 < vacant <= _ROUNDED_OCCUPANCY if len(own) > 2 else 0 < vacant < _ROUNDED_OCCUPANCY / 4


def _doubts_of_vacancies(
    shares: Shares, whole: list[dict[str, int]], lattice: Lattice
) -> list[str]:
    return [
        f"The file's occupancies of the {each.name} sites add up to {float(1 - own[VACANCY]):g}, "
        f"which leaves {built[VACANCY]} vacant. If that is only rounding, make them add up to 1."
        for own, built, each in zip(shares, whole, lattice.sublattices, strict=True)
        if VACANCY in built and _may_be_rounding(own)
    ]


def _check_room(lattice: Lattice, constant_A: float) -> None:
    if abs(np.linalg.det(lattice.cell)) * constant_A**3 < _MIN_SITE_VOLUME_A3 * len(lattice.sites):
        raise InputError(
            f"at a lattice constant of {constant_A:g} Å the atoms of {lattice.name} would overlap",
            f"Give that of its whole cell, which is about {lattice.lattice_constant_A:.3g} Å",
        )


def _doubts_of_compensation(ions: list[charge.Ion], deficient: bool) -> list[str]:
    """Warnings that the number of vacancies rests on assumed oxidation states."""
    states, remedy = charge.describe_states(ions), "Set the oxidation states that you mean."
    if not charge.net_charge(ions):
        return [f"δ is zero, and there are no vacancies, with {states}. {remedy}"] * deficient
    if charge.describe_balance(ions)[0]:
        return [f"The vacancies are for {states}, though other states would need none. {remedy}"]
    return []


def describe_counts(counts: Mapping[str, int]) -> str:
    return " ".join(f"{name}{count}" for name, count in counts.items())


def entropy_kB(shares: Shares, lattice: Lattice) -> float:
    pairs = zip(lattice.ratio, shares, strict=True)
    return sum(sites * float(x) * math.log(1 / x) for sites, own in pairs for x in own.values())


def _times(repeats: Sequence[int]) -> str:
    return "x".join(map(str, repeats))


def _total(whole: list[dict[str, int]]) -> dict[str, int]:
    counts = sum(map(Counter, whole), Counter[str]())
    return {name: count for name, count in counts.items() if name != VACANCY}


def _shares_of(whole: list[dict[str, int]]) -> Shares:
    return [{name: Fraction(n, sum(own.values())) for name, n in own.items()} for own in whole]


def _whole_numbers(shares: Shares, lattice: Lattice, cells: int) -> list[dict[str, int]]:
    pairs = zip(shares, lattice.sublattices, strict=True)
    return [_largest_remainders(own, len(each.sites) * cells) for own, each in pairs]


def _largest_remainders(shares: Composition, sites: int) -> dict[str, int]:
    exact = {name: share * sites for name, share in shares.items()}
    whole = {name: math.floor(amount) for name, amount in exact.items()}
    by_remainder = sorted(exact, key=lambda name: (whole[name] - exact[name], name))
    for name in by_remainder[: sites - sum(whole.values())]:
        whole[name] += 1
    return {name: count for name, count in whole.items() if count}


def _exact_supercell(shares: Shares, lattice: Lattice, near: Sequence[int]) -> list[int] | None:
    """Repeats that hold the composition exactly, close in size and shape to those given."""
    pairs = zip(shares, lattice.sublattices, strict=True)
    multiple = math.lcm(*((x * len(s.sites)).denominator for own, s in pairs for x in own.values()))
    ranges = (range(max(1, n - _SEARCHED_REPEATS), n + _SEARCHED_REPEATS + 1) for n in near)
    fitting = [
        list(repeats)
        for repeats in itertools.product(*ranges)
        if math.prod(repeats) % multiple == 0
        and math.prod(repeats) * len(lattice.sites) <= MAX_ATOMS
    ]

    def distance(repeats: list[int]) -> float:
        growth = [math.log(new / old) for new, old in zip(repeats, near, strict=True)]
        return round(sum(g * g for g in growth) - sum(growth) ** 2 / 6, 9)

    return min(fitting, key=distance, default=None)


def _better_cell(shares: Shares, lattice: Lattice, repeats: Sequence[int]) -> str:
    if exact := _exact_supercell(shares, lattice, repeats):
        return f"A {_times(exact)} supercell holds it exactly"
    return "No supercell of about this size holds it exactly; a larger one comes closer"


def _starting_constant(shares: Shares, lattice: Lattice, states: Mapping[str, int]) -> float:
    """A lattice constant in Å: the reference compound's, scaled by the sums of Shannon radii."""
    own = [sublattice.shares for sublattice in lattice.sublattices]
    if shares == own:
        return lattice.lattice_constant_A
    scale = _mean_bond(shares, lattice, states) / _mean_bond(own, lattice, {})
    if lattice.keep_within and "O" in shares[-1] and not abs(scale - 1) > lattice.keep_within:
        return lattice.lattice_constant_A
    if math.isnan(scale):
        raise InputError(
            "only oxides and halides with known ionic radii have a default starting cell",
            "Set lattice_constant_A for it",
        )
    return round(scale * lattice.lattice_constant_A, 2)


def _mean_bond(shares: Shares, lattice: Lattice, states: Mapping[str, int]) -> float:
    """The mean cation's radius plus the mean anion's, in Å; NaN if one is unknown."""
    ions = charge.ions_of(shares, lattice, states)
    is_anion = np.array([sublattice.is_anion for sublattice in lattice.sublattices])
    if not ions or is_anion.all() or not is_anion.any():
        return math.nan
    radii: list[dict[str, float]] = [{} for _ in shares]
    for ion, state in zip(ions, charge.balanced_states(ions), strict=True):
        radii[ion.sublattice][ion.element] = radius(ion.element, float(state))
    means = np.array(list(map(mean_over, shares, radii)))
    weights = np.array(lattice.ratio)
    return sum(float(np.average(means[own], weights=weights[own])) for own in (is_anion, ~is_anion))
