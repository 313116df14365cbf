"""Kernels that list neighbours in O(N), through a grid of bins over the box.

Each atom's neighbours of one kind are sorted by their distance in the run's first frame, then by
row. No rebuild changes that order, and a pair beyond the cutoff adds exactly zero, so results do
not depend on the skin or on when the list was made. In a solid the order also leaves the idle pairs
together at the end, where whole tiles skip them.
"""

from typing import Any, NamedTuple

import numpy as np

from mdflow.engine.jit import device, lanes, traced
from mdflow.engine.jit.values import INT64, convert
from mdflow.engine.kernels.arrays import Array, Box, Lists, Rows
from mdflow.engine.kernels.tiles import separation

BINS_PER_REACH = 2
ROW_BITS = 26
"""An entry being sorted holds its shell and its row in 31 bits."""
SHELLS = 32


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
    """(rows, 4): positions in order of bin, each with its row."""


class Search(NamedTuple):
    reach: Array
    """(K, K, 2) float32: squared cutoff + skin, for any pair and for a close one."""
    home: Array
    """(rows, 4): positions in the first frame."""
    home_metric: Array
    """(R, 3, 3): from their differences to a distance in shells."""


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


@device
def _sort(entries: Any) -> None:
    """Shell's sort, which needs no memory and so suits a GPU thread too."""
    for gap in (132, 57, 23, 10, 4, 1):
        for end in range(gap, len(entries)):
            moving, place = entries[np.uint64(end)], end
            while place >= gap and entries[np.uint64(place - gap)] > moving:
                entries[np.uint64(place)] = entries[np.uint64(place - gap)]
                place -= gap
            entries[np.uint64(place)] = moving


@device
def _finish_group(lists: Lists, tile: int, lane: int, kind: int) -> None:
    """Sort and pad one lane's neighbours of one kind."""
    group = lists.neighbours[lists.starts[tile, kind] : lists.starts[tile, kind + 1], lane]
    count = min(lists.counts[tile, kind, lane], len(group))
    _sort(group[:count])
    for entry in range(count):
        group[entry] &= 2**ROW_BITS - 1
    for entry in range(count, len(group)):
        group[entry] = lists.own_rows[tile, lane]


@device
def _search(
    replica: int, tile: int, lane: int, box: Box, rows: Rows, bins: Bins, search: Search, lists: Any
) -> int:
    """Returns how many of the neighbours are close."""
    close = 0
    own = lists.own_rows[tile, lane]
    reach = search.reach[lists.tile_kind[tile]]
    farthest = reach[0, 0]
    for other in range(len(reach)):
        farthest = max(farthest, reach[other, 0])
    here = _viewpoint(rows.positions, own, box.metric, replica)
    home = _viewpoint(search.home, own, search.home_metric, replica)
    for x in range(*_nearby(_bin_along(bins, rows, own, 0), bins.grid[0])):
        for y in range(*_nearby(_bin_along(bins, rows, own, 1), bins.grid[1])):
            column = _bin_index(bins, replica, _wrap(x, bins.grid[0]), _wrap(y, bins.grid[1]), 0)
            for z in range(*_nearby(_bin_along(bins, rows, own, 2), bins.grid[2])):
                index = column + _wrap(z, bins.grid[2])
                for member in range(bins.starts[index], bins.starts[index + 1]):
                    squared = _squared_distance(here, bins.members, member)
                    if squared >= farthest:
                        continue
                    row = np.uint32(bins.members[member, 3])
                    kind = np.uint32(rows.positions[row, 3])
                    if squared >= reach[kind, 0] or row == own:
                        continue
                    close += squared < reach[kind, 1]
                    entry = lists.starts[tile, kind] + lists.counts[tile, kind, lane]
                    lists.counts[tile, kind, lane] += 1
                    if entry < lists.starts[tile, kind + 1]:
                        shell = _shell(_squared_distance(home, search.home, np.int64(row)))
                        lists.neighbours[entry, lane] = shell << ROW_BITS | row
    return close


@traced
def _shell(squared: Any) -> Any:
    return convert(np.minimum(np.sqrt(squared), SHELLS - 1), INT64)


@device
def list_neighbours(
    replica: int,
    slot: int,
    worker: int,
    box: Box,
    rows: Rows,
    bins: Bins,
    search: Search,
    lists: Lists,
    close_counts: Array,
) -> None:
    """Fill the slot's lists as far as they have room. The counts are whole even if they do not."""
    index, width = np.uint32(replica * bins.occupied.shape[1] + slot), lists.own_rows.shape[1]
    tile, lane = np.int64(index // np.uint32(width)), np.int64(index % np.uint32(width))
    kinds = lists.counts.shape[1]
    for kind in range(kinds):
        lists.counts[tile, kind, lane] = 0
    if bins.occupied[replica, slot]:
        close_counts[replica, slot] = _search(replica, tile, lane, box, rows, bins, search, lists)
    for kind in range(kinds):
        _finish_group(lists, tile, lane, kind)
