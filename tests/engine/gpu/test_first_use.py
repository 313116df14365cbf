"""The check that a model gets when it first meets a card, with faults planted in the driver."""

from dataclasses import replace

import numpy as np
import pytest
from engine_checks import finish, numbers_of
from models import rock_salt, toy_model

from mdflow.core.errors import MdflowError
from mdflow.core.formats.nep_file import write_nep
from mdflow.core.protocol import Protocol, Stage
from mdflow.engine import Devices, ForceField, Simulation, cross_check, evaluate

pytest.importorskip("numba_cuda")
from faulty_gpu import NEW, NEW_OTHER, OLD, FaultyGpu

from mdflow.engine.cuda import tuner
from mdflow.engine.cuda.backend import CudaBackend

MODEL, SYSTEM = toy_model(), rock_salt(2, 0.1)
PROTOCOL = Protocol((Stage(2, 1.0, new_velocities_K=300, thermo_every=1),))


@pytest.fixture
def gpu(monkeypatch):
    return FaultyGpu(monkeypatch)


@pytest.fixture(scope="module")
def toy_trial():
    return cross_check.CrossCheck(MODEL, MODEL.elements)


def chosen(model=MODEL, system=SYSTEM):
    """The variant that a new process would take, and what it would say."""
    said = []
    return ForceField(model, [system], Devices("cuda", say=said.append).preferred).variant, said


def started(snapshot=None):
    said = []
    simulation = Simulation([SYSTEM], MODEL, PROTOCOL, [0], Devices(say=said.append).preferred)
    if snapshot:
        simulation.restore(snapshot)
    simulation.advance(1)
    return simulation, " ".join(said)


def test_a_pass_is_remembered_only_for_that_model_elements_gpu_and_driver(gpu, monkeypatch):
    assert chosen() == (NEW, []) and NEW.block in gpu.blocks
    gpu.refuse(NEW, NEW_OTHER, OLD)
    assert chosen() == (NEW, [])
    with pytest.raises(MdflowError, match="failed their check"):
        chosen(model=replace(MODEL, w1=1.01 * MODEL.w1))
    with pytest.raises(MdflowError, match="failed their check"):
        chosen(system=replace(SYSTEM, numbers=np.minimum(SYSTEM.numbers, 12)))
    for name in ("name", "driver_version"):
        with monkeypatch.context() as patch, pytest.raises(MdflowError, match="failed their check"):
            patch.setattr(gpu, name, "another")
            chosen()


@pytest.mark.parametrize(
    ("name", "place", "error"),
    [("energies", (1, 5), 1e-4), ("forces", (0, 5, 2), 2e-3), ("virials", (0, 5, 2, 1), 2e-3)],
)
def test_a_small_error_in_one_number_is_found(gpu, toy_trial, monkeypatch, name, place, error):
    evaluate = ForceField.evaluate

    def with_error(field):
        def spoil(*_):
            getattr(field.atoms, name)[place] += error

        gpu.driver.on_launch = spoil
        return evaluate(field)

    monkeypatch.setattr(ForceField, "evaluate", with_error)
    assert toy_trial.fault(CudaBackend(gpu, variant=OLD)).startswith(f"the {name} are off")


def test_a_fault_that_only_steps_meet_is_found(gpu):
    driver = gpu.driver

    def without_forces(graph, stream):
        for launch in driver.live[int(graph)]:
            if launch[2] != NEW.block:
                driver._run(*launch)

    driver._GraphLaunch = without_forces
    variant, (said,) = chosen()
    assert variant == NEW._replace(graph=0) and "velocities are off" in said


def test_the_next_variant_is_tried_and_then_the_other_family(gpu):
    gpu.skip(NEW)
    variant, (said,) = chosen()
    assert variant == NEW_OTHER and f"({NEW}), as" in said and f"used: {NEW_OTHER}" in said
    gpu.remembered.clear()
    gpu.refuse(NEW_OTHER)
    assert chosen()[0] == OLD


def test_kernels_that_do_not_compile_leave_auto_on_the_cpu_and_stop_cuda(gpu):
    def refuse(*_):
        raise RuntimeError("nvvm has a bad day\nand a long log")

    gpu._compiler = refuse
    backend = Devices("auto", 1).backend_for(MODEL, SYSTEM.numbers)
    assert backend.description.startswith("Using the CPU with 1 thread, because all kernels on")
    assert "bad day" in backend.description and "long log" not in backend.description
    with pytest.raises(MdflowError, match=r"bad day.*Use device cpu"):
        Devices("cuda").backend_for(MODEL, SYSTEM.numbers)


def test_a_family_that_crashes_the_gpu_is_left_out_by_the_next_process(gpu):
    gpu.driver.refuses = lambda name: NEW.block in gpu.blocks
    with pytest.raises(MdflowError, match="warps kernels crashed it"):
        chosen()
    gpu.blocks.clear()
    variant, (said,) = chosen()
    assert variant == OLD and "once crashed this GPU" in said


def test_what_the_tuner_picks_is_checked_too(gpu, monkeypatch):
    monkeypatch.setattr(tuner, "best_variant", lambda *_: NEW_OTHER)
    gpu.refuse(NEW_OTHER)
    simulation, said = started()
    assert simulation._field.variant == NEW and f"({NEW_OTHER}), as" in said
    monkeypatch.setattr(tuner, "best_variant", lambda *_: 1 / 0)
    assert "not tuned" in started()[1]


