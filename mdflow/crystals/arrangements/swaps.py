"""Seeded proposals to swap what two sites of one sublattice hold."""

import numpy as np


class SwapDraws:
    """Draws pairs of sites uniformly on a sublattice, so that detailed balance holds."""

    def __init__(self, occupants: np.ndarray, ranges: list[slice], stream: np.random.PCG64) -> None:
        mixed = [own for own in ranges if np.ptp(occupants[own])]
        self._starts = np.array([own.start for own in mixed], dtype=int)
        self._sizes = np.array([own.stop - own.start for own in mixed], dtype=int)
        self._stream = stream
        self.sites = int(self._sizes.sum())
        """On the sublattices that are mixed."""

    def take(self, count: int) -> tuple[np.ndarray, np.ndarray]:
        """(count, 2) sites, and the rise in E/kT up to which Metropolis accepts each swap."""
        raw = self._stream.random_raw((count, 4)) >> np.uint64(11)
        home, first, second, chance = (raw * 2.0**-53).T
        chosen = np.searchsorted(np.cumsum(self._sizes), home * self.sites, side="right")
        offsets = (np.column_stack([first, second]) * self._sizes[chosen, None]).astype(int)
        return self._starts[chosen, None] + offsets, -np.log1p(-chance)
