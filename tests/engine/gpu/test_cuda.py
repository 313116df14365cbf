"""The CUDA backend: on the GPU if there is one, and otherwise on an emulated card."""

import re
import subprocess
import sys
from dataclasses import replace

import numpy as np
import pytest
from engine_checks import (
    CASES,
    arrays_of,
    assert_same_answer,
    check_reference_case,
    finish,
    numbers_of,
    run,
)
from models import rock_salt, toy_model

from mdflow.core.errors import InputError
from mdflow.core.protocol import Barostat, Baths, Correlation, Profile, Protocol, Stage, Thermostat
from mdflow.core.result import BlowUp
from mdflow.engine import Simulation, evaluate, select_backend

pytest.importorskip("numba_cuda")
from emulator import emulated_backend
from gpus import emulated_only, gpu_backend

from mdflow.engine.cuda.variants import DEFAULTS
from mdflow.engine.variant import ALL_FUSED, PAIRS_FUSED, WARPS, Variant

each_family = pytest.mark.parametrize("variant", DEFAULTS, ids=lambda variant: variant.family)
MODEL = toy_model()
SLABS = np.digitize(np.arange(64), [8, 16, 56])[:, None]
SYSTEMS = [replace(rock_salt(2, seed=seed), groups=SLABS) for seed in range(2)]
SIX = Barostat("stochastic", (0.0,) * 6, (150.0,) * 6, 500)
STAGE = Stage(12, 2.0, thermo_every=4, heat_every=3)
EVERY_ENSEMBLE = Protocol(
    (
        replace(STAGE, thermostat=Thermostat("langevin", 1500, 30), new_velocities_K=3000),
        replace(STAGE, thermostat=Thermostat("bussi", 1500, 30), barostat=SIX),
        replace(STAGE, thermostat=Thermostat("berendsen", 1500, 30), fixed_group=(0, 0)),
        replace(
            STAGE, thermostat=Thermostat("nose-hoover", 1500, 30), driving_force_per_A=(0, 0.01, 0)
        ),
        replace(STAGE, stretch_per_fs=(0, 1e-4, 0), heat_is_instantaneous=True, frames_every=5),
        replace(
            STAGE,
            steps=12,
            spectrum=Correlation(1, 3, group=(0, -1)),
            velocity_correlation=Correlation(2, 3, group=(0, 2)),
            squared_displacement=Correlation(1, 3, group=(0, -1)),
        ),
        replace(
            STAGE,
            steps=30,
            fixed_group=(0, 0),
            baths=Baths(0, 1, 3, 1500, 500, 30),
            profile=Profile(0, 2, 3),
            spectrum=Correlation(1, 10, axis=2, group=(0, 2)),
            vibrations=Correlation(2, 3),
        ),
    )
)


@each_family
@pytest.mark.parametrize("case", CASES)
def test_every_frame_matches_the_reference(reference_data, case, variant):
    check_reference_case(reference_data, case, gpu_backend(variant=variant))


@each_family
def test_dynamics_follow_the_cpu_and_repeat_in_any_thread_order(cpu, variant):
    backends = (gpu_backend(False, variant), gpu_backend(True, variant), cpu)
    runs = [run(SYSTEMS, MODEL, EVERY_ENSEMBLE, backend) for backend in backends]
    for forward, backward, on_cpu in zip(*runs, strict=True):
        assert np.array_equal(numbers_of(forward), numbers_of(backward))
        for ours, theirs in zip(arrays_of(forward), arrays_of(on_cpu), strict=True):
            assert abs(ours - theirs).max() < 1e-4 * abs(theirs).max()


@pytest.mark.parametrize(
    "variant",
    [
        Variant(4, 128, graph=0, family=WARPS),
        Variant(16, 64, family=WARPS),
        Variant(2, 64, graph=0),
        Variant(16, 256),
        Variant(4, 64, PAIRS_FUSED),
        Variant(1, 256, ALL_FUSED),
    ],
    ids=str,
)
def test_each_variant_gives_the_default_s_dynamics_in_both_thread_orders(variant):
    protocol = Protocol((replace(STAGE, steps=26, new_velocities_K=900),))
    (default,) = (each for each in DEFAULTS if each.family == variant.family)
    expected, forward, backward = (
        run(SYSTEMS, MODEL, protocol, gpu_backend(*way))[1]
        for way in ((False, default), (False, variant), (True, variant))
    )
    assert np.array_equal(numbers_of(forward), numbers_of(backward))
    # Fused passes are other machine code, which may round differently; the tuner then drops them.
    share = 1e-4 if variant.fusion else 0
    for ours, theirs in zip(arrays_of(forward), arrays_of(expected), strict=True):
        assert abs(ours - theirs).max() <= share * abs(theirs).max()


@each_family
def test_a_snapshot_resumes_bit_for_bit(variant):
    first, second = (
        Simulation(SYSTEMS, MODEL, EVERY_ENSEMBLE, [3, 4], gpu_backend(), family)
        for family in (variant.family, None)
    )
    while first.steps_done < EVERY_ENSEMBLE.steps - 10:
        first.advance(20)
    second.restore(first.snapshot())
    assert np.array_equal(numbers_of(finish(first)[1]), numbers_of(finish(second)[1]))


def test_a_system_larger_than_one_wave(cpu, monkeypatch):
    monkeypatch.setattr("mdflow.engine.cuda.backend.WAVE_TILES", 5)
    system = rock_salt(4, rattle_A=0.1)
    assert_same_answer(
        evaluate(MODEL, system, gpu_backend(variant=Variant())), *evaluate(MODEL, system, cpu)
    )


@each_family
def test_a_blow_up_is_caught(variant):
    protocol = Protocol((Stage(200, 22.0, new_velocities_K=900),))
    with pytest.raises(BlowUp, match="atom"):
        run(SYSTEMS, MODEL, protocol, gpu_backend(variant=variant))


@emulated_only
def test_the_host_reads_nothing_inside_a_block():
    backend, barostat = emulated_backend(), replace(SIX, coupling_fs=1e5)
    stage = Stage(99, 1.0, Thermostat("bussi", 10, 30), barostat, 10, None, (0, 1e-3, 0), 1, 1)
    simulation = Simulation(SYSTEMS, MODEL, Protocol((stage,)), [0, 1], backend)
    simulation.advance(16)
    backend.gpu.events.clear()
    simulation.advance(8)
    events = backend.gpu.events
    assert simulation.steps_done == 24
    assert events[0] == "graph" and set(events[1:]) == {"read"}


@emulated_only
def test_cuda_without_a_gpu_is_an_error_and_auto_says_why():
    assert re.match("Using the CPU .*, because .*(driver|GPU|CuPy)", select_backend().description)
    with pytest.raises(InputError, match="device cuda was asked for, but"):
        select_backend("cuda")


def test_numba_cuda_loads_under_a_numpy_with_no_row_stack():
    program = "import numba, numpy; vars(numpy).pop('row_stack', None)\n"
    program += "import mdflow.engine.cuda.toolkit, numba.cuda.np.arrayobj"
    subprocess.run([sys.executable, "-c", program], check=True)
