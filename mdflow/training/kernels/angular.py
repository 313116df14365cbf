"""The passes over angular pairs, through the moments A_nlm = Σ_j g_n Y_lm and their invariants."""

from functools import cache
from typing import Any

import numpy as np

from mdflow.engine.nep.physics.elementary import dot
from mdflow.engine.nep.physics.harmonics import expansion_gradient, harmonic_count, harmonics
from mdflow.engine.nep.physics.invariants import invariants, moment_slopes
from mdflow.engine.nep.shape import Shape
from mdflow.jit import device, traced
from mdflow.training.kernels.arrays import DISTANCE, REVERSE, Batch, Weights, Work
from mdflow.training.kernels.dual import duals
from mdflow.training.kernels.pair_terms import (
    add_pair,
    basis_of,
    clear,
    displacement,
    is_of_kind,
    kind_range,
)


def _places(first: Any, n: Any, functions: int, blocks: int) -> list[Any]:
    """Where the invariants of function n lie among the descriptors."""
    return [first + n + block * functions for block in range(blocks)]


def describe_pass(shape: Shape) -> Any:
    _, terms, functions, l_max, couplings = shape
    count = harmonic_count(l_max)

    @traced
    def start_pair(batch: Any, row: Any) -> Any:
        batch.functions[row, : 2 * functions] = 0
        return basis_of(batch.angular, row, terms)

    @traced
    def contract(coefficients: Any, batch: Any, row: Any, kind: Any, n: Any, basis: Any) -> None:
        share, own = is_of_kind(batch.angular, row, kind), coefficients[n, kind, :terms]
        for place, values in zip((n, n + functions), basis, strict=True):
            batch.functions[row, place] = batch.functions[row, place] + share * dot(own, values)

    @traced
    def harmonics_at(pairs: Any, row: Any) -> Any:
        return harmonics(pairs.measures[row, :3], l_max)

    @traced
    def add_moments(batch: Any, work: Any, row: Any, n: Any, values: Any) -> None:
        moments, g = work.moments[0, n], batch.functions[row, n]
        for index, value in enumerate(values):
            moments[index] = moments[index] + g * value

    @traced
    def keep_invariants(work: Any, first: Any, n: Any) -> None:
        values = invariants(work.moments[0, n, :count], l_max, couplings)
        for place, value in zip(_places(first, n, functions, len(values)), values, strict=True):
            work.descriptors[0, place] = value

    @device
    def describe(nep: Weights, batch: Batch, work: Work) -> None:
        pairs, coefficients = batch.angular, nep.angular[batch.tile_kind]
        for n in range(functions):
            clear(work.moments[0, n])
        for row in range(pairs.starts[0], pairs.starts[1]):
            basis = start_pair(batch, row)
            first, end = kind_range(pairs, row)
            for kind in range(first, end):
                for n in range(functions):
                    contract(coefficients, batch, row, kind, n, basis)
            values = harmonics_at(pairs, row)
            for n in range(functions):
                add_moments(batch, work, row, n, values)
        for n in range(functions):
            keep_invariants(work, nep.radial_back.shape[1], n)

    return describe


def pair_gradients_pass(shape: Shape) -> Any:
    _, _, functions, l_max, couplings = shape
    count, blocks = harmonic_count(l_max), l_max + len(couplings)

    @traced
    def weigh_moments(work: Any, first: Any, n: Any) -> None:
        slopes = [work.descriptor_slopes[1, at] for at in _places(first, n, functions, blocks)]
        moments = work.moments[0, n, :count]
        work.moment_slopes[1, n, :count] = moment_slopes(moments, slopes, l_max, couplings)

    @traced
    def keep_gradient(batch: Any, work: Any, row: Any) -> None:
        pairs = batch.angular
        g, slopes = np.split(batch.functions[row, : 2 * functions], 2)
        by_moment = [work.moment_slopes[1, n] for n in range(functions)]

        def weight(index: int) -> tuple[Any, Any]:
            column = [moments[index] for moments in by_moment]
            return dot(g, column), dot(slopes, column)

        unit, inverse = pairs.measures[row, :3], 1 / pairs.measures[row, DISTANCE]
        for axis, value in enumerate(expansion_gradient(unit, inverse, l_max, weight)):
            pairs.slopes[axis, row] = value

    @device
    def pair_gradients(nep: Weights, batch: Batch, work: Work) -> None:
        for n in range(functions):
            weigh_moments(work, nep.radial_back.shape[1], n)
        for row in range(batch.angular.starts[0], batch.angular.starts[1]):
            keep_gradient(batch, work, row)

    return pair_gradients


@traced
def collect_angular(work: Any, pairs: Any, row: Any) -> None:
    own = np.array([pairs.slopes[axis, row] for axis in range(3)])
    places = pairs.links[row, REVERSE]
    reverse = np.array([pairs.slopes_by_place[axis, places] for axis in range(3)])
    add_pair(work, pairs, row, own, own - reverse)


