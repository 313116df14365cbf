"""The sections on the lattice, displacements, bonds, short-range order and mixing enthalpy."""

from dataclasses import replace
from itertools import pairwise

import numpy as np

from mdflow.properties import summaries
from mdflow.properties.estimates import column
from mdflow.properties.point import PropertyPoint
from mdflow.render.content import (
    MOST_SERIES,
    Block,
    Chart,
    Column,
    Guide,
    Panel,
    Section,
    line_of,
    markers_of,
)
from mdflow.render.wording import span
from mdflow.report.properties_common import (
    MOST_CASES,
    Row,
    Topic,
    measured,
    spread_out,
)
from mdflow.stats.estimate import UNKNOWN, Curve, Estimate

Curves = dict[tuple[str, str], Curve]
_ELEMENT = Column("Element", "element")


def _sampling(topic: Topic) -> str:
    times = [point.options["sampling_ps"] for point in topic.points if point.temperature_K]
    return span(times, "ps") if times else "the sampling time"


def _intervals(points: list[PropertyPoint]) -> list[list[PropertyPoint]]:
    """All temperatures and then each step. 0 K joins in only where there is just one other."""
    warm = [point for point in points if point.temperature_K]
    used = warm if len(warm) > 1 else points
    if len(used) < 2 or used[0].pressure_GPa is None:
        return []
    return [used, *map(list, pairwise(used))] if len(used) > 2 else [used]


def lattice_section(topic: Topic) -> Section:
    constants = {point: summaries.lattice_constant_A(point) for point in topic.points}
    volumes = {point: summaries.volume_A3(point) for point in topic.points}
    sizes: list[Row] = [
        (p, [constants[p], volumes[p], *(column(p, "edges_A", k) for k in range(3))])
        for p in topic.points
    ]
    slopes: list[Row] = []
    steps: dict[PropertyPoint, Estimate] = {}
    warnings = dict(topic.warnings)
    for points in topic.by_case().values():
        for interval in _intervals(points):
            slope = summaries.expansion_per_K(interval).times(1e6)
            # A slope has the fewest runs of its points, and the warnings of all.
            runs = min((point.runs for point in interval), key=len)
            lower, upper = (replace(interval[end], runs=runs) for end in (0, -1))
            said = dict.fromkeys(text for point in interval for text in topic.warnings[point])
            warnings[lower] = warnings[upper] = list(said)
            slopes.append((lower, [upper.temperature_K, slope]))
            if len(interval) == 2:
                steps[upper] = slope
    topic = replace(topic, warnings=warnings)
    panels = (
        topic.panels("Lattice constant", "a (Å)", constants.__getitem__)
        if np.isfinite([each.mean for each in constants.values()]).all()
        else topic.panels("Volume", "Volume (Å³/atom)", volumes.__getitem__)
    )
    panels += replace(topic, planned=list(steps)).panels(
        "Expansion from the next lower temperature", "α (10⁻⁶/K)", steps.__getitem__
    )
    size_columns = [
        measured("a (Å)", "lattice_constant", "A"),
        measured("Volume (Å³/atom)", "volume", "A3_atom"),
        *(measured("", f"supercell_{edge}", "A") for edge in "abc"),
    ]
    slope_columns = [
        Column("To (K)", "upper_temperature_K"),
        measured("α (10⁻⁶/K)", "linear_expansion", "ppm_K"),
    ]
    return Section(
        "Lattice constant and thermal expansion",
        [
            "The nuclei are classical, so the crystal goes on expanding down to 0 K. A real one "
            "expands less below about half of its Debye temperature.",
            *topic.caution(),
            Chart("lattice", "The size of the cell, and its linear expansion.", panels),
            topic.table(
                "a is the cube root of a unit cell's volume.", "lattice", size_columns, sizes
            ),
            topic.table(
                "Linear expansion from T to a higher temperature.",
                "expansion",
                slope_columns,
                slopes,
            ),
        ],
        methods=f"The cell's size was averaged over {_sampling(topic)} with a Langevin thermostat "
        "and a Berendsen barostat. The linear expansion is the slope of (ln V)/3 against "
        "temperature, within each arrangement. Values at 0 K are those of the nearest minimum of "
        "the enthalpy.",
    )


def displacement_section(topic: Topic) -> Section:
    thermal = {point: summaries.displacements_A(point) for point in topic.points}
    static = {point: summaries.distortions_A(point) for point in topic.points}
    rows: list[Row] = [
        (point, [name, thermal[point][name] if point.temperature_K else None, value])
        for point in topic.points
        for name, value in static[point].items()
    ]
    warm = {point: values for point, values in thermal.items() if point.temperature_K}
    panels = topic.element_panels("Displacement", "RMS (Å)", warm)
    panels += topic.element_panels("Distortion", "RMS (Å)", static)
    columns = [
        _ELEMENT,
        measured("Displacement (Å)", "displacement", "A"),
        measured("Distortion (Å)", "distortion", "A"),
    ]
    return Section(
        "Displacement and distortion",
        [
            "Displacement is how far an atom vibrates from its own mean position. Distortion is "
            "how far that position is from its site in the average structure; for a structure "
            "file, from its position in the file.",
            *topic.caution(),
            Chart("displacement", "Thermal displacement and static distortion.", panels),
            topic.table("Root mean squares of the whole vector.", "displacement", columns, rows),
        ],
        methods="The static mean square displacement is the product of each atom's mean "
        f"displacements in the two halves of {_sampling(topic)}, which vibration does not bias.",
    )


