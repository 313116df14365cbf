"""Dense products: of a kind's weights with each lane's vector, and summed over a kind's atoms."""

from typing import Any

from mdflow.jit import device, lanes, traced
from mdflow.training.kernels.arrays import BLOCK


@traced
def _zeros(inputs: Any) -> Any:
    return lanes.zeros_like(inputs[0], BLOCK)


@traced
def _add_input(sums: Any, matrix: Any, inputs: Any, index: Any, first: Any) -> Any:
    value = inputs[index]
    return [total + value * matrix[index, first + k] for k, total in enumerate(sums)]


@traced
def _store(outputs: Any, first: Any, values: Any) -> None:
    for k, value in enumerate(values):
        outputs[first + k] = value


@device
def multiply(inputs: Any, matrix: Any, outputs: Any) -> None:
    for first in range(0, matrix.shape[1], BLOCK):
        sums = _zeros(inputs)
        for index in range(matrix.shape[0]):
            sums = _add_input(sums, matrix, inputs, index, first)
        _store(outputs, first, sums)


@traced
def _open(array: Any, lane: Any) -> Any:
    return lanes.lanes_of(array, lane)


@traced
def _add_outer(sums: Any, slopes: Any, inputs: Any, tile: Any, row: Any, first: Any) -> Any:
    for part in range(2):
        slope, values = slopes[tile, part, row], inputs[tile, part]
        sums = [total + slope * values[first + k] for k, total in enumerate(sums)]
    return sums


@device
def sum_outer(item: int, lane: Any, kind_starts: Any, factors: Any, gradient: Any) -> None:
    """A row of a kind's Σ slopes ⊗ inputs, in each lane. Its order does not depend on threads."""
    slopes, inputs = _open(factors[0], lane), _open(factors[1], lane)
    kind, row = item // gradient.shape[1], item % gradient.shape[1]
    outputs = _open(gradient, lane)[kind, row]
    for first in range(0, len(outputs), BLOCK):
        sums = _zeros(outputs)
        for tile in range(kind_starts[kind], kind_starts[kind + 1]):
            sums = _add_outer(sums, slopes, inputs, tile, row, first)
        _store(outputs, first, sums)
