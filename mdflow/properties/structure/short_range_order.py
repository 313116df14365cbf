"""Warren–Cowley parameters α = 1 − P(j | i)/x_j of the cell that was built."""

from collections.abc import Sequence
from itertools import combinations_with_replacement

import numpy as np

from mdflow.core.elements import SYMBOLS
from mdflow.core.system import System
from mdflow.crystals.arrangements.warren_cowley import warren_cowley, warren_cowley_of_file
from mdflow.crystals.lattice import Lattice
from mdflow.properties.crystal import at_most, pairs_within, spacing
from mdflow.properties.estimates import column
from mdflow.properties.experiment import Property
from mdflow.properties.property_point import Arrays, PropertyPoint
from mdflow.properties.structure.bonds import anions_of
from mdflow.properties.topic import MOST_CASES, PointRow, Topic, spread_out, with_errors
from mdflow.render.content import Chart, Column, Guide, Panel, Section, markers_of
from mdflow.stats.estimate import UNKNOWN, Estimate

_SHELLS = 2
_SHELL_GAP = 1.06
_MOST_CENTRES = 100_000

_Parameter = tuple[str, int, str, str, float]


def _without_lattice(system: System) -> list[_Parameter]:
    """Among cations, in shells that end where the distance to the next neighbour jumps."""
    chosen = ~anions_of(system.numbers)
    elements, kinds, counts = np.unique(
        system.numbers[chosen], return_inverse=True, return_counts=True
    )
    if len(elements) < 2:
        return []
    cations = System(system.numbers[chosen], system.positions[chosen], system.cell)
    centres = at_most(np.arange(len(cations)), _MOST_CENTRES)
    pairs = pairs_within(cations, 2.2 * spacing(cations), centres)
    pairs = pairs.where(np.lexsort((pairs.distances, pairs.first)))
    _, starts, found = np.unique(pairs.first, return_index=True, return_counts=True)
    typical = np.median(pairs.distances[starts[:, None] + np.arange(found.min())], axis=0)
    gaps = np.flatnonzero(typical[1:] > _SHELL_GAP * typical[:-1])[:_SHELLS]
    shells = np.searchsorted((typical[gaps] + typical[gaps + 1]) / 2, pairs.distances)
    parameters = []
    for shell in range(len(gaps)):
        met, own = np.zeros((len(elements),) * 2), pairs.where(shells == shell)
        np.add.at(met, (kinds[own.first], kinds[own.second]), 1)
        expected = np.outer(met.sum(axis=1), counts / counts.sum())
        with np.errstate(invalid="ignore"):
            alpha = 1 - (met + met.T) / (expected + expected.T)
        parameters += [
            ("cation-cation", shell + 1, SYMBOLS[elements[i]], SYMBOLS[elements[j]], alpha[i, j])
            for i, j in combinations_with_replacement(range(len(elements)), 2)
        ]
    return parameters


def short_range_order(built: System, lattice: Lattice | None, repeats: Sequence[int]) -> Arrays:
    """The names are UTF-8 lines of sublattices, shell and two elements, between tabs."""
    pairs = warren_cowley(built, lattice, repeats) if lattice else warren_cowley_of_file(built)
    parameters = [(p.sublattices, p.shell, p.first, p.second, p.alpha) for p in pairs]
    if not (lattice or pairs):
        parameters = _without_lattice(built)
    names = "\n".join("\t".join(map(str, each[:-1])) for each in parameters)
    return {
        "order_names": np.frombuffer(names.encode(), np.uint8),
        "order": np.array([each[-1] for each in parameters], float),
    }


def order_parameters(point: PropertyPoint) -> dict[tuple[str, int, str, str], Estimate]:
    """By sublattices, shell and the two elements."""
    lines = point.runs[0].arrays["order_names"].tobytes().decode().splitlines()
    return {
        (sites, int(shell), first, second): column(point, "order", index)
        for index, (sites, shell, first, second) in enumerate(line.split("\t") for line in lines)
    }


def _section(topic: Topic) -> Section:
    parameters = {point: order_parameters(point) for point in topic.points}
    rows: list[PointRow] = [
        (point, [*names, value])
        for point, own in parameters.items()
        for names, value in own.items()
    ]
    panels = []
    for point in spread_out([point for point, own in parameters.items() if own], MOST_CASES):
        own = parameters[point]
        largest = sorted(own, key=lambda names: -np.nan_to_num(abs(own[names].mean)))
        pairs = sorted(list(dict.fromkeys((key[0], *key[2:]) for key in largest))[:21])
        several = len({sites for sites, *_ in pairs}) > 1
        series = []
        for shell in sorted({key[1] for key in own}):
            values = [own.get((sites, shell, a, b), UNKNOWN) for sites, a, b in pairs]
            series.append(markers_of(f"Shell {shell}", range(len(pairs)), values))
        names = [f"{a}–{b}" + f" ({sites})" * several for sites, a, b in pairs]
        guides = [Guide("", "y", 0)]
        panels.append(
            Panel(topic.label(point), "", "Warren–Cowley α", series, guides, categories=names)
        )
    columns = [
        Column("Sites", "sublattices"),
        Column("Shell", "shell"),
        Column("First", "first"),
        Column("Second", "second"),
        with_errors("α", "alpha"),
    ]
    return Section(
        "Short-range order",
        [
            "The Warren–Cowley parameter α is zero for random mixing, negative where two elements "
            "are neighbours more often than by chance, and positive where less often. It describes "
            "the arrangement that was built, which MD is too short to change."
            if rows
            else "No site is shared by two elements, so there is no order to measure.",
            *topic.caution(),
            Chart("short_range_order", "Warren–Cowley parameters; at most the 21 largest.", panels),
            topic.table("α = 1 − P(second beside first)/x(second).", "order", columns, rows),
        ],
    )


ORDER = Property("order", _section, is_of_built_cell=True)
