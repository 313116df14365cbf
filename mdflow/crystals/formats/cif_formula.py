"""Compare a CIF's sites with its own formula, which shows a file that has lost rows.

Formulas are often nominal, or older than an edit of the sites, so most gaps are only warned of.
"""

import itertools
import re
from collections import defaultdict

from mdflow.core.elements import ATOMIC_NUMBERS
from mdflow.core.errors import InputError

_TERM = re.compile(r"([A-Z][a-z]?)([0-9]{1,9}\.?[0-9]{0,9}|\.[0-9]{1,9})?")
_ROUNDING_SLACK = 0.01
_CELLS_IN_A_CENTRED_ONE = (2, 3, 4)
_REMEDY = "Check that the file is complete, or correct its _chemical_formula_sum"


def compare_with_formula(
    formula: str, sites: list[dict[str, float]], units: int, lists_every_atom: bool
) -> list[str]:
    """Raise InputError, or give any warning. `units` is the file's Z, or 1 if it gives none."""
    amounts, held = _amounts(formula), defaultdict[str, float](float)
    for site in sites:
        for element, share in site.items():
            held[element] += share
    named = amounts.keys() or {name.capitalize() for name in re.findall(r"\b[A-Za-z]+", formula)}
    missing = sorted(named & ATOMIC_NUMBERS.keys() - held.keys())
    found = " ".join(f"{name}{count:.6g}" for name, count in held.items())
    problem = f"the sites hold {found or 'nothing'}, but the file's formula is {formula[:100]}"
    doubt = f"T{problem[1:]}"
    # A dopant that the formula lacks was put in on purpose, and changes the other amounts.
    if not (amounts and held) or held.keys() - amounts.keys():
        is_off = bool(missing)
    else:
        scale = sum(held.values()) / sum(amounts.values())
        is_off = bool(missing) or any(
            abs(held[name] / scale - x) > _ROUNDING_SLACK * max(1, x) for name, x in amounts.items()
        )
        is_cut = lists_every_atom and is_off and _is_cut_short(amounts, units, sites)
        if is_cut or "O" in missing:
            raise InputError(problem, _REMEDY)
        if lists_every_atom and not is_off and _is_too_few(scale, units):
            is_off, doubt = True, doubt + f", {units} times" * (units > 1)
    return [f"{doubt}: mdflow goes by the sites, so check that none is missing."] * is_off


def _is_too_few(scale: float, units: int) -> bool:
    """Some programs give a centred cell's Z with a primitive cell, or a whole cell's formula."""
    is_near = [abs(scale - each) < _ROUNDING_SLACK * each for each in (1, units)]
    is_primitive = round(units / scale, 2) in _CELLS_IN_A_CENTRED_ONE and units > 1
    return scale < units and not (any(is_near) or is_primitive)


def _is_cut_short(amounts: dict[str, float], units: int, sites: list[dict[str, float]]) -> bool:
    """Whether the formula counts a cell's whole atoms, and the sites are the first of those."""
    atoms = [name for site in sites for name, share in site.items() if share == 1]
    if len(atoms) < len(sites) or not all(amount.is_integer() for amount in amounts.values()):
        return False
    lacking = {name: amount * units - atoms.count(name) for name, amount in amounts.items()}
    # X-rays seldom find hydrogen.
    short = {name for name, count in lacking.items() if count > 0} - {"H"}
    runs = [name for name, _ in itertools.groupby(atoms)]
    # Where the rows go element by element, one that another follows cannot have been cut.
    finished = set(runs[:-1]) if len(runs) == len(set(runs)) else set()
    return bool(short) and min(lacking.values()) >= 0 and not short & finished


def _amounts(formula: str) -> dict[str, float]:
    """Of each element in a formula like 'Mg0.5 Ni0.5 O'; none if it is of any other form."""
    amounts: dict[str, float] = defaultdict(float)
    for word in re.sub(r"\(|\)(?![0-9.])", " ", formula).split():
        is_one_element = re.fullmatch(r"[A-Za-z]{1,2}[0-9.]*", word)
        if is_one_element and word.rstrip("0123456789.").capitalize() in ATOMIC_NUMBERS:
            word = word.capitalize()
        if _TERM.sub("", word):
            return {}
        for name, amount in _TERM.findall(word):
            amounts["H" if name == "D" else name] += float(amount or 1)
    if amounts.keys() - ATOMIC_NUMBERS.keys():
        return {}
    return {name: amount for name, amount in amounts.items() if amount}
