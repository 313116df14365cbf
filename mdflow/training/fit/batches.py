"""Lay a few frames out in tiles, as the kernels read them, and keep many such batches."""

import tempfile
from collections.abc import Sequence
from pathlib import Path
from typing import IO, NamedTuple

import numpy as np

from mdflow.core.errors import InputError
from mdflow.core.nep import NepModel
from mdflow.core.structure_checks import check_lengths
from mdflow.core.system import System, cell_widths
from mdflow.engine.layout import working_cell
from mdflow.engine.nep.physics import zbl
from mdflow.pair_search import PairList, find_pairs
from mdflow.training.data.frames import Structure, kinds_in, located_at
from mdflow.training.kernels import arrays
from mdflow.training.kernels.arrays import ENERGY, FORCE, RESULTS, VIRIAL, VIRIAL_AXES

MAX_IMAGES = 20_000
MAX_NEIGHBOURS = 5000
MIN_DISTANCE_A = 0.01


class PackedBatch(NamedTuple):
    """The atoms and neighbour lists of a batch, in the arrays that `kernels.arrays` describes."""

    tile_kind: np.ndarray
    atoms: np.ndarray
    radial_starts: np.ndarray
    radial_measures: np.ndarray
    radial_links: np.ndarray
    angular_starts: np.ndarray
    angular_measures: np.ndarray
    angular_links: np.ndarray
    slots: np.ndarray
    """(atoms,): tile × lanes + lane."""
    repulsion: np.ndarray
    """(atoms, RESULTS): ZBL's part of the results, which no parameter changes."""


class BatchSizes(NamedTuple):
    """What a batch needs on the device, and the most neighbours that any of its atoms has."""

    atoms: int
    tiles: int
    radial_rows: int
    angular_rows: int
    radial_neighbours: int
    angular_neighbours: int

    @classmethod
    def of(cls, batch: PackedBatch) -> "BatchSizes":
        starts = (batch.radial_starts, batch.angular_starts)
        rows, most = [each[-1] for each in starts], [np.diff(each).max() for each in starts]
        return cls(len(batch.slots), len(batch.tile_kind), *map(int, rows + most))


def split_evenly(sizes: np.ndarray, atoms_each: int) -> list[np.ndarray]:
    """The indices of runs of consecutive frames, with about `atoms_each` atoms in a run."""
    ends = np.cumsum(sizes)
    runs = max(1, round(ends[-1] / atoms_each))
    labels = np.floor((ends - sizes / 2) * runs / ends[-1])
    return np.split(np.arange(len(sizes)), np.flatnonzero(np.diff(labels)) + 1)


def list_pairs(system: System, cutoff: float) -> PairList:
    """Each pair within the cutoff, once. Raises InputError for a geometry that no material has."""
    check_lengths(system)
    cell, periodic = working_cell(system), np.array(system.periodic)
    reach = np.where(periodic, cutoff / cell_widths(cell), 0)
    sides = 2 * np.ceil(reach) + 1
    sphere = 4 / 3 * np.pi * cutoff**3
    crowd = len(system) * sphere / abs(np.linalg.det(cell)) if periodic.all() else 0
    if sides.prod() > MAX_IMAGES or crowd > MAX_NEIGHBOURS:
        raise InputError(
            f"the cell is too small or too skewed for a cutoff of {cutoff:g} Å",
            "Check that its lattice vectors are in Å",
        )
    pairs = find_pairs(system.positions @ np.linalg.inv(cell), cell, cutoff, None, system.periodic)
    if len(pairs.first) and pairs.distances.min() < MIN_DISTANCE_A:
        closest = pairs.distances.argmin()
        raise InputError(
            f"atoms {pairs.first[closest] + 1} and {pairs.second[closest] + 1} are in one place",
            "Correct the structure, or remove it",
        )
    return pairs


