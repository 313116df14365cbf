"""The MTTK barostat, baths that rescale, and the other things that only some stages have."""

import math
from dataclasses import replace

import numpy as np
import pytest
from ase import Atoms
from ase.md.velocitydistribution import Stationary, ZeroRotation
from engine_checks import finish, numbers_of, run
from models import rock_salt, toy_model
from scipy.integrate import cumulative_trapezoid

from mdflow.core.protocol import (
    Barostat,
    Baths,
    MomentumCorrection,
    MovedGroup,
    Profile,
    Protocol,
    Stage,
    Thermostat,
)
from mdflow.core.units import BOLTZMANN, EV_PER_AMU_A2_FS2, GPA_PER_EV_A3
from mdflow.engine import Simulation
from mdflow.engine.md.momentum import without_rigid_motion

MODEL, KELVIN = toy_model(), 600
CHAIN = Thermostat("nose-hoover", KELVIN, 50)
SLABS = np.repeat(np.arange(4), 16)[:, None]
FREE, HELD = 1.0, math.inf
GPA = 8
PISTONS = {
    "iso": Barostat("mttk", (GPA,), (FREE,), 600),
    "aniso": Barostat("mttk", (GPA,) * 3, (FREE,) * 3, 600),
    "tri": Barostat("mttk", (GPA, GPA, GPA, 0, 0, 0), (FREE,) * 6, 600),
    "y": Barostat("mttk", (0, GPA, 0), (HELD, FREE, HELD), 600),
}


@pytest.fixture(scope="module")
def warm(cpu):
    barostat = Barostat("berendsen", (1,), (150,), 50)
    stage = Stage(500, 2.0, Thermostat("langevin", KELVIN, 50), barostat, KELVIN)
    return replace(run([rock_salt(2)], MODEL, Protocol((stage,)), cpu)[0].final, groups=SLABS)


def one_stage(systems, stage, backend):
    return [result.stages[0] for result in run(systems, MODEL, Protocol((stage,)), backend)]


def assert_consistent(estimates, expected, greatest_error):
    error = np.std(estimates, ddof=1) / np.sqrt(len(estimates))
    assert error < greatest_error and abs(np.mean(estimates) - expected) < 4 * error


def history(system, stage, backend, names):
    """The stage's samples, and these arrays of a snapshot after each step."""
    simulation, states = Simulation([system], MODEL, Protocol((stage,)), [0], backend), []
    while not simulation.finished:
        simulation.advance(1)
        states.append(simulation.snapshot())
    return simulation.results()[0].stages[0], [np.array([s[n][0] for s in states]) for n in names]


def chain_energy(velocities, freedom, steps_in_period):
    """Of a Nosé–Hoover chain whose velocities, in units of 1/τ, are known at every step."""
    positions = cumulative_trapezoid(velocities, axis=0, initial=0) / steps_in_period
    return BOLTZMANN * KELVIN * (velocities**2 / 2 + positions) @ [freedom, 1, 1, 1]


@pytest.mark.parametrize("thermostat", [None, CHAIN], ids=["nph", "npt"])
@pytest.mark.parametrize(("form", "freedom"), [("iso", 1), ("aniso", 3), ("tri", 6), ("y", 1)])
def test_mttk_conserves_its_energy_to_second_order(cpu, warm, form, freedom, thermostat):
    errors = []
    for step_fs in (2.0, 1.0):
        stage = Stage(int(200 / step_fs), step_fs, thermostat, PISTONS[form], thermo_every=1)
        names = ("piston_rates", "piston_mass", "chain", "piston_chain")
        samples, (rates, mass, chain, piston_chain) = history(warm, stage, cpu, names)
        work = GPA / GPA_PER_EV_A3 * np.linalg.det(samples.cell_A)
        total = samples.kinetic_eV + samples.potential_eV + work
        total += mass / 2 * (rates**2 @ [1, 1, 1, 2, 2, 2])
        total += chain_energy(chain, 3 * 63, 50 / step_fs)
        total += chain_energy(piston_chain, freedom, 600 / step_fs)
        errors.append(total.std())
    assert errors[0] / errors[1] == pytest.approx(4, rel=0.15)
    assert errors[1] < work.std() / 20
    moved = abs(samples.cell_A - warm.cell).max(axis=0) > 1e-9
    assert moved.sum() == {"iso": 3, "aniso": 3, "tri": 9, "y": 1}[form]


