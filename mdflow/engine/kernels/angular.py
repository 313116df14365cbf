"""The passes over close pairs: moments A_nlm = Σ_j g_n Y_lm, their invariants, and their forces."""

from functools import cache
from typing import Any

import numpy as np

from mdflow.engine.jit import device, lanes, traced
from mdflow.engine.kernels.arrays import Scratch, Weights
from mdflow.engine.kernels.tiles import (
    Tile,
    close_pair,
    longest,
    no_reaction,
    no_sums,
    send,
    settle,
    store_run,
)
from mdflow.engine.physics import invariants, radial
from mdflow.engine.physics.harmonics import expansion_gradient, harmonic_count, harmonics

_SUMS = 12
"""Sums carried through a loop: as many as leave AVX2 a few registers to spare."""
_EACH_SUM = (0,) * _SUMS
_DONE = 1000


def _function_block(functions: int) -> int:
    """How many g_n are summed at once, each with its slope."""
    return -(-functions // -(-functions // (_SUMS // 2)))


def padded_functions(functions: int) -> int:
    return functions + -functions % _function_block(functions)


def padded_harmonics(l_max: int) -> int:
    return _SUMS * max(1, -(-harmonic_count(l_max) // _SUMS))


def _run_of(memory: Any, first: Any, count: int) -> Any:
    return np.array([memory[first + k] for k in range(count)])


@traced
def _row(memory: Any, index: Any) -> Any:
    return memory[index]


@traced
def _lowest(waiting: Any) -> Any:
    return lanes.lowest(waiting)


@traced
def _add_term(sums: Any, coefficients: Any, basis: Any, k: Any, first: Any) -> Any:
    weights = _run_of(coefficients[k], first, len(sums) // 2)
    return sums + np.outer(weights, _run_of(basis, 2 * k, 2)).ravel()


@traced
def _keep_functions(functions: Any, first: Any, sums: Any, waiting: Any, kind: Any) -> None:
    is_served = np.equal(waiting, kind)
    for place, value in enumerate(sums):
        functions[2 * first + place] = np.where(is_served, value, functions[2 * first + place])


@traced
def _served(waiting: Any, kind: Any) -> Any:
    return np.where(np.equal(waiting, kind), _DONE, waiting)


@cache
def expansion_pass(terms: int, functions: int, l_max: int) -> Any:
    block = _function_block(functions)
    each_sum = (0,) * (2 * block)

    @traced
    def expand(nep: Any, tile: Any, scratch: Any, index: Any, basis: Any) -> Any:
        """Stores Y_lm and the basis; returns the kind whose coefficients each lane needs."""
        pair, kinds = close_pair(tile, scratch, index)
        unit = pair.vector * (1 / pair.distance)
        scratch.harmonics[index, : harmonic_count(l_max)] = harmonics(unit, l_max)
        scratch.functions[index, : 2 * functions] = 0
        cutoff = nep.angular_cutoff[tile.kind, kinds]
        values = radial.basis_with_slopes(pair.distance, 1 / cutoff, terms)
        basis[: 2 * terms] = np.transpose(values).ravel()
        return np.where(pair.distance < cutoff, kinds, _DONE)

    @device
    def expand_pairs(part: int, parts: int, nep: Weights, tile: Tile, scratch: Scratch) -> None:
        basis, of_centre = _row(scratch.working, part), _row(nep.angular, tile.kind)
        for index in range(part, longest(scratch.close_count, 0), parts):
            waiting = expand(nep, tile, scratch, index, basis)
            # Each lane's pairs are in order of kind, so few kinds meet at one index.
            kind = _lowest(waiting)
            while kind < _DONE:
                coefficients = _row(of_centre, kind)
                for first in range(0, functions, block):
                    sums = no_sums(tile, each_sum)
                    for k in range(len(coefficients)):
                        sums = _add_term(sums, coefficients, basis, k, first)
                    _keep_functions(_row(scratch.functions, index), first, sums, waiting, kind)
                waiting = _served(waiting, kind)
                kind = _lowest(waiting)

    return expand_pairs


@traced
def _add_moments(sums: Any, scratch: Any, index: Any, n: Any, first: Any) -> Any:
    return sums + scratch.functions[index, 2 * n] * _run_of(scratch.harmonics[index], first, _SUMS)


@cache
def invariant_pass(functions: int, l_max: int, couplings: tuple[tuple[int, ...], ...]) -> Any:
    moments = harmonic_count(l_max)

    @traced
    def keep_invariants(scratch: Any, n: Any) -> None:
        values = invariants.invariants(scratch.moments[n, :moments], l_max, couplings)
        for block, value in enumerate(values):
            scratch.descriptors[block * functions + n] = value

    @device
    def sum_moments(part: int, parts: int, nep: Weights, tile: Tile, scratch: Scratch) -> None:
        pairs = longest(scratch.close_count, 0)
        for first in range(0, moments, _SUMS):
            for n in range(part, functions, parts):
                sums = no_sums(tile, _EACH_SUM)
                for index in range(pairs):
                    sums = _add_moments(sums, scratch, index, n, first)
                store_run(_row(scratch.moments, n), first, sums)
        for n in range(part, functions, parts):
            keep_invariants(scratch, n)

    return sum_moments


@cache
def slope_pass(functions: int, l_max: int, couplings: tuple[tuple[int, ...], ...]) -> Any:
    moments = harmonic_count(l_max)

    @traced
    def keep_slopes(tile: Any, scratch: Any, n: Any) -> None:
        """−∂U/∂A_nlm, in counts."""
        blocks = range(l_max + len(couplings))
        slopes = [-tile.scale * scratch.descriptors[block * functions + n] for block in blocks]
        values = scratch.moments[n, :moments]
        scratch.moments[n, :moments] = invariants.moment_slopes(values, slopes, l_max, couplings)

    @device
    def weigh_moments(part: int, parts: int, nep: Weights, tile: Tile, scratch: Scratch) -> None:
        for n in range(part, functions, parts):
            keep_slopes(tile, scratch, n)

    return weigh_moments


@traced
def _add_weights(sums: Any, scratch: Any, index: Any, n: Any, first: Any) -> Any:
    """Each Y_lm is weighted by Σ_n g_n ∂U/∂A_nlm; its slope by r comes next to it."""
    slopes = _run_of(scratch.moments[n], first, _SUMS // 2)
    return sums + np.outer(slopes, _run_of(scratch.functions[index], 2 * n, 2)).ravel()


@cache
def force_pass(l_max: int) -> Any:
    moments = harmonic_count(l_max)

    @traced
    def angular_force(tile: Any, scratch: Any, index: Any, weights: Any) -> Any:
        pair = close_pair(tile, scratch, index)[0]
        inverse = 1 / pair.distance
        unit = pair.vector * inverse
        force = expansion_gradient(unit, inverse, l_max, lambda lm: weights[2 * lm : 2 * lm + 2])
        return pair, force

    @device
    def send_angular_forces(
        part: int, parts: int, nep: Weights, tile: Tile, scratch: Scratch
    ) -> None:
        reaction, weights = no_reaction(tile), _row(scratch.working, part)
        for index in range(part, longest(scratch.close_count, 0), parts):
            for first in range(0, moments, _SUMS // 2):
                sums = no_sums(tile, _EACH_SUM)
                for n in range(len(scratch.moments)):
                    sums = _add_weights(sums, scratch, index, n, first)
                store_run(weights, 2 * first, sums)
            pair, force = angular_force(tile, scratch, index, weights)
            reaction = send(tile, pair, force, reaction)
        settle(tile, reaction)

    return send_angular_forces
