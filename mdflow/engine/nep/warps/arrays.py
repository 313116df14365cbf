"""The warp kernels' arrays, and the sizes that are compiled into them.

S counts slots and K kinds. A table of (quads, columns, 4) is read by `quads.read_column`.
"""

from typing import NamedTuple

import numpy as np

from mdflow.engine.kernels.arrays import Array, Sums
from mdflow.engine.nep.physics.harmonics import harmonic_count
from mdflow.jit.lanes import WARP
from mdflow.jit.quads import QUAD, quads_for

MOST_LANES = 16
"""That share an atom's radial pairs."""
KINDS_IN_A_LINE = 8
"""Whose angular coefficients lie side by side, a quad each, in one 128-byte line."""
MOST_KINDS = 64
"""A close pair holds its neighbour's row and kind in one word, as MOST_KINDS·row + kind."""
SCREENED = 3 * WARP
"""Candidates for close pairs whose positions a warp fetches at once."""
QUEUE = SCREENED + WARP
"""Close pairs that can wait in shared memory."""
_SHARED_WORDS = 48 * 1024 // 4


def _odd_quads(words: int) -> int:
    """Rows of this many words start in different banks of shared memory."""
    return QUAD * (quads_for(words) | 1)


class Sizes(NamedTuple):
    radial_terms: int
    radial_functions: int
    angular_terms: int
    angular_functions: int
    l_max: int
    couplings: tuple[tuple[int, ...], ...]
    has_zbl: bool

    @property
    def harmonics(self) -> int:
        return harmonic_count(self.l_max)

    @property
    def invariants(self) -> int:
        """Of one angular function."""
        return self.l_max + len(self.couplings)

    @property
    def angular_descriptors(self) -> int:
        return self.invariants * self.angular_functions

    @property
    def basis_words(self) -> int:
        return -(-self.radial_terms // MOST_LANES) * MOST_LANES

    @property
    def pair_words(self) -> int:
        return QUAD * quads_for(2 * self.angular_functions) + 6

    @property
    def patch_functions(self) -> int:
        """A thread sums the moments of so many functions with a quad of harmonics."""
        return -(-self.angular_functions // (WARP // quads_for(self.harmonics)))

    @property
    def padded_functions(self) -> int:
        return self.angular_functions + -self.angular_functions % self.patch_functions

    @property
    def moment_row(self) -> int:
        """Words for one function's moments in shared memory."""
        return _odd_quads(self.harmonics)

    @property
    def factor_row(self) -> int:
        """Words for one pair's harmonics and functions in shared memory."""
        return _odd_quads(QUAD * quads_for(self.harmonics) + self.padded_functions)

    @property
    def warps_in_a_block(self) -> int:
        """Of the angular kernels: four, unless their shared memory would not fit."""
        each = QUAD * QUEUE + WARP * self.factor_row
        return next(warps for warps in (4, 2, 1) if warps * each <= _SHARED_WORDS)


class Weights(NamedTuple):
    """A model in float32. Each last axis is padded to whole quads."""

    radial: Array
    """(K, K, n·k): from the summed product basis to the radial descriptors."""
    radial_series: Array
    """(K, K, k·n): from ∂U/∂q_n to the Chebyshev series of a pair's energy."""
    angular: Array
    """(K, lines, quads of n·k, KINDS_IN_A_LINE, 4)."""
    inverse_angular_cutoff: Array
    """(K, K) in 1/Å."""
    network: Array
    """(K, neurons, descriptors + 2): a neuron's input weights, its bias and its output weight."""
    zbl: Array
    """(K, K, parameters)."""


class Neighbours(NamedTuple):
    """The neighbour list, dealt out to threads. A list is padded with the atom's own row."""

    radial: Array
    """(turns, 32) int32: a row for each thread of a warp, in order of warp, kind and turn."""
    groups: Array
    """(warps, K, 4) int32: where the turns begin and end, in words; then, as the bits of a float32,
    the radial cutoff's inverse and its square."""
    candidates: Array
    """(S, room) int32: the rows that may come within the close cutoff, by kind and then by row."""
    candidate_counts: Array
    """(S,) int32."""


class Work(NamedTuple):
    """What one kernel leaves for a later one, in float32."""

    basis: Array
    """(S, K, basis words): the radial basis, summed over each kind."""
    pair_counts: Array
    """(S,) int32."""
    pairs: Array
    """(S, rounds, quads, 32, 4): for each close pair g_n and dg_n/dr in turn, in whole quads;
    then the unit vector, the distance, its inverse, and the neighbour."""
    moments: Array
    """(S, quads of lm, n, 4)."""
    descriptors: Array
    """(S, angular descriptors): q, and later ∂U/∂q in counts."""
    records: Array
    """(K, quads, rows, 4): a row's position, and its series in counts for each kind."""


class Arrays(NamedTuple):
    """All that a kernel is given."""

    slots: int
    """In a replica."""
    images: int
    rows: int
    kinds: int
    neurons: int
    close_squared: np.float32
    """The square of the longest close cutoff, in Å²."""
    zbl_cutoff: np.float32
    """The longest, in Å."""
    alarm: Array
    metric: Array
    positions: Array
    nep: Weights
    neighbours: Neighbours
    work: Work
    sums: Sums
    """The angular forces go to its first copy, and the radial forces to its second."""
