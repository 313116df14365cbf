"""Each experiment on the engine, against calorine and against harmonic theory."""

from dataclasses import replace
from functools import cache

import numpy as np
import pytest
from ase import Atoms
from ase.filters import FrechetCellFilter
from ase.optimize import LBFGS
from ase.units import GPa, kB
from calorine.calculators import CPUNEP
from models import toy_model
from property_points import arrays_of, conditions_of, crystal_of, point_of, protocol_of

from mdflow.core.formats.nep_file import read_nep, write_nep
from mdflow.core.system import System
from mdflow.engine import Simulation, select_backend
from mdflow.minimiser import Relaxer
from mdflow.properties.elastic import mean_stiffness_GPa
from mdflow.properties.structure.bonds import bonds_of
from mdflow.properties.structure.displacement import displacements_A, distortions_A
from mdflow.properties.structure.thermal_expansion import lattice_constant_A
from mdflow.properties.tensile import TensileTest, strength_of, tension

CRYSTAL = crystal_of("(Mg,Ni)O")


@cache
def backend():
    return select_backend("cpu", 1)


def reduced(method, options, start, result, crystal=CRYSTAL, model=None, pressure_GPa=0.0):
    model = model or toy_model()
    return arrays_of(method, options, crystal, start, result, model, backend(), pressure_GPa)


@cache
def ground_state():
    relaxer = Relaxer(toy_model(), CRYSTAL.built, backend())
    system = relaxer.relax(CRYSTAL.built, 0.0).system
    return system, relaxer.stiffness(system)[0]


def run(method, options, temperature_K):
    start = ground_state()[0]
    protocol = protocol_of(method, options, temperature_K, 0.0, start)
    assert protocol.steps == protocol_of(method, options, temperature_K, 0.0).steps
    simulation = Simulation([start], toy_model(), protocol, [1], backend())
    while not simulation.finished:
        simulation.advance(10**6)
    result = simulation.results()[0]
    arrays = reduced(method, options, start, result)
    return point_of(method, [arrays], temperature_K, options=options), result


def as_calorine(system, model, folder):
    write_nep(folder / "nep.txt", replace(model, version=4))
    atoms = Atoms(system.numbers, system.positions, cell=system.cell, pbc=True)
    atoms.calc = CPUNEP(str(folder / "nep.txt"))
    return atoms


def calorine_stiffness(atoms, pressure_GPa):
    """ASE relaxes the cell, and then the atoms of twelve strained copies."""
    cell = FrechetCellFilter(atoms, scalar_pressure=pressure_GPa * GPa)
    assert LBFGS(cell, logfile=None, alpha=20, maxstep=0.05).run(1e-4, 500)
    columns = []
    for a, b in ((0, 0), (1, 1), (2, 2), (1, 2), (0, 2), (0, 1)):
        stresses = []
        for strain in (5e-4, -5e-4):
            stretch, strained = np.eye(3), atoms.copy()
            stretch[a, b] += strain / 2
            stretch[b, a] += strain / 2
            strained.set_cell(atoms.cell @ stretch, scale_atoms=True)
            strained.calc = atoms.calc
            assert LBFGS(strained, logfile=None, alpha=10).run(2e-5, 500)
            stresses.append(strained.get_stress() / GPa)
        columns.append((stresses[0] - stresses[1]) / 1e-3)
    return np.transpose(columns)


def assert_as_calorine(crystal, model, pressure_GPa, folder):
    atoms = as_calorine(crystal.built, model, folder)
    expected = calorine_stiffness(atoms, pressure_GPa)
    static, strained = (
        reduced(method, {}, crystal.built, None, crystal, model, pressure_GPa)
        for method in ("static", "static-elastic")
    )
    assert static["volume_A3"][0] == pytest.approx(atoms.get_volume(), rel=1e-4)
    assert static["potential_eV"][0] == pytest.approx(atoms.get_potential_energy(), abs=2e-3)
    # The floor is for the entries that symmetry nearly forbids.
    assert strained["stiffness_GPa"][0] == pytest.approx(expected, rel=0.01, abs=0.2)


