from dataclasses import replace

import numpy as np
import pytest
from engine_checks import run
from models import rock_salt, toy_model

from mdflow.core.errors import InputError
from mdflow.core.protocol import Barostat, Protocol, Stage, Thermostat
from mdflow.core.result import BlowUp
from mdflow.core.units import BOLTZMANN, EV_PER_AMU_A2_FS2, GPA_PER_EV_A3
from mdflow.engine import ForceField, Simulation, evaluate

MODEL = toy_model()


@pytest.fixture(scope="module")
def warm(cpu):
    stage = Stage(500, 2.0, Thermostat("langevin", 900, 50), new_velocities_K=900)
    return run([rock_salt(2)], MODEL, Protocol((stage,)), cpu)[0].final


def one_stage(systems, stage, backend, model=MODEL):
    return [result.stages[0] for result in run(systems, model, Protocol((stage,)), backend)]


def assert_consistent(estimates, expected, precision):
    """Independent estimates agree with the truth to four standard errors, and those are small."""
    error = np.std(estimates, ddof=1) / np.sqrt(len(estimates))
    assert error < precision * abs(expected)
    assert abs(np.mean(estimates) - expected) < 4 * error


def test_the_energy_error_falls_as_the_square_of_the_time_step(cpu, warm):
    errors = []
    for time_step in (4.0, 2.0, 1.0):
        stage = Stage(int(400 / time_step), time_step, thermo_every=int(4 / time_step))
        (samples,) = one_stage([warm], stage, cpu)
        errors.append(np.std(samples.kinetic_eV + samples.potential_eV))
    assert np.array(errors[:-1]) / errors[1:] == pytest.approx(4, rel=0.1)


def test_samples_are_those_of_the_frame(cpu, warm):
    stage = Stage(3, 2.0, Thermostat("bussi", 900, 10), thermo_every=3, heat_every=1)
    (result,) = run([warm], MODEL, Protocol((stage,)), cpu)
    frame, samples = result.final, result.stages[0]
    energies, _, virials = evaluate(MODEL, frame, cpu)
    flux = (frame.masses * frame.velocities.T) @ frame.velocities * EV_PER_AMU_A2_FS2
    pressure = (flux + virials.sum(axis=0)) / frame.volume * GPA_PER_EV_A3
    assert samples.potential_eV[0] == pytest.approx(energies.sum(), abs=1e-4)
    assert samples.temperature_K[0] == pytest.approx(np.trace(flux) / (3 * 63 * BOLTZMANN))
    voigt = pressure[[0, 1, 2, 1, 0, 0], [0, 1, 2, 2, 2, 1]]
    assert samples.pressure_GPa[0] == pytest.approx(voigt, abs=1e-4)
    heat = np.einsum("iab,ib->ab", virials, frame.velocities)
    assert samples.heat_current[-1] == pytest.approx(heat, abs=1e-6)


@pytest.mark.parametrize("drive", [(0, 0.05, 0), (0.02, -0.03, 0.04)])
@pytest.mark.parametrize("transverse", [False, True])
def test_hnemd_heats_at_the_rate_of_its_power(cpu, warm, drive, transverse):
    """dE/dt = Fe·J − (Σ_i v_i)·(the mean driving force)."""
    stage = Stage(
        400,
        0.5,
        driving_force_per_A=drive,
        thermo_every=1,
        heat_every=1,
        transverse_heat=transverse,
    )
    simulation = Simulation([warm], MODEL, Protocol((stage,)), [0], cpu)
    field, lost = ForceField(MODEL, [warm], cpu), []
    while not simulation.finished:
        simulation.advance(1)
        (frame,) = simulation.systems()
        field.move([frame])
        mean_force = drive @ field.evaluate()[0].virials.mean(axis=0)
        lost.append(frame.velocities.sum(axis=0) @ mean_force)
    samples = simulation.results()[0].stages[0]
    power = samples.heat_current.sum(axis=2) @ drive - lost
    work = np.cumsum(power[1:] + power[:-1]) * stage.time_step_fs / 2
    energy = samples.kinetic_eV + samples.potential_eV
    assert abs(work).max() > 0.05
    assert abs(energy[1:] - energy[0] - work).max() < 0.02 * abs(work).max()
    assert abs(frame.masses @ frame.velocities).max() < 1e-6


