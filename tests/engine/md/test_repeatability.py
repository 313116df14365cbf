from dataclasses import replace

import numpy as np
import pytest
from engine_checks import finish, numbers_of, run
from models import rock_salt, toy_model

from mdflow.core.protocol import Barostat, Protocol, Stage, Thermostat
from mdflow.engine import Simulation, select_backend
from mdflow.engine.cpu import backend as cpu_backend

MODEL = toy_model()
SYSTEMS = [rock_salt(3, seed=seed) for seed in range(3)]
SEEDS = [11, 12, 2**63]
PRESSURE = Barostat("stochastic", (0.0, 1.0, 2.0), (150.0,) * 3, 300)
DRIVEN = Stage(
    90,
    2.0,
    Thermostat("nose-hoover", 1500, 50),
    driving_force_per_A=(1e-3, 2e-3, -1e-3),
    thermo_every=9,
    heat_every=20,
)
PROTOCOL = Protocol(
    (
        Stage(40, 2.0, Thermostat("langevin", 1500, 50), new_velocities_K=3000, thermo_every=5),
        Stage(40, 2.0, Thermostat("bussi", 1500, 50), PRESSURE, thermo_every=5),
        DRIVEN,
    )
)


@pytest.fixture(scope="module")
def expected(cpu):
    return [numbers_of(result) for result in run(SYSTEMS, MODEL, PROTOCOL, cpu, SEEDS)]


@pytest.mark.parametrize("threads", [2, 5])
def test_the_thread_count_changes_nothing(expected, threads, monkeypatch):
    for grain in ("_LIGHT", "_TILES"):
        monkeypatch.setattr(cpu_backend, grain, cpu_backend._Grain(4, 3))
    results = run(SYSTEMS, MODEL, PROTOCOL, select_backend("cpu", threads), SEEDS)
    assert np.array_equal([numbers_of(result) for result in results], expected)


def test_neither_the_batch_nor_the_size_of_a_call_changes_anything(cpu, expected):
    alone = Simulation(SYSTEMS[1:2], MODEL, PROTOCOL, SEEDS[1:2], cpu)
    assert np.array_equal(numbers_of(finish(alone, steps_at_once=3)[0]), expected[1])


def test_seeds_give_independent_streams(cpu):
    """Neighbouring seeds must not give the same numbers shifted by a place."""
    frozen = replace(MODEL, w1=0 * MODEL.w1, zbl=None)
    protocol = Protocol((Stage(1, 1.0, Thermostat("langevin", 300, 1)),))
    first, second = (
        (result.final.velocities.T * np.sqrt(result.final.masses)).T.ravel()
        for result in run([rock_salt(5)] * 2, frozen, protocol, cpu, [7, 8])
    )
    for shift in range(-3, 4):
        assert abs(np.corrcoef(first, np.roll(second, shift))[0, 1]) < 4 / np.sqrt(len(first))


@pytest.mark.parametrize("stop", [0, 13, 40, 57, 80, 131, 170])
def test_a_snapshot_resumes_bit_for_bit_in_another_batch(cpu, expected, stop):
    first = Simulation(SYSTEMS, MODEL, PROTOCOL, SEEDS, cpu)
    while first.steps_done < stop:
        first.advance(stop - first.steps_done)
    second = Simulation(SYSTEMS[:0:-1], MODEL, PROTOCOL, SEEDS[:0:-1], cpu)
    second.restore({name: array[:0:-1] for name, array in first.snapshot().items()})
    assert second.steps_done == stop
    assert np.array_equal([numbers_of(result) for result in finish(second)], expected[:0:-1])


def test_a_finished_run_can_be_lengthened(cpu, expected):
    shorter = Protocol((*PROTOCOL.stages[:2], replace(DRIVEN, steps=35)))
    first = Simulation(SYSTEMS, MODEL, shorter, SEEDS, cpu)
    finish(first)
    second = Simulation(SYSTEMS, MODEL, PROTOCOL, SEEDS, cpu)
    second.restore(first.snapshot())
    assert np.array_equal([numbers_of(result) for result in finish(second)], expected)
