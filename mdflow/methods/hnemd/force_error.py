"""Extrapolate κ to a potential without force errors: Wu et al., arXiv:2401.11427."""

import math
from collections.abc import Sequence
from dataclasses import dataclass, replace

from mdflow.core.elements import ATOMIC_NUMBERS, MASSES_AMU
from mdflow.core.evidence import Measurement
from mdflow.core.units import BOLTZMANN, EV_PER_AMU_A2_FS2
from mdflow.methods.hnemd.conductivity import conduction, has_samples
from mdflow.stats.estimate import Estimate
from mdflow.stats.fitting import fit_resistivity, reciprocal
from mdflow.store.points import Point

NOISE_LEVELS = (1.0, 2.0, 3.0)
"""The added force noise, in units of the potential's own force error."""


@dataclass(frozen=True)
class ForceErrorCorrection:
    force_errors_eV_A: tuple[float, ...]
    """The potential's own error and the added noise together, ascending."""
    kappas_W_mK: tuple[Estimate, ...]
    corrected_W_mK: Estimate
    """At zero force error. The point's κ is left uncorrected."""
    slope: float
    """Of 1/κ against the force error, in (m K/W)/(eV/Å)."""


def added_noise_eV_A(run: Measurement) -> float:
    """The spread of the Langevin force: σ² = 2 m k_B T/(τ Δt), with the mean mass."""
    thermostat = run.stage.thermostat
    if thermostat is None or thermostat.method != "langevin":
        return 0.0
    mass = float(run.start.masses.mean()) * EV_PER_AMU_A2_FS2
    energy = BOLTZMANN * thermostat.temperature_K
    return math.sqrt(2 * mass * energy / (thermostat.coupling_fs * run.stage.time_step_fs))


def with_noise(point: Point, noise_eV_A: float) -> Point:
    """The point with the Langevin time constant τ that gives this `added_noise_eV_A`."""
    conditions, recipe = point.conditions, point.conditions.recipe
    total_amu = sum(MASSES_AMU[ATOMIC_NUMBERS[name]] * n for name, n in recipe.counts.items())
    mass = total_amu / recipe.atoms * EV_PER_AMU_A2_FS2
    time_step = conditions.time_step_fs
    coupling_fs = 2 * mass * BOLTZMANN * conditions.temperature_K / (noise_eV_A**2 * time_step)
    rounded = float(f"{max(coupling_fs, 10 * time_step):.3g}")
    return replace(point, conditions=replace(conditions, noise_coupling_fs=rounded))


def correct(
    kappa: Estimate, noisy: Sequence[Sequence[Measurement]], force_error_eV_A: float
) -> ForceErrorCorrection | None:
    """Fit 1/κ = 1/κ₀ + βσ, where σ² adds the potential's error and the noise.

    None if the runs do not bound κ₀.
    """
    levels = [(force_error_eV_A, kappa)]
    for level in noisy:
        runs = [run for run in level if has_samples(run)]
        if runs and (added := added_noise_eV_A(runs[0])):
            levels.append((math.hypot(force_error_eV_A, added), conduction(runs).kappa))
    levels = sorted((each for each in levels if each[1].least > 0), key=lambda each: each[0])
    errors, kappas = tuple(each[0] for each in levels), tuple(each[1] for each in levels)
    if len(set(errors)) < 2:
        return None
    line = fit_resistivity(errors, kappas)
    if (corrected := reciprocal(line.intercept)) is None:
        return None
    return ForceErrorCorrection(errors, kappas, corrected, line.slope.mean)
