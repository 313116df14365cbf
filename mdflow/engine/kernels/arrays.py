"""The device arrays behind a force evaluation. R counts replicas, N atoms and K kinds.

Each replica's atoms are sorted by place and kind into slots; consecutive slots form a tile of
one kind. A thin cell is repeated into a box in which the minimum image holds, and each image of
each slot has a row. Forces are computed in a frame whose x axis lies along the driving force, so
that HNEMD needs only the virial's first row.
"""

from typing import Any, NamedTuple

Array = Any

NO_ALARM, STALE_LIST, FORCE_OVERFLOW, RUNAWAY_ATOM, RUNAWAY_CELL = range(5)
ALARM_KINDS = 8
"""An alarm is its cause plus ALARM_KINDS times its culprit. While it is set, kernels do nothing."""

FORCE_LIMIT = 2.0**28
"""The most that one atom's pairs may add, in counts: an eighth of what an int32 holds."""


class Atoms(NamedTuple):
    """In the user's order, in float64."""

    fractional: Array
    """(R, N, 3), never wrapped."""
    energies: Array
    """(R, N) in eV, without the model's constant biases."""
    forces: Array
    """(R, N, 3) in eV/Å."""
    virials: Array
    """(R, N, 3, 3) in eV."""


class Box(NamedTuple):
    cell: Array
    """(R, 3, 3) in Å."""
    inverse: Array
    axes: Array
    """(3, 3): the force frame's unit vectors, one a row."""
    span: Array
    """(3,): the box's length in cells."""
    metric: Array
    """(R, 3, 4) float32: from fixed-point differences to Å in the force frame, and padding."""
    alarm: Array
    """(1,) int64."""


class Anchors(NamedTuple):
    """The positions and the cell for which the neighbours were listed."""

    fractional: Array
    inverse: Array
    mean: Array
    """(R, N, 3): a running mean of the fractional positions, for the next anchors."""
    radii: Array
    """(3,): the shortest cutoff, the longest, and the skin, in Å."""
    slack: Array
    """(R,): how far an atom may now be from its anchor, in Å."""


class Rows(NamedTuple):
    of_atom: Array
    """(R, N): the row of each atom's first image; the others follow it."""
    shifts: Array
    """(images, 3): each image's offset in cells."""
    positions: Array
    """(rows, 4) int32: fractions of the box, which wrap round at 2³², and the kind."""


class Lists(NamedTuple):
    """Neighbours, grouped by kind. The last axis is the lane."""

    tile_kind: Array
    """(tiles,); −1 for a tile with no atom."""
    own_rows: Array
    """(tiles, lanes)."""
    starts: Array
    """(tiles, K + 1): where each group begins in `neighbours`."""
    counts: Array
    """(tiles, K, lanes)."""
    neighbours: Array
    """(entries, lanes): rows. A lane is padded with its own."""


class Sums(NamedTuple):
    """What the pairs add up to. Integer sums do not depend on their order."""

    counts: Array
    """(workers, 2, rows, 8) int32: the force and the virial's first row; then its other rows."""
    energies: Array
    """(tiles, lanes) float32."""
    scale: Array
    """(1,) float32: counts in one eV/Å or eV."""
    whole_virial: Array
    """(R,) int32: whether to compute the other rows."""
    paired_copies: int = 0
    """In the first so many copies, each two counts were added as one 64-bit number."""
