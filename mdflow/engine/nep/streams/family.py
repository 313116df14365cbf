"""Put the CPU's own passes in the place of the tile passes that they better."""

from functools import cached_property
from typing import Any

import numpy as np

from mdflow.engine.backend import upload
from mdflow.engine.neighbour_list import NeighbourList
from mdflow.engine.nep.streams import (
    angular_functions,
    basis,
    horizon,
    moments,
    pairs,
    radial_forces,
)
from mdflow.engine.nep.streams.arrays import Horizon, Streams
from mdflow.engine.nep.streams.weighing import weighing
from mdflow.engine.nep.streams.weights import stream_weights
from mdflow.engine.nep.tiles import angular
from mdflow.engine.nep.tiles.arrays import Tiles, Weights
from mdflow.engine.nep.tiles.family import TileFamily
from mdflow.engine.nep.tiles.passes import Passes, force_passes, on_tile
from mdflow.engine.potential import Bound
from mdflow.engine.variant import Variant
from mdflow.jit.lanes import QUARTERS


class StreamFamily(TileFamily):
    @cached_property
    def _weights(self) -> Weights:
        return Weights(*(upload(self._backend, x, np.float32) for x in stream_weights(self._model)))

    def _bind_passes(self, variant: Variant, near: NeighbourList, arrays: Tiles) -> Bound:
        backend, streams = self._backend, self._streams(near, arrays)
        replicas, tiles = len(near.box.cell), len(near.lists.tile_kind)
        each_tile = (replicas, arrays.per_replica, streams)
        passes: list[Any] = [horizon.choose_entries, *map(on_tile, self._own_passes())]
        survey = backend.bind(horizon.survey_lists, *each_tile, heavy=True)
        forces = [
            backend.bind(horizon.measure_strays, *each_tile),
            backend.bind(horizon.bound_approach, replicas, 1, streams),
            *backend.bind_passes([(each, 1) for each in passes], tiles, variant.block, streams),
        ]
        return Bound([near.bind_ordering_by_first_frame(), survey], forces, arrays.sums)

    def _own_passes(self) -> Passes:
        shape = self._shape
        terms, functions, l_max = shape.radial_terms, shape.angular_functions, shape.l_max
        angular_descriptors = functions * (l_max + len(shape.couplings))
        passes = force_passes(shape)._replace(
            pairs=pairs.measure_pairs,
            radial_basis=basis.basis_pass(terms),
            radial_forces=radial_forces.force_pass(terms, angular_descriptors),
        )
        if not l_max:
            return passes
        return passes._replace(
            expansion=angular_functions.expansion_pass(shape.angular_terms, functions, l_max),
            invariants=moments.invariant_pass(functions, l_max, shape.couplings),
            angular_forces=angular.force_pass(l_max, weighing(functions, l_max)),
        )

    def _streams(self, near: NeighbourList, arrays: Tiles) -> Streams:
        backend, lists, counts = self._backend, arrays.lists, arrays.sums.counts
        tiles, kinds, lanes = lists.counts.shape
        rooms, _, working, _ = arrays.scratch.working.shape
        # It also holds two numbers for each entry of a group, and then a radial series.
        working = max(working, 2 * near.most_entries, self._weights.radial_slope.shape[-1])
        own = arrays._replace(
            rows=arrays.rows._replace(positions=arrays.rows.positions.ravel()),
            lists=lists._replace(own_rows=upload(backend, QUARTERS * lists.own_rows, np.int32)),
            sums=arrays.sums._replace(counts=counts.view(np.int64).reshape(*counts.shape[:2], -1)),
            scratch=arrays.scratch._replace(
                working=backend.zeros((rooms, 1, working, lanes), np.float32)
            ),
        )
        reach = Horizon(
            origins=backend.zeros((tiles, 3, lanes), np.int32),
            ends=backend.zeros((tiles, horizon.LEVELS, kinds), np.int32),
            strays=backend.zeros((tiles,), np.float32),
            approach=backend.zeros((len(near.box.cell), kinds), np.float32),
        )
        return Streams(*own, near.anchors, reach)
