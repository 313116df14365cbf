from collections import Counter
from dataclasses import replace
from itertools import combinations

import numpy as np
import pytest
from ase import Atoms
from ase.neighborlist import neighbor_list
from calorine.calculators import CPUNEP
from crystal_cases import J14, ROCK_SALT, built
from models import rock_salt, toy_model

from mdflow.core.errors import InputError
from mdflow.core.formats.nep_file import write_nep
from mdflow.core.system import System
from mdflow.core.units import BOLTZMANN
from mdflow.crystals.arrangements.local_energy import RigidLattice
from mdflow.crystals.arrangements.monte_carlo import anneal
from mdflow.crystals.arrangements.swaps import SwapDraws
from mdflow.crystals.arrangements.warren_cowley import warren_cowley, warren_cowley_of_file
from mdflow.crystals.lattice import site_ranges, system_of
from mdflow.crystals.lattice_source import load_lattice
from mdflow.crystals.site_pairs import occupants_of
from mdflow.engine import evaluate, select_backend


def to_ase(system):
    return Atoms(system.numbers, system.positions, cell=system.cell, pbc=True)


def counted_by_ase(system, distance_A, centres, others):
    """α of each pair of elements at this distance, from the definition."""
    atoms = to_ase(system)
    atoms = atoms[[atom.symbol in centres + others for atom in atoms]]
    i, j, distances = neighbor_list("ijd", atoms, distance_A + 0.05)
    symbols, is_in_shell = np.array(atoms.symbols), distances > distance_A - 0.05
    pairs, counts = (
        Counter(zip(symbols[i[is_in_shell]], symbols[j[is_in_shell]], strict=True)),
        Counter(symbols),
    )
    return {
        (a, b): 1
        - pairs[a, b] / sum(pairs[a, c] for c in others) * sum(map(counts.get, others)) / counts[b]
        for a in centres
        for b in others
    }


@pytest.mark.parametrize(("arrangement", "seed"), [("random", 1), ("sqs", 1), ("sqs", 2)])
def test_a_1000_atom_sqs_has_no_order_and_a_random_cell_has_some(arrangement, seed):
    system, cations = built(J14, ROCK_SALT, (5, 5, 5), seed, arrangement), J14[1:-2].split(",")
    shells = [counted_by_ase(system, d, cations, cations) for d in (4.25 / 2**0.5, 4.25)]
    assert len(system) == 1000
    largest = max(abs(alpha) for shell in shells for alpha in shell.values())
    assert (largest < 0.02) == (arrangement == "sqs")
    ours = warren_cowley(system, ROCK_SALT, (5, 5, 5))
    assert len(ours) == 30
    for pair in ours:
        assert pair.alpha == pytest.approx(shells[pair.shell - 1][pair.first, pair.second])


def test_an_sqs_also_removes_order_between_sublattices():
    lattice, formula, repeats = load_lattice("perovskite"), "(Ba,Sr)(Ti,Zr,Hf)O3", (6, 6, 6)
    system = built(formula, lattice, repeats, arrangement="sqs", lattice_constant_A=4.0)
    between = counted_by_ase(system, 2 * 3**0.5, ["Ba", "Sr"], ["Ti", "Zr", "Hf"])
    assert max(map(abs, between.values())) < 0.005
    pairs = warren_cowley(system, lattice, repeats)
    assert {pair.sublattices for pair in pairs} == {"A-A", "A-B", "B-B"}
    assert max(abs(pair.alpha) for pair in pairs) < 0.02
    assert not np.array_equal(system.numbers, built(formula, lattice, repeats, 2, "sqs").numbers)


def test_layered_order_has_its_textbook_parameters_wherever_the_origin_is():
    """L1₀: 8 of 12 first neighbours are unlike, and no second neighbour is."""
    system = rock_salt((3, 2, 4), rattle_A=0.1)
    layer = np.rint(system.positions[:, 2] / 2.1) % 2
    numbers = np.where(system.numbers == 8, 8, np.where(layer, 12, 28))
    pairs = warren_cowley_of_file(System(numbers, system.positions + 0.9, system.cell))
    unlike = [(p.distance_A, p.alpha) for p in pairs if p.first != p.second]
    assert np.array(unlike) == pytest.approx(np.array([[4.2 / 2**0.5, -1 / 3], [4.2, 1]]))
    scrambled = System(np.sort(numbers), system.positions, system.cell)
    assert warren_cowley_of_file(scrambled) == []


@pytest.fixture(scope="module")
def calorine_energy(tmp_path_factory):
    path = tmp_path_factory.mktemp("toy") / "nep.txt"
    write_nep(path, toy_model())
    return lambda system: CPUNEP(str(path)).get_potential_energy(to_ase(system))


