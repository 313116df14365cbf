"""The passes over close pairs: moments A_nlm = Σ_j g_n Y_lm, their invariants, and their forces."""

from functools import cache
from typing import Any

import numpy as np

from mdflow.engine.jit import device, lanes, traced
from mdflow.engine.jit.values import FLOAT32, convert
from mdflow.engine.kernels.arrays import Scratch, Weights
from mdflow.engine.kernels.tiles import Tile, close_pair, longest, no_reaction, send, settle
from mdflow.engine.physics import invariants, radial
from mdflow.engine.physics.elementary import dot
from mdflow.engine.physics.harmonics import expansion_gradient, harmonic_count, harmonics

MOMENT_BLOCK = 12
"""Moments summed at once: as many as leave AVX2 a few registers to spare."""
_DONE = 1000


@traced
def _next_kind(waiting: Any) -> Any:
    return lanes.lowest(waiting)


@cache
def expansion_pass(terms: int, functions: int, l_max: int) -> Any:
    @traced
    def expand(nep: Any, tile: Any, scratch: Any, index: Any, pair: Any) -> Any:
        """Stores Y_lm; returns the basis, its slopes, and the kinds that need coefficients."""
        distance = np.sqrt(pair.squared)
        unit = pair.vector * (1 / distance)
        scratch.harmonics[index, : harmonic_count(l_max)] = harmonics(unit, l_max)
        scratch.functions[index, : 2 * functions] = 0
        cutoff = nep.angular_cutoff[tile.kind, pair.kinds]
        basis = radial.basis_with_slopes(distance, 1 / cutoff, terms)
        return basis, np.where(distance < cutoff, pair.kinds, _DONE)

    @traced
    def contract(coefficients: Any, scratch: Any, index: Any, basis: Any, waiting: Any) -> Any:
        """g_n and its slope, for the lanes that wait with the lowest kind."""
        kind = lanes.lowest(waiting)
        is_served = np.equal(waiting, kind)
        for n in range(functions):
            row = coefficients[kind, n, :terms]
            for place, values in zip((n, functions + n), basis, strict=True):
                old = scratch.functions[index, place]
                scratch.functions[index, place] = np.where(is_served, dot(row, values), old)
        return np.where(is_served, _DONE, waiting)

    @device
    def expand_pairs(part: int, parts: int, nep: Weights, tile: Tile, scratch: Scratch) -> None:
        coefficients = nep.angular[tile.kind]
        for index in range(part, longest(scratch.close_count, 0), parts):
            basis, waiting = expand(nep, tile, scratch, index, close_pair(tile, scratch, index))
            # Each lane's pairs are in order of kind, so few kinds meet at one index.
            while _next_kind(waiting) < _DONE:
                waiting = contract(coefficients, scratch, index, basis, waiting)

    return expand_pairs


@traced
def _no_moments(tile: Any) -> Any:
    return lanes.zeros_like(convert(tile.own_rows, FLOAT32), MOMENT_BLOCK)


@traced
def _add_moments(sums: Any, scratch: Any, index: Any, n: Any, first: Any) -> Any:
    g, row = scratch.functions[index, n], scratch.harmonics[index]
    return [total + g * row[first + k] for k, total in enumerate(sums)]


@traced
def _keep_moments(scratch: Any, n: Any, first: Any, sums: Any) -> None:
    for k, total in enumerate(sums):
        scratch.moments[n, first + k] = total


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
        for first in range(0, moments, MOMENT_BLOCK):
            for n in range(part, functions, parts):
                sums = _no_moments(tile)
                for index in range(pairs):
                    sums = _add_moments(sums, scratch, index, n, first)
                _keep_moments(scratch, n, first, sums)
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


@cache
def force_pass(functions: int, l_max: int) -> Any:
    @traced
    def angular_force(scratch: Any, index: Any, pair: Any) -> Any:
        g, slopes = np.split(scratch.functions[index, : 2 * functions], 2)

        def weight(lm: int) -> tuple[Any, Any]:
            column = [scratch.moments[n, lm] for n in range(functions)]
            return dot(g, column), dot(slopes, column)

        inverse = 1 / np.sqrt(pair.squared)
        return expansion_gradient(pair.vector * inverse, inverse, l_max, weight)

    @device
    def send_angular_forces(
        part: int, parts: int, nep: Weights, tile: Tile, scratch: Scratch
    ) -> None:
        reaction = no_reaction(tile)
        for index in range(part, longest(scratch.close_count, 0), parts):
            pair = close_pair(tile, scratch, index)
            reaction = send(tile, pair, angular_force(scratch, index, pair), reaction)
        settle(tile, reaction)

    return send_angular_forces
