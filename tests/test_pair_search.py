import numpy as np
import pytest
from ase import Atoms
from ase.neighborlist import neighbor_list

from mdflow.pair_search import find_pairs

CELL = np.array([[3.0, 0, 0], [2.5, 4, 0], [-1, 1.5, 9]])
FRACTIONAL = np.random.default_rng(0).uniform(-1, 2, (7, 3))


def listed(first, second, shifts):
    return sorted(map(tuple, np.column_stack([first, second, shifts]).tolist()))


@pytest.mark.parametrize("periodic", [(True, True, True), (True, False, True), (False,) * 3])
def test_the_pairs_are_those_that_ase_finds(periodic):
    atoms = Atoms("H7", scaled_positions=FRACTIONAL, cell=CELL, pbc=periodic)
    expected = listed(*neighbor_list("ijS", atoms, 10.5))
    full = find_pairs(FRACTIONAL, CELL, 10.5, np.array([1, 4]), periodic)
    half = find_pairs(FRACTIONAL, CELL, 10.5, None, periodic)
    assert listed(*full[:3]) == [pair for pair in expected if pair[0] in (1, 4)] != []
    assert sorted(listed(*half[:3]) + listed(half.second, half.first, -half.shifts)) == expected
    for pairs in (full, half):
        vectors = (FRACTIONAL[pairs.second] + pairs.shifts - FRACTIONAL[pairs.first]) @ CELL
        assert pairs.vectors == pytest.approx(vectors)
        assert pairs.distances == pytest.approx(np.linalg.norm(vectors, axis=1))
