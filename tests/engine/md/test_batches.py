"""Replicas at their own temperatures, pressures and driving forces, in one batch."""

from dataclasses import replace

import numpy as np
import pytest
from engine_checks import finish, numbers_of, run
from models import rock_salt, toy_model

from mdflow.core.errors import InputError
from mdflow.core.protocol import Barostat, Baths, Correlation, Profile, Protocol, Stage, Thermostat
from mdflow.engine import ForceField, Simulation
from mdflow.engine.md.batching import box_alone, shared_part

MODEL = toy_model()
MIXED = replace(rock_salt(2), groups=np.digitize(np.arange(64), [8, 16, 56])[:, None])
SYSTEMS = [MIXED, *(replace(MIXED, numbers=np.where(MIXED.numbers > 8, n, 8)) for n in (12, 28))]
STAGE = Stage(24, 2.0, thermo_every=4, heat_every=3)


def protocol_at(kelvin, force_per_A=1e-3, pressure_GPa=0.0):
    barostat = Barostat("stochastic", (pressure_GPa,) * 3, (150.0,) * 3, 500)
    ramp = Thermostat("langevin", kelvin, 30, 2 * kelvin)
    driven = replace(
        STAGE,
        thermostat=Thermostat("nose-hoover", kelvin, 30),
        driving_force_per_A=(0, force_per_A, 0),
        spectrum=Correlation(1, 4, 1),
        vibrations=Correlation(2, 3),
    )
    baths = Baths(0, 1, 3, kelvin, kelvin / 5, 30)
    return Protocol(
        (
            replace(STAGE, thermostat=ramp, barostat=barostat, new_velocities_K=kelvin),
            driven,
            replace(STAGE, fixed_group=(0, 0), baths=baths, profile=Profile(0, 2, 3)),
        )
    )


PROTOCOLS = [protocol_at(100), protocol_at(2500, 2e-2, 3.0), protocol_at(900, -5e-3, -1.0)]


def test_each_replica_gives_the_numbers_that_it_gives_alone_and_resumes_in_another_batch(cpu):
    alone = [
        numbers_of(run([system], MODEL, protocol, cpu, [seed])[0])
        for seed, (system, protocol) in enumerate(zip(SYSTEMS, PROTOCOLS, strict=True))
    ]
    first = Simulation(SYSTEMS, MODEL, PROTOCOLS, [0, 1, 2], cpu)
    first.advance(24)
    first.advance(13)
    second = Simulation(SYSTEMS[:0:-1], MODEL, PROTOCOLS[:0:-1], [2, 1], cpu)
    second.restore({name: array[:0:-1] for name, array in first.snapshot().items()})
    for found, expected in zip(finish(first) + finish(second), alone + alone[:0:-1], strict=True):
        assert np.array_equal(numbers_of(found), expected)


@pytest.mark.parametrize(
    "change",
    [
        {"steps": 25},
        {"time_step_fs": 1.0},
        {"driving_force_per_A": (1e-3, 0, 0)},
        {"driving_force_per_A": None},
        {"thermostat": Thermostat("nose-hoover", 100, 40)},
        {"thermostat": Thermostat("bussi", 100, 30)},
        {"spectrum": None},
    ],
    ids=str,
)
def test_protocols_that_differ_in_more_are_refused(cpu, change):
    first, second, third = PROTOCOLS[0].stages
    other = Protocol((first, replace(second, **change), third))
    assert shared_part(other) != shared_part(PROTOCOLS[0])
    with pytest.raises(ValueError, match="may differ only"):
        Simulation(SYSTEMS[:2], MODEL, [PROTOCOLS[0], other], [0, 1], cpu)


def test_every_replica_s_protocol_is_checked(cpu):
    with pytest.raises(InputError, match="above 0 K"):
        Simulation(SYSTEMS[:2], MODEL, [PROTOCOLS[0], protocol_at(-5)], [0, 1], cpu)


def test_snapshots_of_different_families_are_not_stacked(cpu):
    simulation = Simulation(SYSTEMS, MODEL, PROTOCOLS, [0, 1, 2], cpu)
    simulation.advance(1)
    snapshot = simulation.snapshot()
    snapshot["family"][2] += 1
    with pytest.raises(ValueError, match="same family"):
        simulation.restore(snapshot)


@pytest.mark.parametrize("periodic", [(True, True, True), (True, False, True)])
def test_the_box_of_a_system_alone_is_foreseen(cpu, periodic):
    system = replace(rock_salt((1, 2, 3)), periodic=periodic)
    assert box_alone(system, MODEL, cpu) == tuple(ForceField(MODEL, [system], cpu).neighbours.span)
