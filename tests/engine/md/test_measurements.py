"""Baths, profiles, correlations, frames and deformation, against NumPy and conservation laws."""

from dataclasses import replace
from itertools import pairwise

import numpy as np
import pytest
from engine_checks import finish, numbers_of, run
from models import rock_salt, toy_model

from benchmarks import spectrum_cost
from mdflow.core.errors import InputError
from mdflow.core.protocol import Barostat, Baths, Correlation, Profile, Protocol, Stage, Thermostat
from mdflow.core.units import BOLTZMANN, EV_PER_AMU_A2_FS2
from mdflow.engine import ForceField, Simulation, select_backend
from mdflow.engine.cpu import backend as cpu_backend
from mdflow.engine.md import stages

MODEL = toy_model()
WALL, SOURCE, MIDDLE, SINK = range(4)


def bar(seed=0, repeats=(2, 6, 2), edges=(0.2, 0.4, 0.8)):
    system = rock_salt(repeats, seed=seed)
    along = system.positions[:, 1] / system.cell[1, 1] + 0.01
    return replace(system, groups=np.digitize(along, edges)[:, None])


BATHS = Baths(0, SOURCE, SINK, 600, 300, 50)
NEMD = Stage(0, 2.0, new_velocities_K=1200, fixed_group=(0, WALL), baths=BATHS)
HNEMD = Stage(0, 2.0, Thermostat("bussi", 900, 20), new_velocities_K=1800)
HNEMD = replace(HNEMD, driving_force_per_A=(0, 1e-3, 0))


def followed(system, stage, cpu):
    """The stage's result, and each step's positions, velocities and separately found virials."""
    simulation, frames = Simulation([system], MODEL, Protocol((stage,)), [5], cpu), []
    field, virials = ForceField(MODEL, [system], cpu), []
    while not simulation.finished:
        simulation.advance(1)
        frames += simulation.systems()
        field.move(frames[-1:])
        virials.append(field.evaluate()[0].virials)
    positions = np.array([frame.positions for frame in frames])
    velocities = np.array([frame.velocities for frame in frames])
    return simulation.results()[0].stages[0], positions, velocities, np.array(virials)


def assert_close(found, expected, share=1e-4):
    assert found.shape == expected.shape
    assert abs(found - expected).max() < share * abs(expected).max()


@pytest.mark.parametrize(
    ("stage", "wanted"),
    [
        (HNEMD, Correlation(2, 11, axis=1)),
        (HNEMD, Correlation(1, 8, axis=2, group=(0, MIDDLE))),
        (NEMD, Correlation(3, 17, axis=1, group=(0, MIDDLE))),
        (Stage(0, 2.0, Thermostat("langevin", 900, 20)), Correlation(1, 1)),
    ],
)
def test_measurements_equal_sums_over_the_trajectory(cpu, stage, wanted):
    system, every, lags = bar(repeats=(3, 6, 2)), wanted.sample_every, wanted.lags
    measured = {"spectrum": wanted, "vibrations": wanted, "profile": Profile(0, 2, 5)}
    stage = replace(stage, steps=162, frames_every=50, **measured)
    result, positions, velocities, virials = followed(system, stage, cpu)
    assert np.array_equal(result.positions_A, positions[49::50].astype(np.float32))

    twice_kinetic = EV_PER_AMU_A2_FS2 * system.masses * (velocities**2).sum(axis=2)
    per_atom_K = twice_kinetic[1:160:2].reshape(16, 5, -1).mean(axis=1) / (3 * BOLTZMANN)
    groups = [per_atom_K[:, system.groups[:, 0] == label].mean(axis=1) for label in range(4)]
    assert_close(result.profile.temperature_K, np.transpose(groups), 1e-12)

    chosen = system.groups[:, 0] == MIDDLE if wanted.group else np.ones(len(system), bool)
    row, velocities = virials[:, chosen, wanted.axis], velocities[:, chosen]
    w, v = row[every - 1 :: every], velocities[every - 1 :: every]
    edges = lags - 1 + np.cumsum([0, *result.spectrum.weights])
    assert edges[-1] == len(v) and len(edges) <= 17
    for block, (first, end) in enumerate(pairwise(edges)):
        now = np.arange(first, end)
        products = [w[now - max(t, 0)] * v[now + min(t, 0)] for t in range(1 - lags, lags)]
        x, y, z = np.sum(products, axis=2).mean(axis=1).T
        noise = 1e-5 * np.linalg.norm(v[-1])  # From virials that are good to 1e-5 eV.
        assert abs(result.spectrum.correlation[block] - np.transpose([x + y, z])).max() < noise
        direct = (row * velocities)[first * every : end * every].sum(axis=(1, 2)).mean()
        assert abs(result.spectrum.direct[block] - direct) < noise
        assert abs(x + y).max() > 30 * noise

    now, numbers = np.arange(lags - 1, len(v)), system.numbers[chosen]
    each = np.array([(v[now] * v[now - lag]).sum(axis=2).mean(axis=0) for lag in range(lags)])
    each *= EV_PER_AMU_A2_FS2 * system.masses[chosen]
    assert result.vibrations.numbers.tolist() == [8, 12, 28]
    assert result.vibrations.atoms.tolist() == [(numbers == z).sum() for z in (8, 12, 28)]
    expected = np.array([each[:, numbers == z].mean(axis=1) for z in (8, 12, 28)])
    assert_close(result.vibrations.correlation, expected, 1e-6)


