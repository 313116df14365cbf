"""Kernels that list neighbours in O(N), through a grid of bins over the box."""

from typing import Any, NamedTuple

import numpy as np

from mdflow.engine.kernels.arrays import Array, Box, Lists, Rows
from mdflow.engine.kernels.geometry import separation
from mdflow.jit import device, lanes, traced
from mdflow.jit.values import INT64, convert

BINS_PER_REACH = 2
BATCH = 64
"""Candidates that are screened together, one for each bit of an integer."""


class Bins(NamedTuple):
    grid: Array
    """(3,): bins along each side of the box."""
    occupied: Array
    """(R, slots) int32: whether the slot holds an atom."""
    starts: Array
    """(R·bins + 1,): at first each bin's count, one place on; then their running sum."""
    ranks: Array
    """(rows,): each row's place in its bin."""
    members: Array
    """(rows + BATCH, 4): positions in order of bin, each with its row."""


@device
def _bin_along(bins: Bins, rows: Rows, row: int, axis: int) -> int:
    return ((np.int64(rows.positions[row, axis]) & 0xFFFFFFFF) * bins.grid[axis]) >> 32


@device
def _bin_index(bins: Bins, replica: int, x: int, y: int, z: int) -> int:
    return ((replica * bins.grid[0] + x) * bins.grid[1] + y) * bins.grid[2] + z


@device
def _bin_of(bins: Bins, rows: Rows, replica: int, row: int) -> int:
    x, y = _bin_along(bins, rows, row, 0), _bin_along(bins, rows, row, 1)
    return _bin_index(bins, replica, x, y, _bin_along(bins, rows, row, 2))


@traced
def _take_rank(bins: Any, row: Any, index: Any) -> None:
    bins.ranks[row] = lanes.fetch_and_add(bins.starts.at(index + 1), 1)


@device
def count_in_bins(replica: int, atom: int, worker: int, rows: Rows, bins: Bins) -> None:
    first = rows.of_atom[replica, atom]
    for row in range(first, first + len(rows.shifts)):
        _take_rank(bins, row, _bin_of(bins, rows, replica, row))


@traced
def _join_bin(bins: Any, rows: Any, row: Any, index: Any) -> None:
    bins.members[bins.starts[index] + bins.ranks[row], :4] = [*rows.positions[row, :3], row]


@device
def fill_bins(replica: int, atom: int, worker: int, rows: Rows, bins: Bins) -> None:
    first = rows.of_atom[replica, atom]
    for row in range(first, first + len(rows.shifts)):
        _join_bin(bins, rows, row, _bin_of(bins, rows, replica, row))


@traced
def _viewpoint(positions: Any, row: Any, metric: Any, replica: Any) -> Any:
    return np.vstack([positions[row, :3], metric[replica, :3, :3]])


@traced
def _squared_distance(viewpoint: Any, positions: Any, index: Any) -> Any:
    vector = separation(positions[index, :3] - viewpoint[0], viewpoint[1:])
    return vector @ vector


@device
def _nearby(own_bin: int, count: int) -> tuple[int, int]:
    """The bins to visit along one side, before wrapping. None is visited twice."""
    if count <= 2 * BINS_PER_REACH + 1:
        return 0, count
    return own_bin - BINS_PER_REACH, own_bin + BINS_PER_REACH + 1


@device
def _wrap(index: int, count: int) -> int:
    return index + count if index < 0 else index - count if index >= count else index


@traced
def _screen_some(viewpoint: Any, members: Any, first: Any, limit: Any) -> Any:
    """A bit for each of the next few members that is within the limit, and how many were tried."""
    position = lanes.consecutive_rows(members, first)
    vector = separation(position[:3] - viewpoint[0], viewpoint[1:])
    is_near = vector @ vector < limit
    return lanes.bits_of(is_near), convert(is_near.width, INT64)


@device
def _screen(viewpoint: Any, members: Array, first: int, count: int, limit: float) -> int:
    """A bit for each of up to BATCH members that is within the limit. Branches would mispredict."""
    near = tried = 0
    while tried < count:
        bits, width = _screen_some(viewpoint, members, first + tried, limit)
        near |= bits << tried
        tried += width
    return near if count == BATCH else near & ~(-1 << count)


@traced
def _first_bit(bits: Any) -> Any:
    return lanes.first_bit(bits)


@device
def _enlist(lists: Lists, tile: int, lane: int, kind: int, row: int) -> None:
    count = lists.counts[tile, kind, lane]
    lists.counts[tile, kind, lane] = count + 1
    entry = lists.starts[tile, kind] + count
    if entry < lists.starts[tile, kind + 1]:
        lists.neighbours[np.uint64(entry), lane] = row


@device
def _search(
    replica: int, tile: int, lane: int, box: Box, rows: Rows, bins: Bins, reach: Array, lists: Lists
) -> int:
    """Returns how many of the neighbours are close."""
    close, own, centre = 0, lists.own_rows[tile, lane], np.uint32(lists.tile_kind[tile])
    farthest = reach[centre, 0, 0]
    for other in range(len(reach)):
        if reach[centre, other, 0] > farthest:
            farthest = reach[centre, other, 0]
    here, height = _viewpoint(rows.positions, own, box.metric, replica), bins.grid[2]
    bottom, top = _nearby(_bin_along(bins, rows, own, 2), height)
    for x in range(*_nearby(_bin_along(bins, rows, own, 0), bins.grid[0])):
        for y in range(*_nearby(_bin_along(bins, rows, own, 1), bins.grid[1])):
            column = _bin_index(bins, replica, _wrap(x, bins.grid[0]), _wrap(y, bins.grid[1]), 0)
            # A column's bins follow one another, in two runs if they wrap round.
            for shift in range(
                -height if top > height else 0, height + 1 if bottom < 0 else 1, height
            ):
                start = bins.starts[column + (bottom + shift if bottom + shift > 0 else 0)]
                end = bins.starts[column + (top + shift if top + shift < height else height)]
                for first in range(start, end, BATCH):
                    count = end - first if end - first < BATCH else BATCH
                    near = _screen(here, bins.members, first, count, farthest)
                    while near:
                        member = np.uint64(first + _first_bit(near))
                        near &= near - 1
                        row = np.uint32(bins.members[member, 3])
                        kind = np.uint32(rows.positions[row, 3])
                        squared = _squared_distance(here, bins.members, member)
                        if squared < reach[centre, kind, 0] and row != own:
                            close += squared < reach[centre, kind, 1]
                            _enlist(lists, tile, lane, kind, row)
    return close


@device
def list_neighbours(
    replica: int,
    slot: int,
    worker: int,
    box: Box,
    rows: Rows,
    bins: Bins,
    reach: Array,
    lists: Lists,
    close_counts: Array,
) -> None:
    """Fill the slot's lists as far as they have room. The counts are whole even if they do not.

    `reach` is (K, K, 2): the square of cutoff + skin, for any pair and for a close one.
    """
    index, width = np.uint32(replica * bins.occupied.shape[1] + slot), lists.own_rows.shape[1]
    tile, lane = index // np.uint32(width), index % np.uint32(width)
    for kind in range(lists.counts.shape[1]):
        lists.counts[tile, kind, lane] = 0
    if bins.occupied[replica, slot]:
        close_counts[replica, slot] = _search(replica, tile, lane, box, rows, bins, reach, lists)