def test_the_cheap_heat_current_is_the_whole_one_along_the_force(cpu, warm):
    stage = Stage(40, 2.0, driving_force_per_A=(0, 0, 1e-3), thermo_every=7, heat_every=10)
    cheap, whole = (
        one_stage([warm], replace(stage, transverse_heat=on), cpu)[0] for on in (False, True)
    )
    assert np.array_equal(cheap.heat_current[:, 2], whole.heat_current[:, 2])
    assert np.array_equal(cheap.pressure_GPa, whole.pressure_GPa)
    assert not cheap.heat_current[:, :2].any()
    assert whole.heat_current.all()


@pytest.mark.parametrize("method", ["bussi", "nose-hoover", "langevin"])
def test_kinetic_energy_is_canonical(cpu, method):
    """⟨K⟩ = N_f k_BT/2 and var K = N_f (k_BT)²/2."""
    stage = Stage(4000, 2.0, Thermostat(method, 900, 20), new_velocities_K=1800, thermo_every=4)
    systems = [rock_salt((1, 1, 2), seed=seed) for seed in range(16)]
    kinetic = np.array([s.kinetic_eV[150:] for s in one_stage(systems, stage, cpu)])
    kT, freedom = 900 * BOLTZMANN, 3 * 16 - 3
    assert_consistent(kinetic.mean(axis=1), freedom * kT / 2, precision=0.01)
    assert_consistent(((kinetic - kinetic.mean()) ** 2).mean(axis=1), freedom * kT**2 / 2, 0.04)


def test_the_stiffest_chain_still_cools_a_hot_start(cpu):
    stage = Stage(
        600, 1.0, Thermostat("nose-hoover", 300, 1), new_velocities_K=3000, thermo_every=1
    )
    (samples,) = one_stage([rock_salt(5)], stage, cpu)
    assert samples.temperature_K[300:].mean() == pytest.approx(300, rel=0.02)


def test_berendsen_relaxes_a_gas_at_its_rate_towards_a_moving_target(cpu):
    gas = replace(MODEL, w1=0 * MODEL.w1, zbl=None)
    thermostat = Thermostat("berendsen", 300, 100, final_temperature_K=700)
    stage = Stage(400, 1.0, thermostat, new_velocities_K=1000, thermo_every=100)
    time = np.arange(100, 401, 100)
    expected = 300 + (time - 100) + 800 * np.exp(-time / 100)
    found = one_stage([rock_salt(1)], stage, cpu, gas)[0].temperature_K
    assert found == pytest.approx(expected, rel=0.01)


@pytest.mark.parametrize("components", [1, 3])
def test_stochastic_rescaling_gives_an_ideal_gas_its_volume_distribution(cpu, components):
    """With no drift, p(V) ∝ V^(N−1) exp(−PV/k_BT)."""
    gas, system = replace(MODEL, w1=0 * MODEL.w1, zbl=None), rock_salt((1, 1, 2))
    system = replace(system, positions=system.positions * 10, cell=system.cell * 10)
    kT, count = 300 * BOLTZMANN, len(system)
    pressure = count * kT / system.volume * GPA_PER_EV_A3
    barostat = Barostat("stochastic", (pressure,) * components, (pressure,) * components, 400)
    heat = Thermostat("langevin", 300, 10)
    stage = Stage(4000, 1.0, heat, barostat, new_velocities_K=300, thermo_every=10)
    runs = one_stage([system] * 48, stage, cpu, gas)
    volumes = np.array([np.linalg.det(s.cell_A[80:]) for s in runs]) / system.volume
    assert_consistent(volumes.mean(axis=1), 1, precision=0.025)
    assert_consistent(((volumes - 1) ** 2).mean(axis=1), 1 / count, precision=0.15)


