"""Lay out the warp kernels' arrays, and bind them."""

from functools import cached_property
from typing import Any

import numpy as np

from mdflow.core.errors import InputError
from mdflow.core.nep import NepModel
from mdflow.engine import layout
from mdflow.engine.backend import Launch, upload
from mdflow.engine.kernels.arrays import Array, Sums
from mdflow.engine.neighbour_list import MAX_SKIN_A, NeighbourList
from mdflow.engine.nep.physics import zbl
from mdflow.engine.nep.shape import cutoffs_of
from mdflow.engine.nep.warps import angular_forces, moments, network, radial
from mdflow.engine.nep.warps.arrays import MOST_KINDS, SCREENED, Arrays, Neighbours, Weights, Work
from mdflow.engine.nep.warps.dealing import Listed, deal_neighbours
from mdflow.engine.nep.warps.weights import host_weights, sizes_of, with_angular_part
from mdflow.engine.potential import Bound
from mdflow.engine.variant import Variant
from mdflow.jit.lanes import WARP
from mdflow.jit.quads import QUAD, quads_for

_LONGEST_CUTOFF_A = 12.0
"""Up to this, the radial basis of a solid twice as dense as diamond fits its fixed-point sums."""
_SELDOM_WITHIN_A = 0.3
"""Pairs that are listed this far beyond the cutoff come last, where whole warps skip them."""
_TURNS_READ_AHEAD = 2
_ROOM_PER_A3 = 0.15
"""Places in a list for a dense oxide, padding included."""
_MOST_ENTRIES = 2**31
"""The radial kernels count them in int32."""


class WarpFamily:
    def __init__(self, model: NepModel, backend: Any) -> None:
        """`backend` is a GPU's."""
        self._model, self._backend = with_angular_part(model), backend
        self._sizes, self._cutoffs = sizes_of(self._model), cutoffs_of(model)

    @staticmethod
    def fits(model: NepModel, atoms: int, backend: Any) -> bool:
        """Whether the kernels can take this model, and the GPU their arrays for so many atoms."""
        cutoffs = cutoffs_of(model)
        listed, close = (
            _ROOM_PER_A3 * 4 / 3 * np.pi * (each.max() + MAX_SKIN_A) ** 3
            for each in (cutoffs.reach, cutoffs.close)
        )
        words = 2 * listed + close * sizes_of(model).pair_words
        return bool(
            cutoffs.radial.max() <= _LONGEST_CUTOFF_A
            and len(model.elements) <= MOST_KINDS
            and atoms * listed < _MOST_ENTRIES / 2
            and 4 * atoms * words < backend.memory_bytes / 2
        )

    @cached_property
    def _weights(self) -> Weights:
        return Weights(*(upload(self._backend, x, np.float32) for x in host_weights(self._model)))

    def assign_slots(self, kinds: np.ndarray, positions: np.ndarray) -> layout.Slots:
        return layout.assign_slots(kinds, positions, WARP, layout.along_morton_curve)

    def bind(
        self, variant: Variant, near: NeighbourList, scale: Array, whole_virial: Array
    ) -> Bound:
        backend, sizes, lanes = self._backend, self._sizes, variant.threads_per_atom
        replicas, rows = len(near.box.cell), len(near.rows.positions)
        counts = backend.zeros((2, 2, rows, 8), np.int32)
        energies = backend.zeros(near.lists.own_rows.shape, np.float32)
        arrays = Arrays(
            slots=energies.size // replicas,
            images=len(near.rows.shifts),
            rows=rows,
            kinds=len(self._model.elements),
            neurons=self._model.w1.shape[1],
            close_squared=np.float32(self._cutoffs.close.max() ** 2),
            zbl_cutoff=np.float32(zbl.pair_parameters(self._model)[..., 0].max()),
            alarm=near.box.alarm,
            metric=near.box.metric,
            positions=near.rows.positions,
            nep=self._weights,
            neighbours=self._new_neighbours(near, lanes),
            work=self._new_work(near),
            sums=Sums(counts, energies, scale, whole_virial, paired_copies=1),
        )
        angular_block = WARP * sizes.warps_in_a_block
        forces = [
            backend.bind_warps(kernel, replicas, threads * arrays.slots, block, arrays)
            for kernel, threads, block in (
                (radial.basis_kernel(sizes, lanes), lanes, variant.block),
                (moments.moment_kernel(sizes), WARP, angular_block),
                (network.network_kernel(sizes), 1, WARP),
                (angular_forces.force_kernel(sizes), WARP, angular_block),
                (radial.force_kernel(sizes.radial_terms, lanes), lanes, variant.block),
            )
        ]
        return Bound(self._bind_dealing(near, lanes, arrays), forces, arrays.sums)

    def _new_neighbours(self, near: NeighbourList, lanes: int) -> Neighbours:
        zeros, slots = self._backend.zeros, near.lists.own_rows.size
        turns = len(near.lists.neighbours) + _TURNS_READ_AHEAD
        if WARP * turns >= _MOST_ENTRIES:
            raise InputError(
                f"the atoms have {WARP * turns:.3g} neighbours in all, more than a GPU can list",
                "Use fewer atoms or replicas",
            )
        return Neighbours(
            radial=zeros((turns, WARP), np.int32),
            groups=zeros((slots * lanes // WARP, len(self._model.elements), QUAD), np.int32),
            candidates=zeros((slots, near.close_room + -near.close_room % SCREENED), np.int32),
            candidate_counts=zeros((slots,), np.int32),
        )

    def _new_work(self, near: NeighbourList) -> Work:
        sizes, slots, kinds = self._sizes, near.lists.own_rows.size, len(self._model.elements)

        def zeros(*shape: int) -> Array:
            return self._backend.zeros(shape, np.float32)

        rounds, rows = -(-near.close_room // WARP), len(near.rows.positions)
        return Work(
            basis=zeros(slots, kinds, sizes.basis_words),
            pair_counts=self._backend.zeros((slots,), np.int32),
            pairs=zeros(slots, rounds, quads_for(sizes.pair_words), WARP, QUAD),
            moments=zeros(slots, quads_for(sizes.harmonics), sizes.padded_functions, QUAD),
            descriptors=zeros(slots, QUAD * quads_for(sizes.angular_descriptors)),
            records=zeros(kinds, quads_for(3 + sizes.radial_terms), rows, QUAD),
        )

    def _bind_dealing(self, near: NeighbourList, lanes: int, arrays: Arrays) -> list[Launch]:
        backend, cutoffs, metric = self._backend, self._cutoffs, near.box.metric
        # Every pair that can come close must be in the first shell, where the order is by row.
        shell_A = float(max(cutoffs.radial.max(), cutoffs.close.max() + MAX_SKIN_A))
        in_shells = backend.zeros(metric.shape, np.float32)

        def follow_cell() -> None:
            in_shells[...] = metric / (shell_A + _SELDOM_WITHIN_A)

        words = np.stack([1 / cutoffs.radial, cutoffs.radial**2], axis=-1).astype(np.float32)
        as_bits = upload(backend, words.view(np.int32), np.int32)
        listed = Listed(near.lists, arrays.positions, metric, near.reach, as_bits)
        return [
            follow_cell,
            near.bind_ordering(arrays.positions, in_shells),
            backend.bind(
                deal_neighbours, len(metric), arrays.slots, lanes, listed, arrays.neighbours
            ),
        ]
