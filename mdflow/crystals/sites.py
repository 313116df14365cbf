"""Which sublattice each part of a formula goes on.

Sublattices are filled in written order. Where that could be read in two ways, or goes against the
sizes of the ions, the user is asked for brackets.
"""

import itertools
import math
from collections.abc import Iterable, Iterator, Sequence
from fractions import Fraction

from mdflow.core.errors import InputError
from mdflow.crystals.formula import (
    VACANCY,
    Composition,
    Term,
    format_amount,
    is_rounded,
    read_formula,
    total_of,
)
from mdflow.crystals.ions import mean_over, usual_radii
from mdflow.crystals.lattice import ANIONS, Lattice, shipped_lattices

MAX_UNWRITTEN_VACANCIES = Fraction(1, 5)
"""Of a sublattice. Beyond it, a wrong lattice or a slip is likelier than a defective crystal."""
_MAX_READINGS = 2000

Shares = list[Composition]
"""For each sublattice, the share of its sites that each element, and `VACANCY`, has."""
_Reading = Sequence[Sequence[Term]]
"""One way to read a formula: the terms that go on each sublattice."""


def site_shares(formula: str | None, lattice: Lattice) -> Shares:
    """Each sublattice's composition, from the formula or else from the lattice's own file."""
    if formula is None:
        if lattice.is_shipped:
            raise InputError(f"{lattice.name} needs a formula", "Give one")
        return [dict(sublattice.shares) for sublattice in lattice.sublattices]
    written = read_formula(formula).terms
    terms = list(_unwrapped(written))
    if not lattice.is_shipped and (shares := _as_in_file(terms, lattice)):
        return shares
    readings = _best_readings(terms, lattice)
    if not readings:
        raise _misfit(terms, lattice)
    options = {write_formula(shares, lattice, brackets=True): shares for _, shares in readings}
    if len(options) > 1:
        raise _ambiguous(f"{formula} can be put on {lattice.name} in more than one way", options)
    reading, shares = readings[0]
    if _spreads_vacancies(terms, shares, lattice):
        own = write_formula([each.shares for each in lattice.sublattices], lattice, brackets=True)
        raise InputError(
            f"{formula} does not say which sublattice of {lattice.name} has the vacancies",
            f"Write them in, as in {next(iter(options))} for an even spread"
            + ("" if lattice.is_shipped else f"; the file has {own}"),
        )
    if not _is_in_size_order(reading, shares, lattice):
        raise _ambiguous(
            f"the order of {formula} puts smaller cations where {lattice.name} has its larger "
            f"ones ({_describe_sites(shares, lattice)})",
            [*_likely_spellings(terms, lattice)[:1], *options],
        )
    return shares


def write_formula(shares: Shares, lattice: Lattice, brackets: bool = False) -> str:
    """The formula of these shares. With `brackets`, it can be read in only one way."""
    text = ""
    for own, count, sublattice in zip(shares, lattice.ratio, lattice.sublattices, strict=True):
        if len(set(own.values())) == 1:
            inside = ",".join(own)
        else:
            inside = "".join(name + format_amount(share) for name, share in own.items())
        is_bare = len(own) == 1 and (sublattice.is_anion or not brackets)
        text += (inside if is_bare else f"({inside})") + format_amount(Fraction(count))
    return text


def _describe_sites(shares: Shares, lattice: Lattice) -> str:
    pairs = zip(shares, lattice.sublattices, strict=True)
    return "; ".join(f"{', '.join(own)} on {sublattice.name}" for own, sublattice in pairs)


def _ambiguous(problem: str, options: Iterable[str]) -> InputError:
    choices = " or ".join(list(dict.fromkeys(options))[:3])
    return InputError(problem, f"Put each sublattice in brackets: {choices}")


def _spreads_vacancies(terms: list[Term], shares: Shares, lattice: Lattice) -> bool:
    """Whether one element, written once, falls short of filling several sublattices."""
    for is_anion, written in enumerate(_by_sign(terms)):
        pairs = zip(shares, lattice.sublattices, strict=True)
        filled = [own for own, each in pairs if each.is_anion == is_anion]
        is_spread = len(total_of(written)) == 1 and len(written) < len(filled)
        if is_spread and all(VACANCY in own for own in filled):
            return True
    return False


def _unwrapped(terms: Iterable[Term]) -> Iterator[Term]:
    """Open the brackets around whole compounds, as in (ZrO2)0.92(Y2O3)0.08."""
    for term in terms:
        names = term.amounts.keys() - {VACANCY}
        is_compound = "O" in names or sum(term.amounts.values()) > term.count
        if isinstance(term.content, tuple) and is_compound and _has_both_signs(names):
            yield from _unwrapped(Term(t.content, t.count * term.count) for t in term.content)
        else:
            yield term