@pytest.mark.parametrize("method", ["berendsen", "stochastic"])
def test_a_barostat_reaches_each_of_six_pressures(cpu, warm, method):
    target = (2.0, -1.0, 4.0, 0.8, -0.5, 0.3)
    barostat = Barostat(method, target, (150.0,) * 6, 20)
    stage = Stage(2500, 2.0, Thermostat("bussi", 100, 50), barostat, thermo_every=1)
    # The barostat's own noise leaves the mean √(6 C τ k_BT/(V t)) = 0.04 GPa uncertain.
    pressures = [samples.pressure_GPa[500:] for samples in one_stage([warm] * 8, stage, cpu)]
    assert np.mean(pressures, axis=(0, 1)) == pytest.approx(target, abs=0.15)


def test_a_barostat_leaves_an_open_direction_alone(cpu):
    slab = replace(rock_salt(2), periodic=(True, False, True))
    stage = Stage(50, 2.0, barostat=Barostat("berendsen", (0.0,), (150.0,), 100), thermo_every=50)
    stretch = np.diag(one_stage([slab], stage, cpu)[0].cell_A[0]) / np.diag(slab.cell)
    assert stretch[1] == 1
    assert stretch[0] == stretch[2] < 0.999


@pytest.mark.parametrize("method", ["nose-hoover", "langevin"])
def test_a_fixed_group_stays_still_and_out_of_the_temperature(cpu, warm, method):
    wall = np.arange(64) < 16
    system = replace(warm, groups=np.where(wall, 3, 0)[:, None])
    stage = Stage(3000, 2.0, Thermostat(method, 600, 40), fixed_group=(0, 3), thermo_every=5)
    (result,) = run([system], MODEL, Protocol((stage,)), cpu)
    assert result.final.positions[wall] == pytest.approx(system.positions[wall], abs=1e-12)
    assert not result.final.velocities[wall].any()
    kinetic = result.stages[0].kinetic_eV[100:].mean()
    assert kinetic == pytest.approx(1.5 * 48 * BOLTZMANN * 600, rel=0.05)


def test_hnemd_under_langevin_is_refused(cpu):
    stage = Stage(1, 1.0, Thermostat("langevin", 300, 100), driving_force_per_A=(1e-3, 0, 0))
    with pytest.raises(InputError, match="Langevin"):
        Simulation([rock_salt(1)], MODEL, Protocol((stage,)), [0], cpu)


@pytest.mark.parametrize("barostat", [None, Barostat("berendsen", (0.0,), (150.0,), 2000)])
def test_a_blow_up_says_when_and_where_and_keeps_the_frame_before(cpu, warm, barostat):
    stages = (Stage(5, 1.0), Stage(1000, 22.0, barostat=barostat, thermo_every=1))
    cold = replace(rock_salt(2), velocities=np.zeros((64, 3)))
    cold = replace(cold, numbers=np.where(cold.numbers == 8, 8, 28))
    with pytest.raises(BlowUp, match=r"step \d+ of stage 2 .* atom \d+ \(\w+\) at \(") as caught:
        run([cold, warm], MODEL, Protocol(stages), cpu)
    failed_step = int(str(caught.value).split("step ")[1].split()[0])
    sound = Protocol((stages[0], replace(stages[1], steps=failed_step - 1)))
    before = run([cold, warm], MODEL, sound, cpu)[1].final
    assert caught.value.replica == 1
    assert np.array_equal(caught.value.last_good_frame.positions, before.positions)
    assert caught.value.last_good_frame.velocities == pytest.approx(before.velocities)


def test_a_runaway_cell_is_a_blow_up(cpu, warm):
    stage = Stage(100, 1.0, barostat=Barostat("berendsen", (500.0,), (1.0,), 10))
    with pytest.raises(BlowUp, match="barostat"):
        run([warm], MODEL, Protocol((stage,)), cpu)
