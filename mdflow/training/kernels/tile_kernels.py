"""Whole kernels, each of which takes one tile through a sequence of passes."""

from functools import cache
from typing import Any

from mdflow.engine.nep.physics.elementary import tanh
from mdflow.engine.nep.shape import Shape
from mdflow.jit import device, traced
from mdflow.training.kernels import angular
from mdflow.training.kernels.angular import collect_angular
from mdflow.training.kernels.arrays import ENERGY, Batch, Weights, Work, open_batch, open_work
from mdflow.training.kernels.pair_terms import clear, own_seeds
from mdflow.training.kernels.products import multiply
from mdflow.training.kernels.radial import collect_radial, radial_passes


@traced
def _set_constant(work: Any, part: Any, place: Any) -> None:
    """The input that carries the neurons' biases is 1, and its tangent 0."""
    work.descriptors[part, place] = 1 - part


@traced
def _activate(output: Any, work: Any, neuron: Any) -> None:
    work.neurons[0, neuron] = activation = tanh(work.neurons[0, neuron])
    work.results[ENERGY] = work.results[ENERGY] + output[neuron] * activation
    work.neuron_slopes[1, neuron] = output[neuron] * (1 - activation * activation)


@traced
def _weigh_neuron(work: Any, neuron: Any, seeds: Any) -> None:
    h, tangent = work.neurons[0, neuron], work.neurons[1, neuron]
    work.output_gradient[neuron] = seeds[ENERGY] * h + (1 - h * h) * tangent
    work.neuron_slopes[0, neuron] = work.neuron_slopes[1, neuron] * (
        seeds[ENERGY] - 2 * h * tangent
    )


@cache
def forward_kernel(shape: Shape) -> Any:
    """Descriptors, energies, and the gradient of each atom's energy by each of its pairs."""
    sum_basis, pair_slopes, _ = radial_passes(shape.radial_terms)
    describe, pair_gradients = angular.describe_pass(shape), angular.pair_gradients_pass(shape)

    @device
    def forward(tile: int, lane: Any, nep: Weights, whole: Batch, all_work: Work) -> None:
        kind = whole.tile_kind[tile]
        if kind < 0:
            return
        batch, work = open_batch(whole, tile, lane), open_work(all_work, tile, lane)
        sum_basis(batch, work)
        multiply(work.basis[0], nep.radial[kind], work.descriptors[0])
        describe(nep, batch, work)
        _set_constant(work, 0, nep.hidden.shape[1] - 1)
        multiply(work.descriptors[0], nep.hidden[kind], work.neurons[0])
        clear(work.results)
        for neuron in range(nep.output.shape[1]):
            _activate(nep.output[kind], work, neuron)
        multiply(work.neuron_slopes[1], nep.hidden_back[kind], work.descriptor_slopes[1])
        multiply(work.descriptor_slopes[1], nep.radial_back[kind], work.basis_slopes)
        pair_slopes(batch, work)
        pair_gradients(nep, batch, work)

    return forward


@device
def collect(tile: int, lane: Any, nep: Weights, whole: Batch, all_work: Work) -> None:
    """Forces and virials. Each atom reads its neighbours' pairs, so nothing is scattered."""
    if whole.tile_kind[tile] >= 0:
        batch, work = open_batch(whole, tile, lane), open_work(all_work, tile, lane)
        for row in range(batch.radial.starts[0], batch.radial.starts[1]):
            collect_radial(work, batch.radial, row)
        for row in range(batch.angular.starts[0], batch.angular.starts[1]):
            collect_angular(work, batch.angular, row)


@device
def _no_angles(nep: Weights, batch: Batch, work: Work, seeds: Any) -> None:
    """In place of an angular pass, where l_max is 0."""


@cache
def backward_kernel(shape: Shape) -> Any:
    """After `forward`: the factors of the loss's gradient, from the seeds."""
    _, _, sum_tangents = radial_passes(shape.radial_terms)
    describe_tangents = angular.describe_tangents_pass(shape) if shape.l_max else _no_angles
    coefficient_gradient = angular.coefficient_gradient_pass(shape) if shape.l_max else _no_angles

    @device
    def backward(tile: int, lane: Any, nep: Weights, whole: Batch, all_work: Work) -> None:
        kind = whole.tile_kind[tile]
        if kind < 0:
            return
        batch, work = open_batch(whole, tile, lane), open_work(all_work, tile, lane)
        seeds = own_seeds(batch)
        sum_tangents(batch, work, seeds)
        multiply(work.basis[1], nep.radial[kind], work.descriptors[1])
        describe_tangents(nep, batch, work, seeds)
        _set_constant(work, 1, nep.hidden.shape[1] - 1)
        multiply(work.descriptors[1], nep.hidden[kind], work.neurons[1])
        for neuron in range(nep.output.shape[1]):
            _weigh_neuron(work, neuron, seeds)
        multiply(work.neuron_slopes[0], nep.hidden_back[kind], work.descriptor_slopes[0])
        coefficient_gradient(nep, batch, work, seeds)

    return backward
