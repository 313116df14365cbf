"""The passes through the network U = Σ w1 tanh(w0·q − b0), forward and back.

A tile holds one kind, so each weight is read once for all of its lanes.
"""

from functools import cache
from typing import Any

from mdflow.engine.nep.physics.elementary import dot, tanh
from mdflow.engine.nep.tiles.arrays import BLOCK, Scratch, Weights
from mdflow.engine.nep.tiles.tile import store_run
from mdflow.jit import device, lanes, traced


@traced
def _zero_block(inputs: Any) -> Any:
    return lanes.zeros_like(inputs[0], BLOCK)


@traced
def _add_input(sums: Any, matrix: Any, kind: Any, block: Any, inputs: Any, index: Any) -> Any:
    return sums + inputs[index] * matrix[kind, block, index, :BLOCK]


@device
def _multiply(matrix: Any, kind: int, block: int, inputs: Any) -> Any:
    sums = _zero_block(inputs)
    for index in range(matrix.shape[2]):
        sums = _add_input(sums, matrix, kind, block, inputs, index)
    return sums


@cache
def radial_descriptor_pass(angular_descriptors: int) -> Any:
    @device
    def contract_basis(part: int, parts: int, nep: Weights, tile: Any, scratch: Scratch) -> None:
        for block in range(part, nep.radial.shape[1], parts):
            values = _multiply(nep.radial, tile.kind, block, scratch.basis)
            store_run(scratch.descriptors, angular_descriptors + BLOCK * block, values)

    return contract_basis


@traced
def _activate(nep: Any, kind: Any, block: Any, scratch: Any, inputs: Any) -> Any:
    outputs = [tanh(x) for x in inputs - nep.hidden_bias[kind, block, :BLOCK]]
    w1 = nep.output[kind, block, :BLOCK]
    scratch.energies[block] = dot(w1, outputs)
    return [w * (1 - h * h) for w, h in zip(w1, outputs, strict=True)]


@device
def feed_forward(part: int, parts: int, nep: Weights, tile: Any, scratch: Scratch) -> None:
    for block in range(part, nep.hidden.shape[1], parts):
        inputs = _multiply(nep.hidden, tile.kind, block, scratch.descriptors)
        store_run(scratch.neurons, BLOCK * block, _activate(nep, tile.kind, block, scratch, inputs))


@traced
def _add_energy(tile: Any, scratch: Any, block: Any) -> None:
    tile.energy[()] = tile.energy[()] + scratch.energies[block]


@traced
def _clear_energy(tile: Any) -> None:
    tile.energy[()] = 0


@device
def feed_backward(part: int, parts: int, nep: Weights, tile: Any, scratch: Scratch) -> None:
    for block in range(part, nep.backward.shape[1], parts):
        slopes = _multiply(nep.backward, tile.kind, block, scratch.neurons)
        store_run(scratch.descriptors, BLOCK * block, slopes)
    if part == 0:
        _clear_energy(tile)
        for block in range(len(scratch.energies)):
            _add_energy(tile, scratch, block)
