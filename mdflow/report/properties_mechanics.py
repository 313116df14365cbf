"""The sections on elasticity and tension."""

from itertools import combinations_with_replacement

from mdflow.properties import summaries, tensile
from mdflow.render.content import MOST_SERIES, Chart, Column, Panel, Section, line_of
from mdflow.render.wording import span
from mdflow.report.properties_common import (
    MOST_CASES,
    Row,
    Topic,
    measured,
    spread_out,
)

_CUBIC = ("C11", "C12", "C44")
_MODULI = ("Bulk", "Shear", "Young's")


def elastic_section(topic: Topic) -> Section:
    found = {point: summaries.elasticity(point) for point in topic.points}
    pairs = list(combinations_with_replacement(range(1, 7), 2))
    rows: list[Row] = [
        (point, [*each.cubic_GPa, *each.moduli, *(each.constants_GPa[pair] for pair in pairs)])
        for point, each in found.items()
    ]
    panels = []
    for k, name in enumerate(_MODULI):
        values = {point: each.moduli[k] for point, each in found.items()}
        panels += topic.panels(f"{name} modulus", "GPa", values.__getitem__)
    for k, name in enumerate(_CUBIC):
        values = {point: each.cubic_GPa[k] for point, each in found.items()}
        panels += topic.panels(name, "GPa", values.__getitem__)
    columns = [
        *(measured(name, f"cubic_{name}", "GPa") for name in _CUBIC),
        measured("Bulk", "bulk_modulus", "GPa"),
        measured("Shear", "shear_modulus", "GPa"),
        measured("Young's", "youngs_modulus", "GPa"),
        measured("Poisson's ratio", "poisson_ratio"),
        *(measured("", f"{bound}_shear_modulus", "GPa") for bound in ("voigt", "reuss")),
        *(measured("", f"C{i}{j}", "GPa") for i, j in pairs),
    ]
    strains = [100 * point.options["strain"] for point in topic.points if point.temperature_K]
    return Section(
        "Elastic constants",
        [
            "The moduli are those of a dense polycrystal. C11, C12 and C44 are means over the "
            "three axes of a cubic lattice; the CSV has all 21 constants, and both bounds on the "
            "shear modulus. Jahn–Teller axes turn under strain at temperature, which can make "
            "C11 − C12 small.",
            *topic.caution(),
            Chart("elastic", "Isothermal moduli and elastic constants.", panels),
            topic.table("In GPa.", "elastic", columns, rows),
        ],
        methods="Elastic constants at 0 K are the linear response at the minimum, with that of the "
        "atoms. "
        + f"At temperature they come from the mean stress in NVT at ±{span(strains)}% of each of "
        "the six strains. "
        * bool(strains)
        + "The moduli are the means of Voigt's and Reuss's bounds.",
    )


def tensile_section(topic: Topic) -> Section:
    found = {point: summaries.tension(point) for point in topic.points}
    curves = {point: summaries.stress_strain(point) for point in topic.points}
    rows: list[Row] = [
        (
            point,
            [
                *(point.options["direction"], point.options["strain_rate_per_s"]),
                *(each.strength_GPa, each.strain, each.modulus_GPa),
            ],
        )
        for point, each in found.items()
    ]
    every_run: list[Row] = [
        (point, [run.arrangement, number, float(strain), float(stress)])
        for point in topic.points
        for number, run in enumerate(point.runs, 1)
        for strain, stress in zip(run.arrays["strain"], run.arrays["stress_GPa"], strict=True)
    ]
    panels = topic.panels("Strength", "GPa", lambda point: found[point].strength_GPa)
    panels += topic.panels("Strain at the strength", "Strain", lambda point: found[point].strain)
    for label, points in spread_out(list(topic.by_case().items()), MOST_CASES):
        series = [
            line_of(f"{point.temperature_K:g} K", curves[point])
            for point in spread_out(points, MOST_SERIES)
        ]
        panels.append(
            Panel(label, "Engineering strain", "True stress (GPa)", series, from_zero=True)
        )
    columns = [
        Column("Along", "direction"),
        Column("", "strain_rate_per_s"),
        measured("Strength (GPa)", "strength", "GPa"),
        measured("At strain", "strain_at_strength"),
        measured(f"Slope to {tensile.LINEAR_STRAIN:.0%} (GPa)", "initial_modulus", "GPa"),
    ]
    curve_columns = [Column("", name) for name in ("arrangement", "run", "strain", "stress_GPa")]
    rates = span([point.options["strain_rate_per_s"] for point in topic.planned])
    return Section(
        "Tensile strength",
        [
            "This is the strength of a flawless crystal that is stretched in under a microsecond, "
            "far above a ceramic's. It can be trusted only if the potential was trained on cells "
            "stretched as far. What follows the peak needs surfaces and broken bonds in the "
            "training data too, so nothing is taken from it.",
            *topic.caution(),
            Chart("tensile", "Strength, and the mean stress–strain curves.", panels),
            topic.table("Means over each run's own peak.", "tensile", columns, rows),
            topic.table("Each run's curve.", "stress_strain", curve_columns, every_run),
        ],
        methods=f"Cells were stretched along one axis at {rates} per second. The strength is the "
        f"highest true stress before it first fell to {tensile.FAILED_SHARE:.0%} of that.",
    )