@pytest.mark.parametrize("pressure_GPa", [0.0, 10.0])
def test_constants_at_0_K_are_within_a_percent_of_calorine(pressure_GPa, tmp_path):
    crystal = crystal_of("(Mg,Ni)O", repeats=(2, 2, 1))
    if pressure_GPa:
        # With a pair of vacancies, the atoms' own response is a large part of each constant.
        built = crystal.built
        holed = System(built.numbers[1:-1], built.positions[1:-1], built.cell)
        crystal = replace(crystal, built=holed, lattice=None)
    assert_as_calorine(crystal, toy_model(), pressure_GPa, tmp_path)


def test_j14_at_0_K_is_within_a_percent_of_calorine(reference_data, tmp_path):
    model = read_nep(reference_data / "j14" / "nep.txt")
    crystal = crystal_of("(Mg,Co,Ni,Cu,Zn)O")
    # Each choice of Jahn–Teller axes is a minimum of its own, so both start in the same one.
    minimum = Relaxer(model, crystal.built, backend()).relax(crystal.built, 0.0).system
    assert_as_calorine(replace(crystal, built=minimum, lattice=None), model, 0.0, tmp_path)


def test_constants_at_temperature_tend_to_those_at_0_K():
    static = ground_state()[1]
    options = {"sampling_ps": 18, "strain": 0.01}
    cold, warm = (mean_stiffness_GPa(run("elastic", options, t)[0]) for t in (2, 600))
    assert cold == pytest.approx(static, rel=0.01, abs=0.5)
    assert abs(warm - static).max() > 3 * abs(cold - static).max()


def test_a_cold_cell_vibrates_as_its_hessian_says(tmp_path):
    system, kelvin = ground_state()[0], 20
    atoms, rows = as_calorine(system, toy_model(), tmp_path), []
    still = atoms.get_forces()
    for move in np.eye(3 * len(system)):
        atoms.positions = system.positions + 1e-4 * move.reshape(-1, 3)
        rows.append((still - atoms.get_forces()).ravel() / 1e-4)
    stiffnesses, modes = np.linalg.eigh((np.array(rows) + np.transpose(rows)) / 2)
    squares = (kB * kelvin * modes[:, 3:] ** 2 / stiffnesses[3:]).sum(axis=1).reshape(-1, 3).sum(1)
    point = run("structure", {"sampling_ps": 20}, kelvin)[0]
    found = displacements_A(point)
    for name, number in (("O", 8), ("Mg", 12), ("Ni", 28)):
        expected = squares[system.numbers == number].mean() ** 0.5
        assert found[name].mean == pytest.approx(expected, rel=0.03)
    static = point_of("static", [reduced("static", {}, system, None)], 0)
    for measure in (lattice_constant_A, lambda p: bonds_of(p)["Ni"].length_A):
        assert measure(point).mean == pytest.approx(measure(static).mean, rel=1e-3)
    distortion = distortions_A(static)["all"].mean
    assert distortions_A(point)["all"].mean == pytest.approx(distortion, rel=0.1)


def test_a_slow_cold_stretch_has_the_slope_of_the_compliance():
    options = {"direction": "y", "strain_rate_per_s": 1e9, "max_strain": 0.01}
    point, result = run("tensile", options, 2)
    system, stiffness = ground_state()
    assert result.final.cell[1, 1] == pytest.approx(1.01 * system.cell[1, 1])
    young = 1 / np.linalg.inv(stiffness)[1, 1]
    assert tension(point).modulus_GPa.mean == pytest.approx(young, rel=0.06)


def test_a_cell_breaks_and_is_judged_at_its_strength():
    options = {"direction": "z", "strain_rate_per_s": 5e10, "max_strain": 0.5}
    point, result = run("tensile", options, 300)
    strength = strength_of(point.runs[0].arrays)
    assert strength.failed and strength.stress_GPa == point.runs[0].arrays["stress_GPa"].max()
    frame = TensileTest().judged_frame(conditions_of("tensile", options), result)
    strain = frame.cell[2, 2] / ground_state()[0].cell[2, 2] - 1
    assert strength.strain - 0.0051 < strain <= strength.strain
