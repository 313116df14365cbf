"""The arrays that the trainer's kernels share. All but the weights and seeds end in a lane axis.

A tile holds atoms of one kind, one to a lane. A row holds one neighbour of each of a tile's atoms.
"""

from typing import Any, NamedTuple

from mdflow.jit import traced
from mdflow.jit.lanes import lanes_of

BLOCK = 8
"""Outputs of a product that are summed at once. Output axes are padded to a multiple of it."""

VIRIAL_AXES = ((0, 0), (1, 1), (2, 2), (0, 1), (1, 2), (2, 0))
ENERGY, FORCE, VIRIAL, RESULTS = 0, 1, 4, 10
"""Where each quantity starts among an atom's results, and how many results there are."""

DISTANCE, INVERSE_CUTOFF, MEASURES = 3, 4, 5
"""A pair's measures, after the three components of its unit vector."""
NEIGHBOUR, REVERSE, KIND, LINKS = 0, 1, 2, 3
"""A pair's links: the neighbour's number, the place of the pair seen from it, and its kind."""


class Weights(NamedTuple):
    radial: Any
    """(kinds, kinds × terms, functions)."""
    radial_back: Any
    """Each kind's transpose of `radial`."""
    angular: Any
    """(kinds, functions, kinds, terms)."""
    hidden: Any
    """(kinds, descriptors + 1, neurons); the last input is 1."""
    hidden_back: Any
    output: Any
    """(kinds, neurons)."""


class Pairs(NamedTuple):
    starts: Any
    """(tiles + 1,): each tile's first row."""
    measures: Any
    """(rows, MEASURES, lanes)."""
    links: Any
    """(rows, LINKS, lanes)."""
    slopes: Any
    """(rows, lanes) of ∂U_i/∂r for radial pairs; (3, rows, lanes) of ∇U_i for angular ones."""
    slopes_by_place: Any
    """`slopes` with rows and lanes as one axis."""


class Batch(NamedTuple):
    tile_kind: Any
    """(tiles,); negative where a tile is not in use."""
    seeds: Any
    """(atoms + 1, RESULTS): the loss's slope by each result, then zeros for empty lanes."""
    atoms: Any
    """(tiles, lanes): each lane's atom."""
    radial: Pairs
    angular: Pairs
    functions: Any
    """(angular rows, 2 × functions, lanes): g_n, then dg_n/dr."""


class Work(NamedTuple):
    """Each array is (tiles, ..., lanes).

    Quantities come as (2, ...): the value, and its tangent along the displacement. Their slopes
    come as (2, ...) too: the loss's slope by the value, and by the tangent, which is ∂U/∂value.
    """

    results: Any
    basis: Any
    """Σ_j fc·T_k over each kind of neighbour."""
    basis_slopes: Any
    """Only ∂U/∂basis."""
    moments: Any
    moment_slopes: Any
    descriptors: Any
    descriptor_slopes: Any
    neurons: Any
    """The activation, and the tangent of its input."""
    neuron_slopes: Any
    """By the input."""
    output_gradient: Any
    angular_gradient: Any
    """(functions, kinds, terms)."""


def _open_pairs(pairs: Any, tile: Any, lane: Any) -> Pairs:
    rows = (pairs.starts[tile], pairs.starts[tile + 1])
    views = (lanes_of(array, lane) for array in (pairs.measures, pairs.links, pairs.slopes))
    return Pairs(rows, *views, pairs.slopes_by_place)  # type: ignore[call-arg]


@traced
def open_batch(batch: Any, tile: Any, lane: Any) -> Batch:
    """The batch as one tile sees it: its own kind, atoms and range of rows."""
    return Batch(
        batch.tile_kind[tile],
        batch.seeds,
        lanes_of(batch.atoms, lane)[tile],
        _open_pairs(batch.radial, tile, lane),
        _open_pairs(batch.angular, tile, lane),
        lanes_of(batch.functions, lane),
    )


@traced
def open_work(work: Any, tile: Any, lane: Any) -> Work:
    return Work(*(lanes_of(getattr(work, name).at(tile), lane) for name in Work._fields))
