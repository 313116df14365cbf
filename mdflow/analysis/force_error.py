"""Extrapolate κ to a potential without force errors: Wu et al., arXiv:2401.11427."""

import math
from collections.abc import Sequence

from mdflow.analysis import hnemd
from mdflow.analysis.findings import ForceErrorCorrection
from mdflow.core.evidence import Measurement
from mdflow.core.units import BOLTZMANN, EV_PER_AMU_A2_FS2
from mdflow.stats.estimate import Estimate
from mdflow.stats.fitting import fit_resistivity, reciprocal


def added_noise_eV_A(run: Measurement) -> float:
    """The spread of the Langevin force: σ² = 2 m k_B T/(τ Δt), with the mean mass."""
    thermostat = run.stage.thermostat
    if thermostat is None or thermostat.method != "langevin":
        return 0.0
    mass = float(run.start.masses.mean()) * EV_PER_AMU_A2_FS2
    energy = BOLTZMANN * thermostat.temperature_K
    return math.sqrt(2 * mass * energy / (thermostat.coupling_fs * run.stage.time_step_fs))


def correct(
    kappa: Estimate, noisy: Sequence[Sequence[Measurement]], force_error_eV_A: float
) -> ForceErrorCorrection | None:
    """Fit 1/κ = 1/κ₀ + βσ, where σ² adds the potential's error and the noise.

    None if the runs do not bound κ₀.
    """
    levels = [(force_error_eV_A, kappa)]
    for level in noisy:
        runs = [run for run in level if hnemd.has_samples(run)]
        if runs and (added := added_noise_eV_A(runs[0])):
            levels.append((math.hypot(force_error_eV_A, added), hnemd.conduction(runs).kappa))
    levels = sorted((each for each in levels if each[1].least > 0), key=lambda each: each[0])
    errors, kappas = tuple(each[0] for each in levels), tuple(each[1] for each in levels)
    if len(set(errors)) < 2:
        return None
    line = fit_resistivity(errors, kappas)
    if (corrected := reciprocal(line.intercept)) is None:
        return None
    return ForceErrorCorrection(errors, kappas, corrected, line.slope.mean)
