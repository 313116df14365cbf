"""Steps that the radial and angular passes share."""

from typing import Any

import numpy as np

from mdflow.engine.nep.physics import radial
from mdflow.jit import device, lanes, traced
from mdflow.jit.values import INT32, convert
from mdflow.training.kernels.arrays import (
    DISTANCE,
    FORCE,
    INVERSE_CUTOFF,
    KIND,
    NEIGHBOUR,
    RESULTS,
    VIRIAL,
    VIRIAL_AXES,
)


@traced
def _put(target: Any, index: Any, value: Any) -> None:
    target[index] = value


@device
def clear(target: Any) -> None:
    for index in range(len(target)):
        _put(target, index, 0)


@traced
def kind_range(pairs: Any, row: Any) -> Any:
    """The range of kinds in a row. It is short, as each atom's pairs are in order of kind."""
    kinds = pairs.links[row, KIND]
    return lanes.lowest(kinds), lanes.highest(kinds) + 1


def is_of_kind(pairs: Any, row: Any, kind: Any) -> Any:
    """1 in the lanes whose neighbour is of this kind, and 0 in the others."""
    wanted: Any = convert(kind, INT32)
    return np.where(np.equal(pairs.links[row, KIND], wanted), 1.0, 0.0)


def basis_of(pairs: Any, row: Any, terms: int) -> Any:
    distance, inverse_cutoff = pairs.measures[row, DISTANCE], pairs.measures[row, INVERSE_CUTOFF]
    return radial.basis_with_slopes(distance, inverse_cutoff, terms)


@traced
def own_seeds(batch: Any) -> Any:
    return [batch.seeds[batch.atoms, column] for column in range(RESULTS)]


def displacement(batch: Any, pairs: Any, row: Any, seeds: Any) -> Any:
    """δ, the loss's slope by the pair's ∇U_i."""
    neighbours = pairs.links[row, NEIGHBOUR]
    moves = [seeds[FORCE + axis] - batch.seeds[neighbours, FORCE + axis] for axis in range(3)]
    vector = pairs.measures[row, :3] * pairs.measures[row, DISTANCE]
    for seed, (a, b) in zip(seeds[VIRIAL:], VIRIAL_AXES, strict=True):
        moves[b] = moves[b] - seed * vector[a]
    return np.array(moves)


def add_pair(work: Any, pairs: Any, row: Any, gradient: Any, force: Any) -> None:
    """Add a pair's force, and its virial −r ⊗ ∇U_i, to the atom's results."""
    vector = pairs.measures[row, :3] * pairs.measures[row, DISTANCE]
    terms = np.array([*force, *(-vector[a] * gradient[b] for a, b in VIRIAL_AXES)])
    work.results[FORCE:RESULTS] = work.results[FORCE:RESULTS] + terms
