"""Extrapolate κ to a potential without force errors.

The idea is that of Wu et al., arXiv:2401.11427. Zhou et al., arXiv:2411.04769, go to second order.
The equations here were not compared with theirs, as only the abstracts were at hand.
"""

import math
from collections.abc import Sequence
from dataclasses import dataclass, replace

from mdflow.core.elements import ATOMIC_NUMBERS, MASSES_AMU
from mdflow.core.evidence import Measurement
from mdflow.core.units import BOLTZMANN, EV_PER_AMU_A2_FS2
from mdflow.methods.hnemd.conductivity import conduction, has_samples
from mdflow.stats.estimate import Estimate
from mdflow.stats.fitting import fit_polynomial, reciprocal, resistivities
from mdflow.store.points import Point

NOISE_LEVELS = (1.0, 2.0, 3.0)
"""The random force added in each step, in units of the potential's own force error."""
NOISE_HELD_FS = 1.0
"""A force error is taken to scatter phonons as a random force does that is drawn anew this often.

It is a convention. The time step cannot stand here, since a potential's error does not know of it.
"""


@dataclass(frozen=True)
class ForceErrorCorrection:
    force_errors_eV_A: tuple[float, ...]
    """The potential's own error and the added noise together, ascending."""
    kappas_W_mK: tuple[Estimate, ...]
    corrected_W_mK: Estimate
    """At zero force error. The point's κ is left uncorrected."""
    resistivity: tuple[float, ...]
    """The coefficients of 1/κ = 1/κ₀ + β₁σ + β₂σ², in m K/W with σ in eV/Å."""


def _diffusion(mass_amu: float, temperature_K: float) -> float:
    """2 m k_B T. A Langevin force that is held for a time t has the variance 2 m k_B T/(τ t)."""
    return 2 * mass_amu * EV_PER_AMU_A2_FS2 * BOLTZMANN * temperature_K


def noise_of(coupling_fs: float, mass_amu: float, temperature_K: float) -> float:
    """The force error in eV/Å that scatters phonons as a Langevin thermostat does."""
    return math.sqrt(_diffusion(mass_amu, temperature_K) / (coupling_fs * NOISE_HELD_FS))


def coupling_for(force_eV_A: float, mass_amu: float, temperature_K: float, step_fs: float) -> float:
    """The Langevin time constant in fs whose random force in one step has this spread."""
    coupling_fs = _diffusion(mass_amu, temperature_K) / (force_eV_A**2 * step_fs)
    return float(f"{max(coupling_fs, 10 * step_fs):.3g}")


def added_noise_eV_A(run: Measurement) -> float:
    bath = run.stage.thermostat
    if bath is None or bath.method != "langevin":
        return 0.0
    return noise_of(bath.coupling_fs, float(run.start.masses.mean()), bath.temperature_K)


def with_noise(point: Point, force_eV_A: float) -> Point:
    conditions, recipe = point.conditions, point.conditions.recipe
    total_amu = sum(MASSES_AMU[ATOMIC_NUMBERS[name]] * n for name, n in recipe.counts.items())
    coupling_fs = coupling_for(
        force_eV_A, total_amu / recipe.atoms, conditions.temperature_K, conditions.time_step_fs
    )
    return replace(point, conditions=replace(conditions, noise_coupling_fs=coupling_fs))


def correct(
    kappa: Estimate, noisy: Sequence[Sequence[Measurement]], force_error_eV_A: float
) -> ForceErrorCorrection | None:
    """From the point's own κ and its runs at each level of noise, whose variances add."""
    errors, kappas = [force_error_eV_A], [kappa]
    for level in noisy:
        runs = [run for run in level if has_samples(run)]
        if runs and (added := added_noise_eV_A(runs[0])):
            errors.append(math.hypot(force_error_eV_A, added))
            kappas.append(conduction(runs).kappa)
    return extrapolate(errors, kappas)


def extrapolate(
    errors_eV_A: Sequence[float], kappas: Sequence[Estimate]
) -> ForceErrorCorrection | None:
    """Fit 1/κ = 1/κ₀ + β₁σ + β₂σ². None if the runs do not bound κ₀.

    Noise adds a scattering rate in proportion to σ², which is all that phonons of one lifetime
    show. Long waves that outlive the rest give the term in σ. With that term alone, κ₀ would be
    too high, and would depend on the levels of noise.
    """
    clear = [level for level in zip(errors_eV_A, kappas, strict=True) if level[1].least > 0]
    if len({error for error, _ in clear}) < 3:
        return None
    errors, kept = zip(*sorted(clear, key=lambda level: level[0]), strict=True)
    terms, _ = fit_polynomial(errors, *resistivities(kept), degree=2, one_curve=True)
    if (corrected := reciprocal(terms[0])) is None:
        return None
    return ForceErrorCorrection(errors, kept, corrected, tuple(term.mean for term in terms))
