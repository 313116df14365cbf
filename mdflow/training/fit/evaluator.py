"""Run the trainer's kernels on one batch at a time, in device arrays of a fixed size."""

from functools import cached_property
from typing import Any, NamedTuple

import numpy as np

from mdflow.core.nep import NepModel
from mdflow.engine.backend import Backend, Launch, assign
from mdflow.engine.nep.physics.harmonics import harmonic_count
from mdflow.engine.nep.physics.radial import chebyshev_coefficients
from mdflow.engine.nep.shape import shape_of
from mdflow.training.fit.batches import BatchSizes, PackedBatch
from mdflow.training.kernels import tile_kernels as kernels
from mdflow.training.kernels.arrays import (
    BLOCK,
    LINKS,
    MEASURES,
    RESULTS,
    Batch,
    Pairs,
    Weights,
    Work,
)
from mdflow.training.kernels.products import sum_outer


class Matrices(NamedTuple):
    """A model's parameters, or a gradient by them, as one matrix a kind for each layer."""

    radial: np.ndarray
    """(kinds, functions, kinds × terms): coefficients of fc·T_k."""
    angular: np.ndarray
    hidden: np.ndarray
    """(kinds, neurons, descriptors + 1): weights of the unscaled descriptors, then −b0."""
    output: np.ndarray
    """(kinds, 1, neurons)."""

    @classmethod
    def of(cls, model: NepModel) -> "Matrices":
        radial, angular = (
            chebyshev_coefficients(c.transpose(2, 0, 3, 1)).reshape(len(model.elements), len(c), -1)
            for c in (model.c_radial, model.c_angular)
        )
        hidden = np.concatenate([model.w0 * model.q_scaler, -model.b0[..., None]], axis=-1)
        return cls(radial, angular, hidden, model.w1[:, None])


def _padded(size: int) -> int:
    return size + -size % BLOCK


