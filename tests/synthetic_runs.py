"""Runs with a known κ, built in SI units so that they share no conversion with the analysis."""

from dataclasses import replace

import numpy as np
from scipy.signal import lfilter

from mdflow.analysis.point_result import PointResult
from mdflow.core.evidence import Evidence, Measurement
from mdflow.core.protocol import Baths, Correlation, Profile, Stage, Thermostat
from mdflow.core.result import ProfileResult, SpectrumResult, StageResult, VibrationResult
from mdflow.core.system import System
from mdflow.stats.estimate import with_interval

K_B, EV = 1.380649e-23, 1.602176634e-19
CURRENT = EV * 1e-10 / 1e-15
"""An eV·Å/fs in W·m."""
SPACING_A = 2.1
LAGS, LAG_FS = 100, 10.0
TIMES_PS = np.arange(1 - LAGS, LAGS) * LAG_FS / 1000


def crystal(planes=(16, 16, 16)):
    sites = np.indices(planes).reshape(3, -1).T
    numbers = np.where(sites.sum(axis=1) % 2, 8, 12)
    return System(numbers, sites * SPACING_A, np.diag(planes) * SPACING_A)


CRYSTAL = crystal()


def noise(rng, count, strength, sample_ps, memory_ps=0.5):
    """Correlated noise whose average over a long t has the variance `strength`/t."""
    memory = np.exp(-sample_ps / memory_ps)
    shocks = rng.normal(size=count) * np.sqrt(strength / sample_ps)
    first = rng.normal() * np.sqrt(strength / sample_ps * (1 - memory) / (1 + memory))
    return lfilter([1 - memory], [1, -memory], shocks, zi=[memory * first])[0]


def thermo(rng, count, system, kelvin, GPa=0.0, heat=None):
    temperature = kelvin * (1 + rng.normal(size=count) / np.sqrt(1.5 * len(system)))
    kinetic = 1.5 * len(system) * K_B / EV * temperature
    pressure = np.outer(0.05 * rng.normal(size=count), [0.5, 1, 1.5, 9, 9, 9])
    pressure += [GPa - 0.2, GPa, GPa + 0.2, 0.3, 0.3, 0.3]
    cells = np.broadcast_to(system.cell, (count, 3, 3))
    current = np.zeros((0 if heat is None else len(heat), 3, 3))
    if heat is not None:
        current[:, 1, 0], current[:, 1, 1], current[:, 0, 1] = 0.75 * heat, 0.25 * heat, 1e3
    return StageResult(temperature, kinetic, kinetic[::-1], pressure, cells, current)


def hnemd_run(rng, kappa=2.5, force=4e-4, ps=4000.0, kelvin=900.0, GPa=0.0, loud=1.0, **fields):
    """`kappa` may be a function of the time in ps. The noise is `loud` times linear response's."""
    count, volume = max(round(ps), 1), CRYSTAL.volume * 1e-30
    signal = kappa(np.arange(count) + 0.5) if callable(kappa) else np.full(count, kappa)
    strength = 2 * signal[-1] * K_B / (volume * 1e-12 * (force * 1e10) ** 2)
    values = signal + loud * noise(rng, count, strength, 1.0)
    heat = values * kelvin * volume * force * 1e10 / CURRENT
    stage = Stage(
        500 * count,
        2.0,
        Thermostat("nose-hoover", kelvin, 200.0),
        driving_force_per_A=(0, force, 0),
        thermo_every=500,
        heat_every=500,
    )
    samples = thermo(rng, count, CRYSTAL, kelvin, GPa, heat)
    return Measurement("run", stage, samples, CRYSTAL, **{"driven_before_ps": 50.0, **fields})


