"""What the warp kernels must get right beyond the reference cases, against the CPU's kernels."""

from dataclasses import replace

import numpy as np
import pytest
from engine_checks import assert_same_answer, finish, numbers_of, run
from models import many_elements, rock_salt, toy_model, without_angular_part

from mdflow.core.errors import InputError
from mdflow.core.protocol import Barostat, Protocol, Stage, Thermostat
from mdflow.core.system import System
from mdflow.engine import ForceField, Simulation, evaluate
from mdflow.engine.neighbour_list import NeighbourList
from mdflow.engine.variant import TILES, WARPS

pytest.importorskip("numba_cuda")
from gpus import gpu_backend

MODEL = toy_model()
HOT = Protocol((Stage(20, 2.0, new_velocities_K=3000, driving_force_per_A=(0, 0.01, 0)),))


def assert_like_the_cpu(model, system, cpu):
    field = ForceField(model, [system], gpu_backend())
    assert_same_answer(field.evaluate()[0], *evaluate(model, system, cpu))
    assert field.variant.family == WARPS


@pytest.mark.parametrize("periodic", [(True, True, True), (False, True, False), (False,) * 3])
@pytest.mark.parametrize("repeats", [(1, 1, 1), (3, 1, 2)])
def test_thin_skewed_and_open_cells(cpu, repeats, periodic):
    system = rock_salt(repeats, rattle_A=0.15)
    shear = np.array([[1, 0.1, 0], [0.3, 1, 0], [-0.2, 0.1, -1]])
    turned = System(system.numbers, system.positions @ shear, system.cell @ shear, periodic)
    assert_like_the_cpu(MODEL, turned, cpu)


def test_close_pairs_that_wrap_round_the_queue(cpu):
    """Each atom has about 170, which is six rounds of a warp."""
    model = replace(
        MODEL, angular_cutoffs=np.array([7.4, 7.0, 7.2]), c_angular=MODEL.c_angular / 30
    )
    assert_like_the_cpu(model, rock_salt(2, rattle_A=0.1), cpu)


def test_repulsion_that_reaches_beyond_the_angular_cutoff(cpu):
    model = replace(MODEL, zbl=replace(MODEL.zbl, outer=3.9))
    assert_like_the_cpu(model, rock_salt(2, rattle_A=0.1), cpu)


def test_repulsion_in_a_model_with_no_angular_part(cpu):
    assert_like_the_cpu(without_angular_part(MODEL), rock_salt(2, rattle_A=0.25), cpu)


def test_more_kinds_than_one_line_of_coefficients_holds(cpu):
    assert_like_the_cpu(*many_elements(rock_salt(2, rattle_A=0.1)), cpu)


def test_huge_forces_are_right_and_atoms_in_one_place_are_refused(cpu):
    dimer = System(np.array([28, 28]), np.array([[1, 1, 1], [1.1, 1.05, 1]]), 12 * np.eye(3))
    found, expected = (evaluate(MODEL, dimer, backend) for backend in (gpu_backend(), cpu))
    assert abs(found.forces).max() > 1e5
    for ours, theirs in zip(found, expected, strict=True):
        assert abs(ours - theirs).max() < 1e-5 * abs(theirs).max()
    with pytest.raises(InputError, match="same place"):
        evaluate(MODEL, replace(dimer, positions=np.ones((2, 3))), gpu_backend())


def test_a_radial_sum_that_would_wrap_round_is_refused():
    """With no weights there is no force to raise the alarm. 700 atoms are within half an Å."""
    positions = np.random.default_rng(0).uniform(0, 0.3, (700, 3))
    model = replace(MODEL, w1=0 * MODEL.w1, angular_cutoffs=np.full(3, 0.01))
    model = replace(model, zbl=replace(MODEL.zbl, inner=0.0, outer=1e-4))
    with pytest.raises(InputError):
        evaluate(model, System(np.full(700, 8), positions, 20 * np.eye(3)), gpu_backend())


def test_numbers_depend_neither_on_the_skin_nor_on_the_rest_of_the_batch(monkeypatch):
    squeeze = Barostat("berendsen", (60.0, 30.0, 10.0, 0.0, 0.0, 1.0), (150.0,) * 6, 300)
    stage = Stage(40, 2.0, Thermostat("bussi", 8000, 50), squeeze, 8000, thermo_every=1)
    mixed = rock_salt(2)
    binary = replace(mixed, numbers=np.where(mixed.numbers == 12, 28, mixed.numbers))
    results, skins, rebuild = [], [], NeighbourList.rebuild
    monkeypatch.setattr(NeighbourList, "rebuild", lambda n: skins.append(n.skin) or rebuild(n))
    for skin, batch, seeds in ((0.3, [binary], [5]), (2.0, [mixed, binary], [4, 5])):
        monkeypatch.setattr(
            NeighbourList, "change_skin", lambda self, _, skin=skin: setattr(self, "skin", skin)
        )
        results.append(numbers_of(run(batch, MODEL, Protocol((stage,)), gpu_backend(), seeds)[-1]))
    assert skins.count(0.3) > 2 * skins.count(2.0) > 0
    assert np.array_equal(*results)


def started(backend, snapshot=None, **options):
    simulation = Simulation([rock_salt(2)], MODEL, HOT, [1], backend, **options)
    if snapshot:
        simulation.restore(snapshot)
    simulation.advance(5)
    return simulation


def test_a_snapshot_that_names_no_family_goes_on_with_tiles():
    first = started(gpu_backend(), family=TILES)
    released = {name: array for name, array in first.snapshot().items() if name != "family"}
    second, new = started(gpu_backend(), released), started(gpu_backend())
    assert (second.family, new.family) == (TILES, WARPS)
    with_tiles, resumed, with_warps = (numbers_of(finish(each)[0]) for each in (first, second, new))
    assert np.array_equal(resumed, with_tiles) and not np.array_equal(with_warps, with_tiles)


def test_a_run_that_began_on_the_cpu_takes_warps_on_a_gpu(cpu):
    assert started(gpu_backend(), started(cpu).snapshot()).family == WARPS


def test_what_does_not_fit_warps_takes_tiles():
    far = replace(MODEL, radial_cutoffs=np.full(3, 13.0))
    assert ForceField(far, [rock_salt(1)], gpu_backend()).variant.family == TILES
    small = gpu_backend()
    small.memory_bytes = 10**6
    families = [ForceField(MODEL, [rock_salt(n)], small).variant.family for n in (1, 3)]
    assert families == [WARPS, TILES]