def test_the_instantaneous_heat_current_is_whole_between_pressure_samples(cpu):
    stage = Stage(22, 2.0, new_velocities_K=900, thermo_every=7, heat_every=5)
    result, _, velocities, virials = followed(
        bar(), replace(stage, heat_is_instantaneous=True), cpu
    )
    assert_close(result.heat_current, (virials * velocities[:, :, None]).sum(axis=1)[4::5])
    averaged = run([bar()], MODEL, Protocol((stage,)), cpu, [5])[0].stages[0]
    assert np.array_equal(result.pressure_GPa, averaged.pressure_GPa)


@pytest.mark.parametrize(
    ("stage", "every"),
    [
        (Stage(0, 2.0, heat_every=5, heat_is_instantaneous=True), 5),
        (Stage(0, 2.0, heat_every=5), 1),
        (replace(NEMD, spectrum=Correlation(5, 9, axis=2)), 0),
        (replace(HNEMD, spectrum=Correlation(5, 9, axis=1), heat_every=5), 0),
        (replace(HNEMD, spectrum=Correlation(5, 9, axis=2)), 1),
    ],
)
def test_the_whole_virial_is_found_only_when_it_is_needed(stage, every):
    settings = stages.settings_of(replace(stage, thermo_every=50), (True,) * 3)
    assert settings.whole_virial_every == (50, every)


def test_the_cost_benchmark_times_full_rings_from_its_first_step():
    stage = replace(HNEMD, steps=200, spectrum=Correlation(5, 250, axis=1))
    simulation = spectrum_cost.with_full_rings(bar(), MODEL, stage)
    assert simulation.results()[0].stages[0].spectrum.weights.sum() == spectrum_cost.STEPS // 5
    assert spectrum_cost.extra_shares(rock_salt(), MODEL, rounds=2)[1].shape == (2, 4)


def test_the_baths_account_for_the_energy_and_hold_their_temperatures(cpu):
    baths = replace(BATHS, coupling_fs=10)
    stage = replace(NEMD, steps=3000, time_step_fs=1.0, baths=baths, thermo_every=10)
    system = bar()
    result = run([system], MODEL, Protocol((replace(stage, profile=Profile(0, 1, 10)),)), cpu)[0]
    measured = result.stages[0]
    energy, given = measured.kinetic_eV + measured.potential_eV, measured.profile.bath_energy_eV
    assert np.ptp(energy - given.sum(axis=1)) < 0.01 * np.ptp(energy)
    assert given[-1, 0] > 0 > given[-1, 1]
    wall, source, middle, sink = measured.profile.temperature_K[50:].mean(axis=0)
    assert wall == 0 and source > middle > sink
    assert (source, sink) == pytest.approx((900, 300), rel=0.1)
    is_wall = system.groups[:, 0] == WALL
    assert np.allclose(result.final.positions[is_wall], system.positions[is_wall], atol=1e-12)