def green_kubo_run(rng, modes=((2.5, 0.5),), ps=3000.0, kelvin=900.0, optical=0.0):
    """Each mode is a κ and its lifetime in ps. The optical part is a multiple of their current."""
    count, volume = round(ps / 0.02), CRYSTAL.volume * 1e-30
    heat = sum(
        noise(rng, count, 2 * kappa * K_B * kelvin**2 * volume / 1e-12, 0.02, lifetime) / CURRENT
        for kappa, lifetime in modes
    )
    # The rate of change of something that rings at 12 THz for 1 ps, and so carries no heat.
    pole = np.exp(0.02 * (2j * np.pi * 12 - 1))
    ringing = np.diff(lfilter([1], [1, -pole], rng.normal(size=count + 1)).real)
    heat = heat + optical * heat.std() * ringing / (ringing.std() or 1)
    stage = Stage(10 * count, 2.0, thermo_every=500, heat_every=10, heat_is_instantaneous=True)
    return Measurement("run", stage, thermo(rng, count // 50, CRYSTAL, kelvin, heat=heat), CRYSTAL)


def nemd_run(rng, conductance=0.5, slabs=5, wall=8, ps=4000.0, kelvin=900.0):
    """G in GW/m²/K, along y. Baths and slabs are two planes thick; the wall spans the boundary."""
    planes = wall + 2 * (slabs + 2)
    system = crystal((12, planes, 12))
    plane = (np.round(system.positions[:, 1] / SPACING_A).astype(int) + wall // 2) % planes
    labels = np.where(plane < wall, 0, (plane - wall) // 2 + 1)
    system = replace(system, groups=labels[:, None])
    count, area = round(ps), (12 * SPACING_A * 1e-10) ** 2
    watts = conductance * 1e9 * area * 0.2 * kelvin
    strength = 2 * K_B * kelvin**2 * conductance * 1e9 * area / 1e-12
    passed = np.cumsum(watts + noise(rng, count, strength, 1.0)) * 1e-12 / EV
    line = np.append(0, np.linspace(1.1, 0.9, slabs + 2) * kelvin)
    profile = ProfileResult(
        line + (line > 0) * rng.normal(size=(count, len(line))), np.outer(passed, [1, -1])
    )
    stage = Stage(
        500 * count,
        2.0,
        fixed_group=(0, 0) if wall else None,
        thermo_every=500,
        baths=Baths(0, 1, slabs + 2, kelvin, 0.1 * kelvin, 200.0),
        profile=Profile(0, 10, 50),
    )
    samples = replace(thermo(rng, count, system, kelvin), profile=profile)
    return Measurement("run", stage, samples, system, driven_before_ps=50.0)


def peak(centre_THz, width_THz=2.0):
    """The correlation whose spectrum is a Gaussian of unit area."""
    return np.cos(2 * np.pi * centre_THz * TIMES_PS) * np.exp(
        -2 * (np.pi * width_THz * TIMES_PS) ** 2
    )


def with_spectrum(rng, run, shape, group=None, blur=0.0, measured=True):
    """K(t) is `shape` times the current that the atoms of `group` really carry."""
    share = np.mean(run.start.groups[:, 0] == group) if group else 1.0
    if run.stage.baths:
        eV_per_fs = run.samples.profile.bath_energy_eV[-1, 0] / (2.0 * run.stage.steps)
        direct = np.full(8, eV_per_fs * share * run.start.cell[1, 1])
    else:
        blocks = np.array_split(run.samples.heat_current[:, 1].sum(axis=1), 8)
        direct = share * np.array([block.mean() for block in blocks])
    rough = sum(np.outer(rng.normal(size=8), peak(at, 0.5)) for at in np.arange(0, 25, 0.5))
    rough -= np.outer(rough[:, LAGS - 1], peak(8, 5))
    odd = 30 * np.sin(2 * np.pi * 5 * TIMES_PS)
    both = direct[:, None] * (shape + odd + blur * rough)
    spectrum = SpectrumResult(
        both[..., None] * [0.7, 0.3], np.full(8, 1000), direct if measured else direct * np.nan
    )
    settings = Correlation(5, LAGS, 1, (0, group) if group else None)
    return replace(
        run,
        stage=replace(run.stage, spectrum=settings),
        samples=replace(run.samples, spectrum=spectrum),
    )


def with_vibrations(run, magnesium_THz=8.0, oxygen_THz=14.0):
    correlation = np.array([peak(magnesium_THz), peak(oxygen_THz)])[:, LAGS - 1 :] * 0.2
    vibrations = VibrationResult(np.array([12, 8]), np.array([500, 500]), correlation)
    return replace(
        run,
        stage=replace(run.stage, vibrations=Correlation(5, LAGS)),
        samples=replace(run.samples, vibrations=vibrations),
    )


def evidence(runs, **fields):
    stage = runs[0].stage
    held = stage.thermostat or stage.baths
    force = stage.driving_force_per_A and stage.driving_force_per_A[1]
    settings = {
        "material": "MgO",
        "formula": "MgO",
        "potential": "toy",
        "supercell": "x".join(str(round(n)) for n in np.diag(runs[0].start.cell) / SPACING_A / 2),
        "temperature_K": held.temperature_K if held else 900.0,
        "target_pressure_GPa": 0.0,
        "method": "hnemd" if force else "nemd" if stage.baths else "green-kubo",
        "direction": "y",
        "driving_force_per_A": force,
        "engine": "native",
        "counts": {"Mg": len(runs[0].start) // 2, "O": len(runs[0].start) // 2},
        "runs": runs,
        "unit_cells": len(runs[0].start) / 8,
    }
    return Evidence(**{**settings, **fields})


def point(kappa, error, freedom=100, **fields):
    """A finished result, for comparisons."""
    plain = PointResult("A", "MgO", "toy", "8x8x8", 900.0, 0.0, "hnemd", "y", 4e-4, "native", 4096)
    return replace(plain, kappa_W_mK=with_interval(kappa, error, freedom), **fields)