def pack(model: NepModel, frames: Sequence[Structure], lanes: int) -> PackedBatch:
    repulsions = zbl.pair_parameters(model)
    radial_cutoffs, angular_cutoffs = model.pair_cutoffs()
    reach = max(radial_cutoffs.max(), repulsions[..., 0].max())
    all_kinds, lists, count = [], [], 0
    for frame in frames:
        all_kinds.append(kinds_in(frame, model))
        with located_at(frame):
            own = list_pairs(frame.system, reach)
        lists.append(own._replace(first=own.first + count, second=own.second + count))
        count += len(frame.system)
    kinds = np.concatenate(all_kinds)
    pairs = PairList(*map(np.concatenate, zip(*lists, strict=True)))

    populations = np.bincount(kinds)
    tile_counts = -(-populations // lanes)
    padding = tile_counts * lanes - populations
    order = np.argsort(kinds, kind="stable")
    slots = np.empty(count, np.int32)
    slots[order] = np.arange(count) + (np.cumsum(padding) - padding)[kinds[order]]
    atoms = np.full((tile_counts.sum(), lanes), count, np.int32)
    atoms.flat[slots] = np.arange(count)
    return PackedBatch(
        np.repeat(np.arange(len(tile_counts), dtype=np.int32), tile_counts),
        atoms,
        *_pair_rows(pairs, radial_cutoffs, kinds, slots, atoms.shape),
        *_pair_rows(pairs, angular_cutoffs, kinds, slots, atoms.shape),
        slots,
        _repulsion(pairs, repulsions, kinds),
    )


def _pair_rows(
    pairs: PairList,
    cutoffs: np.ndarray,
    kinds: np.ndarray,
    slots: np.ndarray,
    shape: tuple[int, ...],
) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """The starts, measures and links of `kernels.arrays.Pairs`, for pairs within the cutoffs."""
    tiles, lanes = shape
    reach = cutoffs[kinds[pairs.first], kinds[pairs.second]]
    is_inside = pairs.distances < reach
    first, second, _, vectors, distances = pairs.where(is_inside)
    centre, neighbour = slots[np.concatenate([first, second])], np.concatenate([second, first])

    counts = np.bincount(centre, minlength=tiles * lanes)
    starts = np.concatenate([[0], counts.reshape(shape).max(axis=1).cumsum()]).astype(np.int32)
    key = centre * len(cutoffs) + kinds[neighbour]
    # NumPy sorts short integers by radix, several times faster.
    order = np.argsort(key.astype(np.min_scalar_type(counts.size * len(cutoffs))), kind="stable")
    rank = np.empty_like(order)
    rank[order] = np.arange(len(order))
    row = starts[centre // lanes] + rank - (counts.cumsum() - counts)[centre]
    place = row * lanes + centre % lanes

    def scatter(values: np.ndarray, empty: float | np.ndarray) -> np.ndarray:
        table = np.full((starts[-1], lanes), empty, values.dtype)
        table.reshape(-1)[place] = values
        return table

    # An empty lane holds a pair beyond the cutoff, which is its own reverse.
    units = (vectors.T / distances).astype(np.float32)
    measures = [scatter(np.concatenate([unit, -unit]), 0) for unit in units]
    measures += [scatter(np.tile(distances, 2), 2), scatter(np.tile(1 / reach[is_inside], 2), 1)]
    own_places = np.arange(starts[-1] * lanes).reshape(-1, lanes)
    links = [scatter(neighbour, 0), scatter(np.roll(place, len(first)), own_places)]
    links.append(scatter(kinds[neighbour], -1))
    highest = links[arrays.KIND].max(axis=1, keepdims=True)
    links[arrays.KIND] = np.where(links[arrays.KIND] < 0, highest, links[arrays.KIND])
    return starts, np.stack(measures, 1, dtype=np.float32), np.stack(links, 1, dtype=np.int32)


def _repulsion(pairs: PairList, table: np.ndarray, kinds: np.ndarray) -> np.ndarray:
    outer = table[kinds[pairs.first], kinds[pairs.second], 0]
    first, second, _, vectors, distances = pairs.where(pairs.distances < outer)
    energies, slopes = zbl.repulsion(distances, table[kinds[first], kinds[second]].T)
    gradients = vectors * (slopes / distances)[:, None]
    a, b = np.transpose(VIRIAL_AXES)
    results = np.zeros((len(kinds), RESULTS))
    np.add.at(results[:, ENERGY], first, energies)
    np.add.at(results[:, FORCE:VIRIAL], first, gradients)
    np.add.at(results[:, FORCE:VIRIAL], second, -gradients)
    np.add.at(results[:, VIRIAL:], first, -vectors[:, a] * gradients[:, b])
    return results


class BatchStore:
    """Batches in memory up to a limit, and beyond it in a nameless file in `folder`."""

    def __init__(self, limit_bytes: float, folder: Path) -> None:
        self._left, self._folder = limit_bytes, folder
        self._entries: list[PackedBatch | int] = []
        self._file: IO[bytes] | None = None
        self.room = BatchSizes(0, 0, 0, 0, 0, 0)
        """Enough for any of the batches."""

    def add(self, batch: PackedBatch) -> None:
        self.room = BatchSizes(*map(max, self.room, BatchSizes.of(batch)))
        self._left -= sum(array.nbytes for array in batch)
        if self._left >= 0:
            self._entries.append(batch)
        else:
            self._file = self._file or tempfile.TemporaryFile(dir=self._folder)  # noqa: SIM115
            self._entries.append(self._file.seek(0, 2))
            for array in batch:
                np.save(self._file, array)

    def __getitem__(self, index: int) -> PackedBatch:
        entry = self._entries[index]
        if isinstance(entry, PackedBatch):
            return entry
        assert self._file
        self._file.seek(entry)
        return PackedBatch(*(np.load(self._file) for _ in PackedBatch._fields))

    def close(self) -> None:
        if self._file:
            self._file.close()
