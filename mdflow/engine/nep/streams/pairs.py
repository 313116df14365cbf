"""The pass that measures the listed pairs, two entries at a time."""

from typing import Any

import numpy as np

from mdflow.engine.kernels.geometry import separation
from mdflow.engine.nep.tiles.arrays import Scratch, Weights
from mdflow.engine.nep.tiles.radial import end_pairs
from mdflow.engine.nep.tiles.tile import FAR_A, Tile, longest
from mdflow.jit import device, lanes, traced
from mdflow.jit.values import INT64, convert, elementwise

_LINES_AHEAD = 32
"""How far ahead of its reader a list is fetched from memory."""


@traced
def _alignment(tile: Any) -> Any:
    """Whether each cell vector lies along an axis of the force frame; along which; its length."""
    is_along = elementwise(lambda x: convert(x * x > 0, INT64), tile.metric)
    axes = is_along[:, 1] + 2 * is_along[:, 2]
    return np.equal(is_along.sum(), 3), axes, tile.metric.sum(axis=1)


def _measure(
    tile: Any, entry: Any, scratch: Any, place: Any, reach: Any, metric: Any, axes: Any
) -> Any:
    """Write two entries at `place`, and return the next place: this one, if none is within reach.

    That is cheaper than a branch, which the entries near the cutoff would make unpredictable.
    """
    both = [tile.neighbours.at(entry + k) for k in range(2)]
    lanes.prefetch(both[0], _LINES_AHEAD)
    differences = [lanes.gather_rows(tile.positions, rows)[:3] - tile.origin for rows in both]
    vector = separation(elementwise(lanes.side_by_side, *differences), metric)
    is_padding = [np.equal(rows[()], tile.own_rows) for rows in both]
    squared: Any = np.where(lanes.side_by_side(*is_padding), FAR_A**2, 0.0)
    for component in vector:
        squared = squared + component * component
    for k, half in enumerate(lanes.halves(squared)):
        scratch.pair_rows[place + k] = both[k][()]
        scratch.pair_distances[place + k] = half
    for axis, component in zip(axes, vector, strict=True):
        for k, half in enumerate(lanes.halves(component)):
            scratch.pair_vectors[3 * place + axis + 3 * k] = half
    is_within_reach = lanes.any_lane(np.minimum(*lanes.halves(squared)) < reach * reach)
    return place + 2 * convert(is_within_reach, INT64)


@traced
def _measure_aligned(
    tile: Any, entry: Any, scratch: Any, place: Any, reach: Any, lengths: Any, axes: Any
) -> Any:
    """A third of the multiplications. The components come in the order of the cell's vectors."""
    return _measure(tile, entry, scratch, place, reach, np.diag(lengths), axes)


@traced
def _measure_skewed(tile: Any, entry: Any, scratch: Any, place: Any, reach: Any) -> Any:
    return _measure(tile, entry, scratch, place, reach, tile.metric, (0, 1, 2))


@device
def measure_pairs(part: int, parts: int, nep: Weights, tile: Tile, scratch: Scratch) -> None:
    """Keep the entries that are within reach in some lane, with their distances still squared.

    `scratch.pair_ends` comes in holding how many entries of each kind need a look.
    """
    is_aligned, axes, lengths = _alignment(tile)
    for kind in range(len(tile.counts)):
        first, reach = np.int64(tile.starts[kind]), nep.reach[tile.kind, kind]
        place, end = first - tile.starts[0], first + longest(scratch.pair_ends, kind)
        if is_aligned:
            for entry in range(first, end, 2):
                place = _measure_aligned(tile, entry, scratch, place, reach, lengths, axes)
        else:
            for entry in range(first, end, 2):
                place = _measure_skewed(tile, entry, scratch, place, reach)
        end_pairs(scratch, kind, place)