def test_a_resumed_run_changes_its_variant_or_family_only_aloud(gpu, monkeypatch):
    with monkeypatch.context() as patch:
        patch.setattr(tuner, "best_variant", lambda *_: NEW_OTHER)
        first, _ = started()
    snapshot, expected = first.snapshot(), numbers_of(finish(first)[0])
    resumed, said = started(snapshot)
    assert resumed._field.variant == NEW_OTHER and not said
    gpu.remembered.clear()
    gpu.refuse(NEW_OTHER)
    resumed, said = started(snapshot)
    assert f"({NEW_OTHER}), as" in said and "bit for bit" not in said
    assert np.array_equal(numbers_of(resumed.results()[0]), expected)
    gpu.remembered.clear()
    gpu.refuse(NEW, NEW_OTHER)
    resumed, said = started(snapshot)
    assert resumed.family == OLD.family and "began on the warps kernels" in said


def test_the_trial_has_forces_shear_and_a_pair_within_zbl_s_range(toy_trial, cpu):
    systems, answers, rounding = toy_trial.reference
    assert np.linalg.norm(answers["forces"], axis=-1).min() > 0.02
    assert abs(answers["virials"][0]).max(axis=0).min() > 0.1
    assert max(rounding.values()) < 0.25
    without = evaluate(replace(MODEL, zbl=None), systems[1], cpu)
    assert abs(without.forces - answers["forces"][1]).max() > 1


def test_a_crystal_beyond_the_potential_s_reach_is_shrunk_until_it_has_forces(monkeypatch):
    far_apart = cross_check._scaled(rock_salt(), 2.2)
    monkeypatch.setattr(cross_check, "stock_crystal", lambda *_: far_apart)
    forces = cross_check.CrossCheck(MODEL, MODEL.elements).reference.answers["forces"]
    assert np.median(np.linalg.norm(forces, axis=-1)) > 0.05


def test_a_potential_that_magnifies_rounding_does_not_blame_the_gpu(gpu, monkeypatch):
    # Two huge neurons cancel, which leaves float32 too few digits for the energy's tolerance.
    w0, b0, w1 = (layer.copy() for layer in (MODEL.w0, MODEL.b0, MODEL.w1))
    w0[:, 1], b0[:, 1], w1[:, 1] = 1.001 * w0[:, 0], b0[:, 0], -100 * w1[:, 0]
    w1[:, 0] *= 101
    touchy = cross_check.CrossCheck(replace(MODEL, w0=w0, b0=b0, w1=w1), MODEL.elements)
    assert touchy.reference.rounding["energies"] > 1
    systems = [cross_check._scaled(system, 1 - 1e-8) for system in touchy.reference.systems]
    touchy.reference = touchy.reference._replace(systems=systems)
    assert not touchy.fault(CudaBackend(gpu, variant=OLD))


def test_a_potential_that_always_blows_up_is_itself_blamed(gpu):
    wild = replace(MODEL, w1=1e5 * MODEL.w1)
    said = Devices("auto").backend_for(wild, SYSTEM.numbers).description
    assert "because the potential blows up" in said and not gpu.blocks


def test_a_trial_crystal_too_dense_to_list_is_not_blamed_on_the_user_s_atoms(gpu, monkeypatch):
    """As for hydrogen alone, with a cutoff of 9 Å."""
    monkeypatch.setattr("mdflow.engine.neighbour_list.MAX_NEIGHBOURS", 10)
    said = Devices("auto").backend_for(MODEL, SYSTEM.numbers).description
    assert "because the potential cannot evaluate the trial crystals" in said


@pytest.fixture
def broken_gpu(gpu):
    gpu.refuse(NEW, NEW_OTHER, OLD)


def test_the_calculator_takes_the_cpu_or_stops(broken_gpu, tmp_path, cpu):
    from ase import Atoms

    from mdflow import NepCalculator

    write_nep(tmp_path / "nep.txt", MODEL)
    atoms = Atoms(SYSTEM.numbers, SYSTEM.positions, cell=SYSTEM.cell, pbc=True)
    with pytest.warns(UserWarning, match="Using the CPU .* failed their check"):
        forces = NepCalculator(tmp_path / "nep.txt").get_forces(atoms)
    assert abs(forces - evaluate(MODEL, SYSTEM, cpu).forces).max() < 1e-4
    with pytest.raises(MdflowError, match="failed their check"):
        NepCalculator(tmp_path / "nep.txt", "cuda").get_forces(atoms)


def test_a_gpumd_folder_takes_the_cpu_or_stops(broken_gpu, tmp_path):
    from mdflow.core.formats.extxyz import write_system
    from mdflow.gpumd.replay.native_run import run_folder

    write_nep(tmp_path / "nep.txt", MODEL)
    write_system(tmp_path / "model.xyz", SYSTEM)
    (tmp_path / "run.in").write_text("potential nep.txt\nensemble nve\ndump_thermo 1\nrun 2\n")
    with pytest.raises(MdflowError, match="failed their check"):
        run_folder(tmp_path, "cuda")
    assert not (tmp_path / "thermo.out").exists()
    said = []
    run_folder(tmp_path, "auto", 1, say=said.append)
    assert "Using the CPU" in said[0] and (tmp_path / "thermo.out").exists()
