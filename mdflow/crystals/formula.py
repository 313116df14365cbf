"""Chemical formulas as people write them, with exact amounts."""

import math
import re
import unicodedata
from collections.abc import Mapping
from fractions import Fraction

from mdflow.core.elements import ATOMIC_NUMBERS
from mdflow.core.errors import InputError

MAX_LENGTH = 300
_TOKEN = re.compile(r"[A-Z][a-z]?|[0-9]+/[1-9][0-9]*|[0-9]*\.[0-9]+|[0-9]+|\S")
_CLOSING = {"(": ")", "[": "]"}
_EXAMPLES = "Write it like (Mg,Co,Ni,Cu,Zn)O or Mg0.5Ni0.5O"

Composition = dict[str, Fraction]


def parse_formula(formula: str) -> Composition:
    """The amount of each element, in written order. Commas share one site equally."""
    try:
        if len(formula) > MAX_LENGTH:
            raise ValueError(f"it is longer than {MAX_LENGTH} characters")
        # NFKC turns subscripts pasted from a paper into digits.
        text = unicodedata.normalize("NFKC", formula).replace("⁄", "/")
        tokens = _TOKEN.findall(text)[::-1]
        amounts = _sequence(tokens)
        if tokens:
            raise ValueError(f"{tokens[-1]!r} is out of place")
        if not any(amounts.values()):
            raise ValueError("every amount is zero")
    except ValueError as error:
        raise InputError(f"cannot read the formula {formula[:60]!r}: {error}", _EXAMPLES) from None
    return {element: amount for element, amount in amounts.items() if amount}


def _sequence(tokens: list[str]) -> Composition:
    amounts: Composition = {}
    while tokens and tokens[-1] not in ",)]":
        token = tokens.pop()
        if token in _CLOSING:
            part = _group(tokens, _CLOSING[token])
        elif token in ATOMIC_NUMBERS:
            part = {token: Fraction(1)}
        else:
            raise ValueError(f"{token!r} is not an element")
        counted = tokens and re.fullmatch(r"[0-9./]*[0-9]", tokens[-1])
        _add(amounts, part, Fraction(tokens.pop()) if counted else Fraction(1))
    if not amounts:
        raise ValueError("an element is missing")
    return amounts


def _group(tokens: list[str], closing: str) -> Composition:
    members = [_sequence(tokens)]
    while tokens and tokens[-1] == ",":
        tokens.pop()
        members.append(_sequence(tokens))
    if not tokens or tokens.pop() != closing:
        raise ValueError(f"{closing!r} is missing")
    plain = [list(member.values()) == [1] for member in members]
    if any(plain) and not all(plain):
        raise ValueError("only some of the elements between commas have amounts")
    amounts: Composition = {}
    for member in members:
        _add(amounts, member, Fraction(1, len(members)) if all(plain) else Fraction(1))
    return amounts


def _add(total: Composition, part: Composition, times: Fraction) -> None:
    for element, amount in part.items():
        total[element] = total.get(element, Fraction(0)) + amount * times


def format_counts(counts: Mapping[str, int]) -> str:
    """The smallest whole-number formula, in alphabetical order with oxygen last."""
    divisor = math.gcd(*counts.values())
    return "".join(
        f"{element}{counts[element] // divisor if counts[element] > divisor else ''}"
        for element in sorted(counts, key=lambda element: (element == "O", element))
    )
