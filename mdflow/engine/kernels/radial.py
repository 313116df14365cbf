"""The passes over every listed neighbour: the radial basis, and the forces that come of it.

The basis is summed over each kind before it meets the coefficients, and on the way back they fold
into one series for each kind. So a pair costs O(k), not O(nk).
"""

from functools import cache
from typing import Any

import numpy as np

from mdflow.engine.jit import device, lanes, traced
from mdflow.engine.jit.values import FLOAT32, convert
from mdflow.engine.kernels.arrays import Scratch, Weights
from mdflow.engine.kernels.tiles import (
    Tile,
    any_within,
    listed_pair,
    longest,
    no_reaction,
    send,
    settle,
)
from mdflow.engine.physics import radial


def _zeros(count: int) -> Any:
    @traced
    def zeros(tile: Any) -> Any:
        return lanes.zeros_like(convert(tile.own_rows, FLOAT32), count)

    return zeros


@traced
def _inverse(x: Any) -> Any:
    return 1 / x


@traced
def _add_basis(sums: Any, pair: Any, inverse_cutoff: Any) -> Any:
    w = radial.depth(np.sqrt(pair.squared), inverse_cutoff)
    y = w * w
    return sums + radial.product_basis(y, len(sums), radial.cutoff_function(y))


@traced
def _keep_basis(scratch: Any, kind: Any, sums: Any, live_end: Any) -> None:
    for k, total in enumerate(sums):
        scratch.basis[kind * len(sums) + k] = total
    scratch.live_ends[kind] = live_end


@cache
def basis_pass(terms: int) -> Any:
    zeros = _zeros(terms)

    @device
    def sum_radial_basis(part: int, parts: int, nep: Weights, tile: Tile, scratch: Scratch) -> None:
        for kind in range(part, len(tile.counts), parts):
            cutoff = nep.radial_cutoff[tile.kind, kind]
            inverse_cutoff = _inverse(cutoff)
            first = np.int64(tile.starts[kind])
            sums, live_end = zeros(tile), 0
            for entry in range(longest(tile.counts, kind)):
                pair = listed_pair(tile, first + entry)
                if any_within(pair, cutoff):
                    sums, live_end = _add_basis(sums, pair, inverse_cutoff), entry + 1
            _keep_basis(scratch, kind, sums, live_end)

    return sum_radial_basis


@traced
def _add_slope(series: Any, nep: Any, tile: Any, scratch: Any, kind: Any, n: Any, at: Any) -> Any:
    """The series becomes that of −∂U/∂r, in counts, divided by the depth w."""
    factor = 2 * tile.scale / nep.radial_cutoff[tile.kind, kind]
    slope = factor * scratch.descriptors[at + n]
    return series + slope * nep.radial_slope[tile.kind, kind, n, : len(series)]


@traced
def _radial_force(series: Any, pair: Any, inverse_cutoff: Any) -> Any:
    distance = np.sqrt(pair.squared)
    w = radial.depth(distance, inverse_cutoff)
    return (w / distance) * radial.product_series(w * w, series) * pair.vector


@cache
def force_pass(terms: int, angular_descriptors: int) -> Any:
    zeros = _zeros(terms + radial.SLOPE_EXTRA_TERMS)

    @device
    def send_radial_forces(
        part: int, parts: int, nep: Weights, tile: Tile, scratch: Scratch
    ) -> None:
        reaction = no_reaction(tile)
        for kind in range(part, len(tile.counts), parts):
            series = zeros(tile)
            for n in range(nep.radial_slope.shape[2]):
                series = _add_slope(series, nep, tile, scratch, kind, n, angular_descriptors)
            cutoff = nep.radial_cutoff[tile.kind, kind]
            inverse_cutoff = _inverse(cutoff)
            first = np.int64(tile.starts[kind])
            for entry in range(longest(scratch.live_ends, kind)):
                pair = listed_pair(tile, first + entry)
                if any_within(pair, cutoff):
                    force = _radial_force(series, pair, inverse_cutoff)
                    reaction = send(tile, pair, force, reaction)
        settle(tile, reaction)

    return send_radial_forces