class Evaluator:
    """Holds the weights of models of one architecture, and the batch that was last predicted."""

    def __init__(self, model: NepModel, room: BatchSizes, backend: Backend) -> None:
        self.backend, self.room, self._shape = backend, room, shape_of(model)
        self._template = Matrices.of(model)
        self._allocate(model)
        self.set_weights(self._template)
        self._forward = [
            self._bind(kernel) for kernel in (kernels.forward_kernel(self._shape), kernels.collect)
        ]

    def _bind(self, kernel: Any) -> Launch:
        arrays = (self._weights, self._batch, self._work)
        return self.backend.bind_tiles(kernel, self.room.tiles, *arrays)

    def _lanes(self, *sizes: int, dtype: type = np.float32) -> Any:
        return self.backend.zeros((*sizes, self.backend.lanes), dtype)

    def _allocate(self, model: NepModel) -> None:
        zeros, room = self.backend.zeros, self.room
        kinds, radial_functions, basis = self._template.radial.shape
        _, neurons, inputs = self._template.hidden.shape
        functions, terms = model.c_angular.shape[:2]
        self._weights = Weights(
            radial=zeros((kinds, basis, _padded(radial_functions)), np.float32),
            radial_back=zeros((kinds, radial_functions, _padded(basis)), np.float32),
            angular=zeros((kinds, functions, kinds, terms), np.float32),
            hidden=zeros((kinds, inputs, _padded(neurons)), np.float32),
            hidden_back=zeros((kinds, neurons, _padded(inputs)), np.float32),
            output=zeros((kinds, neurons), np.float32),
        )

        def pairs(rows: int, *axes: int) -> Pairs:
            slopes = self._lanes(*axes, rows + 1)
            return Pairs(
                zeros((room.tiles + 1,), np.int32),
                self._lanes(rows + 1, MEASURES),
                self._lanes(rows + 1, LINKS, dtype=np.int32),
                slopes,
                slopes.reshape(*axes, -1),
            )

        self._batch = Batch(
            tile_kind=zeros((room.tiles,), np.int32),
            seeds=zeros((room.atoms + 1, RESULTS), np.float32),
            atoms=self._lanes(room.tiles, dtype=np.int32),
            radial=pairs(room.radial_rows),
            angular=pairs(room.angular_rows, 3),
            functions=self._lanes(room.angular_rows + 1, 2 * functions),
        )
        moments = (2, functions, max(1, harmonic_count(model.l_max)))
        sizes = Work(
            results=(RESULTS,),
            basis=(2, _padded(basis)),
            basis_slopes=(_padded(basis),),
            moments=moments,
            moment_slopes=moments,
            descriptors=(2, _padded(inputs)),
            descriptor_slopes=(2, _padded(inputs)),
            neurons=(2, _padded(neurons)),
            neuron_slopes=(2, _padded(neurons)),
            output_gradient=(neurons,),
            angular_gradient=(functions, kinds, terms),
        )
        self._work = Work(*(self._lanes(room.tiles, *size) for size in sizes))
        self._kind_starts = zeros((kinds + 1,), np.int32)
        self._radial_gradient = self._lanes(kinds, radial_functions, _padded(basis))
        self._hidden_gradient = self._lanes(kinds, neurons, _padded(inputs))

    def _put(self, target: Any, values: np.ndarray) -> None:
        """Overwrite the first corner of a device array."""
        assign(self.backend, target[tuple(map(slice, values.shape))], values)

    def set_weights(self, matrices: Matrices) -> None:
        radial, angular, hidden, output = matrices
        values = Weights(
            radial.swapaxes(1, 2),
            radial,
            angular.reshape(self._weights.angular.shape),
            hidden.swapaxes(1, 2),
            hidden,
            output[:, 0],
        )
        for target, value in zip(self._weights, values, strict=True):
            self._put(target, value)

    def _by_atom(self, array: Any) -> np.ndarray:
        tile, lane = np.divmod(self._packed.slots, self.backend.lanes)
        return self.backend.to_host(array[: len(self._packed.atoms)])[tile, :, lane]

    def predict(self, packed: PackedBatch) -> np.ndarray:
        """(atoms, RESULTS): energies without the biases, forces, and terms of the virial."""
        batch, self._packed = self._batch, packed
        batch.tile_kind[...] = -1
        targets = (batch.tile_kind, batch.atoms, *batch.radial[:3], *batch.angular[:3])
        for target, values in zip(targets, packed, strict=False):
            self._put(target, values)
        for launch in self._forward:
            launch()
        return self._by_atom(self._work.results) + packed.repulsion

    def descriptors(self) -> np.ndarray:
        """(atoms, descriptors) of the last batch, unscaled."""
        return self._by_atom(self._work.descriptors[:, 0, : self._template.hidden.shape[2] - 1])

    @cached_property
    def backward(self) -> list[Launch]:
        """The gradient's kernels, which are compiled when they are first asked for."""
        work = self._work
        launches = [self._bind(kernels.backward_kernel(self._shape))]
        for factors, sums in (
            ((work.descriptor_slopes, work.basis), self._radial_gradient),
            ((work.neuron_slopes, work.descriptors), self._hidden_gradient),
        ):
            rows, arrays = sums.shape[0] * sums.shape[1], (self._kind_starts, factors, sums)
            launches.append(self.backend.bind_tiles(sum_outer, rows, *arrays))
        return launches

    def gradient(self, seeds: np.ndarray) -> Matrices:
        """The gradient by the weights of Σ seeds × results, for `seeds` of (atoms, RESULTS)."""
        backend, template, tile_kind = self.backend, self._template, self._packed.tile_kind
        self._put(self._batch.seeds, seeds)
        self._batch.seeds[len(seeds)] = 0
        kinds = np.arange(len(template.radial) + 1)
        self._put(self._kind_starts, np.searchsorted(tile_kind, kinds))
        for launch in self.backward:
            launch()
        members = backend.xp.asarray((kinds[:-1, None] == tile_kind).astype(np.float32))
        ones = backend.xp.ones(backend.lanes, np.float32)

        def over_tiles(terms: Any) -> Any:
            return members @ terms[: len(tile_kind)].reshape(len(tile_kind), -1)

        def over_lanes(terms: Any, matrix: np.ndarray) -> np.ndarray:
            sums = backend.to_host(terms.reshape(-1, backend.lanes) @ ones)
            return sums.reshape(*matrix.shape[:2], -1)[..., : matrix.shape[2]]

        angular, output = map(over_tiles, (self._work.angular_gradient, self._work.output_gradient))
        in_lanes = (self._radial_gradient, angular, self._hidden_gradient, output)
        return Matrices(*map(over_lanes, in_lanes, template))
