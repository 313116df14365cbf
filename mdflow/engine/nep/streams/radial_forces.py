"""The pass that sends the radial descriptors' forces."""

from functools import cache
from typing import Any

import numpy as np

from mdflow.engine.jit import device, lanes, traced
from mdflow.engine.nep.physics import doubled, radial
from mdflow.engine.nep.tiles.arrays import Scratch, Weights
from mdflow.engine.nep.tiles.radial import inverse_of
from mdflow.engine.nep.tiles.tile import (
    Reaction,
    Tile,
    in_counts,
    kept_pair,
    kept_places,
    no_reaction,
    row_of,
    send_other_rows,
    settle,
)

_MOST_SUMS = 10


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
def force_pass(terms: int, functions: int, angular_descriptors: int) -> Any:
    length = terms + radial.SLOPE_EXTRA_TERMS
    blocks = -(-length // _MOST_SUMS)

    @traced
    def fold(nep: Any, tile: Any, scratch: Any, kind: Any, series: Any) -> None:
        """The series of −∂U/∂r, in counts, divided by the depth w."""
        coefficients = lanes.known_rows(nep.radial_slope[tile.kind, kind], length)
        for block in np.array_split(range(length), blocks):
            first, end = int(block[0]), int(block[-1]) + 1
            sums: Any = 0
            for n in range(functions):
                sums = (
                    sums + scratch.descriptors[angular_descriptors + n] * coefficients[n, first:end]
                )
            series[first:end] = tile.scale * sums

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
        settle(tile, reaction)

    return send_radial_forces