def test_mttk_samples_the_isothermal_isobaric_ensemble(cpu):
    """There ⟨P⟩ = P₀, ⟨PV⟩ = P₀⟨V⟩ − k_BT, and K has the variance N_f (k_BT)²/2.

    Six free components share their energy too slowly for a run this short.
    """
    stage = Stage(5000, 3.0, CHAIN, replace(PISTONS["iso"], coupling_fs=300), thermo_every=2)
    kT, estimates = BOLTZMANN * KELVIN, []
    for samples in one_stage([rock_salt(1)] * 8, replace(stage, new_velocities_K=KELVIN), cpu):
        volume, kinetic = np.linalg.det(samples.cell_A[500:]), samples.kinetic_eV[500:]
        excess = samples.pressure_GPa[500:, :3].mean(axis=1) - GPA
        covariance = np.cov(excess / GPA_PER_EV_A3, volume)[0, 1]
        # A window keeps the ends of the cell's swings out of the mean.
        mean = np.average(excess, weights=np.hanning(len(excess)))
        estimates.append([mean, covariance / kT, kinetic.var() / (21 * kT**2 / 2)])
    excess, covariance, variance = np.transpose(estimates)
    # Without the term 2K/N_f, the pressure of these eight atoms would be 0.12 GPa too high.
    assert_consistent(excess, 0, 0.015)
    assert_consistent(covariance, -1, 0.12)
    assert_consistent(variance, 1, 0.06)


def test_mttk_follows_a_ramp_of_each_component(cpu, warm):
    final = (6, 0, 3, 0, 0, 2)
    barostat = Barostat("mttk", (1, 1, 1, 0, 0, 0), (FREE,) * 6, 400, final)
    (samples,) = one_stage([warm], Stage(3000, 2.0, CHAIN, barostat, thermo_every=1), cpu)
    thirds = samples.pressure_GPa.reshape(3, -1, 6).mean(axis=1)
    expected = np.linspace(barostat.pressures_GPa, final, 7)[1::2]
    np.testing.assert_allclose(thirds, expected, atol=0.1)


@pytest.mark.parametrize("method", ["nose-hoover", "bussi"])
def test_rescaling_baths_are_canonical_and_count_their_heat(cpu, warm, method):
    baths = Baths(0, 0, 2, KELVIN, 200, 10, method)
    stage = Stage(3000, 1.0, baths=baths, thermo_every=5, profile=Profile(0, 5, 1))
    # A chain draws no random numbers, so only different starts give different replicas.
    starts = [replace(warm, velocities=f * warm.velocities) for f in (1, -1, 1.1, -1.1)]
    simulation = Simulation(starts, MODEL, Protocol((stage,)), range(4), cpu)
    kinetic, masses = [], warm.masses.reshape(4, 16, 1)[::2] * EV_PER_AMU_A2_FS2
    while not simulation.finished:
        simulation.advance(5)
        velocities = np.array([s.velocities.reshape(4, 16, 3)[::2] for s in simulation.systems()])
        centres = (masses * velocities).sum(axis=2, keepdims=True) / masses.sum(1, keepdims=True)
        kinetic.append((masses * (velocities - centres) ** 2).sum(axis=(2, 3)) / 2)
    # In units of k_BT, each bath's has a gamma distribution, of shape (3n − 3)/2.
    reduced = np.array(kinetic[40:]) / (BOLTZMANN * np.array([800, 400]))
    # Bussi's bath gives the power (K₀ − K)/τ, so it falls short of K₀ while heat flows.
    given = np.mean([r.stages[0].profile.bath_energy_eV for r in simulation.results()], axis=0)
    power = (given[-1] - given[39]) / 2800 / (BOLTZMANN * np.array([800, 400]))
    expected = 22.5 - power * (baths.coupling_fs if method == "bussi" else 0)
    np.testing.assert_allclose(reduced.mean(axis=(0, 1)), expected, rtol=0.03)
    np.testing.assert_allclose(reduced.var(axis=(0, 1)), 22.5, rtol=0.2)
    for start, result in zip(starts, simulation.results(), strict=True):
        (samples,), final = result.stages, result.final
        given = samples.profile.bath_energy_eV
        assert given[-1, 0] > 2 and given[-1, 1] < -2
        assert np.ptp(samples.kinetic_eV + samples.potential_eV - given.sum(axis=1)) < 0.02
        assert abs(final.masses @ (final.velocities - start.velocities)).max() < 1e-8


