"""The pass that sends the radial descriptors' forces."""

from functools import cache
from typing import Any

import numpy as np

from mdflow.engine.nep.physics import doubled, radial
from mdflow.engine.nep.streams.weights import series_block
from mdflow.engine.nep.tiles.arrays import Scratch, Weights
from mdflow.engine.nep.tiles.radial import inverse_of
from mdflow.engine.nep.tiles.tile import (
    Reaction,
    Tile,
    in_counts,
    kept_pair,
    kept_places,
    no_reaction,
    no_sums,
    row_of,
    run_of,
    send_other_rows,
    send_reaction,
    store_run,
)
from mdflow.jit import device, lanes, traced


@traced
def _force(scratch: Any, place: Any, pair: Any) -> Any:
    return scratch.pair_distances[place] * pair.vector


@traced
def _send(tile: Any, pair: Any, force: Any, reaction: Any) -> Reaction:
    """The load has been counted already."""
    counts = in_counts(np.concatenate([force, pair.vector[0] * force]))
    lanes.scatter_add_rows(tile.sums[0], pair.rows, counts)
    return Reaction(reaction.force - counts[:3], reaction.load)


@cache
def force_pass(terms: int, angular_descriptors: int) -> Any:
    length = terms + radial.SLOPE_EXTRA_TERMS
    size = series_block(length)
    each_sum = (0,) * size

    @traced
    def add_function(
        sums: Any, nep: Any, tile: Any, scratch: Any, kind: Any, n: Any, first: Any
    ) -> Any:
        slope = tile.scale * scratch.descriptors[angular_descriptors + n]
        return sums + slope * run_of(nep.radial_slope[tile.kind, kind, n], first, size)

    @device
    def fold(nep: Weights, tile: Tile, scratch: Scratch, kind: int, series: Any) -> None:
        """The series of −∂U/∂r, in counts, divided by the depth w."""
        for first in range(0, length, size):
            sums = no_sums(tile, each_sum)
            for n in range(nep.radial_slope.shape[2]):
                sums = add_function(sums, nep, tile, scratch, kind, n, first)
            store_run(series, first, sums)

    @traced
    def weigh(scratch: Any, place: Any, series: Any, inverse_cutoff: Any, reaction: Any) -> Any:
        """The force over the distance takes the distance's place, to spare the cache."""
        distance = scratch.pair_distances[place]
        w = radial.depth(distance, inverse_cutoff)
        strength = (w / distance) * doubled.series(doubled.argument(w), series[:length])
        scratch.pair_distances[place] = strength
        # No less than the force or the virial, and not finite if the atoms coincide.
        bound = strength * (distance * distance + 1)
        return Reaction(reaction.force, reaction.load + bound * bound)

    @device
    def send_radial_forces(
        part: int, parts: int, nep: Weights, tile: Tile, scratch: Scratch
    ) -> None:
        reaction, series = no_reaction(tile), row_of(scratch.working, 0)
        for kind in range(len(tile.counts)):
            fold(nep, tile, scratch, kind, series)
            inverse_cutoff = inverse_of(nep.radial_cutoff[tile.kind, kind])
            places = kept_places(tile, scratch, kind)
            for place in places:
                reaction = weigh(scratch, place, series, inverse_cutoff, reaction)
            for place in places:
                pair = kept_pair(scratch, place)
                reaction = _send(tile, pair, _force(scratch, place, pair), reaction)
            if tile.whole_virial:
                for place in places:
                    pair = kept_pair(scratch, place)
                    send_other_rows(tile, pair, _force(scratch, place, pair))
        send_reaction(tile, reaction)

    return send_radial_forces
