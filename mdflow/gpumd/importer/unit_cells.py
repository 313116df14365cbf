"""Find how many unit cells a structure holds, which its file does not say."""

import math
from collections.abc import Sequence

import numpy as np

from mdflow.core.elements import ATOMIC_NUMBERS
from mdflow.core.system import System

ANIONS = ("N", "O", "F", "S", "Cl", "Se", "Br", "Te", "I")
_SHORTEST_PERIOD_A = 2.0
_PROBES = 200


def find_repeats(system: System, masks: Sequence[np.ndarray] = ()) -> tuple[int, ...]:
    """Along each lattice vector, the most periods after which anions fall on anions and the rest
    on the rest, allowing for thermal motion and a few vacancies. `masks` give other kinds."""
    from scipy.spatial import KDTree

    lengths = np.linalg.norm(system.cell, axis=1)
    # Twice, since a tiny negative number leaves a remainder equal to the length.
    places = system.positions @ np.linalg.inv(system.cell) * lengths % lengths % lengths
    is_anion = np.isin(system.numbers, [ATOMIC_NUMBERS[symbol] for symbol in ANIONS])
    kinds = [places[mask] for mask in masks or (is_anion, ~is_anion) if mask.any()]
    trees = [KDTree(kind, boxsize=lengths) for kind in kinds]
    probes = [np.random.default_rng(0).permutation(kind)[:_PROBES] for kind in kinds]

    def repeats_after(shift: np.ndarray) -> bool:
        misses = [tree.query(some + shift)[0] for tree, some in zip(trees, probes, strict=True)]
        return all(np.median(miss) < 0.5 and np.quantile(miss, 0.8) < 0.8 for miss in misses)

    def periods(axis: int) -> int:
        most = min(int(lengths[axis] / _SHORTEST_PERIOD_A), len(system)) * system.periodic[axis]
        unit = np.eye(3)[axis] * lengths
        # In a long cell, n + 1 periods are nearly as long as n, but a third of the way they part.
        return next(
            (
                n
                for n in range(most, 1, -1)
                if all(repeats_after(unit * k / n) for k in {1, n // 3 or 1, n // 7 or 1, n // 2})
            ),
            1,
        )

    return tuple(periods(axis) for axis in range(3))


def cubic_cells(cell: np.ndarray, repeats: tuple[int, ...]) -> int | None:
    """The number of unit cells, if they are cubes and so have one lattice constant."""
    unit = cell / np.array(repeats)[:, None]
    metric = unit @ unit.T
    is_cubic = np.allclose(metric / metric[0, 0], np.eye(3), atol=0.04)
    # A cell with no period may be a glass, or a crystal at an angle.
    return math.prod(repeats) if is_cubic and min(repeats) > 1 else None
