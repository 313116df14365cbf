"""The pass that finds each close pair's radial functions g_n, their slopes, and its harmonics.

Each lane picks the coefficients of its own neighbour's kind. Lanes list their pairs in order of
kind, so those that meet nearly always fit one window of four kinds, in which a pick is cheapest.
"""

from functools import cache
from typing import Any

import numpy as np

from mdflow.engine.nep.physics import radial
from mdflow.engine.nep.physics.harmonics import harmonic_count, harmonics
from mdflow.engine.nep.streams.weights import WINDOW
from mdflow.engine.nep.tiles.angular import function_block, kinds_met, measure_close
from mdflow.engine.nep.tiles.arrays import Scratch, Weights
from mdflow.engine.nep.tiles.tile import Tile, longest, row_of, run_of
from mdflow.jit import device, lanes, traced
from mdflow.jit.values import INT32, convert


@traced
def _choice(scratch: Any, index: Any, window: Any) -> Any:
    return scratch.close_kinds[index] - convert(window, INT32)


@cache
def expansion_pass(terms: int, functions: int, l_max: int) -> Any:
    block = function_block(functions)

    @traced
    def expand(scratch: Any, index: Any, basis: Any) -> None:
        *unit, distance, _, inverse_cutoff = scratch.close_geometry[index, :6]
        values = radial.basis_with_slopes(distance, inverse_cutoff, terms)
        basis[: 2 * terms] = np.transpose(values).ravel()
        scratch.harmonics[index, : harmonic_count(l_max)] = harmonics(unit, l_max)

    @traced
    def contract(found: Any, coefficients: Any, choice: Any, basis: Any, first: Any) -> None:
        table = lanes.known_rows(coefficients, WINDOW)
        sums: Any = np.zeros((block, 2), object)
        for k in range(terms):
            term = run_of(basis, 2 * k, 2)
            for n, row in enumerate(sums):
                row += lanes.pick_of_four(table[first * terms + (n * terms + k)], choice) * term
        for k, total in enumerate(sums.ravel()):
            found[2 * first + k] = total

    @traced
    def merge(scratch: Any, index: Any, spare: Any) -> None:
        total, more = (scratch.functions[each, : 2 * functions] for each in (index, spare))
        scratch.functions[index, : 2 * functions] = total + more

    @device
    def expand_pairs(part: int, parts: int, nep: Weights, tile: Tile, scratch: Scratch) -> None:
        basis, pairs = row_of(scratch.working, 0), longest(scratch.close_count, 0)
        of_centre = row_of(nep.angular, tile.kind)
        for index in range(pairs):
            measure_close(nep, tile, scratch, index)
        for index in range(pairs):
            lowest, highest = kinds_met(scratch, index)
            expand(scratch, index, basis)
            # A lane gets exact zeros from a window that does not hold its kind. Any window
            # after the first goes through a spare row, which is cheaper than a masked store.
            window, target = np.int64(lowest), index
            while window <= highest:
                choice = _choice(scratch, index, window)
                found = row_of(scratch.functions, target)
                for first in range(0, functions, block):
                    contract(found, row_of(of_centre, window), choice, basis, first)
                if target != index:
                    merge(scratch, index, target)
                window, target = window + WINDOW, pairs

    return expand_pairs
