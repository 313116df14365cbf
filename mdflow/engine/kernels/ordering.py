"""The kernel that puts freshly listed neighbours in order.

Each atom's neighbours of one kind are sorted by their distance in some frame, then by row. A pair
beyond the cutoff adds exactly zero, so if that frame is the run's first, results do not depend on
the skin or on when the list was made. In a solid the order also leaves the idle pairs together at
the end, where whole tiles skip them.
"""

from typing import Any, NamedTuple

import numpy as np

from mdflow.engine.kernels.arrays import Array, Lists
from mdflow.engine.kernels.geometry import separation
from mdflow.jit import device, lanes, traced
from mdflow.jit.values import INT32, INT64, convert

ROW_BITS = 26
"""An entry being sorted holds its shell and its row in 31 bits."""
SHELLS = 32
_LAST = 2**31 - 1


class _Group(NamedTuple):
    """A tile's neighbours of one kind."""

    entries: Any
    first: Any
    longest: Any
    counts: Any
    own_rows: Any


@traced
def _open_group(lists: Any, tile: Any, lane: Any, kind: Any) -> _Group:
    counts = lanes.lanes_of(lists.counts[tile], lane)[kind]
    return _Group(
        entries=lanes.lanes_of(lists.neighbours, lane),
        first=convert(lists.starts[tile, kind], INT64),
        longest=convert(lanes.highest(counts), INT64),
        counts=counts,
        own_rows=lanes.lanes_of(lists.own_rows, lane).at(tile),
    )


def _if_listed(group: Any, index: Any, value: Any, padding: Any) -> Any:
    return np.where(convert(index, INT32) < group.counts, value, padding)


@traced
def _add_shell(group: Any, index: Any, home: Any, metric: Any, replica: Any) -> None:
    entry = group.entries.at(group.first + index)
    entry[()] = rows = _if_listed(group, index, entry[()], group.own_rows[()])
    difference = lanes.gather_rows(home, entry) - lanes.gather_rows(home, group.own_rows)
    vector = separation(difference[:3], metric[replica, :3, :3])
    shell = convert(np.minimum(np.sqrt(vector @ vector), SHELLS - 1), INT32)
    entry[()] = _if_listed(group, index, shell * 2**ROW_BITS + rows, _LAST)


@traced
def _drop_shell(group: Any, index: Any) -> None:
    rows = group.entries[group.first + index] & 2**ROW_BITS - 1
    group.entries[group.first + index] = _if_listed(group, index, rows, group.own_rows[()])


@traced
def _put_in_order(group: Any, index: Any, gap: Any) -> None:
    low, high = group.first + index, group.first + index + gap
    a, b = group.entries[low], group.entries[high]
    group.entries[low], group.entries[high] = np.minimum(a, b), np.maximum(a, b)


@device
def _sort(group: _Group) -> None:
    """Batcher's merge exchange (Knuth's algorithm 5.2.2M).

    Which entries it compares does not depend on their values, so all lanes are sorted at once.
    """
    top = 1
    while 2 * top < group.longest:
        top *= 2
    bit = top
    while bit:
        gap, wanted, rest = bit, 0, top
        while gap:
            index = wanted
            while index + gap < group.longest:
                _put_in_order(group, index, gap)
                index = ((index | bit) + 1) & ~bit | wanted
            gap, wanted, rest = rest - bit, bit, rest >> 1
        bit >>= 1


@device
def order_neighbours(tile: int, lane: Any, lists: Lists, home: Array, metric: Array) -> None:
    """Sort a tile's lists, and pad each lane with its own row.

    `home` holds the rows' positions in that frame, and `metric` takes their differences to shells.
    """
    replica = tile // (len(lists.tile_kind) // len(metric))
    for kind in range(lists.counts.shape[1]):
        group = _open_group(lists, tile, lane, kind)
        for index in range(group.longest):
            _add_shell(group, index, home, metric, replica)
        _sort(group)
        for index in range(group.longest):
            _drop_shell(group, index)
