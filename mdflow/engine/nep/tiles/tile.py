"""A tile's view of the arrays, and the geometry and forces of its pairs."""

from typing import Any, NamedTuple

import numpy as np

from mdflow.engine.kernels.arrays import ALARM_KINDS, FORCE_LIMIT, FORCE_OVERFLOW
from mdflow.engine.kernels.geometry import separation
from mdflow.engine.nep.tiles.arrays import Scratch
from mdflow.jit import device, lanes, traced
from mdflow.jit.values import FLOAT32, INT64, convert, elementwise, round_to_int32

FAR_A = 1e3


class Tile(NamedTuple):
    kind: Any
    own_rows: Any
    own_rows_in_memory: Any
    origin: Any
    metric: Any
    positions: Any
    row_step: Any
    starts: Any
    counts: Any
    neighbours: Any
    sums: Any
    energy: Any
    scale: Any
    whole_virial: Any
    alarm: Any


class Pair(NamedTuple):
    """One neighbour of each atom of a tile."""

    rows: Any
    """Where they are in memory."""
    vector: Any
    """r_j − r_i in Å."""
    distance: Any
    """For padding, far beyond any cutoff."""


class Reaction(NamedTuple):
    """What a tile's atoms have sent to their neighbours, in counts."""

    force: Any
    load: Any
    """The sum of the squares of it all, which shows an overflow or a NaN."""


@traced
def open_tile(
    replica: Any, index: Any, lane: Any, worker: Any, box: Any, rows: Any, lists: Any, sums: Any
) -> Tile:
    own_rows = lanes.lanes_of(lists.own_rows, lane).at(index)
    return Tile(
        kind=convert(lists.tile_kind[index], INT64),
        own_rows=own_rows[()],
        own_rows_in_memory=own_rows,
        origin=lanes.gather_rows(rows.positions, own_rows)[:3],
        metric=box.metric[replica, :3, :3],
        positions=rows.positions,
        row_step=convert(lanes.row_step(rows.positions), INT64),
        starts=lists.starts[index],
        counts=lanes.lanes_of(lists.counts[index], lane),
        neighbours=lanes.lanes_of(lists.neighbours, lane),
        sums=sums.counts[worker],
        energy=lanes.lanes_of(sums.energies[index], lane),
        scale=sums.scale[0],
        whole_virial=sums.whole_virial[replica] > 0,
        alarm=box.alarm,
    )


@traced
def open_scratch(scratch: Any, index: Any, lane: Any) -> Scratch:
    return Scratch(*(lanes.lanes_of(getattr(scratch, f)[index], lane) for f in Scratch._fields))


@traced
def longest(counts: Any, index: Any) -> Any:
    """The largest count in any lane."""
    return convert(lanes.highest(counts[index]), INT64)


def gather_pair(tile: Any, rows: Any) -> tuple[Any, Any, Any]:
    """The vector to each neighbour, its square, and the neighbour's kind."""
    position = lanes.gather_rows(tile.positions, rows)
    vector = separation(position[:3] - tile.origin, tile.metric)
    return (
        vector,
        np.where(np.equal(rows[()], tile.own_rows), FAR_A**2, vector @ vector),
        position[3],
    )


@traced
def kept_pair(scratch: Any, place: Any) -> Pair:
    vector = [scratch.pair_vectors[3 * place + axis] for axis in range(3)]
    return Pair(scratch.pair_rows.at(place), vector, scratch.pair_distances[place])


@device
def kept_places(tile: Tile, scratch: Scratch, kind: int) -> range:
    """Where the pairs of one kind are kept."""
    return range(tile.starts[kind] - tile.starts[0], longest(scratch.pair_ends, kind))


@traced
def any_within(pair: Any, cutoff: Any) -> Any:
    return lanes.any_lane(pair.distance < cutoff)


@traced
def no_sums(tile: Any, like: Any) -> Any:
    """As many zeros as the tuple `like` has members."""
    return lanes.zeros_like(convert(tile.own_rows, FLOAT32), len(like))


@traced
def row_of(memory: Any, index: Any) -> Any:
    return memory[index]


def run_of(memory: Any, first: Any, count: int) -> Any:
    return np.array([memory[first + k] for k in range(count)])


@traced
def store_run(memory: Any, first: Any, values: Any) -> None:
    for k, value in enumerate(values):
        memory[first + k] = value


@traced
def no_reaction(tile: Any) -> Reaction:
    return Reaction(lanes.zeros_like(tile.own_rows, 3), convert(0, FLOAT32, tile.own_rows.width))


def in_counts(values: Any) -> Any:
    return elementwise(round_to_int32, values)


@traced
def _send_force(tile: Any, pair: Any, force: Any, reaction: Any) -> Reaction:
    counts = in_counts(force)
    lanes.scatter_add_rows(tile.sums[0], pair.rows, [*counts, *in_counts(pair.vector[0] * force)])
    load = reaction.load + (force @ force) * np.maximum(pair.vector @ pair.vector, 1.0)
    return Reaction(reaction.force - counts, load)


@traced
def send_other_rows(tile: Any, pair: Any, force: Any) -> None:
    rows = np.outer(pair.vector[1:], force).ravel()
    lanes.scatter_add_rows(tile.sums[1], pair.rows, in_counts(rows))


@device
def send(tile: Tile, pair: Pair, force: Any, reaction: Reaction) -> Reaction:
    """Give neighbour j the force f = −∂U_i/∂r_ij, in counts, and the virial r_ij ⊗ f."""
    if tile.whole_virial:
        send_other_rows(tile, pair, force)
    return _send_force(tile, pair, force, reaction)


@traced
def _take_reaction(tile: Any, reaction: Any) -> Any:
    """Returns the row of an atom whose forces did not fit, or −1."""
    lanes.scatter_add_rows(tile.sums[0], tile.own_rows_in_memory, reaction.force)
    return lanes.highest(np.where(reaction.load < FORCE_LIMIT**2, -1, tile.own_rows))


@device
def send_reaction(tile: Tile, reaction: Reaction) -> None:
    """Give the tile's own atoms the opposite of what they sent."""
    culprit = _take_reaction(tile, reaction)
    if culprit >= 0:
        tile.alarm[0] = FORCE_OVERFLOW + ALARM_KINDS * (culprit // tile.row_step)
