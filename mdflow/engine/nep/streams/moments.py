"""The pass that sums the moments A_nlm = Σ_j g_n Y_lm, and finds their invariants."""

from functools import cache
from typing import Any

import numpy as np

from mdflow.engine.nep.physics import invariants
from mdflow.engine.nep.physics.harmonics import harmonic_count
from mdflow.engine.nep.tiles.angular import padded_functions, padded_harmonics
from mdflow.engine.nep.tiles.arrays import Scratch, Weights
from mdflow.engine.nep.tiles.tile import Tile, longest, no_sums, run_of
from mdflow.jit import device, lanes, traced

_EACH_SUM = (0,) * 12


@cache
def invariant_pass(functions: int, l_max: int, couplings: tuple[tuple[int, ...], ...]) -> Any:
    """Summing for several n together takes fewer loads than the tiles' one at a time."""
    together = next(count for count in (3, 2, 1) if functions % count == 0)
    moments, across = harmonic_count(l_max), len(_EACH_SUM) // together

    @traced
    def add_pair(sums: Any, scratch: Any, index: Any, n: Any, first: Any) -> Any:
        found = lanes.known_rows(scratch.functions, 2 * padded_functions(functions))
        harmonics = lanes.known_rows(scratch.harmonics, padded_harmonics(l_max))
        values = [found[index, 2 * (n + k)] for k in range(together)]
        return sums + np.outer(run_of(harmonics[index], first, across), values).ravel()

    @traced
    def keep_moments(scratch: Any, n: Any, first: Any, sums: Any) -> None:
        for place, total in enumerate(sums):
            scratch.moments[n + place % together, first + place // together] = total

    @traced
    def keep_invariants(scratch: Any, n: Any) -> None:
        values = invariants.invariants(scratch.moments[n, :moments], l_max, couplings)
        for block, value in enumerate(values):
            scratch.descriptors[block * functions + n] = value

    @device
    def sum_moments(part: int, parts: int, nep: Weights, tile: Tile, scratch: Scratch) -> None:
        pairs = longest(scratch.close_count, 0)
        for n in range(0, functions, together):
            for first in range(0, moments, across):
                sums = no_sums(tile, _EACH_SUM)
                for index in range(pairs):
                    sums = add_pair(sums, scratch, index, n, first)
                keep_moments(scratch, n, first, sums)
        for n in range(functions):
            keep_invariants(scratch, n)

    return sum_moments
