import copy
import multiprocessing
import os
import subprocess
import sys
from dataclasses import replace

import ase
import ase.io
import numpy as np
import pytest
from ase.data import chemical_symbols
from calorine.calculators import CPUNEP
from engine_checks import assert_same_answer
from hypothesis import given, settings
from hypothesis import strategies as st
from models import rock_salt, toy_model
from scipy.spatial.transform import Rotation

import mdflow
from mdflow.core.errors import InputError
from mdflow.core.formats.nep_file import write_nep
from mdflow.core.system import System
from mdflow.engine import ForceField, evaluate
from mdflow.engine.cpu.backend import CpuBackend

MODEL = toy_model()


@pytest.fixture(scope="module")
def potential(tmp_path_factory):
    path = tmp_path_factory.mktemp("toy") / "nep.txt"
    write_nep(path, MODEL)
    return path


def sheared(repeats=(1, 1, 2), seed=0):
    system = rock_salt(repeats, rattle_A=0.15, seed=seed)
    strain = np.eye(3) + 0.08 * np.random.default_rng(seed).uniform(-1, 1, (3, 3))
    return replace(system, positions=system.positions @ strain, cell=system.cell @ strain)


def to_ase(system):
    return ase.Atoms(system.numbers, system.positions, cell=system.cell, pbc=system.periodic)


def assert_matches_calorine(found, atoms, potential):
    atoms.calc = CPUNEP(str(potential))
    forces = atoms.get_forces()
    assert abs(found.forces - forces).max() < 1e-4 * max(1, abs(forces).max())
    energy = atoms.get_potential_energy()
    assert found.energies.sum() == pytest.approx(energy, abs=5e-5 * len(atoms), rel=1e-6)


def test_forces_are_the_gradient_of_the_energy(cpu):
    system, step = sheared(), 0.004
    forces = evaluate(MODEL, system, cpu).forces
    for atom, axis in np.ndindex(6, 3):
        nudge = np.zeros_like(forces)
        nudge[atom, axis] = step
        low, high = (
            evaluate(MODEL, replace(system, positions=system.positions + x), cpu).energies.sum()
            for x in (-nudge, nudge)
        )
        assert (low - high) / (2 * step) == pytest.approx(forces[atom, axis], abs=2e-3)
    assert abs(forces[:6]).max() > 0.5


def test_the_virial_is_the_gradient_by_strain(cpu):
    system, step = sheared(), 0.002
    virial = evaluate(MODEL, system, cpu).virials.sum(axis=0)
    for place in np.ndindex(3, 3):
        energies = []
        for sign in (-1, 1):
            strain = np.eye(3)
            strain[place] += sign * step
            moved = replace(system, positions=system.positions @ strain, cell=system.cell @ strain)
            energies.append(evaluate(MODEL, moved, cpu).energies.sum())
        assert (energies[0] - energies[1]) / (2 * step) == pytest.approx(virial[place], abs=1e-2)


@pytest.mark.parametrize("handedness", [1, -1])
def test_rotation_and_reflection(cpu, handedness):
    system = sheared()
    turn = handedness * Rotation.from_rotvec([0.4, 1.9, -0.8]).as_matrix()
    energies, forces, virials = evaluate(MODEL, system, cpu)
    turned = replace(system, positions=system.positions @ turn, cell=system.cell @ turn)
    assert abs(virials - virials.swapaxes(1, 2)).max() > 0.01
    found = evaluate(MODEL, turned, cpu)
    assert_same_answer(found, energies, forces @ turn, turn.T @ virials @ turn)


def test_permutation_and_replication(cpu):
    system = sheared((1, 1, 1))
    original = evaluate(MODEL, system, cpu)
    shifts = np.indices((3, 2, 4)).reshape(3, -1).T @ system.cell
    order = np.random.default_rng(0).permutation(len(shifts) * len(system))
    positions = (shifts[:, None] + system.positions).reshape(-1, 3)[order]
    source = order % len(system)
    large = System(system.numbers[source], positions, system.cell * [[3], [2], [4]])
    assert_same_answer(evaluate(MODEL, large, cpu), *(array[source] for array in original))


