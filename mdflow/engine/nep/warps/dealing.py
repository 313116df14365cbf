"""The kernel that deals a fresh, sorted neighbour list out to the warp kernels' threads."""

from typing import Any, NamedTuple

import numpy as np

from mdflow.engine.kernels.arrays import Array, Lists
from mdflow.engine.kernels.geometry import separation
from mdflow.engine.nep.warps.arrays import SCREENED, Neighbours
from mdflow.jit import device, traced
from mdflow.jit.lanes import WARP

_WITHIN_ROUNDING = np.float32(0.99999)
"""Keeps the candidates among those that the search counted, however either rounds a distance."""


class Listed(NamedTuple):
    lists: Lists
    positions: Array
    metric: Array
    reach: Array
    cutoffs: Array
    """(K, K, 2) int32: the last two words of `Neighbours.groups`."""


@traced
def _squared_distance(listed: Any, replica: Any, own: Any, row: Any) -> Any:
    difference = listed.positions[row, :3] - listed.positions[own, :3]
    vector = separation(difference, listed.metric[replica, :3, :3])
    return vector @ vector


@device
def _deal_kind(slot: int, kind: int, lanes: int, listed: Listed, dealt: Neighbours) -> None:
    """A warp's atoms take as many turns as the one with the most neighbours needs."""
    lists, atoms, tile, lane = listed.lists, WARP // lanes, slot // WARP, slot % WARP
    member, start = lane % atoms, lists.starts[tile, kind]
    longest = 0
    for other in range(lane - member, lane - member + atoms):
        if lists.counts[tile, kind, other] > longest:
            longest = lists.counts[tile, kind, other]
    turns, count = (longest + lanes - 1) // lanes, lists.counts[tile, kind, lane]
    first = start + lane // atoms * ((lists.starts[tile, kind + 1] - start) // lanes)
    for turn in range(turns):
        for thread in range(lanes):
            rank = turn * lanes + thread
            row = (
                lists.neighbours[start + rank, lane] if rank < count else lists.own_rows[tile, lane]
            )
            dealt.radial[first + turn, member * lanes + thread] = row
    if member == 0:
        group, centre = dealt.groups[slot // atoms, kind], lists.tile_kind[tile]
        group[0], group[1] = WARP * first, WARP * (first + turns)
        group[2], group[3] = listed.cutoffs[centre, kind, 0], listed.cutoffs[centre, kind, 1]


@device
def deal_neighbours(
    replica: int, item: int, worker: int, lanes: int, listed: Listed, dealt: Neighbours
) -> None:
    lists, slot = listed.lists, replica * (len(dealt.candidates) // len(listed.metric)) + item
    tile, lane, found = slot // WARP, slot % WARP, 0
    own, centre = lists.own_rows[tile, lane], lists.tile_kind[tile]
    if centre < 0:
        return
    for kind in range(len(listed.reach)):
        _deal_kind(slot, kind, lanes, listed, dealt)
        start, limit = lists.starts[tile, kind], _WITHIN_ROUNDING * listed.reach[centre, kind, 1]
        for entry in range(start, start + lists.counts[tile, kind, lane]):
            row = lists.neighbours[entry, lane]
            if _squared_distance(listed, replica, own, row) < limit:
                dealt.candidates[slot, found] = row
                found += 1
    dealt.candidate_counts[slot] = found
    for place in range(found, found + -found % SCREENED):
        dealt.candidates[slot, place] = own
