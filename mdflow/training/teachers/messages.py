"""Kernels that pass a graph network's messages between neighbours, and take their gradient.

Atom i receives Σ_j w(r_ij) C·x_j·Y(r̂_ij) for each channel and each path. A path couples features
of one degree with harmonics of another, by the coefficients C, into a third degree. Each lane
holds one channel, so nothing is summed across lanes.
"""

from collections import defaultdict
from functools import cache
from typing import Any, NamedTuple

import numpy as np

from mdflow.engine.nep.physics.harmonics import expansion_gradient, harmonics
from mdflow.jit import device, lanes, traced
from mdflow.jit.flow import Carried, loop
from mdflow.jit.values import Value

L_MAX = 3
HARMONICS = (L_MAX + 1) ** 2


class Path(NamedTuple):
    features: int
    harmonics: int
    message: int


class Neighbours(NamedTuple):
    """Each atom's pairs, one atom after another."""

    starts: Any
    atoms: Any
    intervals: Any
    """Of the splines."""
    measures: Any
    """(pairs, 5): the unit vector to the neighbour, 1/r, and r less its interval's start."""


class Forward(NamedTuple):
    """Every array ends in (groups of channels, lanes)."""

    features: Any
    """(atoms, 2l + 1, ...)."""
    messages: Any
    """(atoms, the paths' components, ...)."""


class Backward(NamedTuple):
    features: Any
    by_messages: Any
    by_features: Any
    by_vectors: Any
    """(pairs, 3, lanes): ∂E/∂(r_j − r_i), in the list of the sender j."""


def paths_from(degree: int, highest: int) -> list[Path]:
    """Those that keep parity, from features of this degree to messages of at most `highest`."""
    return [
        Path(degree, other, message)
        for other in range(L_MAX + 1)
        for message in range(abs(degree - other), min(degree + other, highest) + 1, 2)
    ]


def _harmonics(unit: Any) -> list[Any]:
    return [(4 * np.pi) ** -0.5, *harmonics(unit, L_MAX)]


@cache
def _coupling(path: Path) -> np.ndarray:
    """C is ∫Y Y Y dΩ, scaled so that inputs of unit variance give a message of unit variance."""
    z, weights = np.polynomial.legendre.leggauss(2 * L_MAX)
    turn = np.linspace(0, 2 * np.pi, 4 * L_MAX, endpoint=False)[:, None]
    across = np.sqrt(1 - z * z)
    table = np.array(
        np.broadcast_arrays(*_harmonics((across * np.cos(turn), across * np.sin(turn), z)))
    )
    first, second, third = (table[n * n : (n + 1) ** 2] for n in path)
    integrals = np.einsum("atz,btz,ctz,z->abc", first, second, third, weights)
    return integrals * np.sqrt(4 * np.pi * (2 * path.message + 1)) / np.linalg.norm(integrals)


def _terms(paths: list[Path]) -> list[list[tuple[int, int, int, float]]]:
    """For each path: the feature, harmonic, row of the messages and value of each C but zero."""
    terms, first_row = [], 0
    for path in paths:
        coupling = _coupling(path)
        terms.append(
            [
                (a, path.harmonics**2 + b, first_row + c, float(coupling[a, b, c]))
                for a, b, c in np.argwhere(abs(coupling) > 1e-9).tolist()
            ]
        )
        first_row += 2 * path.message + 1
    return terms


@cache
def message_kernels(degree: int, highest: int) -> tuple[Any, Any]:
    """The kernels that sum one atom's messages, and that take the gradient of those it sent.

    Their splines are (intervals, groups of channels, 4 × paths, lanes), highest power first.
    """

    @traced
    def receive(atom: Any, lane: Any, pairs: Any, splines: Any, arrays: Any) -> None:
        terms = _terms(paths_from(degree, highest))
        splines, features, messages = (
            lanes.lanes_of(each, lane) for each in (splines, arrays.features, arrays.messages)
        )
        for pair in loop(pairs.starts[atom], pairs.starts[atom + 1]):
            *unit, _, past = pairs.measures[pair, :5]
            angular, sender = _harmonics(unit), features[pairs.atoms[pair]]
            for group in loop(0, _groups(features)):
                sent = [sender[m, group] for m in range(2 * degree + 1)]
                for index, own in enumerate(terms):
                    a, b, c, d = _cubic(splines[pairs.intervals[pair], group], index)
                    weight = ((a * past + b) * past + c) * past + d
                    sums: Any = defaultdict(int)
                    for feature, harmonic, row, factor in own:
                        sums[row] += sent[feature] * (factor * angular[harmonic])
                    for row, total in sums.items():
                        messages[atom, row, group] += weight * total

    @traced
    def send_back(atom: Any, lane: Any, pairs: Any, splines: Any, arrays: Any) -> None:
        terms = _terms(paths_from(degree, highest))
        splines, features, by_messages, by_features, by_vectors = (
            lanes.lanes_of(each, lane)
            for each in (splines, *(getattr(arrays, name) for name in Backward._fields))
        )
        zeros = lanes.zeros_like(features[atom, 0, 0], HARMONICS)
        # The slope by the distance stands in place of that by Y_00, which is a constant.
        slopes = Carried(zeros)
        for pair in loop(pairs.starts[atom], pairs.starts[atom + 1]):
            *outward, inverse_distance, past = pairs.measures[pair, :5]
            unit = [-each for each in outward]
            angular, receiver = _harmonics(unit), by_messages[pairs.atoms[pair]]
            slopes.set(zeros)
            for group in loop(0, _groups(features)):
                sent = [features[atom, m, group] for m in range(2 * degree + 1)]
                by_sent = [by_features[atom, m, group] for m in range(2 * degree + 1)]
                by_geometry = slopes.get()
                for index, own in enumerate(terms):
                    a, b, c, d = _cubic(splines[pairs.intervals[pair], group], index)
                    weight = ((a * past + b) * past + c) * past + d
                    rise = (a * (3 * past * past) + b * (2 * past)) + c
                    turned: Any = defaultdict(int)
                    for feature, harmonic, row, factor in own:
                        pull = receiver[row, group]
                        turned[feature] += pull * (factor * angular[harmonic])
                        if harmonic:
                            by_geometry[harmonic] += factor * pull * (weight * sent[feature])
                    for feature, total in turned.items():
                        by_sent[feature] += weight * total
                    by_geometry[0] += rise * sum(sent[m] * total for m, total in turned.items())
                for m, total in enumerate(by_sent):
                    by_features[atom, m, group] = total
                slopes.set(by_geometry)
            by_distance, *by_harmonic = slopes.get()
            weights = [(each, 0) for each in by_harmonic]
            across = expansion_gradient(unit, inverse_distance, L_MAX, weights.__getitem__)
            for axis in range(3):
                by_vectors[pair, axis] += across[axis] + by_distance * unit[axis]

    @device
    def sum_messages(atom: int, lane: Any, pairs: Any, splines: Any, arrays: Any) -> None:
        receive(atom, lane, pairs, splines, arrays)

    @device
    def message_gradient(atom: int, lane: Any, pairs: Any, splines: Any, arrays: Any) -> None:
        send_back(atom, lane, pairs, splines, arrays)

    return sum_messages, message_gradient


def _groups(features: Any) -> Any:
    return Value(features.axes[-1].length)


def _cubic(row: Any, path: int) -> Any:
    return [row[4 * path + power] for power in range(4)]
