"""Graphs, the tuner and the calls to the driver, on an emulated card."""

import gc
import os
import shutil
import struct
import subprocess
import sys
from dataclasses import replace
from pathlib import Path
from unittest import mock

import numpy as np
import pytest
from engine_checks import finish, numbers_of, run
from models import rock_salt, toy_model

from mdflow.core.errors import InputError, MdflowError
from mdflow.core.protocol import Protocol, Stage
from mdflow.core.result import BlowUp
from mdflow.engine import Simulation, select_backend
from mdflow.engine.kernels import correlation, sampling

pytest.importorskip("numba_cuda")
from emulator import FakeCuPy, FakeDriver, emulated_backend, kernel_name

from mdflow.engine.cuda import gpu, tuner, variants
from mdflow.engine.variant import PAIRS_FUSED, TILES, WARPS, Variant

MODEL, SYSTEMS = toy_model(), [rock_salt(2)]
PROTOCOL = Protocol((Stage(32, 1.0, new_velocities_K=300, thermo_every=4),))
FEW = (Variant(), Variant(4, 64), Variant(2, 256), Variant(4, 128, PAIRS_FUSED))
FEW += tuple(Variant(lanes, block, family=WARPS) for lanes, block in ((8, 64), (4, 128), (16, 128)))


@pytest.fixture(scope="module")
def expected():
    """By family, with no graph and no tuning."""
    backends = {v.family: emulated_backend(variant=v._replace(graph=0)) for v in variants.DEFAULTS}
    return {name: numbers_of(run(SYSTEMS, MODEL, PROTOCOL, b)[0]) for name, b in backends.items()}


def test_steps_are_replayed_as_a_graph_that_is_destroyed_with_the_run(expected):
    backend = emulated_backend()
    backend.gpu.events.clear()
    assert np.array_equal(numbers_of(run(SYSTEMS, MODEL, PROTOCOL, backend)[0]), expected[WARPS])
    assert "graph" in backend.gpu.events
    gc.collect()
    assert not backend.gpu.driver.live


@pytest.mark.parametrize(
    "refused",
    [
        "cuStreamCreate",
        "cuStreamBeginCapture",
        "cuStreamEndCapture",
        "cuGraphInstantiate",
        "cuGraphLaunch",
        "cuLaunchKernel",
    ],
)
def test_a_graph_that_fails_changes_nothing(expected, refused):
    backend = emulated_backend()
    driver = backend.gpu.driver
    driver.refuses = lambda name: (
        name == refused and (name != "cuLaunchKernel" or backend.gpu.stream)
    )
    with pytest.warns(UserWarning, match=f"one by one, because .* {refused}") as said:
        assert np.array_equal(
            numbers_of(run(SYSTEMS, MODEL, PROTOCOL, backend)[0]), expected[WARPS]
        )
    assert len(said) == 1


def test_a_launch_that_fails_is_one_message():
    backend = emulated_backend()
    backend.gpu.driver.refuses = lambda name: name == "cuLaunchKernel"
    with pytest.raises(MdflowError, match="cuLaunchKernel with CUDA_ERROR_NOT_SUPPORTED"):
        run(SYSTEMS, MODEL, PROTOCOL, backend)


_ON_A_STUB = """
import sys, emulator
sys.modules["cupy"] = emulator.FakeCuPy()
# The stub reads the host's own memory.
emulator.regions.ADDRESSES.pointer = lambda array: array.ctypes.data
from mdflow.engine import select_backend
from mdflow.engine.cuda.gpu import _double
backend = select_backend("cuda")
gpu = backend.gpu
print(gpu.name, *gpu.capability, *gpu.multiprocessor, gpu.memory_bytes, flush=True)
launch = gpu.bind(_double, (3, 2), 64, gpu.xp.ones(1, int))
for _ in range(2):
    backend.chain([launch])(2)
gpu.wait()
"""


