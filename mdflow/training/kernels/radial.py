"""The passes over radial pairs. They see only the bare basis, so a pair costs O(terms)."""

from functools import cache
from typing import Any

from mdflow.engine.nep.physics.elementary import dot
from mdflow.jit import device, traced
from mdflow.training.kernels.arrays import REVERSE, Batch, Work
from mdflow.training.kernels.pair_terms import (
    add_pair,
    basis_of,
    clear,
    displacement,
    is_of_kind,
    kind_range,
)


@traced
def _add_to_kind(sums: Any, pairs: Any, row: Any, kind: Any, values: Any) -> None:
    share, first = is_of_kind(pairs, row, kind), kind * len(values)
    for k, value in enumerate(values):
        sums[first + k] = sums[first + k] + share * value


@device
def _add_to_kinds(sums: Any, pairs: Any, row: int, values: Any) -> None:
    first, end = kind_range(pairs, row)
    for kind in range(first, end):
        _add_to_kind(sums, pairs, row, kind, values)


@traced
def _add_slope(weights: Any, pairs: Any, row: Any, kind: Any, slopes: Any) -> None:
    own = [weights[kind * len(slopes) + k] for k in range(len(slopes))]
    pairs.slopes[row] = pairs.slopes[row] + is_of_kind(pairs, row, kind) * dot(own, slopes)


@cache
def radial_passes(terms: int) -> tuple[Any, Any, Any]:
    @traced
    def values_at(pairs: Any, row: Any) -> Any:
        return basis_of(pairs, row, terms)[0]

    @traced
    def start_slope(pairs: Any, row: Any) -> Any:
        pairs.slopes[row] = 0
        return basis_of(pairs, row, terms)[1]

    @traced
    def tangents_at(batch: Any, row: Any, seeds: Any) -> Any:
        pairs = batch.radial
        stretch = dot(pairs.measures[row, :3], displacement(batch, pairs, row, seeds))
        return [stretch * slope for slope in basis_of(pairs, row, terms)[1]]

    @device
    def sum_basis(batch: Batch, work: Work) -> None:
        pairs, sums = batch.radial, work.basis[0]
        clear(sums)
        for row in range(pairs.starts[0], pairs.starts[1]):
            _add_to_kinds(sums, pairs, row, values_at(pairs, row))

    @device
    def pair_slopes(batch: Batch, work: Work) -> None:
        pairs = batch.radial
        for row in range(pairs.starts[0], pairs.starts[1]):
            slopes = start_slope(pairs, row)
            first, end = kind_range(pairs, row)
            for kind in range(first, end):
                _add_slope(work.basis_slopes, pairs, row, kind, slopes)

    @device
    def sum_tangents(batch: Batch, work: Work, seeds: Any) -> None:
        pairs, sums = batch.radial, work.basis[1]
        clear(sums)
        for row in range(pairs.starts[0], pairs.starts[1]):
            _add_to_kinds(sums, pairs, row, tangents_at(batch, row, seeds))

    return sum_basis, pair_slopes, sum_tangents


@traced
def collect_radial(work: Any, pairs: Any, row: Any) -> None:
    unit, slope = pairs.measures[row, :3], pairs.slopes[row]
    reverse = pairs.slopes_by_place[pairs.links[row, REVERSE]]
    add_pair(work, pairs, row, unit * slope, unit * (slope + reverse))
