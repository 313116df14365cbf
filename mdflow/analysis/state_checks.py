"""Whether the runs were of the solid that was asked for, at its temperature and pressure."""

import math
from collections.abc import Iterator

import numpy as np

from mdflow.analysis import spectra
from mdflow.analysis.case import PointCase, beyond
from mdflow.analysis.observed import empty_slab_A, production_temperature
from mdflow.analysis.runs import AXES, fixed_atoms
from mdflow.core.doubt import WHOLLY, Doubt
from mdflow.core.units import BOLTZMANN, GPA_PER_EV_A3

MAX_RESIDUAL_GPA = 0.3
KAPPA_SHIFT_PER_GPA = 0.04
"""About that of MgO. It only ranks the warning."""
MAX_TEMPERATURE_CHANGE = 0.02
MAX_ENERGY_CHANGE_KT = 0.1
DIFFUSING_SHARE, MOLTEN_SHARE = 0.01, 0.3
MIN_HEAT_CAPACITY_KB = 2 / 3
COLD_K = 200.0
ELEMENTS_LIKELY_MIXED = 4
MAX_EMPTY_SLAB_A = 0.35
LEAST_ATOMS_FOR_GAPS = 200


def residual_pressure(case: PointCase) -> Iterator[str]:
    pressure, target = case.state.pressure_GPa, case.evidence.target_pressure_GPa
    if pressure is None:
        return
    # Atoms held still lack their thermal pressure, γ × 3 k_B T each, with γ up to about 2.
    frozen = int(fixed_atoms(case.runs[0]).sum()) * BOLTZMANN * case.evidence.temperature_K
    lack = 6 * frozen / case.state.volume_A3 * GPA_PER_EV_A3 if frozen else 0.0
    if not beyond(pressure, (target or 0) - lack / 2, MAX_RESIDUAL_GPA + lack / 2):
        return
    shift = KAPPA_SHIFT_PER_GPA * (pressure.mean - (target or 0))
    if target is None:
        remedy = case.remedy(
            "set pressure_GPa to relax it", "relax it at this temperature, and run in that cell"
        )
        yield Doubt(f"The kept cell is at a pressure of {pressure.mean:.2f} GPa: {remedy}.", shift)
    else:
        remedy = case.remedy("raise relaxation_ps", "relax for longer, and run in the mean cell")
        yield Doubt(f"The pressure is {pressure.mean:.2f} GPa and not {target:g}: {remedy}.", shift)


def temperature(case: PointCase) -> Iterator[str]:
    target, measured, warming = (
        case.evidence.temperature_K,
        case.state.temperature_K,
        case.state.warming_K,
    )
    tolerance = MAX_TEMPERATURE_CHANGE * target
    gentler = (
        "driving force or time step" if case.runs[0].stage.driving_force_per_A else "time step"
    )
    if not all(len(run.samples.temperature_K) or production_temperature(run) for run in case.runs):
        yield (
            "No temperature was logged in production, so heating cannot be ruled out: "
            "put dump_thermo in that run too."
        )
    if warming and beyond(warming, 0, tolerance):
        yield Doubt(
            f"The temperature drifted by {warming.mean:+.0f} K in the runs: lower the {gentler}.",
            warming.mean / target,
        )
        return
    if measured and beyond(measured, target, tolerance):
        remedy = case.remedy("raise equilibration_ps", "equilibrate for longer")
        yield Doubt(
            f"The temperature is {measured.mean:.0f} K and not {target:g}: "
            f"{remedy}, or lower the {gentler}.",
            measured.mean / target - 1,
        )


def melting(case: PointCase) -> Iterator[str]:
    share, change = case.state.share_off_site, case.state.energy_change_eV
    remedy = "lower the temperature, or check the potential at this one"
    if share > MOLTEN_SHARE:
        yield Doubt(
            f"The crystal melted or changed its structure, as {share:.0%} of the atoms left their "
            f"sites, so this result is not that of the solid asked for: {remedy}.",
            WHOLLY,
        )
    elif share > DIFFUSING_SHARE:
        yield (
            f"Atoms diffuse, as {share:.0%} of them left their sites, and the heat that they carry "
            f"is not counted: {remedy}."
        )
    elif change and beyond(
        change, 0, MAX_ENERGY_CHANGE_KT * BOLTZMANN * case.evidence.temperature_K
    ):
        yield (
            f"The potential energy changed by {1000 * change.mean:+.0f} meV an atom during the "
            f"runs, so the structure may be melting or still relaxing: "
            f"{case.remedy('raise equilibration_ps', 'equilibrate for longer')}, or {remedy}."
        )


def classical(case: PointCase) -> Iterator[str]:
    kelvin, densities = case.evidence.temperature_K, case.result.vdos_per_THz.values()
    if densities:
        x, y = next(iter(densities)).x, sum(curve.y for curve in densities)
        capacity = float(np.sum(y * spectra.quantum_weight(x, kelvin)) / np.sum(y))
        if capacity >= MIN_HEAT_CAPACITY_KB:
            return
        cause = f"where the quantum heat capacity is {capacity:.0%} of the classical"
    elif kelvin < COLD_K:
        cause, capacity = "where many phonons of most solids are frozen out", MIN_HEAT_CAPACITY_KB
    else:
        return
    yield Doubt(
        f"Classical statistics are doubtful at {kelvin:g} K, {cause}: go by higher temperatures, "
        "or, if the solid is strongly disordered, by the quantum-corrected spectrum.",
        1 - capacity,
    )


def one_arrangement(case: PointCase) -> Iterator[str]:
    """For imported runs, whose sites are unknown: several elements probably share one kind.

    Scatter of about 1/√N over N mixed sites matters once replicas bring the error below it.
    """
    assert case.found
    kappa, counts = case.found.kappa, case.evidence.counts.values()
    shared = len(case.runs) > 1 and len({run.arrangement for run in case.runs}) == 1
    if not (shared and case.imported and len(counts) >= ELEMENTS_LIKELY_MIXED):
        return
    if kappa.error * math.sqrt(mixed := sum(counts) - max(counts)) < kappa.mean:
        yield Doubt(
            "All replicas share one arrangement of atoms, so the error leaves out how "
            "arrangements differ: if the sites are mixed, give each run its own.",
            1 / math.sqrt(mixed),
        )


def empty_space(case: PointCase) -> Iterator[str]:
    run = case.runs[0]
    # NEMD measures its length from the atoms, so space behind its wall does no harm.
    axes = {
        n: a
        for n, a in AXES.items()
        if not (case.result.length_nm and n == case.evidence.direction)
    }
    if not all(run.start.periodic[axis] for axis in axes.values()):
        yield (
            "The cell is open on some side, and κ counts the whole box: if that holds vacuum, "
            "multiply κ by the box's thickness over the sample's."
        )
    elif case.evidence.counts and len(run.start) >= LEAST_ATOMS_FOR_GAPS:
        gap, name = max((empty_slab_A(run, axis), name) for name, axis in axes.items())
        if gap > MAX_EMPTY_SLAB_A:
            yield Doubt(
                f"The structure has an empty slab of {gap:.1f} Å across {name}, which κ counts as "
                "solid: if the box was enlarged, scale the positions with it.",
                WHOLLY,
            )


OF_STATE = (residual_pressure, temperature, melting)
OF_SAMPLE = (classical, one_arrangement, empty_space)
"""These need a κ."""
