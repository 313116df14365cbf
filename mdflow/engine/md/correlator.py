"""Lay out and drive the device's ring of samples for one time correlation."""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np

from mdflow.core.protocol import Correlation
from mdflow.core.system import System
from mdflow.engine.backend import Backend, Launch, assign, upload
from mdflow.engine.kernels.correlation import (
    BATCH,
    History,
    Products,
    correlation_kernel,
    total_products,
)
from mdflow.engine.kernels.sampling import View
from mdflow.engine.md import stages
from mdflow.jit.lanes import WARP

_CHUNK_ATOMS = 256
"""Whose products are summed in float32."""


def ring_slots(lags: int) -> int:
    return (-(-lags // BATCH) + 1) * BATCH


class Correlator:
    """Every sample from the `lags`-th on is a time origin, so all lags have equally many."""

    def __init__(
        self,
        backend: Backend,
        view: View,
        wanted: Correlation,
        classes: Sequence[Sequence[np.ndarray]],
        terms: Sequence[tuple[int, int]],
        begun: int,
        squares: bool = False,
    ) -> None:
        """`classes` holds, for each replica, the atoms of each of the sums that are kept apart.

        Samples are taken after the step `begun`. With `squares`, a term is a squared difference.
        """
        self._begun, self._missed = begun, -(-begun // wanted.sample_every)
        self._backend, self._wanted, self._squares = backend, wanted, squares
        members, chunks = zip(*(_lay_out(atoms, backend.lanes) for atoms in classes), strict=True)
        self._members = stack_padded(members, -1)
        self.is_taken = self._members >= 0
        """(R, places): whether an atom is there."""
        chunk_table, slots = stack_padded(chunks, 0), ring_slots(wanted.lags)
        replicas, tiles = len(classes), self._members.shape[1] // backend.lanes
        sums = (len(terms), slots - BATCH)
        ring = (replicas, tiles, int(np.max(terms)) + 1, slots, backend.lanes)
        self.history = History(
            members=upload(backend, self._members, np.int32),
            ring=backend.zeros(ring, np.float32),
            sample_every=int(wanted.sample_every),
            lead=int(slots - BATCH - wanted.lags - self._missed) % slots,
        )
        self._products = Products(
            chunks=upload(backend, chunk_table, np.int32),
            terms=upload(backend, terms, np.int32),
            partial=backend.zeros((*chunk_table.shape[:2], *sums, backend.lanes), np.float32),
            totals=backend.zeros((replicas, len(classes[0]), *sums), np.float64),
        )
        self._correlate = self._bind(view.alarm, view.step)

    def _bind(self, alarm: Any, steps: Any) -> list[Launch]:
        bind, products = self._backend.bind, self._products
        replicas, chunks, terms, lags, width = products.partial.shape
        threads = WARP if width == WARP else 1
        items, arrays = chunks * terms * (lags // BATCH) * threads, (self.history, products)
        correlate = correlation_kernel(threads, self._squares)
        return [
            bind(correlate, replicas, items, alarm, steps, *arrays, heavy=True),
            bind(total_products, replicas, terms * lags, alarm, products),
        ]

    def origins(self, step: int) -> int:
        return max((step - self.step_after(0)) // self._wanted.sample_every, 0)

    def step_after(self, origins: int) -> int:
        return (self._missed + self._wanted.lags - 1 + origins) * self._wanted.sample_every

    def is_due(self, step: int) -> bool:
        """Whether this step gives a sample."""
        return step % self._wanted.sample_every == 0

    def launches(self, step: int) -> list[Launch]:
        """What to run once this step's sample, if any, is in the ring."""
        origins = self.origins(step) if self.is_due(step) else 0
        return self._correlate if origins and origins % BATCH == 0 else []

    def sums(self, step: int) -> np.ndarray:
        """(R, classes, terms, lags), over every origin since `clear`."""
        backend, totals, ring = self._backend, self._products.totals, self.history.ring
        sums = whole_batches = backend.to_host(totals)
        if pending := self.origins(step) % BATCH:
            first = (self.origins(step) - pending - BATCH) % ring.shape[3]
            ring[:, :, :, first + pending : first + BATCH] = 0  # Older than the longest lag.
            steps = upload(backend, np.full(len(sums), step), np.int64)
            for launch in self._bind(backend.zeros((1,), np.int64), steps):
                launch()
            sums = backend.to_host(totals)
            assign(backend, totals, whole_batches)
        return sums[..., : self._wanted.lags]

    def clear(self) -> None:
        self._products.totals[...] = 0

    def state(self) -> dict[str, np.ndarray]:
        """The ring is (R, atoms, channels, slots), whatever the device's tiles."""
        ring = self.history.ring
        atoms = int(self.is_taken.sum(axis=1).max())
        by_atom = np.zeros((len(ring), atoms, *ring.shape[2:4]), np.float32)
        for replica, saved in enumerate(by_atom):
            tiles, lanes = self._places(replica)
            saved[: len(tiles)] = self._backend.to_host(ring[replica])[tiles, :, :, lanes]
        totals = self._backend.to_host(self._products.totals)
        return {"ring": by_atom, "totals": totals, "begun": np.full(len(ring), self._begun)}

    def load(self, state: Mapping[str, np.ndarray]) -> None:
        assign(self._backend, self._products.totals, state["totals"])
        for replica, saved in enumerate(state["ring"]):
            tiles, lanes = self._places(replica)
            by_tile = np.zeros(self.history.ring.shape[1:], np.float32)
            by_tile[tiles, :, :, lanes] = saved[: len(tiles)]
            assign(self._backend, self.history.ring[replica], by_tile)

    def _places(self, replica: int) -> tuple[np.ndarray, ...]:
        return np.nonzero(self.is_taken[replica].reshape(-1, self._backend.lanes))


def is_by_group(wanted: Correlation) -> bool:
    return wanted.group is not None and wanted.group[1] < 0


def group_classes(
    wanted: Correlation, systems: Sequence[System], first_label: int = 0
) -> list[list[np.ndarray]]:
    """For each replica, the atoms of its one sum, or of each group from `first_label` on."""
    if not (wanted.group and is_by_group(wanted)):
        return [[stages.chosen_atoms(wanted, system)] for system in systems]
    labels = np.array([stages.labels(system, wanted.group[0]) for system in systems])
    groups = labels.max() + 1
    ends = [np.bincount(own, minlength=groups).cumsum()[:-1] for own in labels]
    orders = np.argsort(labels, kind="stable")
    return [np.split(order, own)[first_label:] for order, own in zip(orders, ends, strict=True)]


def _lay_out(classes: Sequence[np.ndarray], width: int) -> tuple[np.ndarray, np.ndarray]:
    """One replica's `History.members` and `Products.chunks`. No tile mixes classes."""
    members = [np.pad(atoms, (0, -len(atoms) % width), constant_values=-1) for atoms in classes]
    chunks, end, most = [], 0, _CHUNK_ATOMS // width
    for index, places in enumerate(members):
        start, end = end, end + len(places) // width
        chunks += [(first, min(first + most, end), index) for first in range(start, end, most)]
    return np.concatenate(members), np.array(chunks)


def stack_padded(arrays: Sequence[np.ndarray], filler: float) -> np.ndarray:
    """Stack arrays whose first axes differ in length."""
    shape = (len(arrays), max(map(len, arrays)), *arrays[0].shape[1:])
    stacked = np.full(shape, filler, arrays[0].dtype)
    for row, array in zip(stacked, arrays, strict=True):
        row[: len(array)] = array
    return stacked
