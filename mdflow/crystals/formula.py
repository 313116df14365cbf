"""Chemical formulas as people write them, with exact amounts."""

import re
import unicodedata
from collections import Counter
from collections.abc import Iterable
from dataclasses import dataclass
from fractions import Fraction

from mdflow.core.elements import ATOMIC_NUMBERS
from mdflow.core.errors import InputError

MAX_LENGTH = 300
VACANCY = "Va"
_TOKEN = re.compile(r"[A-Z][a-z]?|[0-9]+/[1-9][0-9]*|[0-9]*\.[0-9]+|[0-9]+|\S")
_CLOSING = {"(": ")", "[": "]", "{": "}"}
_DEFICIENT = re.compile(r"\s*[-−–—‐]\s*(δ|delta|d|x|y)\s*$")
_MARKUP = re.compile(r"</?sub>|\\mathrm|\\text|\\ce|[$_\u200b\ufeff]")
_LATEX_SUBSCRIPT = re.compile(r"_\{([^{}]*)\}")
_SUPERSCRIPT = re.compile("[⁰¹²³⁴-⁹⁺⁻](?![⁰¹²³⁴-⁹]*⁄)")
_PASTED = str.maketrans({"⁄": "/", "□": VACANCY, "☐": VACANCY, "◻": VACANCY})
_ROUNDING_SLACK, _EQUAL_SLACK = Fraction(1, 400), Fraction(11, 1000)
_EXAMPLES = "Write it like (Mg,Co,Ni,Cu,Zn)O or Mg0.5Ni0.5O"

Composition = dict[str, Fraction]


@dataclass(frozen=True)
class Term:
    """An element or a pair of brackets, and the number after it."""

    content: "str | tuple[Term, ...]"
    count: Fraction = Fraction(1)

    @property
    def amounts(self) -> Composition:
        if isinstance(self.content, str):
            return {self.content: self.count}
        return {name: x * self.count for name, x in total_of(self.content).items()}


@dataclass(frozen=True)
class Formula:
    terms: tuple[Term, ...]
    deficient: bool
    """Whether it ends in −δ, which asks for the anion vacancies that balance its charge."""


def total_of(terms: Iterable[Term]) -> Composition:
    total: Composition = {}
    for term in terms:
        for name, amount in term.amounts.items():
            total[name] = total.get(name, Fraction(0)) + amount
    return total


def read_formula(formula: str) -> Formula:
    """The terms in written order, less those whose amount is zero. Commas share a site equally."""
    try:
        if len(formula) > MAX_LENGTH:
            raise ValueError(f"it is longer than {MAX_LENGTH} characters")
        if _SUPERSCRIPT.search(formula):
            raise ValueError("it has a superscript; give charges as oxidation states instead")
        # NFKC turns subscripts pasted from a paper into digits, and would join 1½ into 11/2.
        if re.search("[0-9][¼-¾⅐-⅞]", formula):
            raise ValueError("it has a mixed fraction")
        text = unicodedata.normalize("NFKC", formula).translate(_PASTED)
        text = _MARKUP.sub("", _LATEX_SUBSCRIPT.sub(r"\1", text)).replace("\\delta", "δ")
        text, deficient = _DEFICIENT.subn("", text)
        if re.search(r"[0-9)][-−–+][xy]", text):
            raise ValueError("it has a variable; give numbers, or a series in the study")
        if re.search("[+±]δ", text):
            raise ValueError("a lattice has no sites for excess atoms; give numbers")
        tokens = _TOKEN.findall(text)[::-1]
        terms = _present(_sequence(tokens))
        if tokens:
            raise ValueError(f"{tokens[-1]!r} is out of place")
        if not total_of(terms).keys() - {VACANCY}:
            raise ValueError("every amount is zero")
    except ValueError as error:
        raise InputError(f"cannot read the formula {formula[:60]!r}: {error}", _EXAMPLES) from None
    return Formula(terms, bool(deficient))


def _present(terms: Iterable[Term]) -> tuple[Term, ...]:
    return tuple(term for term in terms if term.count and term.content)


def _sequence(tokens: list[str]) -> list[Term]:
    terms = []
    while tokens and tokens[-1] not in ",)]}":
        token = tokens.pop()
        if token not in _CLOSING and token not in ATOMIC_NUMBERS and token != VACANCY:
            raise ValueError(f"{token!r} is not an element")
        content = _group(tokens, _CLOSING[token]) if token in _CLOSING else token
        counted = tokens and re.fullmatch(r"[0-9./]*[0-9]", tokens[-1])
        if counted and re.match("0[0-9]", tokens[-1]):
            raise ValueError(f"{tokens[-1]!r} starts with a zero, perhaps for the letter O")
        terms.append(Term(content, Fraction(tokens.pop() if counted else 1)))
    if not terms:
        raise ValueError("an element is missing")
    return terms


def _group(tokens: list[str], closing: str) -> tuple[Term, ...]:
    members = [_sequence(tokens)]
    while tokens and tokens[-1] == ",":
        tokens.pop()
        members.append(_sequence(tokens))
    if not tokens or tokens.pop() != closing:
        raise ValueError(f"{closing!r} is missing")
    plain = [list(total_of(member).values()) == [1] for member in members]
    if any(plain) and not all(plain):
        raise ValueError("only some of the elements between commas have amounts")
    share = Fraction(1, len(members)) if all(plain) else 1
    return _present(Term(term.content, term.count * share) for each in members for term in each)


def is_rounded(shares: Iterable[Fraction]) -> bool:
    """Whether a sublattice's shares miss one only as written decimals do: 0.33 for a third."""
    tally = Counter(shares)
    miss, (share, equal) = abs(sum(tally.elements(), Fraction(-1))), tally.most_common(1)[0]
    if tally.total() < 3:
        return False
    if equal == tally.total() and share == round(Fraction(1, equal), 2):
        return True
    # Nobody rounds to 0.2 or 0.25, so what they leave over is meant.
    return miss <= (_EQUAL_SLACK if equal > 2 and 20 % share.denominator else _ROUNDING_SLACK)


def format_amount(amount: Fraction) -> str:
    """An amount as exact text: nothing for one, a short decimal if any, or else a fraction."""
    if amount == 1:
        return ""
    if 10**6 % amount.denominator:
        return str(amount)
    return f"{float(amount):f}".rstrip("0").rstrip(".")
