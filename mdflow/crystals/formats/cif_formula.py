"""Compare a CIF's sites with its own formula, which shows a file that has lost rows.

A refinement moves occupancies away from the nominal formula, and that is only remarked on. A file
is refused if no occupancies of its sites could give the formula.
"""

import re
from collections import defaultdict

from mdflow.core.elements import ATOMIC_NUMBERS
from mdflow.core.errors import InputError

_TERM = re.compile(r"([A-Z][a-z]?)([0-9]{1,9}\.?[0-9]{0,9}|\.[0-9]{1,9})?")
_UNSEEN = {"H", "D"}
"""X-rays seldom find them."""
_FULL = 0.999
_NOMINAL_SLACK, _ROUNDING_SLACK = 0.1, 0.01
_REMEDY = "Check that the file is complete, or correct its _chemical_formula_sum"


def compare_with_formula(
    formula: str, sites: list[dict[str, float]], listed: set[str], units: int
) -> list[str]:
    """Raise InputError, or give any warning. The cell should hold the formula `units` times."""
    amounts = _amounts(formula)
    named = {name.capitalize() for name in re.findall(r"\b[A-Za-z]+", formula)}
    if missing := sorted((set(amounts) or named & ATOMIC_NUMBERS.keys()) - listed - _UNSEEN):
        raise InputError(f"the formula has {missing[0]}, but no site does", _REMEDY)
    held, least, most = (defaultdict[str, float](float) for _ in range(3))
    for site in sites:
        for element, share in site.items():
            held[element] += share
            least[element] += share >= _FULL
            most[element] += 1
    # An element that the formula lacks was put in by hand, so the formula is out of date.
    if not amounts or held.keys() - _UNSEEN != amounts.keys():
        return []
    found = " ".join(f"{name}{held[name]:.6g}" for name in amounts)
    problem = f"the sites hold {found}, but the file's formula is {formula[:100]}"
    is_whole = all(amount.is_integer() for amount in amounts.values())
    # The range of formula units that the sites have room for.
    fewest = max(1, *(least[name] / amount for name, amount in amounts.items()))
    room = min(most[name] / amount for name, amount in amounts.items())
    if fewest > room * (1 + (1e-9 if is_whole else _NOMINAL_SLACK)):
        raise InputError(problem, _REMEDY)
    # Some programs give the whole cell as the formula, and a number of units too.
    if is_whole and 1 < room < units and units / room not in (2, 3, 4):
        raise InputError(f"{problem}, {units} times", _REMEDY)
    scale = sum(held[name] for name in amounts) / sum(amounts.values())
    if any(abs(held[n] / scale - x) > _ROUNDING_SLACK * max(1, x) for n, x in amounts.items()):
        return [f"T{problem[1:]}. mdflow goes by the sites."]
    return []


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
            amounts[name] += float(amount or 1)
    if amounts.keys() - ATOMIC_NUMBERS.keys() - _UNSEEN:
        return {}
    return {name: amount for name, amount in amounts.items() if amount and name not in _UNSEEN}
