"""A second kind of potential behind the seam, and a NEP that is cut to the elements present."""

from dataclasses import dataclass, replace

import ase
import numpy as np
import pytest
from ase.calculators.lj import LennardJones
from calorine.calculators import CPUNEP
from engine_checks import run
from models import rock_salt, toy_model

from mdflow.core.formats.nep_file import write_nep
from mdflow.core.nep import Zbl
from mdflow.core.protocol import Protocol, Stage
from mdflow.engine import ForceField, evaluate, layout, potentials
from mdflow.engine.kernels.arrays import NO_ALARM, Sums
from mdflow.engine.potential import Bound
from mdflow.engine.variant import TILES
from mdflow.jit import device

EPSILON_EV, SIGMA_A, CUTOFF_A = 0.2, 1.9, 6.0
AT_CUTOFF = (SIGMA_A / CUTOFF_A) ** 6


@dataclass(frozen=True)
class PairModel:
    elements = ("Mg", "Ni", "O")


@device
def gather_pairs(replica, item, worker, box, rows, lists, sums):
    width = lists.own_rows.shape[1]
    slot = replica * (lists.own_rows.size // len(box.cell)) + item
    tile, lane, energy = slot // width, slot % width, 0.0
    if box.alarm[0] != NO_ALARM:
        return
    own, first = lists.own_rows[tile, lane], lists.starts[tile, 0]
    for entry in range(first, first + lists.counts[tile, 0, lane]):
        row, x, y, z = lists.neighbours[entry, lane], 0.0, 0.0, 0.0
        for axis in range(3):
            apart = np.int32(rows.positions[row, axis] - rows.positions[own, axis])
            metric = box.metric[replica, axis]
            x += apart * metric[0]
            y += apart * metric[1]
            z += apart * metric[2]
        squared = x * x + y * y + z * z
        if squared < CUTOFF_A * CUTOFF_A:
            second = SIGMA_A * SIGMA_A / squared
            sixth = second * second * second
            energy += 2 * EPSILON_EV * (sixth * (sixth - 1) - AT_CUTOFF * (AT_CUTOFF - 1))
            pull = sums.scale[0] * 24 * EPSILON_EV * sixth * (1 - 2 * sixth) / squared
            for axis, along in enumerate((x, y, z)):
                sums.counts[0, 0, own, axis] += np.int32(np.rint(pull * along))
    sums.energies[tile, lane] = energy


class PairPotential:
    """Lennard-Jones, with no virial. It is its own family of kernels."""

    cutoffs, longest_cutoff, digest = np.array([[[CUTOFF_A, 0.0]]]), CUTOFF_A, "pairs"

    def __init__(self, model, numbers, backend):
        self.kinds, self.offsets = 0 * numbers, 0.0 * numbers
        self.families, self.backend = {TILES: self}, backend

    def assign_slots(self, kinds, positions):
        return layout.assign_slots(kinds, positions, self.backend.lanes)

    def bind(self, variant, near, scale, whole_virial):
        zeros, replicas = self.backend.zeros, len(near.box.cell)
        counts = zeros((1, 2, len(near.rows.positions), 8), np.int32)
        sums = Sums(counts, zeros(near.lists.own_rows.shape, np.float32), scale, whole_virial)
        arrays = (near.box, near.rows, near.lists, sums)
        launch = self.backend.bind(gather_pairs, replicas, sums.energies.size // replicas, *arrays)
        return Bound([], [launch], sums)


def to_ase(system, calculator):
    return ase.Atoms(
        system.numbers, system.positions, cell=system.cell, pbc=True, calculator=calculator
    )


def test_another_kind_of_potential_needs_one_entry_of_a_table(cpu, monkeypatch):
    monkeypatch.setitem(potentials.POTENTIALS, PairModel, PairPotential)
    system = rock_salt(2, rattle_A=0.05)
    peer = to_ase(system, LennardJones(epsilon=EPSILON_EV, sigma=SIGMA_A, rc=CUTOFF_A))
    found = evaluate(PairModel(), system, cpu)
    assert found.forces == pytest.approx(peer.get_forces(), abs=1e-4)
    assert found.energies.sum() == pytest.approx(peer.get_potential_energy(), abs=1e-4)
    protocol = Protocol((Stage(200, 1.0, new_velocities_K=600, thermo_every=10),))
    (stage,) = run([system], PairModel(), protocol, cpu)[0].stages
    assert np.ptp(stage.kinetic_eV + stage.potential_eV) < 0.01 * np.ptp(stage.kinetic_eV)


@pytest.mark.parametrize(("gone", "instead"), [(12, 28), (28, 12), (8, 28)])
def test_weights_are_held_only_for_the_elements_present(cpu, tmp_path, gone, instead):
    """Each pair of elements has its own repulsion, which a wrong cut would mix up."""
    rng = np.random.default_rng(0)
    flexible = np.column_stack([np.ones(6), rng.uniform(2.3, 3, 6), rng.uniform(0.5, 1, (6, 8))])
    model = replace(toy_model(), zbl=Zbl(0, 0, flexible=flexible))
    write_nep(tmp_path / "nep.txt", model)
    system = rock_salt(2, rattle_A=0.1)
    system = replace(system, numbers=np.where(system.numbers == gone, instead, system.numbers))
    field = ForceField(model, [system], cpu)
    expected = to_ase(system, CPUNEP(str(tmp_path / "nep.txt"))).get_forces()
    assert field.evaluate()[0].forces == pytest.approx(expected, abs=1e-4 * abs(expected).max())
    assert field.potential.cutoffs.shape == (2, 2, 2)