@cache
def _moving_harmonics(l_max: int) -> Any:
    @traced
    def moving_harmonics(batch: Any, row: Any, seeds: Any) -> Any:
        """The tangent of r, then Y_lm and their tangents."""
        pairs = batch.angular
        unit, move = pairs.measures[row, :3], displacement(batch, pairs, row, seeds)
        stretch = dot(unit, move)
        turn = (move - unit * stretch) * (1 / pairs.measures[row, DISTANCE])
        both = harmonics(duals(unit, turn), l_max)
        return stretch, [y.value for y in both], [y.tangent for y in both]

    return moving_harmonics


def describe_tangents_pass(shape: Shape) -> Any:
    _, _, functions, l_max, couplings = shape
    count, moving_harmonics = harmonic_count(l_max), _moving_harmonics(l_max)

    @traced
    def add_tangents(
        batch: Any, work: Any, row: Any, n: Any, stretch: Any, values: Any, tangents: Any
    ) -> None:
        g, growth = batch.functions[row, n], stretch * batch.functions[row, n + functions]
        moments = work.moments[1, n]
        for index in range(count):
            moments[index] = moments[index] + growth * values[index] + g * tangents[index]

    @traced
    def keep_tangents(work: Any, first: Any, n: Any) -> None:
        moments = duals(work.moments[0, n, :count], work.moments[1, n, :count])
        values = invariants(moments, l_max, couplings)
        for place, value in zip(_places(first, n, functions, len(values)), values, strict=True):
            work.descriptors[1, place] = value.tangent

    @device
    def describe_tangents(nep: Weights, batch: Batch, work: Work, seeds: Any) -> None:
        for n in range(functions):
            clear(work.moments[1, n])
        for row in range(batch.angular.starts[0], batch.angular.starts[1]):
            stretch, values, tangents = moving_harmonics(batch, row, seeds)
            for n in range(functions):
                add_tangents(batch, work, row, n, stretch, values, tangents)
        for n in range(functions):
            keep_tangents(work, nep.radial_back.shape[1], n)

    return describe_tangents


def _chained_dot(left: Any, right: Any) -> Any:
    """In three chains, since one long chain of additions leaves the vector units waiting."""
    return sum(dot(left[start::3], right[start::3]) for start in range(3))


def coefficient_gradient_pass(shape: Shape) -> Any:
    _, terms, functions, l_max, couplings = shape
    count, blocks = harmonic_count(l_max), l_max + len(couplings)
    moving_harmonics = _moving_harmonics(l_max)

    @traced
    def weigh_moments(work: Any, first: Any, n: Any) -> None:
        """The loss's derivative by the moments A: the tangent of ∂U/∂A, by symmetry."""
        places = _places(first, n, functions, blocks)
        by_value, by_tangent = (
            [work.descriptor_slopes[part, at] for at in places] for part in (0, 1)
        )
        moments = duals(work.moments[0, n, :count], work.moments[1, n, :count])
        both = moment_slopes(moments, duals(by_tangent, by_value), l_max, couplings)
        work.moment_slopes[0, n, :count] = [slope.tangent for slope in both]

    @traced
    def basis_at(pairs: Any, row: Any) -> Any:
        return basis_of(pairs, row, terms)

    @traced
    def term_slopes(work: Any, n: Any, stretch: Any, values: Any, tangents: Any, basis: Any) -> Any:
        by_value, by_tangent = (work.moment_slopes[part, n, :count] for part in (0, 1))
        by_g = _chained_dot(by_value, values) + _chained_dot(by_tangent, tangents)
        by_slope = stretch * _chained_dot(by_tangent, values)
        return [by_g * f + by_slope * slope for f, slope in zip(*basis, strict=True)]

    @traced
    def add_terms(work: Any, pairs: Any, row: Any, kind: Any, n: Any, slopes: Any) -> None:
        sums = work.angular_gradient[n, kind]
        sums[:terms] = sums[:terms] + slopes * is_of_kind(pairs, row, kind)

    @device
    def coefficient_gradient(nep: Weights, batch: Batch, work: Work, seeds: Any) -> None:
        pairs = batch.angular
        for n in range(functions):
            weigh_moments(work, nep.radial_back.shape[1], n)
            for kind in range(len(nep.angular)):
                clear(work.angular_gradient[n, kind])
        for row in range(pairs.starts[0], pairs.starts[1]):
            stretch, values, tangents = moving_harmonics(batch, row, seeds)
            basis = basis_at(pairs, row)
            first, end = kind_range(pairs, row)
            for n in range(functions):
                slopes = term_slopes(work, n, stretch, values, tangents, basis)
                for kind in range(first, end):
                    add_terms(work, pairs, row, kind, n, slopes)

    return coefficient_gradient
