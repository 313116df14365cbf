"""The weights of a close pair's harmonics, from which the tiles' pass makes its force."""

from functools import cache
from typing import Any

import numpy as np

from mdflow.engine.nep.physics.harmonics import harmonic_count
from mdflow.engine.nep.tiles.angular import padded_harmonics
from mdflow.engine.nep.tiles.arrays import Scratch
from mdflow.engine.nep.tiles.tile import Tile, run_of
from mdflow.jit import device, lanes, traced

_BLOCK = 6
"""Harmonics that are weighed together, each with two sums."""


@cache
def weighing(functions: int, l_max: int) -> Any:
    """Like the tiles', with the short loop over n unrolled."""
    moments = harmonic_count(l_max)

    @traced
    def weigh_block(scratch: Any, index: Any, first: Any, weights: Any) -> None:
        slopes = lanes.known_rows(scratch.moments, padded_harmonics(l_max))
        sums: Any = np.zeros((_BLOCK, 2), object)
        for n in range(functions):
            function_and_slope = run_of(scratch.functions[index], 2 * n, 2)
            for k, row in enumerate(sums):
                row += slopes[n, first + k] * function_and_slope
        for k, total in enumerate(sums.ravel()):
            weights[2 * first + k] = total

    @device
    def weigh(tile: Tile, scratch: Scratch, index: int, weights: Any) -> None:
        for first in range(0, moments, _BLOCK):
            weigh_block(scratch, index, first, weights)

    return weigh