@pytest.mark.skipif(sys.platform != "linux" or not shutil.which("gcc"), reason="needs gcc on Linux")
def test_nvidia_s_bindings_carry_every_call_to_a_stub_of_the_driver(tmp_path):
    source = Path(__file__).with_name("stub_driver.c")
    build = ["gcc", "-shared", "-fPIC", "-Wl,-soname,libcuda.so.1", source, "-ldl"]
    subprocess.run([*build, "-o", tmp_path / "libcuda.so.1"], check=True)
    places = {"LD_LIBRARY_PATH": str(tmp_path), "PYTHONPATH": os.pathsep.join(sys.path)}
    ran = subprocess.run(
        [sys.executable, "-c", _ON_A_STUB], env=os.environ | places, capture_output=True, text=True
    )
    plain = "launch 3 as 3x2 of 64 on 0"
    capture = ["stream with flags 1", "capture 4 mode 2", "launch 3 as 3x2 of 64 on 4"]
    capture += ["destroy 5", "destroy 4"]
    assert ran.stdout.splitlines() == [
        *["context 1", "load ELF", "launch 3 as 1x1 of 1 on 0"],
        "Stub 8 6 1536 16 65536 80000000000",
        *[plain, *capture, "replay 6 on 0", "destroy 6"],
        *[plain, *capture, plain, "wait"],
    ], ran.stderr
    assert "cuGraphInstantiate with CUDA_ERROR_OUT_OF_MEMORY" in ran.stderr


def test_a_plain_stage_binds_no_kernel_of_the_measurements():
    backend = emulated_backend()
    run(SYSTEMS, MODEL, PROTOCOL, backend)
    names = set(map(kernel_name, backend.gpu.bound))
    optional = {*vars(sampling), *vars(correlation), "correlate", "stretch_cell"}
    assert "second_half" in names and not names & optional


def test_parameters_are_what_numba_cuda_itself_would_pass():
    from numba import typeof
    from numba.cuda.dispatcher import _Kernel

    backend = emulated_backend()
    simulation = Simulation(SYSTEMS, MODEL, PROTOCOL, [0], backend)
    simulation.advance(0)
    stepper = simulation._stepper
    arguments = (7, (stepper.control, stepper._settings, stepper.motion.velocities[:, ::2]))
    types, words = gpu.marshal(arguments, FakeCuPy.ndarray)

    def on_device(array):
        layout = mock.Mock(strides_in_bytes=array.strides)
        facts = {"size": array.size, "dtype": array.dtype, "shape": array.shape}
        held = mock.Mock(ptr=array.data.ptr, _layout=layout, **facts)
        return mock.Mock(**{"to_device.return_value": held})

    theirs, kernel = [], _Kernel.__new__(_Kernel)
    kernel.extensions = []
    with mock.patch("numba.cuda.dispatcher.wrap_arg", on_device):
        kernel._prepare_args(types, arguments, 0, [], theirs)
    assert words == b"".join(
        struct.pack("q", p) if isinstance(p, int) else bytes(p) for p in theirs
    )
    assert types == typeof(arguments) and types[1][2].layout == "A"
    with pytest.raises(TypeError, match="ndarray"):
        gpu.marshal((np.zeros(3),), FakeCuPy.ndarray)


@pytest.mark.parametrize("refused", [None, "cuInit", "cuModuleLoadData"])
def test_auto_takes_a_gpu_only_if_a_trial_kernel_runs(monkeypatch, refused):
    driver, real_gpu = FakeDriver(), gpu.Gpu
    driver.refuses = lambda name: name == refused
    monkeypatch.setitem(sys.modules, "cupy", FakeCuPy())
    monkeypatch.setattr("mdflow.engine.cuda.opening.ctypes", mock.Mock())
    monkeypatch.setattr(gpu, "Gpu", lambda xp, _: real_gpu(xp, driver, driver.compile))
    if refused:
        assert refused in select_backend("auto").description
        with pytest.raises(InputError, match=refused):
            select_backend("cuda")
    else:
        assert select_backend("auto").description.startswith("Using the GPU (emulated)")