def _distribution_panels(
    topic: Topic, point: PropertyPoint, curves: Curves, bonds: dict[str, summaries.Bonds]
) -> list[Panel]:
    """Each cation's first shell, and then all shells. With no anions, like atoms stand in."""
    lengths = [each.length_A.mean for each in bonds.values()]
    title = f"{topic.label(point)}, {point.temperature_K:g} K"
    anions = [name for name in summaries.elements_of(point) if name not in bonds]
    low, panels = min(lengths) - 0.35, []
    for heading, high in (("Bonds", max(lengths) + 0.6), ("Radial distribution", np.inf)):
        series = []
        for name in list(bonds)[:MOST_SERIES]:
            partner = "O" if "O" in anions else [*anions, name][0]
            curve = curves.get((name, partner)) or curves[partner, name]
            near = curve.part((low < curve.x) & (curve.x < high))
            series.append(line_of(f"{name}–{partner}", near, colour=topic.colours[name]))
        panels.append(Panel(f"{heading}: {title}", "r (Å)", "g(r)", series, from_zero=True))
    return panels


def bonds_section(topic: Topic) -> Section:
    bonds = {point: summaries.bonds_of(point) for point in topic.points}
    curves = {point: summaries.radial_distributions(point) for point in topic.points}
    rows: list[Row] = [
        (p, [name, b.coordination, b.length_A, b.spread_A, b.instant_split_A, b.lasting_split_A])
        for p in topic.points
        for name, b in bonds[p].items()
    ]
    distributions: list[Row] = [
        (point, [*pair, float(g.x[k]), g.at(k)])
        for point in topic.points
        for pair, g in curves[point].items()
        for k in np.flatnonzero(np.cumsum(g.y)).tolist()
    ]
    panels: list[Panel] = []
    cases = [[point for point in points if bonds[point]] for points in topic.by_case().values()]
    for points in spread_out([points for points in cases if points], MOST_CASES // 2):
        cold = next((point for point in points if point.temperature_K), points[0])
        panels += _distribution_panels(topic, cold, curves[cold], bonds[cold])
    for title, field in (("Split at an instant", "instant"), ("Lasting split", "lasting")):
        splits = {
            point: {name: getattr(each, f"{field}_split_A") for name, each in own.items()}
            for point, own in bonds.items()
            if point.temperature_K or field == "lasting"
        }
        panels += topic.element_panels(title, "Long less short bonds (Å)", splits)
    columns = [
        _ELEMENT,
        Column("Bonds", "coordination"),
        measured("Length (Å)", "bond", "A"),
        measured("Spread (Å)", "spread", "A"),
        measured("Split at an instant (Å)", "instant_split", "A"),
        measured("Lasting split (Å)", "lasting_split", "A"),
    ]
    curve_columns = [*(Column("", name) for name in ("first", "second", "r_A")), measured("", "g")]
    return Section(
        "Bonds",
        [
            "The split is the mean of an atom's longest third of bonds, less the mean of the rest: "
            "two against four in an octahedron. Vibration alone gives a split at an instant, so "
            "compare the elements. The lasting split is what persists through the run. A "
            "Jahn–Teller ion such as Cu²⁺ stands out in both, until its long axis starts to turn.",
            *topic.caution(),
            Chart("bonds", "Partial radial distributions, and the splitting of bonds.", panels),
            topic.table(
                "Each cation's bonds to its first shell of anions.", "bonds", columns, rows
            ),
            topic.table("Partial radial distributions.", "rdf", curve_columns, distributions),
        ],
        methods="For the lasting split of bond lengths, each cation's bonds were ranked in one "
        "half of the run and measured in the other.",
    )


def order_section(topic: Topic) -> Section:
    parameters = {point: summaries.warren_cowley(point) for point in topic.points}
    rows: list[Row] = [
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
        measured("α", "alpha"),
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


def mixing_section(topic: Topic) -> Section:
    values = {point: summaries.mixing_enthalpy_meV(point) for point in topic.points}
    rows: list[Row] = []
    for point, value in values.items():
        ends = zip(summaries.end_member_fractions(point), point.end_members, strict=True)
        rows.append((point, [value, " + ".join(f"{x:.4g} {end.formula}" for x, end in ends)]))
    columns = [
        measured("ΔH (meV/atom)", "mixing_enthalpy", "meV_atom"),
        Column("Against", "end_members"),
    ]
    panels = topic.panels("Mixing enthalpy", "ΔH (meV/atom)", values.__getitem__)
    blocks: list[Block] = [
        "The end members are on the same lattice, with its full symmetry at 0 K. One that is more "
        "stable in another structure, as CuO and ZnO are, adds that difference to the enthalpy of "
        "formation. The potential must have been trained on each of them.",
        *topic.caution(),
        Chart("mixing_enthalpy", "Enthalpy less that of the end members.", panels),
        topic.table("For each atom, anions included.", "mixing_enthalpy", columns, rows),
    ]
    return Section("Mixing enthalpy", blocks)
