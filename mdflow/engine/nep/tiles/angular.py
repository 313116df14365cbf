"""The passes over close pairs: moments A_nlm = Σ_j g_n Y_lm, their invariants, and their forces."""

from functools import cache
from typing import Any

import numpy as np

from mdflow.engine.nep.physics import invariants, radial
from mdflow.engine.nep.physics.harmonics import expansion_gradient, harmonic_count, harmonics
from mdflow.engine.nep.tiles.arrays import Scratch, Weights
from mdflow.engine.nep.tiles.tile import (
    Pair,
    Tile,
    gather_pair,
    longest,
    no_reaction,
    no_sums,
    row_of,
    run_of,
    send,
    send_reaction,
    store_run,
)
from mdflow.jit import device, lanes, traced
from mdflow.jit.values import INT32, convert

_SUMS = 12
"""Sums carried through a loop: as many as leave AVX2 a few registers to spare."""
_EACH_SUM = (0,) * _SUMS
_NO_GROUP = 1000


def function_block(functions: int) -> int:
    """How many g_n are summed at once, each with its slope."""
    return -(-functions // -(-functions // (_SUMS // 2)))


def padded_functions(functions: int) -> int:
    return functions + -functions % function_block(functions)


def padded_harmonics(l_max: int) -> int:
    return _SUMS * max(1, -(-harmonic_count(l_max) // _SUMS))


@traced
def measure_close(nep: Any, tile: Any, scratch: Any, index: Any) -> None:
    """A lane with fewer pairs is padded, with a pair of kind −1 that is beyond the cutoff."""
    is_there = convert(index, INT32) < scratch.close_count[0]
    scratch.close[index] = np.where(is_there, scratch.close[index], tile.own_rows)
    vector, squared, kinds = gather_pair(tile, scratch.close.at(index))
    distance = np.sqrt(squared)
    inverse, cutoff = 1 / distance, nep.angular_cutoff[tile.kind, kinds]
    scratch.close_geometry[index, :6] = [*(vector * inverse), distance, inverse, 1 / cutoff]
    scratch.close_kinds[index] = np.where(is_there, kinds, -1)


@traced
def kinds_met(scratch: Any, index: Any) -> Any:
    """The lowest kind and the highest. Each lane's pairs are in order of kind, so few meet."""
    kinds = scratch.close_kinds[index]
    return lanes.lowest(np.where(kinds < 0, _NO_GROUP, kinds)), lanes.highest(kinds)


@traced
def _in_group(scratch: Any, index: Any, group: Any) -> Any:
    """Each lane's kind, and whether that is in this group."""
    kinds = scratch.close_kinds[index]
    first_kind: Any = convert(group * lanes.CHOICES, INT32)
    return kinds, np.equal(kinds & -lanes.CHOICES, first_kind)


@traced
def _add_term(sums: Any, coefficients: Any, basis: Any, k: Any, first: Any, lane: Any) -> Any:
    kinds, is_in_group = lane
    weights: Any = [lanes.pick(coefficients[k, first + n], kinds) for n in range(len(sums) // 2)]
    terms = [np.where(is_in_group, term, 0.0) for term in run_of(basis, 2 * k, 2)]
    return sums + np.outer(weights, terms).ravel()


@cache
def expansion_pass(terms: int, functions: int, l_max: int) -> Any:
    block = function_block(functions)
    each_sum = (0,) * (2 * block)

    @traced
    def expand(scratch: Any, index: Any, basis: Any) -> None:
        *unit, distance, _, inverse_cutoff = scratch.close_geometry[index, :6]
        values = radial.basis_with_slopes(distance, inverse_cutoff, terms)
        basis[: 2 * terms] = np.transpose(values).ravel()
        scratch.harmonics[index, : harmonic_count(l_max)] = harmonics(unit, l_max)

    @device
    def expand_pairs(part: int, parts: int, nep: Weights, tile: Tile, scratch: Scratch) -> None:
        basis, of_centre = row_of(scratch.working, part), row_of(nep.angular, tile.kind)
        pairs = longest(scratch.close_count, 0)
        for index in range(part, pairs, parts):
            measure_close(nep, tile, scratch, index)
        for index in range(part, pairs, parts):
            lowest, highest = kinds_met(scratch, index)
            expand(scratch, index, basis)
            for first in range(0, functions, block):
                sums = no_sums(tile, each_sum)
                for group in range(lowest // lanes.CHOICES, highest // lanes.CHOICES + 1):
                    coefficients, lane = row_of(of_centre, group), _in_group(scratch, index, group)
                    for k in range(terms):
                        sums = _add_term(sums, coefficients, basis, k, first, lane)
                store_run(row_of(scratch.functions, index), 2 * first, sums)

    return expand_pairs


@traced
def _add_moments(sums: Any, scratch: Any, index: Any, n: Any, first: Any) -> Any:
    return sums + scratch.functions[index, 2 * n] * run_of(scratch.harmonics[index], first, _SUMS)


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
                store_run(row_of(scratch.moments, n), first, sums)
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
    slopes = run_of(scratch.moments[n], first, _SUMS // 2)
    return sums + np.outer(slopes, run_of(scratch.functions[index], 2 * n, 2)).ravel()


@cache
def weighing(l_max: int) -> Any:
    """A function that fills a pair's weights."""
    moments = harmonic_count(l_max)

    @device
    def weigh(tile: Tile, scratch: Scratch, index: int, weights: Any) -> None:
        for first in range(0, moments, _SUMS // 2):
            sums = no_sums(tile, _EACH_SUM)
            for n in range(len(scratch.moments)):
                sums = _add_weights(sums, scratch, index, n, first)
            store_run(weights, 2 * first, sums)

    return weigh


@cache
def force_pass(l_max: int, weigh: Any) -> Any:
    @traced
    def angular_force(scratch: Any, index: Any, weights: Any) -> Any:
        *unit, distance, inverse = scratch.close_geometry[index, :5]
        force = expansion_gradient(unit, inverse, l_max, lambda lm: weights[2 * lm : 2 * lm + 2])
        return Pair(scratch.close.at(index), [u * distance for u in unit], distance), force

    @device
    def send_angular_forces(
        part: int, parts: int, nep: Weights, tile: Tile, scratch: Scratch
    ) -> None:
        reaction, weights = no_reaction(tile), row_of(scratch.working, part)
        for index in range(part, longest(scratch.close_count, 0), parts):
            weigh(tile, scratch, index, weights)
            pair, force = angular_force(scratch, index, weights)
            reaction = send(tile, pair, force, reaction)
        send_reaction(tile, reaction)

    return send_angular_forces
