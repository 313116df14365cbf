"""The passes over every listed neighbour: the radial basis, and the forces that come of it.

The basis is summed over each kind before it meets the coefficients, and on the way back they fold
into one series for each kind. So a pair costs O(k), not O(nk).
"""

from functools import cache
from typing import Any

import numpy as np

from mdflow.engine.nep.physics import radial
from mdflow.engine.nep.tiles.arrays import Scratch, Weights
from mdflow.engine.nep.tiles.tile import (
    Tile,
    gather_pair,
    kept_pair,
    kept_places,
    longest,
    no_reaction,
    no_sums,
    send,
    send_reaction,
    store_run,
)
from mdflow.jit import device, lanes, traced


@traced
def inverse_of(x: Any) -> Any:
    return 1 / x


@traced
def end_pairs(scratch: Any, kind: Any, end: Any) -> None:
    scratch.pair_ends[kind] = end


@traced
def _measure(tile: Any, entry: Any, reach: Any) -> Any:
    vector, squared, _ = gather_pair(tile, tile.neighbours.at(entry))
    return vector, squared, lanes.any_lane(squared < reach * reach)


@traced
def _keep_pair(tile: Any, entry: Any, scratch: Any, place: Any, vector: Any, squared: Any) -> None:
    scratch.pair_rows[place] = tile.neighbours[entry]
    scratch.pair_distances[place] = np.sqrt(squared)
    for axis in range(3):
        scratch.pair_vectors[3 * place + axis] = vector[axis]


@device
def measure_pairs(part: int, parts: int, nep: Weights, tile: Tile, scratch: Scratch) -> None:
    """Keep the pairs that are within reach in some lane."""
    for kind in range(part, len(tile.counts), parts):
        first, reach = np.int64(tile.starts[kind]), nep.reach[tile.kind, kind]
        place = first - tile.starts[0]
        for entry in range(first, first + longest(tile.counts, kind)):
            vector, squared, is_within_reach = _measure(tile, entry, reach)
            if is_within_reach:
                _keep_pair(tile, entry, scratch, place, vector, squared)
                place += 1
        end_pairs(scratch, kind, place)


@traced
def _add_basis(sums: Any, pair: Any, inverse_cutoff: Any) -> Any:
    w = radial.depth(pair.distance, inverse_cutoff)
    y = w * w
    return sums + radial.product_basis(y, len(sums), radial.cutoff_function(y))


@cache
def basis_pass(terms: int) -> Any:
    each_term = (0,) * terms

    @device
    def sum_radial_basis(part: int, parts: int, nep: Weights, tile: Tile, scratch: Scratch) -> None:
        for kind in range(part, len(tile.counts), parts):
            inverse_cutoff = inverse_of(nep.radial_cutoff[tile.kind, kind])
            sums = no_sums(tile, each_term)
            for place in kept_places(tile, scratch, kind):
                sums = _add_basis(sums, kept_pair(scratch, place), inverse_cutoff)
            store_run(scratch.basis, kind * terms, sums)

    return sum_radial_basis


@traced
def _add_slope(series: Any, nep: Any, tile: Any, scratch: Any, kind: Any, n: Any, at: Any) -> Any:
    """The series becomes that of −∂U/∂r, in counts, divided by the depth w."""
    factor = 2 * tile.scale / nep.radial_cutoff[tile.kind, kind]
    slope = factor * scratch.descriptors[at + n]
    return series + slope * nep.radial_slope[tile.kind, kind, n, : len(series)]


@traced
def _keep_strength(scratch: Any, place: Any, series: Any, inverse_cutoff: Any) -> None:
    """The force over the distance takes the distance's place, to spare the cache."""
    distance = scratch.pair_distances[place]
    w = radial.depth(distance, inverse_cutoff)
    scratch.pair_distances[place] = (w / distance) * radial.product_series(w * w, series)


@traced
def _radial_force(scratch: Any, place: Any, pair: Any) -> Any:
    return scratch.pair_distances[place] * pair.vector


@cache
def force_pass(terms: int, angular_descriptors: int) -> Any:
    each_term = (0,) * (terms + radial.SLOPE_EXTRA_TERMS)

    @device
    def send_radial_forces(
        part: int, parts: int, nep: Weights, tile: Tile, scratch: Scratch
    ) -> None:
        reaction = no_reaction(tile)
        for kind in range(part, len(tile.counts), parts):
            series = no_sums(tile, each_term)
            for n in range(nep.radial_slope.shape[2]):
                series = _add_slope(series, nep, tile, scratch, kind, n, angular_descriptors)
            inverse_cutoff = inverse_of(nep.radial_cutoff[tile.kind, kind])
            # Two short loops overlap their iterations far better than one long one.
            for place in kept_places(tile, scratch, kind):
                _keep_strength(scratch, place, series, inverse_cutoff)
            for place in kept_places(tile, scratch, kind):
                pair = kept_pair(scratch, place)
                reaction = send(tile, pair, _radial_force(scratch, place, pair), reaction)
        send_reaction(tile, reaction)

    return send_radial_forces