def test_a_strain_is_applied_once_at_the_start(cpu):
    system, stage = rock_salt(rattle_A=0.05), Stage(1, 0.0, thermo_every=1)
    protocol = Protocol((replace(stage, strain=(0.01, -0.1, 0.03, 0.04, 0.05, 0.06)), stage))
    result = run([system], MODEL, protocol, cpu)[0]
    factor = np.array([[1.01, 0.06, 0.05], [0.06, 0.9, 0.04], [0.05, 0.04, 1.03]])
    strained = replace(system, cell=system.cell @ factor, positions=system.positions @ factor)
    assert_close(result.final.cell, strained.cell, 1e-14)
    assert_close(result.final.positions, strained.positions, 1e-14)
    expected = run([strained], MODEL, Protocol((stage,)), cpu)[0].stages[0]
    assert_close(result.stages[0].pressure_GPa, expected.pressure_GPa)


@pytest.mark.parametrize("pressures", [(), (0.0,), (0.0,) * 3])
def test_a_stretch_is_linear_in_time_and_a_barostat_relaxes_the_other_axes(cpu, pressures):
    barostat = Barostat("berendsen", pressures, (100.0,) * len(pressures), 20)
    stage = Stage(300, 2.0, Thermostat("bussi", 10, 20), barostat if pressures else None, 10)
    stage = replace(stage, stretch_per_fs=(0, 5e-5, 0), thermo_every=1)
    result = run([rock_salt()], MODEL, Protocol((stage,)), cpu)[0].stages[0]
    assert_close(result.cell_A[:, 1, 1], 8.4 * (1 + 1e-4 * np.arange(1, 301)), 1e-12)
    if pressures:
        assert abs(result.pressure_GPa[-100:, [0, 2]].mean()) < 0.2
    else:
        assert (result.cell_A[:, [0, 2], [0, 2]] == 8.4).all()


SYSTEMS = [bar(0, (3, 4, 3)), bar(1, (3, 4, 3), edges=(0.1, 0.3, 0.6))]
SLAB = Correlation(2, 5, axis=1, group=(0, MIDDLE))
MEASURED = {"spectrum": SLAB, "vibrations": Correlation(3, 4), "profile": Profile(0, 2, 4)}
STRETCHED = replace(HNEMD, steps=31, strain=(0.01,) * 6, stretch_per_fs=(1e-4, 0, 0), **MEASURED)
LAST = replace(NEMD, steps=300, frames_every=70, heat_every=4, **MEASURED)
PROTOCOL = Protocol((STRETCHED, replace(LAST, heat_is_instantaneous=True)))


@pytest.fixture(scope="module")
def expected(cpu):
    return [numbers_of(result) for result in run(SYSTEMS, MODEL, PROTOCOL, cpu)]


def test_threads_change_nothing(expected, monkeypatch):
    monkeypatch.setattr(cpu_backend, "_LIGHT", cpu_backend._Grain(40, 30))
    results = run(SYSTEMS, MODEL, PROTOCOL, select_backend("cpu", 3))
    assert all(map(np.array_equal, map(numbers_of, results), expected))


def test_neither_the_batch_nor_looking_at_the_results_changes_anything(cpu, expected):
    simulation = Simulation(SYSTEMS[1:], MODEL, PROTOCOL, [1], cpu)
    while not simulation.finished:
        simulation.advance(7)
        result = simulation.results()[0]
    assert np.array_equal(numbers_of(result), expected[1])


@pytest.mark.parametrize("stop", [0, 13, 31, 36, 31 + 264, 310])
def test_a_shorter_run_resumes_bit_for_bit_in_another_batch(cpu, expected, stop):
    shorter = Protocol((STRETCHED, replace(PROTOCOL.stages[1], steps=max(stop - 31, 1))))
    first = Simulation(SYSTEMS, MODEL, shorter, [0, 1], cpu)
    while first.steps_done < stop:
        first.advance(stop - first.steps_done)
    second = Simulation(SYSTEMS[1:], MODEL, PROTOCOL, [1], cpu)
    second.restore({name: array[1:] for name, array in first.snapshot().items()})
    assert np.array_equal(numbers_of(finish(second)[0]), expected[1])


