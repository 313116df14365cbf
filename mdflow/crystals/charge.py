"""Charge balance, and the vacancies that restore it."""

from collections.abc import Mapping
from dataclasses import dataclass
from fractions import Fraction

from mdflow.core.elements import ATOMIC_NUMBERS
from mdflow.core.errors import InputError
from mdflow.crystals.formula import VACANCY
from mdflow.crystals.ions import possible_states, usual_state
from mdflow.crystals.lattice import Lattice
from mdflow.crystals.sites import Shares

MAX_STATE = 8
_IONIC = {"O", "F", "Cl", "Br", "I"}


@dataclass(frozen=True)
class Ion:
    sublattice: int
    element: str
    amount: Fraction
    """In a formula unit."""
    state: int
    """Given by the user, or else the usual one."""
    lowest: int
    highest: int


def ions_of(shares: Shares, lattice: Lattice, given: Mapping[str, int]) -> list[Ion]:
    """The ions of a formula unit; none for an alloy or carbide, unless states are `given`."""
    for name, state in given.items():
        if name not in ATOMIC_NUMBERS or abs(state) > MAX_STATE:
            raise InputError(
                f"{name[:20]!r} cannot have the oxidation state {state}",
                f"Give an element and a whole number from -{MAX_STATE} to {MAX_STATE}",
            )
    if not any(name in _IONIC or name in given for own in shares for name in own):
        return []
    ions = []
    for index, (own, sublattice) in enumerate(zip(shares, lattice.sublattices, strict=True)):
        for name in (name for name in own if name != VACANCY):
            states = [given[name]] if name in given else possible_states(name, sublattice.charge)
            state = given.get(name, usual_state(name, sublattice.charge))
            amount = own[name] * lattice.ratio[index]
            ions.append(Ion(index, name, amount, state, min(states), max(states)))
    return ions


def net_charge(ions: list[Ion]) -> Fraction:
    """The charge of a formula unit, in e."""
    return sum((ion.amount * ion.state for ion in ions), Fraction(0))


def balanced_states(ions: list[Ion]) -> list[Fraction]:
    """Mean states, each moved by the same part of its range, as near to neutral as they can be."""
    net = net_charge(ions)
    room = [(ion.lowest if net > 0 else ion.highest) - ion.state for ion in ions]
    reach = sum(ion.amount * steps for ion, steps in zip(ions, room, strict=True))
    part = min(Fraction(1), -net / reach) if reach else Fraction(0)
    return [ion.state + part * steps for ion, steps in zip(ions, room, strict=True)]


def describe_states(ions: list[Ion]) -> str:
    return ", ".join(dict.fromkeys(f"{ion.element} {ion.state:+d}" for ion in ions))


def describe_balance(ions: list[Ion]) -> tuple[bool, str]:
    """Whether the crystal can be neutral, and a phrase that says how, or by how much not."""
    if not ions:
        return True, "not checked, as there is no oxygen or halogen"
    pairs = list(zip(ions, balanced_states(ions), strict=True))
    left = sum(ion.amount * state for ion, state in pairs)
    moved = ", ".join(dict.fromkeys(ion.element for ion, state in pairs if state != ion.state))
    usual = f"{float(net_charge(ions)):+.3g} e a formula unit with {describe_states(ions)}"
    if left:
        return False, usual
    if moved:
        change = "reducing" if net_charge(ions) > 0 else "oxidising"
        return True, f"{usual}; {change} {moved} can balance it"
    return True, f"balanced with {describe_states(ions)}"


def compensate(shares: Shares, lattice: Lattice, given: Mapping[str, int]) -> Shares:
    """Empty enough sites to make the crystal neutral, with every ion in its usual state."""
    ions = ions_of(shares, lattice, given)
    net = net_charge(ions)
    if not net:
        return shares
    hosts = sorted({ion.sublattice for ion in ions if ion.state * net > 0})
    carried = net_charge([ion for ion in ions if [ion.sublattice] == hosts])
    if abs(carried) <= abs(net):
        raise InputError(
            f"with {describe_states(ions)} the charge is {float(net):+.3g} e a formula unit, and "
            "there is no one sublattice whose vacancies would balance it",
            "Set the oxidation states, or write the vacancies into the formula, "
            f"as in (La0.6Sr0.1{VACANCY}0.3)TiO3",
        )
    kept = {n: x * (1 - net / carried) for n, x in shares[hosts[0]].items() if n != VACANCY}
    kept[VACANCY] = 1 - sum(kept.values(), Fraction(0))
    return [kept if [index] == hosts else own for index, own in enumerate(shares)]
