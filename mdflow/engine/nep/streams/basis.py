"""The pass that sums the radial basis over each kind.

One loop for it all would spill half of its sums. Three short ones keep theirs in registers.
"""

from functools import cache
from typing import Any

import numpy as np

from mdflow.engine.nep.physics import doubled, radial
from mdflow.engine.nep.tiles.arrays import Scratch, Weights
from mdflow.engine.nep.tiles.radial import inverse_of
from mdflow.engine.nep.tiles.tile import Tile, kept_places, no_sums, row_of, run_of
from mdflow.jit import device, lanes, traced


@traced
def _prepare(scratch: Any, place: Any, inverse_cutoff: Any, factors: Any, index: Any) -> None:
    """Take the root of two entries' squared distances, and note what their sums need."""
    distance = np.sqrt(lanes.side_by_side(*run_of(scratch.pair_distances, place, 2)))
    w = radial.depth(distance, inverse_cutoff)
    found = map(lanes.halves, (distance, doubled.argument(w), radial.cutoff_function(w * w)))
    for k, (distance, argument, cutoff_function) in enumerate(zip(*found, strict=True)):
        scratch.pair_distances[place + k] = distance
        factors[2 * (index + k)], factors[2 * (index + k) + 1] = argument, cutoff_function


def _every_other_sum(terms: int, parity: int) -> Any:
    each_sum = (0,) * len(range(parity, terms, 2))

    @traced
    def add_pair(sums: Any, factors: Any, index: Any) -> Any:
        argument, cutoff_function = run_of(factors, 2 * index, 2)
        return sums + doubled.basis(argument, terms, cutoff_function)[parity::2]

    @traced
    def keep(scratch: Any, kind: Any, sums: Any) -> None:
        for k, total in zip(range(parity, terms, 2), sums, strict=True):
            scratch.basis[kind * terms + k] = total

    @device
    def sum_terms(tile: Tile, scratch: Scratch, kind: int, factors: Any, pairs: int) -> None:
        sums = no_sums(tile, each_sum)
        for index in range(pairs):
            sums = add_pair(sums, factors, index)
        keep(scratch, kind, sums)

    return sum_terms


@cache
def basis_pass(terms: int) -> Any:
    sum_even, sum_odd = _every_other_sum(terms, 0), _every_other_sum(terms, 1)

    @device
    def sum_radial_basis(part: int, parts: int, nep: Weights, tile: Tile, scratch: Scratch) -> None:
        factors = row_of(scratch.working, 0)
        for kind in range(len(tile.counts)):
            inverse_cutoff = inverse_of(nep.radial_cutoff[tile.kind, kind])
            places = kept_places(tile, scratch, kind)
            for place in range(places.start, places.stop, 2):
                _prepare(scratch, place, inverse_cutoff, factors, place - places.start)
            sum_even(tile, scratch, kind, factors, places.stop - places.start)
            sum_odd(tile, scratch, kind, factors, places.stop - places.start)

    return sum_radial_basis
