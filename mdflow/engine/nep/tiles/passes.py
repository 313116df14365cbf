"""A force evaluation as a sequence of passes over a tile.

A pass is a `@device` function of (part, parts, weights, tile, scratch). Its work comes in pieces
that `parts` threads may share. A CPU runs every pass on one tile while that is in cache; a GPU
launches each over all tiles, with several threads an atom.
"""

from functools import cache
from typing import Any, NamedTuple

import numpy as np

from mdflow.engine.kernels.arrays import NO_ALARM
from mdflow.engine.nep.shape import Shape
from mdflow.engine.nep.tiles import angular, network, radial
from mdflow.engine.nep.tiles.arrays import Scratch, Tiles, Weights
from mdflow.engine.nep.tiles.close_pairs import find_close_pairs
from mdflow.engine.nep.tiles.tile import open_scratch, open_tile
from mdflow.jit import device


class Passes(NamedTuple):
    """In the order in which they run."""

    pairs: Any
    radial_basis: Any
    radial_descriptors: Any
    close_pairs: Any
    expansion: Any
    invariants: Any
    forward: Any
    backward: Any
    moment_slopes: Any
    angular_forces: Any
    radial_forces: Any


@device
def _nothing(part: int, parts: int, nep: Weights, tile: Any, scratch: Scratch) -> None:
    """A model with l_max = 0 has no angular part."""


def force_passes(shape: Shape) -> Passes:
    functions, l_max = shape.angular_functions, shape.l_max
    angular_descriptors = functions * (l_max + len(shape.couplings))

    def if_angular(make: Any, *sizes: Any) -> Any:
        return make(*sizes) if l_max else _nothing

    return Passes(
        pairs=radial.measure_pairs,
        radial_basis=radial.basis_pass(shape.radial_terms),
        radial_descriptors=network.radial_descriptor_pass(angular_descriptors),
        close_pairs=find_close_pairs,
        expansion=if_angular(angular.expansion_pass, shape.angular_terms, functions, l_max),
        invariants=if_angular(angular.invariant_pass, functions, l_max, shape.couplings),
        forward=network.feed_forward,
        backward=network.feed_backward,
        moment_slopes=if_angular(angular.slope_pass, functions, l_max, shape.couplings),
        angular_forces=if_angular(angular.force_pass, l_max, angular.weighing(l_max)),
        radial_forces=radial.force_pass(shape.radial_terms, angular_descriptors),
    )


@cache
def in_turn(first: Any, second: Any) -> Any:
    """One pass made of two."""

    def fused(part: int, parts: int, nep: Weights, tile: Any, scratch: Scratch) -> None:
        first(part, parts, nep, tile, scratch)
        second(part, parts, nep, tile, scratch)

    fused.__name__ = f"{first.__name__.partition('_to_')[0]}_to_{second.__name__}"
    return device(fused)


@cache
def on_tile(force_pass: Any) -> Any:
    """A pass in the form that `Backend.bind_passes` takes."""

    def run(
        index: int, lane: Any, worker: int, room: int, part: int, parts: int, at: Tiles
    ) -> None:
        if at.box.alarm[0] == NO_ALARM and at.lists.tile_kind[index] >= 0:
            replica = np.int64(np.uint32(index) // np.uint32(at.per_replica))
            tile = open_tile(replica, index, lane, worker, at.box, at.rows, at.lists, at.sums)
            force_pass(part, parts, at.nep, tile, open_scratch(at.scratch, room, lane))

    run.__name__ = force_pass.__name__
    return device(run)
