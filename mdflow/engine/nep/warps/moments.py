"""The kernel of the moments A_nlm = Σ_j g_n Y_lm and their invariants. A warp takes an atom.

A vote packs the close pairs into a queue. Then each thread works out the factors g_n and Y_lm of
one pair, and sums one patch of the moments over all pairs, from shared memory.
"""

from functools import cache
from typing import Any

import numpy as np

from mdflow.engine.nep.physics import radial
from mdflow.engine.nep.physics.harmonics import harmonics
from mdflow.engine.nep.physics.invariants import invariants
from mdflow.engine.nep.warps.arrays import KINDS_IN_A_LINE, MOST_KINDS, QUEUE, SCREENED, Sizes
from mdflow.engine.nep.warps.atom import Atom, kernel
from mdflow.jit import quads, warp
from mdflow.jit.flow import Carried, loop, when
from mdflow.jit.lanes import WARP
from mdflow.jit.memory import Memory
from mdflow.jit.quads import QUAD, quads_for, reinterpret
from mdflow.jit.values import FLOAT32, INT32


def _screen(atom: Atom, at: Any, first: Any, queue: Memory, found: Any) -> Any:
    """Queue the close ones among some candidates, in order. Returns how many there now are."""
    candidates, vector_to = at.neighbours.candidates.at(atom.slot), atom.measurer()
    rows = [candidates[first + atom.lane + k] for k in range(0, SCREENED, WARP)]
    for row, fetched in [(row, atom.fetch(row)) for row in rows]:
        vector = vector_to(fetched)
        is_close = (vector @ vector < at.close_squared) & ~np.equal(row, atom.row)
        votes = warp.ballot(is_close)
        place = found + warp.count_bits(votes & warp.lanes_below(atom.lane))
        with when(is_close):
            quads.write(queue.at(place & QUEUE - 1), [*vector, MOST_KINDS * row + fetched[3]])
        found = found + warp.count_bits(votes)
    return found


def _expand(
    sizes: Sizes, atom: Atom, at: Any, queued: Memory, factors: Memory, kept: Memory
) -> None:
    """One pair's factors go to shared memory, and all that its force needs to global memory."""
    *vector, neighbour = quads.read(queued, QUAD)
    kind = reinterpret(neighbour, INT32) & MOST_KINDS - 1
    squared = np.dot(vector, vector)
    inverse = warp.inverse_sqrt(squared)
    distance, unit = squared * inverse, [x * inverse for x in vector]
    inverse_cutoff = at.nep.inverse_angular_cutoff[atom.kind, kind]
    functions, terms = sizes.angular_functions, sizes.angular_terms
    line = quads.with_sizes(at.nep.angular, KINDS_IN_A_LINE, QUAD).at(
        atom.kind, kind // KINDS_IN_A_LINE
    )
    after_functions = quads_for(2 * functions)
    quads.write(kept.at(after_functions, atom.lane), [*unit, distance])
    quads.write(kept.at(after_functions + 1, atom.lane), [inverse, neighbour], width=2)
    quads.write(factors, harmonics(unit, sizes.l_max))
    basis = np.transpose(radial.basis_with_slopes(distance, inverse_cutoff, terms))
    c = quads.words_in_column(line, kind & KINDS_IN_A_LINE - 1)
    g: list[Any] = []
    # Stores between the loads keep the compiler from holding every coefficient in a register.
    for n in range(0, QUAD * quads_for(sizes.padded_functions), 2):
        some = range(n, min(n + 2, functions))
        both: list[Any] = [sum(next(c) * term for term in basis) for _ in some]
        if both:
            quads.write(kept.at(n // 2, atom.lane), np.ravel(both))
        g += [value for value, _ in both] + [0] * (2 - len(both))
        if n % QUAD:
            quads.write(factors.at(QUAD * quads_for(sizes.harmonics) + n - 2), g[-QUAD:])


class _Patch:
    """A thread's share of the moments: a few functions by one quad of harmonics."""

    def __init__(self, sizes: Sizes, lane: Any) -> None:
        self._functions, self._quads = sizes.patch_functions, quads_for(sizes.harmonics)
        patches = self._quads * sizes.padded_functions // self._functions
        self._is_own, index = lane < patches, np.minimum(lane, patches - 1)
        group = index // self._quads
        self._quad, self._first = index - group * self._quads, group * self._functions
        self._sums = Carried.zeros(self._functions * QUAD, FLOAT32)

    def add(self, factors: Memory) -> None:
        y = quads.read(factors.at(QUAD * self._quad), QUAD)
        functions = factors.at(QUAD * self._quads + self._first)
        g = quads.read(functions, self._functions, quads.widest(self._functions))
        self._sums.add(np.outer(g, y).ravel())

    def write(self, by_function: Memory, kept: Memory) -> None:
        with when(self._is_own):
            for n, sums in enumerate(self._sums.get().reshape(-1, QUAD)):
                quads.write(by_function.at(self._first + n, QUAD * self._quad), sums)
                quads.write(kept.at(self._quad, self._first + n), sums)


@cache
def moment_kernel(sizes: Sizes) -> Any:
    warps, functions = sizes.warps_in_a_block, sizes.angular_functions

    @kernel(WARP, registers=96)
    def sum_close_pairs(atom: Atom, at: Any) -> None:
        lane, own = atom.lane, atom.slot & warps - 1
        queue = warp.shared_memory("queue", warps, QUEUE, QUAD).at(own)
        factors = warp.shared_memory("factors", warps, WARP, sizes.factor_row).at(own)
        pairs = quads.with_sizes(at.work.pairs, WARP, QUAD).at(atom.slot)
        patch, progress = _Patch(sizes, lane), Carried.zeros(2, INT32)
        candidates = at.neighbours.candidate_counts[atom.slot]
        for screened in loop(0, candidates, SCREENED):
            found, done = progress.get()
            found = _screen(atom, at, screened, queue, found)
            # Only the last round of pairs may leave threads idle.
            ready = np.where(screened + SCREENED < candidates, found & -WARP, found)
            progress.set([found, ready])
            for first in loop(done, ready, WARP):
                warp.synchronise()
                with when(first + lane < ready):
                    queued = queue.at(first + lane & QUEUE - 1)
                    _expand(sizes, atom, at, queued, factors.at(lane), pairs.at(first // WARP))
                warp.synchronise()
                for pair in loop(0, np.minimum(ready - first, WARP), unroll=True):
                    patch.add(factors.at(pair))
        warp.synchronise()
        by_function = quads.with_sizes(factors, sizes.moment_row)
        kept = quads.with_sizes(at.work.moments, sizes.padded_functions, QUAD).at(atom.slot)
        patch.write(by_function, kept)
        warp.synchronise()
        with when(lane < 1):
            at.work.pair_counts[atom.slot] = progress.get()[0]
        with when(lane < functions):
            moments = quads.read(by_function.at(lane), sizes.harmonics)
            for block, q in enumerate(invariants(moments, sizes.l_max, sizes.couplings)):
                at.work.descriptors[atom.slot, block * functions + lane] = q

    return sum_close_pairs