@settings(max_examples=30)
@given(
    repeats=st.tuples(*[st.integers(1, 3)] * 3),
    periodic=st.tuples(*[st.booleans()] * 3),
    skew=st.integers(-2, 2),
    left_handed=st.booleans(),
    seed=st.integers(0, 1000),
)
def test_any_cell_agrees_with_calorine(cpu, potential, repeats, periodic, skew, left_handed, seed):
    """calorine gets a plain periodic cell with vacuum; mdflow gets an awkward, equivalent one."""
    system, is_open = sheared(repeats, seed), ~np.array(periodic)
    plain = to_ase(replace(system, cell=system.cell * np.where(is_open, 5, 1)[:, None]))
    plain.wrap()
    cell = np.where(is_open[:, None], 0, system.cell)
    if periodic[0]:
        cell[0] += skew * cell[1]
    cell[2] *= -1 if left_handed else 1
    outside = np.random.default_rng(seed).integers(-3, 4, system.positions.shape) @ cell - 40.0
    awkward = System(system.numbers, system.positions + outside, cell, periodic)
    assert_matches_calorine(evaluate(MODEL, awkward, cpu), plain, potential)


def test_forces_too_large_for_the_usual_scale_are_still_right(cpu, potential):
    dimer = System(np.array([28, 28]), np.array([[1, 1, 1], [1.1, 1.05, 1]]), 12 * np.eye(3))
    found = evaluate(MODEL, dimer, cpu)
    assert abs(found.forces).max() > 1e5
    assert_matches_calorine(found, to_ase(dimer), potential)


def test_a_model_with_no_angular_part(cpu):
    w0 = MODEL.w0.copy()
    w0[..., 5:] = 0
    radial = replace(MODEL, l_max=0, invariants=(), w0=w0[..., :5], q_scaler=MODEL.q_scaler[:5])
    expected = evaluate(replace(MODEL, w0=w0), sheared(), cpu)
    assert_same_answer(evaluate(radial, sheared(), cpu), *expected)


@pytest.mark.parametrize("family", CpuBackend.families)
def test_the_radial_forces_alone_raise_the_alarm(cpu, monkeypatch, family):
    monkeypatch.setattr(cpu, "families", (family,))
    radial = replace(
        MODEL, l_max=0, invariants=(), zbl=None, w0=MODEL.w0[..., :5], q_scaler=MODEL.q_scaler[:5]
    )
    system = sheared((2, 2, 2))
    forces = evaluate(radial, system, cpu).forces
    huge = evaluate(replace(radial, w1=2**16 * radial.w1), system, cpu).forces
    assert abs(huge).max() > 2**11  # Beyond an int32 at the usual scale.
    assert huge / 2**16 == pytest.approx(forces, abs=1e-4)
    system.positions[41] = system.positions[40]
    with pytest.raises(InputError, match=r"atom 4[12] is not finite"):
        evaluate(radial, system, cpu)


@pytest.mark.parametrize("turns", [0, 1, 2])
def test_a_cell_along_the_axes_in_any_order(cpu, potential, turns):
    """Such a cell has a loop of its own, which must put each component in its place."""
    system = rock_salt((2, 3, 4), rattle_A=0.15)
    atoms = to_ase(replace(system, cell=np.roll(system.cell, turns, axis=0)))
    turned = replace(system, cell=atoms.cell.array)
    assert_matches_calorine(evaluate(MODEL, turned, cpu), atoms, potential)


def test_a_batch_gives_each_system_its_own_answer(cpu):
    systems = [sheared((3, 3, 3), seed) for seed in range(3)]
    systems[1] = replace(systems[1], numbers=np.where(systems[1].numbers == 8, 8, 28))
    for system, found in zip(systems, ForceField(MODEL, systems, cpu).evaluate(), strict=True):
        assert_same_answer(found, *evaluate(MODEL, system, cpu))


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"numbers": np.array([26] * 8)}, "no parameters for Fe"),
        ({"cell": np.zeros((3, 3))}, "no volume"),
        ({"cell": 1e-3 * np.eye(3)}, "more than the limit"),
        ({"positions": np.full((8, 3), np.nan)}, "positions is not finite"),
        ({"positions": np.zeros((8, 3))}, "same place"),
        ({"cell": np.diag([2.1, 4.2, 4.2])}, "same place"),
    ],
)
def test_bad_systems_are_refused(potential, change, message):
    atoms = to_ase(replace(rock_salt(1), **change))
    atoms.calc = mdflow.NepCalculator(potential, device="cpu")
    with pytest.raises(InputError, match=message):
        atoms.get_forces()


def test_the_calculator_follows_changes_to_the_atoms(potential):
    atoms = to_ase(sheared())
    atoms.calc = calculator = mdflow.NepCalculator(potential)
    changes = [
        lambda: None,
        lambda: atoms.rattle(0.02),
        lambda: atoms.translate([3, -7, 11]),
        lambda: atoms.set_cell(atoms.cell * 0.9, scale_atoms=True),
        lambda: atoms.set_atomic_numbers(np.where(atoms.numbers == 12, 28, atoms.numbers)),
        lambda: atoms.pop(),
    ]
    for change in changes:
        change()
        peer = atoms.copy()
        peer.calc = CPUNEP(str(potential))
        assert atoms.get_forces() == pytest.approx(peer.get_forces(), abs=1e-4)
        assert atoms.get_stress() == pytest.approx(peer.get_stress(), abs=1e-5)
        assert atoms.get_potential_energies().sum() == pytest.approx(peer.get_potential_energy())
        assert calculator.get_property("virials", atoms).shape == (len(atoms), 3, 3)