def test_rigid_motion_is_removed_as_ase_removes_it(warm):
    velocities = without_rigid_motion(warm.velocities, warm.positions, warm.masses, SLABS[:, 0])
    for own in np.arange(64).reshape(4, 16):
        atoms = Atoms(warm.numbers[own], warm.positions[own], masses=warm.masses[own])
        atoms.set_velocities(warm.velocities[own])
        Stationary(atoms, preserve_temperature=False)
        ZeroRotation(atoms, preserve_temperature=False)
        np.testing.assert_allclose(velocities[own], atoms.get_velocities(), atol=1e-12)


STEPS = Stage(6, 2.0, thermo_every=2)
EVERY_COUPLING = Protocol(
    (
        replace(
            STEPS, thermostat=CHAIN, barostat=replace(PISTONS["tri"], final_pressures_GPa=(1,) * 6)
        ),
        replace(STEPS, barostat=PISTONS["aniso"], lengthening_A=(0.002, 0, 0)),
        replace(
            STEPS, baths=Baths(0, 1, 3, KELVIN, 99, 9, "nose-hoover"), profile=Profile(0, 1, 2)
        ),
        replace(
            STEPS,
            baths=Baths(0, 1, 3, KELVIN, 99, 9, "bussi"),
            moved_group=MovedGroup((0, 0), (0, 0.01, 0)),
            momentum_correction=MomentumCorrection(4, 0),
        ),
    )
)


def test_a_run_resumes_bit_for_bit_at_any_step_and_alone_or_in_a_batch(cpu, warm):
    hotter = replace(warm, velocities=2 * warm.velocities)
    expected = numbers_of(run([hotter, warm], MODEL, EVERY_COUPLING, cpu)[1])
    simulation = Simulation([warm], MODEL, EVERY_COUPLING, [1], cpu)
    while not simulation.finished:
        simulation.advance(4)
        snapshot, simulation = (
            simulation.snapshot(),
            Simulation([warm], MODEL, EVERY_COUPLING, [1], cpu),
        )
        simulation.restore(snapshot)
    assert np.array_equal(numbers_of(simulation.results()[0]), expected)


def test_a_stale_list_changes_nothing(cpu, warm):
    protocol = Protocol(tuple(replace(stage, steps=40) for stage in EVERY_COUPLING.stages))
    results = []
    for skin_A in (0.1, 2.0):
        simulation = Simulation([warm], MODEL, protocol, [0], cpu)
        neighbours = simulation._field.neighbours
        neighbours.skin, neighbours.change_skin = skin_A, lambda steps: None
        results.append(numbers_of(finish(simulation)[0]))
    assert np.array_equal(*results)


def test_the_gpu_follows_the_cpu(cpu, warm):
    pytest.importorskip("numba_cuda")
    from gpus import gpu_backend

    systems = [warm, replace(warm, velocities=2 * warm.velocities)]
    on_gpu, on_cpu = (run(systems, MODEL, EVERY_COUPLING, each) for each in (gpu_backend(), cpu))
    for ours, theirs in zip(on_gpu, on_cpu, strict=True):
        np.testing.assert_allclose(ours.final.cell, theirs.final.cell, atol=1e-6)
        np.testing.assert_allclose(ours.final.positions, theirs.final.positions, atol=1e-5)
        np.testing.assert_allclose(ours.final.velocities, theirs.final.velocities, atol=1e-6)
        given = [each.stages[2].profile.bath_energy_eV for each in (ours, theirs)]
        np.testing.assert_allclose(*given, atol=1e-4)