def check_local_changes(model, full_energy, formula, lattice, repeats, constant):
    occupants = occupants_of(built(formula, lattice, repeats), lattice, repeats)
    crystal = RigidLattice(occupants, lattice, repeats, constant, model)
    energy, largest = full_energy(system_of(occupants, lattice, repeats, constant)), 0
    assert crystal.energy_eV == pytest.approx(energy, abs=2e-5 * len(occupants))
    draws = SwapDraws(occupants, site_ranges(lattice, repeats), np.random.PCG64(1))
    for step, (a, b) in enumerate(draws.take(24)[0]):
        is_kept, trial = step % 3 > 0, occupants.copy()
        trial[[a, b]] = trial[[b, a]]
        [change] = crystal.try_swaps(np.array([[a, b]]), np.array([np.inf if is_kept else -np.inf]))
        after = full_energy(system_of(trial, lattice, repeats, constant))
        assert change == pytest.approx(after - energy, abs=2e-4)
        largest = max(largest, abs(change))
        occupants, energy = (trial, after) if is_kept else (occupants, energy)
    assert (crystal.occupants == occupants).all()
    assert largest > 0.02


@pytest.mark.parametrize(
    ("name", "formula", "repeats", "constant"),
    [
        ("rocksalt", "(Mg,Ni)O", (3, 3, 3), 4.2),
        # Sites meet their own images, and neighbours are within the range of ZBL.
        ("rocksalt", "(Mg,Ni,Va)(O0.75Va0.25)", (1, 2, 3), 3.4),
        ("spinel", "(Mg,Ni)(Mg,Ni)2O4", (1, 1, 2), 8.3),
    ],
)
def test_local_energy_changes_equal_calorines(calorine_energy, name, formula, repeats, constant):
    lattice = load_lattice(name)
    check_local_changes(toy_model(), calorine_energy, formula, lattice, repeats, constant)


def test_local_changes_equal_the_engines_with_a_cutoff_and_bias_for_each_element():
    model = replace(
        toy_model(),
        version=5,
        radial_cutoffs=np.array([4.0, 5.2, 4.4]),
        angular_cutoffs=np.array([2.8, 3.9, 3.3]),
        element_bias=np.array([1.0, -2.0, 0.5]),
        q_scaler=np.linspace(0.5, 1.5, 30),
    )
    backend = select_backend("cpu", 1)

    def energy(system):
        return evaluate(model, system, backend).energies.sum(dtype=float)

    check_local_changes(model, energy, "(Mg,Ni,Va)O", ROCK_SALT, (2, 2, 3), 4.2)


def test_a_tiny_cell_has_its_enumerated_boltzmann_weights(calorine_energy):
    repeats, sweeps, energies = (2, 1, 1), 6000, []
    for nickel in combinations(range(8), 4):
        occupants = np.repeat([12, 8], 8)
        occupants[list(nickel)] = 28
        energies.append(calorine_energy(system_of(occupants, ROCK_SALT, repeats, 4.25)))
    levels, degeneracies = np.unique(np.round(energies, 6), return_counts=True)
    thermal_eV, visited = np.std(energies), []

    def weights(thermal_eV):
        unnormalised = degeneracies * np.exp((levels[0] - levels) / thermal_eV)
        return unnormalised / unnormalised.sum()

    start, kelvin = built("(Mg,Ni)O", ROCK_SALT, repeats), thermal_eV / BOLTZMANN
    anneal(
        start, ROCK_SALT, repeats, toy_model(), kelvin, sweeps, 1, lambda _, e: visited.append(e)
    )
    nearest = abs(np.subtract.outer(visited[1:], levels)).argmin(axis=1)
    blocks = (nearest.reshape(30, -1, 1) == range(len(levels))).mean(axis=1)
    errors = np.maximum(blocks.std(axis=0, ddof=1) / 30**0.5, 1 / sweeps)
    assert len(levels) >= 4
    assert (abs(blocks.mean(axis=0) - weights(thermal_eV)) < 4 * errors).all()
    assert (abs(blocks.mean(axis=0) - weights(1.5 * thermal_eV)) > 4 * errors).any()


def test_annealing_is_seeded_keeps_the_sites_and_lowers_the_energy(calorine_energy):
    start = built("(Mg,Ni)O", ROCK_SALT, (3, 3, 3))
    first, again, other = (
        anneal(start, ROCK_SALT, (3, 3, 3), toy_model(), 20.0, 10, seed) for seed in (1, 1, 2)
    )
    assert (first.numbers == again.numbers).all()
    assert (first.numbers != other.numbers).any()
    assert (first.positions == start.positions).all()
    assert ((first.numbers == 8) == (start.numbers == 8)).all()
    assert Counter(first.symbols) == Counter(start.symbols)
    assert calorine_energy(first) < calorine_energy(start) - 0.1
    with pytest.raises(InputError, match="no parameters for Co"):
        anneal(built("(Mg,Co)O", ROCK_SALT, (1, 1, 1)), ROCK_SALT, (1, 1, 1), toy_model(), 9, 1, 1)