@pytest.mark.filterwarnings("ignore:.*fork")
def test_a_used_calculator_survives_a_copy_and_a_fork(potential, monkeypatch):
    monkeypatch.delenv("OMP_NUM_THREADS", raising=False)
    atoms = to_ase(sheared((4, 4, 4)))
    atoms.calc = mdflow.NepCalculator(potential, device="cpu")
    atoms.get_forces()
    twin = copy.deepcopy(atoms)
    for each in (atoms, twin):
        each.rattle(0.01, seed=1)
    child = multiprocessing.get_context("fork").Process(target=atoms.get_forces, daemon=True)
    child.start()
    child.join(120)
    assert child.exitcode == 0
    assert twin.get_forces() == pytest.approx(atoms.get_forces(), abs=1e-4)


def test_the_other_vector_width_gives_the_same_answer(cpu, potential, tmp_path):
    """So that AVX-512's kernels are tested on an AVX2 machine, and the reverse."""
    system = sheared((2, 3, 2))
    ase.io.write(tmp_path / "in.traj", to_ase(system))
    program = (
        "import sys, ase.io, mdflow, numpy\n"
        "calculator = mdflow.NepCalculator(sys.argv[1], 'cpu')\n"
        "calculator.calculate(ase.io.read('in.traj'))\n"
        "numpy.savez('out.npz', lanes=calculator._field.backend.lanes, **calculator.results)"
    )
    environment = os.environ | {"MDFLOW_VECTOR_WIDTH": str(24 - cpu.lanes)}
    command = [sys.executable, "-c", program, potential]
    subprocess.run(command, env=environment, cwd=tmp_path, check=True)
    other = np.load(tmp_path / "out.npz")
    assert {int(other["lanes"]), cpu.lanes} == {8, 16}
    expected = (other[name] for name in ("energies", "forces", "virials"))
    assert_same_answer(evaluate(MODEL, system, cpu), *expected)


def test_a_refused_structure_does_not_spoil_the_next(cpu, potential):
    system = rock_salt(1, rattle_A=0.05)
    in_nm = replace(system, positions=system.positions / 10, cell=system.cell / 10)
    field, calculator = ForceField(MODEL, [system], cpu), mdflow.NepCalculator(potential, "cpu")

    def by_field(each):
        field.move([each])
        return field.evaluate()[0].forces

    for forces_of in (by_field, lambda each: calculator.get_forces(to_ase(each))):
        before = forces_of(system)
        with pytest.raises(InputError, match="neighbours"):
            forces_of(in_nm)
        assert forces_of(system) == pytest.approx(before, abs=1e-4)


def test_an_all_electron_zero_of_energy_costs_no_accuracy(cpu):
    w0, b0, w1 = (layer.copy() for layer in (MODEL.w0, MODEL.b0, MODEL.w1))
    w0[:, -1], b0[:, -1], w1[:, -1] = 0, -20, 0
    plain = evaluate(replace(MODEL, w0=w0, b0=b0, w1=w1.copy()), sheared(), cpu).energies
    w1[:, -1] = -40_000.123
    shifted = evaluate(replace(MODEL, w0=w0, b0=b0, w1=w1), sheared(), cpu).energies
    assert shifted + 40_000.123 == pytest.approx(plain, abs=1e-6)


def test_many_elements_that_are_copies_of_three_give_the_same_forces(cpu):
    """Nineteen kinds span three of the groups among which a lane picks its coefficients."""
    three, system = replace(toy_model(), zbl=None), rock_salt(3, rattle_A=0.1)
    original = np.arange(19) % 3
    per_kind = ("radial_cutoffs", "angular_cutoffs", "w0", "b0", "w1", "element_bias")
    many = replace(
        three,
        elements=tuple(chemical_symbols[21:40]),
        c_radial=three.c_radial[:, :, original][..., original],
        c_angular=three.c_angular[:, :, original][..., original],
        **{name: getattr(three, name)[original] for name in per_kind},
    )
    rng = np.random.default_rng(0)
    kinds = [
        rng.choice(np.flatnonzero(original == kind)) for kind in three.kinds_of(system.numbers)
    ]
    renamed = replace(system, numbers=21 + np.array(kinds))
    assert_same_answer(evaluate(many, renamed, cpu), *evaluate(three, system, cpu))
