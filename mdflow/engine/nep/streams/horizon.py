"""Kernels that spare each step the far end of its lists.

The skin must hold for the worst two atoms at the worst moment, but most pairs stray half as far.
So each step finds how far atoms are from where they were listed, and leaves out the entries that
cannot have come within reach. Those would have added exactly zero.
"""

from typing import Any

import numpy as np

from mdflow.engine.kernels.arrays import NO_ALARM
from mdflow.engine.kernels.geometry import separation
from mdflow.engine.nep.streams.arrays import Streams
from mdflow.engine.nep.tiles.tile import FAR_A
from mdflow.jit import device, lanes, traced
from mdflow.jit.values import FLOAT32, INT32, INT64, Value, convert

LEVELS = 32
_FIRST_LINES = 12
"""How much of each list is fetched from memory before it is read."""
_LEVELS_PER_A = 16
_ROUNDING_A = 2e-3
"""More than float32 can misjudge a distance."""


def _own_rows(at: Any, tile: Any) -> Any:
    return lanes.lanes_of(at.lists.own_rows, None).at(tile)


def _distance_from_origins(at: Any, replica: Any, tile: Any, rows: Any) -> Any:
    origins = lanes.lanes_of(at.horizon.origins[tile], None)[:3]
    difference = lanes.gather_rows(at.rows.positions, rows)[:3] - origins
    vector = separation(difference, at.box.metric[replica, :3, :3])
    return np.sqrt(vector @ vector)


@traced
def _note_origins(at: Any, tile: Any) -> None:
    positions = lanes.gather_rows(at.rows.positions, _own_rows(at, tile))
    lanes.lanes_of(at.horizon.origins[tile], None)[:3] = positions[:3]


@traced
def _longest(at: Any, tile: Any, kind: Any) -> Any:
    return convert(lanes.highest(lanes.lanes_of(at.lists.counts[tile], None)[kind]), INT64)


@traced
def _pad(at: Any, tile: Any, entry: Any) -> None:
    lanes.lanes_of(at.lists.neighbours, None)[entry] = _own_rows(at, tile)[()]


@traced
def _recount(at: Any, replica: Any, tile: Any, entry: Any, reach: Any) -> Any:
    """Count an entry's rows in quarters. Returns the level of its nearest pair."""
    rows = lanes.lanes_of(at.lists.neighbours, None).at(entry)
    rows[()] = quarters = lanes.QUARTERS * rows[()]
    distance = _distance_from_origins(at, replica, tile, rows)
    beyond = np.where(np.equal(quarters, _own_rows(at, tile)[()]), FAR_A, distance - reach)
    level = np.maximum(np.minimum(_LEVELS_PER_A * beyond, LEVELS - 1), 0)
    return lanes.lowest(convert(level, INT32))


@device
def survey_lists(replica: int, item: int, worker: int, at: Streams) -> None:
    """Make a tile's new, sorted lists ready: in quarters, of even length, and with their ends."""
    tile = replica * at.per_replica + item
    centre = at.lists.tile_kind[tile]
    if centre < 0:
        return
    _note_origins(at, tile)
    for kind in range(at.lists.counts.shape[1]):
        first, count = at.lists.starts[tile, kind], _longest(at, tile, kind)
        if count & 1:  # Each group's room is even.
            _pad(at, tile, first + count)
        for level in range(LEVELS):
            at.horizon.ends[tile, level, kind] = 0
        for index in range(count):
            level = _recount(at, replica, tile, first + index, at.nep.reach[centre, kind])
            at.horizon.ends[tile, level, kind] = index + 1
        for level in range(1, LEVELS):
            if at.horizon.ends[tile, level, kind] < at.horizon.ends[tile, level - 1, kind]:
                at.horizon.ends[tile, level, kind] = at.horizon.ends[tile, level - 1, kind]


@traced
def _note_stray(at: Any, replica: Any, tile: Any) -> None:
    """Rounded up to a whole step of `_ROUNDING_A`, since lanes are compared as integers."""
    distance = _distance_from_origins(at, replica, tile, _own_rows(at, tile))
    steps = lanes.highest(convert(distance * (1 / _ROUNDING_A), INT32)) + 1
    at.horizon.strays[tile] = _ROUNDING_A * convert(steps, FLOAT32)


@device
def measure_strays(replica: int, item: int, worker: int, at: Streams) -> None:
    if at.box.alarm[0] == NO_ALARM:
        _note_stray(at, replica, replica * at.per_replica + item)


@device
def bound_approach(replica: int, item: int, worker: int, at: Streams) -> None:
    """Strain has shortened no listed pair by more than it has taken from the two atoms' slack."""
    strain = at.anchors.radii[2] - 2 * at.anchors.slack[replica]
    common, approach = _ROUNDING_A + (strain if strain > 0 else 0.0), at.horizon.approach
    for kind in range(approach.shape[1]):
        approach[replica, kind] = common
    for tile in range(replica * at.per_replica, (replica + 1) * at.per_replica):
        kind, distance = at.lists.tile_kind[tile], common + at.horizon.strays[tile]
        if kind >= 0 and distance > approach[replica, kind]:
            approach[replica, kind] = distance


@traced
def _level(at: Any, replica: Any, tile: Any, kind: Any) -> Any:
    nearer = at.horizon.strays[tile] + at.horizon.approach[replica, kind]
    return convert(np.minimum(_LEVELS_PER_A * nearer, LEVELS - 1), INT64)


@traced
def _open_group(at: Any, tile: Any, room: Any, kind: Any, level: Any) -> None:
    end = at.horizon.ends.at(tile, level, kind)
    lanes.lanes_of(at.scratch.pair_ends[room], None)[kind] = end[()]
    # The next tile's level will be much the same.
    lines_a_tile = Value(at.horizon.ends.axes[2].length) * (4 * LEVELS // 64)
    for line in (-1, 0, 1):
        lanes.prefetch(end, lines_a_tile + line)
    first = at.lists.neighbours.at(at.lists.starts[tile, kind])
    for line in range(_FIRST_LINES):
        lanes.prefetch(first, line)


@device
def choose_entries(
    tile: int, lane: Any, worker: int, room: int, part: int, parts: int, at: Streams
) -> None:
    """The first pass. It leaves in `pair_ends` how many entries of each kind need a look."""
    if at.box.alarm[0] == NO_ALARM and at.lists.tile_kind[tile] >= 0:
        replica = np.int64(np.uint32(tile) // np.uint32(at.per_replica))
        for kind in range(at.lists.counts.shape[1]):
            _open_group(at, tile, room, kind, _level(at, replica, tile, kind))
