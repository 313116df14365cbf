from collections import Counter

import numpy as np
import pytest
from ase import Atoms
from ase.neighborlist import neighbor_list
from hypothesis import given
from hypothesis import strategies as st

from mdflow.core.units import BOLTZMANN
from mdflow.training.data import starting_frames
from mdflow.training.data.labelling import geometry_key
from mdflow.training.data.starting_frames import UnitCell, pinched, random_cell, starting_frame


def rock_salt(**cations):
    cell = 2.125 * (1 - np.eye(3))
    return UnitCell.from_sites(cell, [[0, 0, 0], [0.5, 0.5, 0.5]], [cations, {"O": 1}])


def bonds(system, cutoff):
    atoms = Atoms(system.numbers, system.positions, cell=system.cell, pbc=True)
    return neighbor_list("ijd", atoms, cutoff)


@given(st.integers(0, 10**6), st.integers(2, 40), st.integers(1, 40))
def test_every_cell_is_rock_salt_of_the_right_size_and_composition(seed, fewest, more):
    crystal = rock_salt(Mg=0.5, Ni=0.3, Zn=0.2)
    cell = random_cell(crystal, (fewest, fewest + more), np.random.default_rng(seed))
    assert fewest <= len(cell) <= fewest + more
    assert np.linalg.det(cell.cell) / len(cell) == pytest.approx(4.25**3 / 8)
    first, second, distances = bonds(cell, 2.9)
    assert (np.bincount(first) == 6).all()
    assert distances == pytest.approx(2.125)
    assert ((cell.numbers[first] == 8) != (cell.numbers[second] == 8)).all()
    for symbol, share in {"Mg": 0.5, "Ni": 0.3, "Zn": 0.2}.items():
        assert abs(cell.symbols.count(symbol) - share * len(cell) / 2) < 1


def test_a_frame_depends_only_on_its_seed():
    def key(*seed):
        return geometry_key(starting_frame([rock_salt(Mg=1, Ni=1)], (300, 900), (8, 32), 0, seed))

    assert key(1, 0, 5) == key(1, 0, 5)
    assert len({key(1, 0, 5), key(1, 0, 6), key(1, 1, 5), key(2, 0, 5)}) == 4


@pytest.mark.parametrize(("mixtures", "blended"), [(0, False), (1, True)])
def test_compositions_are_blended_only_on_request(mixtures, blended):
    crystals = [rock_salt(Mg=1), rock_salt(Ni=1)]
    frames = [starting_frame(crystals, (300, 300), (32, 32), mixtures, [i]) for i in range(40)]
    nickel = Counter(frame.symbols.count("Ni") for frame in frames)
    assert len(nickel) > 8 if blended else set(nickel) == {0, 16}


@pytest.mark.parametrize("temperature", [100, 1500])
def test_rattling_follows_the_temperature(monkeypatch, temperature):
    for name in ("STRETCH", "DISTORTION"):
        monkeypatch.setattr(starting_frames, name, 0.0)
    frame = starting_frame([rock_salt(Mg=1)], (temperature, temperature), (600, 600), 0, [1])
    thermal = np.sqrt(2 * BOLTZMANN * temperature / starting_frames.SPRING_EV_A2)
    first, second, distances = bonds(frame, 2.9)
    unlike = frame.numbers[first] != frame.numbers[second]
    assert distances[unlike].std() == pytest.approx(thermal, rel=0.1)


def test_pinching_brings_every_pair_of_elements_close_but_none_too_close():
    closest = {}
    for seed in range(30):
        frame = starting_frame([rock_salt(Mg=0.9, Ni=0.1)], (100, 100), (32, 40), 0, [seed])
        frame = pinched(frame, np.random.default_rng(seed))
        for first, second, distance in zip(*bonds(frame, 2.6), strict=True):
            pair = frozenset(frame.numbers[[first, second]])
            closest[pair] = min(closest.get(pair, np.inf), distance)
    assert len(closest) == 6
    assert all(1.3 < distance < 2.3 for distance in closest.values())