def test_correlations_that_a_snapshot_lacks_start_from_there(cpu):
    plain, both = replace(HNEMD, steps=47), {"spectrum": SLAB, "vibrations": SLAB}
    simulation = Simulation([bar()], MODEL, Protocol((plain,)), [0], cpu)
    finish(simulation)
    for steps in (70, 104):
        snapshot, stage = simulation.snapshot(), replace(plain, steps=steps, **both)
        simulation = Simulation([bar()], MODEL, Protocol((stage,)), [0], cpu)
        simulation.restore(snapshot)
        late = finish(simulation)[0].stages[0].spectrum
    whole = run([bar()], MODEL, Protocol((stage,)), cpu)[0].stages[0].spectrum
    assert late.weights.tolist() == [8, 8, 8]
    assert np.array_equal(late.correlation, whole.correlation[3:])
    assert np.array_equal(late.direct, whole.direct[3:])


def test_a_run_shorter_than_the_lags_has_no_blocks(cpu):
    stage = replace(HNEMD, steps=9, **MEASURED | {"profile": Profile(0, 5, 2)})
    result = run([bar()], MODEL, Protocol((stage,)), cpu)[0].stages[0]
    assert result.spectrum.correlation.shape == (0, 9, 2)
    assert result.profile.temperature_K.shape == (0, 4)
    assert not result.vibrations.correlation.any()


def test_friction_under_a_driving_force_must_be_meant(cpu):
    stage = replace(HNEMD, steps=4, thermostat=Thermostat("langevin", 900, 1e4), heat_every=2)
    with pytest.raises(InputError, match="friction"):
        run([bar()], MODEL, Protocol((stage,)), cpu)
    result = run([bar()], MODEL, Protocol((replace(stage, adds_noise=True),)), cpu)[0]
    assert result.stages[0].heat_current[:, 1].all()


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"thermostat": Thermostat("bussi", 300, 100)}, "one or the other"),
        ({"baths": replace(BATHS, offset_K=600)}, "above 0 K"),
        ({"baths": replace(BATHS, sink=SOURCE)}, "same group"),
        ({"baths": replace(BATHS, sink=WALL)}, "no atom that moves"),
        ({"baths": replace(BATHS, coupling_fs=0)}, "coupling time"),
        ({"profile": Profile(1, 1, 1)}, "no grouping method 1"),
        ({"profile": Profile(0, 0, 1)}, "at least one sample"),
        ({"spectrum": replace(SLAB, group=(0, 9))}, "group 9 .* no atoms"),
        ({"spectrum": replace(SLAB, axis=3)}, "no axis 3"),
        ({"vibrations": Correlation(1, 0)}, "at least one lag"),
        ({"spectrum": Correlation(1, 10**12)}, "GB of memory"),
        ({"frames_every": 1, "steps": 10**13}, "GB of memory"),
        ({"strain": (0.0, 0.0, 0.0)}, "six numbers"),
        ({"strain": (0.0,) * 5 + (1.5,)}, "flatten"),
        ({"stretch_per_fs": (0, 0, -0.01), "steps": 50}, "flatten the cell along z"),
    ],
)
def test_a_stage_that_cannot_work_is_refused(cpu, change, message):
    with pytest.raises(InputError, match=message):
        Simulation([bar()], MODEL, Protocol((replace(NEMD, **change),)), [0], cpu)


def test_sums_by_group_resume_bit_for_bit_in_another_batch(cpu):
    each = Correlation(2, 5, axis=1, group=(0, -1))
    asked = {"spectrum": each, "velocity_correlation": SLAB, "squared_displacement": each}
    protocol = Protocol((replace(HNEMD, steps=70, **asked),))
    whole = run(SYSTEMS, MODEL, protocol, cpu)[1]
    first = Simulation(SYSTEMS, MODEL, protocol, [0, 1], cpu)
    first.advance(37)
    second = Simulation(SYSTEMS[1:], MODEL, protocol, [1], cpu)
    second.restore({name: array[1:] for name, array in first.snapshot().items()})
    assert np.array_equal(numbers_of(finish(second)[0]), numbers_of(whole))
    assert whole.stages[0].squared_displacement[:, 1:].all()
    assert whole.stages[0].spectrum.by_group.shape[1:] == (3, 9, 2)
