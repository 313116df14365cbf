"""Lay out the tile kernels' arrays, and bind their passes."""

from functools import cached_property, reduce
from typing import Any

import numpy as np

from mdflow.core.nep import NepModel
from mdflow.engine import layout
from mdflow.engine.backend import Backend, upload
from mdflow.engine.kernels.arrays import Array, Sums
from mdflow.engine.neighbour_list import NeighbourList
from mdflow.engine.nep.shape import shape_of
from mdflow.engine.nep.tiles.angular import padded_functions, padded_harmonics
from mdflow.engine.nep.tiles.arrays import BLOCK, Scratch, Tiles, Weights
from mdflow.engine.nep.tiles.passes import Passes, force_passes, in_turn, on_tile
from mdflow.engine.nep.tiles.weights import host_weights
from mdflow.engine.potential import Bound
from mdflow.engine.variant import ALL_FUSED, PAIRS_FUSED, Variant


class TileFamily:
    def __init__(self, model: NepModel, backend: Backend) -> None:
        self._model, self._shape, self._backend = model, shape_of(model), backend

    @staticmethod
    def fits(model: NepModel, atoms: int, backend: Backend) -> bool:
        return True

    @cached_property
    def _weights(self) -> Weights:
        return Weights(*(upload(self._backend, x, np.float32) for x in host_weights(self._model)))

    def assign_slots(self, kinds: np.ndarray, positions: np.ndarray) -> layout.Slots:
        return layout.assign_slots(kinds, positions, self._backend.lanes)

    def bind(
        self, variant: Variant, near: NeighbourList, scale: Array, whole_virial: Array
    ) -> Bound:
        backend, tiles = self._backend, len(near.lists.tile_kind)
        sums = Sums(
            backend.zeros((backend.force_copies(tiles), 2, len(near.rows.positions), 8), np.int32),
            backend.zeros(near.lists.own_rows.shape, np.float32),
            scale,
            whole_virial,
        )
        scratch = self._new_scratch(near, variant.threads_per_atom)
        per_replica = tiles // len(near.box.cell)
        arrays = Tiles(per_replica, self._weights, near.box, near.rows, near.lists, sums, scratch)
        return self._bind_passes(variant, near, arrays)

    def _bind_passes(self, variant: Variant, near: NeighbourList, arrays: Tiles) -> Bound:
        passes = [(on_tile(each), parts) for each, parts in self._passes(variant)]
        forces = self._backend.bind_passes(passes, len(near.lists.tile_kind), variant.block, arrays)
        return Bound([near.bind_ordering_by_first_frame()], forces, arrays.sums)

    def _passes(self, variant: Variant) -> list[tuple[Any, int]]:
        """The passes, fused as the variant says, and the threads that each can give an atom."""
        passes, parts = force_passes(self._shape), self._parts(variant.threads_per_atom)
        if variant.fusion == ALL_FUSED:
            return [(reduce(in_turn, passes), 1)]
        kernels = list(zip(passes, parts, strict=True))
        if variant.fusion == PAIRS_FUSED:
            # In both, a thread has one kind's neighbours, so it needs only what it wrote itself.
            kernels[:2] = [(in_turn(passes.pairs, passes.radial_basis), parts.pairs)]
        return kernels

    def _parts(self, threads_per_atom: int) -> Passes:
        """One for each piece of a pass's work, and a fixed number for the close pairs."""
        weights, functions = self._weights, self._shape.angular_functions
        kinds = len(weights.zbl)
        return Passes(
            pairs=kinds,
            radial_basis=kinds,
            radial_descriptors=weights.radial.shape[1],
            close_pairs=1,
            expansion=threads_per_atom,
            invariants=functions,
            forward=weights.hidden.shape[1],
            backward=weights.backward.shape[1],
            moment_slopes=functions,
            angular_forces=threads_per_atom,
            radial_forces=kinds,
        )

    def _new_scratch(self, near: NeighbourList, threads_per_atom: int) -> Scratch:
        shape, weights, backend = self._shape, self._weights, self._backend
        tiles = backend.scratch_tiles(len(near.lists.tile_kind))
        kinds, hidden_blocks, descriptors, _ = weights.hidden.shape
        pairs = near.close_room + 1
        entries, moments = near.most_entries + 1, padded_harmonics(shape.l_max)

        def zeros(*sizes: int, dtype: type = np.float32) -> np.ndarray:
            return backend.zeros((tiles, *sizes, backend.lanes), dtype)

        return Scratch(
            pair_rows=zeros(entries, dtype=np.int32),
            pair_vectors=zeros(3 * entries),
            pair_distances=zeros(entries),
            pair_ends=zeros(kinds, dtype=np.int32),
            basis=zeros(kinds * shape.radial_terms),
            close=zeros(pairs, dtype=np.int32),
            close_kinds=zeros(pairs, dtype=np.int32),
            close_geometry=zeros(pairs, 6),
            close_count=zeros(1, dtype=np.int32),
            functions=zeros(pairs, 2 * padded_functions(shape.angular_functions)),
            harmonics=zeros(pairs, moments),
            working=zeros(threads_per_atom, 2 * max(moments, shape.angular_terms)),
            moments=zeros(shape.angular_functions, moments),
            descriptors=zeros(descriptors + BLOCK),
            neurons=zeros(hidden_blocks * BLOCK),
            energies=zeros(hidden_blocks + 1),
        )
