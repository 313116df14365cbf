"""Keep a batch's neighbour lists valid: size the box and the arrays, and run the kernels."""

from math import prod
from typing import NamedTuple

import numpy as np

from mdflow.core.errors import InputError
from mdflow.core.system import cell_widths
from mdflow.engine import layout
from mdflow.engine.backend import Backend, Launch, assign, upload
from mdflow.engine.kernels import geometry, neighbours, ordering
from mdflow.engine.kernels.arrays import NO_ALARM, Anchors, Array, Atoms, Box, Lists, Rows

MIN_SKIN_A, SKIN_STEP_A, MAX_SKIN_A = 0.5, 0.25, 2.0
MAX_ROWS = 2**ordering.ROW_BITS
MAX_NEIGHBOURS = 20_000
ROOM_UNIT = 16
"""Each group's room is a multiple of this, so that up to as many threads can share it evenly."""
_LEASH = 0.3
"""How far from an atom its new anchor may be, in skins; at 0.5 the list would be stale at once."""
_STRAYS_IN_A_MELT = 0.2


class FirstFrame(NamedTuple):
    """A batch as it began, on the host."""

    kinds: np.ndarray
    periodic: np.ndarray
    fractional: np.ndarray
    cells: np.ndarray


class NeighbourList:
    """A rebuild runs launches that are bound already, into arrays that stay unless they grow."""

    def __init__(
        self,
        backend: Backend,
        cutoffs: np.ndarray,
        longest_cutoff: float,
        first: FirstFrame,
        slots: layout.Slots,
        atoms: Atoms,
        box: Box,
        span: np.ndarray,
    ) -> None:
        """The cutoffs are a `Potential`'s. `span` is kept if it serves."""
        self.backend, self.atoms, self.box = backend, atoms, box
        self.skin = MIN_SKIN_A
        self.close_room = 0
        """More than any atom has of close neighbours in the list."""
        self.cutoffs, self._slots = cutoffs, slots
        self._kinds, self._periodic, self._home, self._home_cells = first
        self._widest_reach = longest_cutoff + MAX_SKIN_A
        self.reach = backend.zeros(cutoffs.shape, np.float32)
        """The squares of the cutoffs with the skin."""
        self.anchors = Anchors(
            fractional=backend.zeros(self._home.shape, np.float64),
            inverse=backend.zeros(self._home_cells.shape, np.float64),
            mean=upload(backend, self._home, np.float64),
            radii=backend.zeros((3,), np.float64),
            slack=backend.zeros((len(first.kinds),), np.float64),
        )
        self.update_box = backend.bind(geometry.update_box, len(first.kinds), 1, box, self.anchors)
        self.span = np.zeros(3)
        self._fit_box(span)

    @property
    def most_entries(self) -> int:
        """The room that the fullest tile's lists have."""
        return int(self._room.sum(axis=1).max())

    @property
    def can_thin(self) -> bool:
        return self.skin > MIN_SKIN_A

    def change_skin(self, steps: int) -> None:
        """For the next rebuild. Only speed depends on it."""
        self.skin = min(max(self.skin + steps * SKIN_STEP_A, MIN_SKIN_A), MAX_SKIN_A)

    def atom_in_row(self, row: int) -> tuple[int, int]:
        """The replica and atom."""
        replica, atom = np.argwhere(self._slots.of_atom == row // len(self.rows.shifts))[0]
        return int(replica), int(atom)

    def _fit_box(self, span: np.ndarray) -> np.ndarray:
        """Returns the cells."""
        backend, fractional = self.backend, self.atoms.fractional
        extent = backend.to_host((fractional.max(axis=1) - fractional.min(axis=1)).max(axis=0))
        cells = backend.to_host(self.box.cell)
        self.set_span(layout.box_span(cells, extent, self._periodic, self._widest_reach, span))
        return cells

    def set_span(self, span: np.ndarray) -> None:
        """Lay out the rows for a box of this many cells."""
        if (span == self.span).all():
            return
        backend, slots = self.backend, self._slots
        repeats = [int(cells) for cells in np.where(self._periodic, span, 1)]
        images, slot_count = prod(repeats), slots.tile_kind.size * backend.lanes
        if images * slot_count > MAX_ROWS:
            raise InputError(
                f"the atoms and their periodic images number {images * slot_count:.3g}, "
                f"more than the limit of {MAX_ROWS}",
                "Use fewer atoms or replicas, or a cell that is less thin or skewed",
            )
        self.span = span
        assign(backend, self.box.span, span)
        shifts = np.indices(repeats).reshape(3, -1).T
        home = np.zeros((slot_count, images, 4), np.int32)
        fixed = (self._home[:, :, None] + shifts) * (2.0**32 / span)
        home[slots.of_atom, :, :3] = fixed.astype(np.int64).astype(np.int32)
        home[slots.of_atom, :, 3] = self._kinds[:, :, None]
        self._home_rows = upload(backend, home.reshape(-1, 4), np.int32)
        self.rows = Rows(
            of_atom=upload(backend, slots.of_atom * images, np.int32),
            shifts=upload(backend, shifts, np.float64),
            positions=upload(backend, home.reshape(-1, 4), np.int32),
        )
        groups = (slots.tile_kind.size, len(self.cutoffs))
        self._room = np.zeros(groups, int)
        own_rows = np.arange(slot_count).reshape(-1, backend.lanes) * images
        self.lists = Lists(
            tile_kind=upload(backend, slots.tile_kind.ravel(), np.int32),
            own_rows=upload(backend, own_rows, np.int32),
            starts=backend.zeros((groups[0], groups[1] + 1), np.int32),
            counts=backend.zeros((*groups, backend.lanes), np.int32),
            neighbours=backend.zeros((1, backend.lanes), np.int32),
        )
        self._bind_binning()
        self._bind_search()

    def _bind_binning(self) -> None:
        backend, each_atom, rows = self.backend, self._kinds.shape, len(self.rows.positions)
        occupied = np.zeros(self.lists.own_rows.size, np.int32)
        occupied[self._slots.of_atom] = 1
        self._most_bins = 16 * rows // len(self._kinds) + 4096
        self._bins = neighbours.Bins(
            grid=backend.zeros((3,), np.int64),
            occupied=upload(backend, occupied.reshape(len(self._kinds), -1), np.int32),
            starts=backend.zeros((len(self._kinds) * self._most_bins + 1,), np.int32),
            ranks=backend.zeros((rows,), np.int32),
            members=backend.zeros((rows + neighbours.BATCH, 4), np.int32),
        )
        self._close_counts = backend.zeros(self._bins.occupied.shape, np.int32)
        anchored = self.atoms._replace(fractional=self.anchors.fractional)
        placing = (anchored, self.box, self.anchors, self.rows)
        self._place_anchors = backend.bind(geometry.place_atom, *each_atom, *placing)
        self._count = backend.bind(neighbours.count_in_bins, *each_atom, self.rows, self._bins)
        self._fill = backend.bind(neighbours.fill_bins, *each_atom, self.rows, self._bins)

    def _bind_search(self) -> None:
        close = self._close_counts
        arrays = (self.box, self.rows, self._bins, self.reach, self.lists, close)
        self._search = self.backend.bind(
            neighbours.list_neighbours, *close.shape, *arrays, heavy=True
        )
        self._has_grown = True

    def bind_ordering(self, positions: Array, metric: Array) -> Launch:
        """Sorts each list by whole shells of distance, and then by row. It also pads them.

        `metric` is (R, 3, 3), and takes differences of these rows' `positions` to shells.
        """
        arrays = (self.lists, positions, metric)
        return self.backend.bind_tiles(ordering.order_neighbours, len(self._room), *arrays)

    def bind_ordering_by_first_frame(self) -> Launch:
        """An order that no rebuild changes, so that float sums do not depend on the list."""
        shells_per_count = ordering.SHELLS / self._widest_reach / 2**32
        metric = self.span[:, None] * self._home_cells * shells_per_count
        return self.bind_ordering(self._home_rows, upload(self.backend, metric, np.float32))

    def rebuild(self) -> bool:
        """List the neighbours of the present positions, in no order.

        Returns whether `rows`, `lists` or `close_room` have changed since the last time.
        """
        backend, anchors = self.backend, self.anchors
        cells = self._fit_box(self.span)
        self._drop_anchors()
        assign(backend, anchors.inverse, np.linalg.inv(cells))
        assign(backend, anchors.radii, [self.cutoffs.min(), self.cutoffs.max(), self.skin])
        assign(backend, self.reach, (self.cutoffs + self.skin) ** 2)
        assign(backend, self.box.alarm, NO_ALARM)
        self.update_box()
        self._place_anchors()
        self._sort_into_bins(cells)
        while True:
            self._search()
            needed = backend.to_host(self.lists.counts.max(axis=2))
            if (needed <= self._room).all():
                break
            self._make_room(needed)
        if (most_close := int(self._close_counts.max())) >= self.close_room:
            self.close_room, self._has_grown = most_close + most_close // 8 + 4, True
        has_grown, self._has_grown = self._has_grown, False
        return has_grown

    def _drop_anchors(self) -> None:
        """In a solid, anchor atoms at their mean places, from which they stray least."""
        xp, anchors, fractional = self.backend.xp, self.anchors, self.atoms.fractional
        lag = anchors.mean - fractional
        in_A = (lag[..., None] * self.box.cell[:, None]).sum(axis=2)  # `@` would load cuBLAS.
        distance = xp.sqrt((in_A**2).sum(axis=2, keepdims=True))
        leash = _LEASH * self.skin
        if float((distance > leash).mean()) > _STRAYS_IN_A_MELT:
            anchors.mean[...] = anchors.fractional[...] = fractional
        else:
            anchors.fractional[...] = fractional + lag * (leash / xp.maximum(distance, leash))

    def _sort_into_bins(self, cells: np.ndarray) -> None:
        side = (self.cutoffs.max() + self.skin) / neighbours.BINS_PER_REACH
        grid = np.maximum(self.span * cell_widths(cells).min(axis=0) // side, 1)
        while grid.prod() > self._most_bins:  # Mostly vacuum.
            grid[grid.argmax()] //= 2
        assign(self.backend, self._bins.grid, grid)
        starts = self._bins.starts[: len(cells) * int(grid.prod()) + 1]
        starts[...] = 0
        self._count()
        starts[...] = starts.cumsum()
        self._fill()

    def _make_room(self, needed: np.ndarray) -> None:
        if needed.sum(axis=1).max() > MAX_NEIGHBOURS:
            raise InputError(
                f"an atom has more than {MAX_NEIGHBOURS} neighbours, which no material has",
                "Check that the positions and the cell are in Å",
            )
        roomier = -(-(needed + needed // 8 + 4) // ROOM_UNIT) * ROOM_UNIT
        self._room = np.maximum(self._room, np.where(needed > 0, roomier, 0))
        ends = self._room.cumsum().reshape(self._room.shape)
        assign(self.backend, self.lists.starts, np.column_stack([ends - self._room, ends[:, -1]]))
        entries = self.backend.zeros((int(ends[-1, -1]) + 1, self.backend.lanes), np.int32)
        self.lists = self.lists._replace(neighbours=entries)
        self._bind_search()
