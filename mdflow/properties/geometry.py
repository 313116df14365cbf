"""Fractional positions, spacing and pairs of a cell's atoms."""

import numpy as np

from mdflow.core.system import System
from mdflow.pair_search import PairList, find_pairs


def fractional(system: System) -> np.ndarray:
    return system.positions @ np.linalg.inv(system.cell)


def spacing(system: System) -> float:
    """The cube root of the volume of an atom, in Å, which is close to a bond's length."""
    return (system.volume / len(system)) ** (1 / 3)


def pairs_within(system: System, reach_A: float, centres: np.ndarray) -> PairList:
    """From each of the atoms `centres` to every other atom or image."""
    return find_pairs(fractional(system), system.cell, reach_A, centres)


def at_most(atoms: np.ndarray, count: int) -> np.ndarray:
    """A fixed random choice of them, where there are more than a mean needs."""
    if len(atoms) <= count:
        return atoms
    return np.sort(np.random.default_rng(0).choice(atoms, count, replace=False))
