"""Whether the runs were of the solid that was asked for, at its temperature and pressure."""

import math
from collections.abc import Iterator

import numpy as np

from mdflow.analysis import spectra
from mdflow.analysis.case import PointCase, beyond
from mdflow.analysis.observed import production_temperature
from mdflow.analysis.runs import cell_of, fixed_atoms
from mdflow.analysis.solid_checks import (
    DIFFUSING_SHARE,
    absurd_volume,
    has_changed,
    melting,
    transformed,
)
from mdflow.core.diagnosis.plausibility import longest_step_fs
from mdflow.core.diagnosis.remedies import step_remedy
from mdflow.core.doubt import Doubt
from mdflow.core.evidence import Measurement
from mdflow.core.units import BOLTZMANN, GPA_PER_EV_A3

MAX_RESIDUAL_GPA = 0.3
KAPPA_SHIFT_PER_GPA = 0.04
"""About that of MgO. It only ranks the warnings."""
MAX_DEVIATOR_GPA = 0.5
DISORDER_GPA = 6.0
"""Over √atoms: the deviator that one arrangement, or one frozen wall, may have by chance."""
MAX_TEMPERATURE_CHANGE = 0.02
MIN_HEAT_CAPACITY_KB = 2 / 3
COLD_K = 200.0
ELEMENTS_LIKELY_MIXED = 4


_CHANGED = "the structure changed, so mend that first"


def _lack_GPa(case: PointCase) -> float:
    """Atoms held still lack their thermal pressure, γ × 3 k_B T each, with γ up to about 2."""
    frozen = int(fixed_atoms(case.runs[0]).sum()) * BOLTZMANN * case.evidence.temperature_K
    return 6 * frozen / case.state.volume_A3 * GPA_PER_EV_A3 if frozen else 0.0


def residual_pressure(case: PointCase) -> Iterator[str]:
    pressure, target = case.state.pressure_GPa, case.evidence.target_pressure_GPa
    if pressure is None:
        return
    lack = _lack_GPa(case)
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
        remedy = _CHANGED if has_changed(case) else remedy
        yield Doubt(f"The pressure is {pressure.mean:.2f} GPa and not {target:g}: {remedy}.", shift)


def uneven_stress(case: PointCase) -> Iterator[str]:
    tolerance = MAX_DEVIATOR_GPA + DISORDER_GPA / math.sqrt(len(case.runs[0].start))
    tolerance += _lack_GPa(case) / 4
    faults = [
        (run, {name: each.mean for name, each in parts.items() if beyond(each, 0, tolerance)})
        for run, parts in zip(case.runs, case.state.deviators_GPa, strict=True)
    ]
    run, worst = max(faults, key=lambda fault: max(map(abs, fault[1].values()), default=0))
    if not worst:
        return
    parts = [
        f"{GPa:+.1f} GPa from the mean pressure along {a}"
        if a == b
        else f"a shear of {GPa:+.1f} GPa in {a}{b}"
        for (a, b), GPa in zip(map(tuple, worst), worst.values(), strict=True)
    ]
    remedy = _stress_remedy(case, run, is_sheared=any(a != b for a, b in map(tuple, worst)))
    yield Doubt(
        f"The stress is far from hydrostatic, with {' and '.join(parts)}: {remedy}.",
        KAPPA_SHIFT_PER_GPA * max(map(abs, worst.values())),
    )


def _stress_remedy(case: PointCase, run: Measurement, is_sheared: bool) -> str:
    """What kept the cell from giving way: no relaxation, too few freedoms, or too little time."""
    if has_changed(case):
        return _CHANGED
    if case.imported:
        return f"relax {'all six components' if is_sheared else 'each axis'}, and run in that cell"
    cell, built = cell_of(run), (run.built or run.start).cell
    is_rectangular = np.allclose(cell, np.diag(np.diag(cell)), atol=1e-6)
    if is_sheared and is_rectangular:
        return (
            "relaxation keeps a rectangular cell's angles, so give a structure file whose cell is "
            "slightly sheared, and a pressure_GPa"
        )
    if case.evidence.target_pressure_GPa is None:
        return "set pressure_GPa to relax the cell"
    scale = np.linalg.norm(cell) / np.linalg.norm(built)
    if run.built and np.allclose(cell, scale * built, rtol=1e-7, atol=1e-6):
        return (
            "relaxation keeps a cubic lattice cubic, so give a run's last_frame.xyz as the "
            "structure, whose axes then relax one by one"
        )
    return "raise relaxation_ps"


def time_step(case: PointCase) -> Iterator[str]:
    yield from coarse_step(case.runs[0].stage.time_step_fs, case.top_THz, not case.imported)


def coarse_step(step_fs: float, top_THz: float, in_a_study: bool = True) -> Iterator[str]:
    if step_fs > longest_step_fs(top_THz):
        yield (
            f"The time step of {step_fs:g} fs is too long for the highest frequency, of about "
            f"{top_THz:.0f} THz, so the vibrations and κ are distorted: "
            f"{step_remedy(top_THz, in_a_study)}."
        )


def temperature(case: PointCase) -> Iterator[str]:
    target, measured, warming = (
        case.evidence.temperature_K,
        case.state.temperature_K,
        case.state.warming_K,
    )
    tolerance = MAX_TEMPERATURE_CHANGE * target
    keys = ["driving_force_per_A"] * bool(case.runs[0].stage.driving_force_per_A) + ["time_step_fs"]
    gentler = f"lower {' or '.join(map(case.setting, keys))}"
    if not all(len(run.samples.temperature_K) or production_temperature(run) for run in case.runs):
        yield (
            "No temperature was logged in production, so heating cannot be ruled out: "
            "put dump_thermo in that run too."
        )
    if warming and beyond(warming, 0, tolerance):
        remedy = case.numerical_remedy or gentler
        # Latent heat warms or cools a run that has no thermostat.
        if case.state.share_off_site > DIFFUSING_SHARE and not case.numerical_remedy:
            remedy = f"atoms left their sites, so lower {case.setting('temperatures_K')}"
        yield Doubt(
            f"The temperature drifted by {warming.mean:+.0f} K in the runs: {remedy}.",
            warming.mean / target,
        )
    elif measured and beyond(measured, target, tolerance):
        longer = case.remedy("raise equilibration_ps", "equilibrate for longer")
        remedy = case.numerical_remedy or f"{longer}, or {gentler}"
        yield Doubt(
            f"The temperature is {measured.mean:.0f} K and not {target:g}: {remedy}.",
            measured.mean / target - 1,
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


OF_STATE = (
    transformed,
    absurd_volume,
    time_step,
    residual_pressure,
    uneven_stress,
    temperature,
    melting,
)
OF_SAMPLE = (classical, one_arrangement)
"""These need a κ."""
