"""The neighbour search on the host: pairs of atoms within a cutoff, in a cell of any shape."""

from typing import NamedTuple

import numpy as np

from mdflow.core.system import periodic_images


class PairList(NamedTuple):
    """Lengths are in the units of the cell. In a small cell an atom pairs with its own images."""

    first: np.ndarray
    second: np.ndarray
    shifts: np.ndarray
    """(pairs, 3): the whole cells to add to the second atom's position."""
    vectors: np.ndarray
    """(pairs, 3), from the first atom to the second."""
    distances: np.ndarray

    def where(self, chosen: np.ndarray) -> "PairList":
        return PairList(*(column[chosen] for column in self))


def find_pairs(
    fractional: np.ndarray,
    cell: np.ndarray,
    cutoff: float,
    centres: np.ndarray | None = None,
    periodic: tuple[bool, bool, bool] = (True, True, True),
) -> PairList:
    """Every neighbour of each of the atoms `centres`; or without `centres`, each pair once."""
    from scipy.spatial import KDTree

    half = centres is None
    homes = np.floor(fractional) * periodic
    wrapped = fractional - homes
    atoms, shifts = periodic_images(wrapped, cell, periodic, cutoff, half)
    if centres is None:
        centres = np.arange(len(wrapped))
    origins, images = wrapped[centres] @ cell, (wrapped[atoms] + shifts) @ cell
    # The leaf size sets the order of the pairs, and so the last bits of every sum over them.
    leaf_size = 10 if half else 16
    found = KDTree(origins, leaf_size).sparse_distance_matrix(
        KDTree(images, leaf_size), cutoff, output_type="ndarray"
    )
    i, j = found["i"], found["j"]
    is_image = np.count_nonzero(shifts, axis=1) > 0
    kept = np.flatnonzero(is_image[j] | (np.less if half else np.not_equal)(centres[i], atoms[j]))
    i, j = i[kept], j[kept]
    first, second = centres[i], atoms[j]
    homes = homes.astype(int)
    shifts = (shifts - homes[atoms]).take(j, 0) + homes.take(first, 0)
    return PairList(first, second, shifts, images.take(j, 0) - origins.take(i, 0), found["v"][kept])