@pytest.fixture
def timed(monkeypatch):
    """Makes backends whose clock is slowed by every launch but those of a favourite block size."""
    clock, remembered = [0], {}
    for module in (tuner, variants):
        monkeypatch.setattr(module, "CANDIDATES", FEW)
    for name, value in (("WORTH_TUNING", 0), ("_ROUNDS", 1), ("_EVALUATIONS", 1)):
        monkeypatch.setattr(tuner, name, value)
    monkeypatch.setattr(variants, "_LEAST_SHARE_OF_BEST", 0)  # It would rule out blocks of 256.
    monkeypatch.setattr(tuner, "perf_counter", lambda: clock[0])
    monkeypatch.setattr(tuner, "disk", mock.Mock(load=remembered.get, save=remembered.__setitem__))

    def make(favourite):
        def tick(kernel, grid, block):
            clock[0] += 1 if block == favourite else 10

        backend = emulated_backend()
        backend.gpu.driver.on_launch = tick
        return backend

    make.remembered = remembered
    return make


def started(backend, systems=SYSTEMS, snapshot=None, family=TILES):
    simulation = Simulation(systems, MODEL, PROTOCOL, range(len(systems)), backend, family)
    if snapshot:
        simulation.restore(snapshot)
    simulation.advance(3)
    return simulation


def variant_of(simulation):
    return Variant(*simulation.snapshot()["variant"][0], simulation.family)


def test_the_fastest_variant_is_chosen_and_remembered_for_that_gpu_and_size(timed, expected):
    backend = timed(64)
    simulation = started(backend)
    assert variant_of(simulation) == Variant(4, 64)
    assert np.array_equal(numbers_of(finish(simulation)[0]), expected[TILES])
    assert variant_of(started(timed(256))) == Variant(4, 64)
    assert variant_of(started(timed(256), [rock_salt(1)])) == Variant(2, 256)
    other = timed(256)
    other.gpu.name = "another"
    assert variant_of(started(other)) == Variant(2, 256)


def test_timing_chooses_among_the_warps_that_survive_pruning_but_never_the_family(timed, expected):
    backend = timed(256)  # Only tiles have blocks of this size.
    assert started(backend, family=None).family == WARPS
    timed.remembered.clear()
    simulation = started(backend := timed(128), family=None)
    assert variant_of(simulation) == Variant(4, 128, family=WARPS)
    assert list(map(kernel_name, backend.gpu.bound)).count("sum_radial_pairs") == 2
    assert np.array_equal(numbers_of(finish(simulation)[0]), expected[WARPS])


def test_a_resumed_run_keeps_its_variant_even_after_a_spell_on_the_cpu(timed, cpu):
    snapshot = started(cpu, snapshot=started(timed(64)).snapshot()).snapshot()
    timed.remembered.clear()
    backend, blocks = timed(256), set()
    simulation = started(backend, snapshot=snapshot)
    backend.gpu.driver.on_launch = lambda kernel, grid, block: blocks.add(block)
    simulation.advance(1)
    assert variant_of(simulation) == Variant(4, 64) and 64 in blocks and not timed.remembered


def test_a_short_run_is_not_tuned(timed, monkeypatch):
    monkeypatch.setattr(tuner, "WORTH_TUNING", 32 * 64 + 1)
    assert variant_of(started(timed(64))) == Variant() and not timed.remembered


@pytest.mark.parametrize("fault", ["skips its work", "cannot launch"])
def test_a_faulty_variant_is_never_chosen(timed, expected, fault):
    backend = timed(64)
    driver, sound = backend.gpu.driver, backend.gpu.driver._run

    def faulty(kernel, grid, block, words):
        if block != 64 or kernel_name(kernel.function) != "send_angular_forces":
            sound(kernel, grid, block, words)

    if fault == "skips its work":
        driver._run = faulty
    else:
        driver.refuses = lambda name: name == "cuLaunchKernel" and driver.latest[name][4] == 64
    simulation = started(backend)
    assert variant_of(simulation).block != 64
    assert np.array_equal(numbers_of(finish(simulation)[0]), expected[TILES])


def test_a_frame_that_blows_up_is_reported_and_not_timed(timed):
    positions = SYSTEMS[0].positions.copy()
    positions[1] = positions[0] + 0.01
    with pytest.raises(BlowUp, match="force of hundreds"):
        started(timed(64), [replace(SYSTEMS[0], positions=positions)])
    assert not timed.remembered
