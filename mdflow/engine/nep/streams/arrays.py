"""The arrays that the streams have beside the tiles'."""

from typing import NamedTuple

from mdflow.engine.kernels.arrays import Anchors, Array, Box, Lists, Rows, Sums
from mdflow.engine.nep.tiles.arrays import Scratch, Weights


class Horizon(NamedTuple):
    """How much of each list can be within reach. A level is a fraction of an Å."""

    origins: Array
    """(tiles, 3, lanes) int32: the atoms' positions when they were listed."""
    ends: Array
    """(tiles, levels, K) int32: all later entries were then more levels than this beyond reach."""
    strays: Array
    """(tiles,) float32: the farthest that any of a tile's atoms is from there, in Å."""
    approach: Array
    """(R, K) float32: the most that strain and a kind's own straying can bring it nearer, in Å."""


class Streams(NamedTuple):
    """The fields of `Tiles`, and two more. Tables are flat, and rows are counted in quarters."""

    per_replica: int
    nep: Weights
    box: Box
    rows: Rows
    lists: Lists
    sums: Sums
    scratch: Scratch
    anchors: Anchors
    horizon: Horizon
