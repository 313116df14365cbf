from dataclasses import replace

import numpy as np
import pytest
from engine_checks import finish, numbers_of
from models import rock_salt, toy_model

from mdflow.core.protocol import Barostat, Protocol, Stage, Thermostat
from mdflow.core.system import System
from mdflow.engine import ForceField, Simulation, evaluate
from mdflow.engine.neighbour_list import NeighbourList

MODEL = toy_model()


def squeezed_melt():
    heat = Thermostat("bussi", 8000, 50)
    squeeze = Barostat("berendsen", (60.0, 30.0, 10.0, 0.0, 0.0, 1.0), (150.0,) * 6, 500)
    return Protocol((Stage(600, 1.0, heat, squeeze, new_velocities_K=8000, thermo_every=1),))


def test_no_pair_is_missed_in_a_melt_under_strain(cpu):
    """Each step's energy is that of a fresh evaluation, which makes its own list."""
    system = rock_salt(4)
    simulation = Simulation([system], MODEL, squeezed_melt(), [0], cpu)
    while not simulation.finished:
        simulation.advance(7)
        result = simulation.results()[0]
        fresh = evaluate(MODEL, result.final, cpu).energies.sum()
        assert result.stages[0].potential_eV[-1] == pytest.approx(fresh, abs=2e-4)
    moved = result.final.positions - system.positions @ np.linalg.solve(
        system.cell, result.final.cell
    )
    assert np.linalg.norm(moved, axis=1).max() > 3


def test_numbers_do_not_depend_on_the_skin(cpu, monkeypatch):
    """The melt is chaotic, so one missed pair, however far, would show."""
    results, skins, rebuild = [], [], NeighbourList.rebuild
    monkeypatch.setattr(NeighbourList, "rebuild", lambda n: skins.append(n.skin) or rebuild(n))
    for skin in (0.3, 2.0):
        monkeypatch.setattr(
            NeighbourList, "change_skin", lambda self, _, skin=skin: setattr(self, "skin", skin)
        )
        simulation = Simulation([rock_salt(4)], MODEL, squeezed_melt(), [0], cpu)
        results.append(numbers_of(finish(simulation)[0]))
    assert skins.count(0.3) > 3 * skins.count(2.0) > 0
    assert np.array_equal(*results)


@pytest.mark.parametrize(
    ("first_A", "second_A", "stretch"), [(0.95, 0.0, 1), (0.9, 0.9, 1), (0.0, 0.0, 0.8)]
)
def test_a_pair_from_deep_in_the_skin_is_found_without_a_rebuild(cpu, first_A, second_A, stretch):
    """Whether one atom, both, or the cell brings it 0.3 Å within the cutoff."""

    def dimer(first, second, stretch):
        positions = np.array([[first, 0, 0], [second, 0, 0]]) * stretch
        return System(np.array([8, 28]), positions, np.eye(3) * 30 * stretch)

    apart = (MODEL.radial_cutoffs.mean() - 0.3) / stretch + first_A + second_A
    model = replace(MODEL, radial_cutoffs=np.full(3, MODEL.radial_cutoffs.mean()))
    field = ForceField(model, [dimer(0, apart, 1)], cpu)
    field.neighbours.skin = 2.0
    assert not field.evaluate()[0].forces.any()
    field.rebuild = None
    field.move([near := dimer(first_A, apart - second_A, stretch)])
    expected = evaluate(model, near, cpu).forces
    assert abs(expected).max() > 1e-3
    assert field.evaluate()[0].forces == pytest.approx(expected, abs=1e-5)


@pytest.mark.parametrize("periodic", [(True, True, True), (False, True, False)])
@pytest.mark.parametrize("scale", [0.2, 5.0])
def test_lists_and_box_grow_when_the_density_changes(cpu, periodic, scale):
    system = replace(rock_salt(3, rattle_A=0.1), periodic=periodic)
    field = ForceField(MODEL, [replace(system, positions=system.positions * scale)], cpu)
    field.move([replace(system, positions=system.positions * scale, cell=system.cell * scale)])
    field.evaluate()
    field.move([system])
    assert field.evaluate()[0].forces == pytest.approx(
        evaluate(MODEL, system, cpu).forces, abs=1e-4
    )


def test_an_atom_that_leaves_an_open_system_does_not_come_round_again(cpu):
    system = replace(rock_salt(1), periodic=(False, False, False), cell=np.zeros((3, 3)))
    field = ForceField(MODEL, [system], cpu)
    for distance in np.arange(10, 80, 1.5):
        positions = system.positions.copy()
        positions[-1, 0] += distance
        field.move([replace(system, positions=positions)])
        assert not field.evaluate()[0].forces[-1].any()