def _has_both_signs(names: Iterable[str]) -> bool:
    return len({name in ANIONS for name in names}) > 1


def _by_sign(terms: Sequence[Term]) -> tuple[list[Term], list[Term]]:
    """Cations and anions. A bare vacancy goes with the term before it."""
    cations: list[Term] = []
    anions: list[Term] = []
    current = cations
    for term in terms:
        if names := term.amounts.keys() - {VACANCY}:
            current = anions if names <= set(ANIONS) else cations
        current.append(term)
    return cations, anions


def _best_readings(terms: list[Term], lattice: Lattice) -> list[tuple[_Reading, Shares]]:
    """The readings that fit best: whole formula units first, and then the fewest vacancies."""
    shared = list(map(_as_shared, terms))
    attempts = [[_by_sign(terms), _by_sign(shared)] if shared != terms else [_by_sign(terms)]]
    if "O" in terms[-1].amounts:
        attempts.append([(terms[:-1], terms[-1:])])  # The Te of Ba2MgTeO6 is a cation.
    for spellings in attempts:
        ranked = [
            ((fit[0].denominator > 1, fit[0], preference), reading, fit[1])
            for preference, spelling in enumerate(spellings)
            for reading in _readings(spelling, lattice)
            if (fit := _fit(reading, lattice))
        ]
        if ranked:
            best = min(rank for rank, _, _ in ranked)
            return [(reading, shares) for rank, reading, shares in ranked if rank == best]
    return []


def _as_shared(term: Term) -> Term:
    """The term with equal shares of one site: papers write (MgCoNi)O for (Mg,Co,Ni)O."""
    if isinstance(term.content, str) or any(member.count != 1 for member in term.content):
        return term
    share = Fraction(1, len(term.content))
    return Term(tuple(Term(member.content, share) for member in term.content), term.count)


def _readings(by_sign: Sequence[list[Term]], lattice: Lattice) -> Iterator[_Reading]:
    """Every way to cut the cations, and the anions, into a run for each sublattice."""
    cuts = []
    for is_anion, own in enumerate(by_sign):
        pairs = zip(lattice.ratio, lattice.sublattices, strict=True)
        cuts.append(_cuts(own, [count for count, each in pairs if each.is_anion == is_anion]))
    if len(cuts[0]) * len(cuts[1]) > _MAX_READINGS:
        raise InputError("the formula can be read in too many ways", "Bracket each sublattice")
    return ([*cations, *anions] for cations, anions in itertools.product(*cuts))


def _cuts(terms: list[Term], sites: list[int]) -> list[_Reading]:
    if not terms or not sites:
        return [] if terms or sites else [[]]
    if len(total := total_of(terms)) == 1 and len(terms) < len(sites):
        [(name, amount)] = total.items()
        return [[[Term(name, amount * count / sum(sites))] for count in sites]]
    places = itertools.combinations(range(1, len(terms)), len(sites) - 1)
    return [
        [terms[start:end] for start, end in itertools.pairwise((0, *inner, len(terms)))]
        for inner in itertools.islice(places, _MAX_READINGS + 1)
    ]


def _fit(reading: _Reading, lattice: Lattice) -> tuple[Fraction, Shares] | None:
    """The number of formula units and the shares; None if a sublattice would be too empty."""
    amounts = [total_of(run) for run in reading]
    fillings = [_filling(run, count) for run, count in zip(reading, lattice.ratio, strict=True)]
    units = max(fillings)
    if any(own.keys() == {VACANCY} for own in amounts):
        return None
    # A formula that writes some vacancies must write them all.
    allowed = 0 if any(VACANCY in own for own in amounts) else MAX_UNWRITTEN_VACANCIES
    if min(fillings) < units * (1 - allowed):
        return None
    shares = []
    for own, filling in zip(amounts, fillings, strict=True):
        shares.append({name: x / sum(own.values()) * filling / units for name, x in own.items()})
        if filling < units:
            shares[-1][VACANCY] = 1 - filling / units
    return units, shares


def _filling(run: Sequence[Term], sites: int) -> Fraction:
    amounts = total_of(run)
    filling = sum(amounts.values(), Fraction(0)) / sites
    # The 0.99 of (Mg,Co,Ni)0.99O is meant.
    is_meant = len(run) == 1 and sum(Term(run[0].content).amounts.values()) == 1
    whole = round(filling)
    if whole and not is_meant and is_rounded(x / sites / whole for x in amounts.values()):
        return Fraction(whole)
    return filling


def _as_in_file(terms: list[Term], lattice: Lattice) -> Shares | None:
    """Elements that a user's lattice has on one sublattice each stay there, in any order."""
    homes = [
        [each for each in lattice.sublattices if term.amounts.keys() & each.shares.keys()]
        for term in terms
    ]
    if any(len(home) != 1 for home in homes) or _is_bracketed(_by_sign(terms)[0]):
        return None
    reading = [
        [term for term, home in zip(terms, homes, strict=True) if home == [sublattice]]
        for sublattice in lattice.sublattices
    ]
    fit = _fit(reading, lattice) if all(reading) else None
    return fit[1] if fit else None


def _is_bracketed(terms: Iterable[Term]) -> bool:
    return all(isinstance(term.content, tuple) for term in terms)


def _is_in_size_order(reading: _Reading, shares: Shares, lattice: Lattice) -> bool:
    """Whether the order is deliberate, forced by the amounts, or the usual one of falling size."""
    cations = [index for index, each in enumerate(lattice.sublattices) if not each.is_anion]
    for first, second in itertools.pairwise(cations):
        terms = [*reading[first], *reading[second]]
        is_one_each = len(terms) == 2
        if is_one_each and (_is_bracketed(terms) or lattice.ratio[first] != lattice.ratio[second]):
            continue
        large, small = (
            usual_radii(shares[index], lattice.sublattices[index].charge)
            for index in (first, second)
        )
        if is_one_each:
            if mean_over(shares[first], large) < mean_over(shares[second], small):
                return False
        elif any(large[a] < small[b] for a in large for b in small if a != b):
            return False
    return True


def _likely_spellings(terms: list[Term], lattice: Lattice) -> list[str]:
    """Bracketed formulas to suggest: largest cations first, evenly spread, smallest first."""
    cations, anions = _by_sign(terms)
    homes = [each for each in lattice.sublattices if not each.is_anion]
    sites = lattice.ratio[: len(homes)]
    for spelling in (cations, list(map(_as_shared, cations))):
        amounts = total_of(spelling)
        if len(homes) < 2 or not amounts:
            break
        radii = usual_radii(amounts, homes[0].charge)
        names = sorted(amounts, key=lambda name: -radii.get(name, 0))
        spread = [Term(tuple(spelling), Fraction(count, sum(sites))) for count in sites]
        choices = (
            _filled_in_order(amounts, names, sites),
            spread,
            _filled_in_order(amounts, names[::-1], sites),
        )
        found = [_best_readings([*choice, *anions], lattice) for choice in choices]
        if any(found):
            return [write_formula(each[0][1], lattice, brackets=True) for each in found if each]
    return []


def _filled_in_order(amounts: Composition, names: list[str], sites: list[int]) -> list[Term]:
    """A bracket for each sublattice, each filled before the next is begun."""
    left, brackets = dict(amounts), []
    for count in sites:
        room, members = sum(amounts.values(), Fraction(0)) * count / sum(sites), []
        for name in names:
            if taken := min(room, left[name]):
                members.append(Term(name, taken))
                room, left[name] = room - taken, left[name] - taken
        brackets.append(Term(tuple(members)))
    return brackets


def _lacks_cations(formula: str) -> bool:
    return VACANCY in total_of(_by_sign(read_formula(formula).terms)[0])


def _misfit(terms: list[Term], lattice: Lattice) -> InputError:
    written = [sum(total_of(own).values()) for own in _by_sign(terms)]
    anions = sum(len(each.sites) for each in lattice.sublattices if each.is_anion)
    needed = [len(lattice.sites) - anions, anions]
    exact = [
        name
        for name, other in shipped_lattices().items()
        if written[0] * other.ratio[-1] == written[1] * sum(other.ratio[:-1])
        and written[0] * needed[1] != written[1] * needed[0]
    ]
    # Spellings that must invent vacancies, as for La2/3TiO3, would put them in the wrong place.
    options = [each for each in _likely_spellings(terms, lattice) if not _lacks_cations(each)]
    if options and not exact:
        return _ambiguous(
            f"the formula does not say which cations go on which sublattice of {lattice.name}",
            options,
        )
    return InputError(
        f"the formula has cations : anions = {' : '.join(f'{float(x):g}' for x in written)}, "
        f"but {lattice.name} needs {' : '.join(str(n // math.gcd(*needed)) for n in needed)}",
        f"Correct the amounts, or the lattice: {exact[0]} has this ratio, and a CIF can give any"
        if exact
        else f"Correct the amounts, or write every vacancy, as in (Mg0.7{VACANCY}0.3)O",
    )
