"""The kernel of the close pairs' forces, ZBL's too. A warp takes an atom, and a thread a pair."""

from functools import cache
from typing import Any

import numpy as np

from mdflow.engine.nep.physics import zbl
from mdflow.engine.nep.physics.harmonics import expansion_gradient
from mdflow.engine.nep.physics.invariants import moment_slopes
from mdflow.engine.nep.warps.arrays import MOST_KINDS, Sizes
from mdflow.engine.nep.warps.atom import Atom, kernel
from mdflow.jit import quads, warp
from mdflow.jit.flow import Carried, loop, when
from mdflow.jit.lanes import WARP
from mdflow.jit.memory import Memory
from mdflow.jit.quads import QUAD, reinterpret
from mdflow.jit.values import FLOAT32, INT32, convert, elementwise, round_to_int32


def _share_slopes(sizes: Sizes, atom: Atom, at: Any) -> Memory:
    """−∂U/∂A_nlm in counts, in shared memory. A thread works out one function's."""
    warps, functions, n = sizes.warps_in_a_block, sizes.angular_functions, atom.lane
    table = warp.shared_memory("slopes", warps, functions, sizes.moment_row)
    table = table.at(atom.slot & warps - 1)
    with when(n < functions):
        kept = quads.with_sizes(at.work.moments, sizes.padded_functions, QUAD).at(atom.slot)
        moments = quads.read_column(kept, n, sizes.harmonics)
        by_q = [-at.work.descriptors[atom.slot, k * functions + n] for k in range(sizes.invariants)]
        quads.write(table.at(n), moment_slopes(moments, by_q, sizes.l_max, sizes.couplings))
    warp.synchronise()
    return table


def _angular_force(sizes: Sizes, table: Memory, functions: Any, unit: Any, inverse: Any) -> Any:
    weights: Any = 0
    for n in range(sizes.angular_functions):
        weights = weights + np.outer(quads.read(table.at(n), sizes.harmonics), functions[n])
    return np.array(expansion_gradient(unit, inverse, sizes.l_max, lambda lm: weights[lm]))


def _repel(atom: Atom, at: Any, kind: Any, distance: Any, energy: Carried) -> Any:
    """The size of ZBL's force, in counts. Each atom of a pair has half of its energy."""
    size = Carried.zeros(1, FLOAT32)
    with when(distance < at.zbl_cutoff):
        parameters = quads.read(at.nep.zbl.at(atom.kind, kind), zbl.PARAMETERS)
        pair_energy, slope = zbl.repulsion(distance, parameters)
        half = 0.5 * at.sums.scale[0]
        energy.add([round_to_int32(half * pair_energy)])
        size.set([-half * slope])
    return size.get()[0]


def _send(at: Any, row: Any, force: Any, vector: Any, halves: Any) -> None:
    """Give the neighbour the force f, and the virial r ⊗ f."""
    for half in loop(0, halves):
        levers = np.where(half < 1, np.array([1.0, vector[0]]), vector[1:])
        counts = elementwise(round_to_int32, np.outer(levers, force).ravel())
        for k in range(0, 6, 2):
            quads.add_two(at.sums.counts.at(0, half, row, k), counts[k], counts[k + 1])


@cache
def force_kernel(sizes: Sizes) -> Any:
    @kernel(WARP, registers=88)
    def send_close_forces(atom: Atom, at: Any) -> None:
        table, found = _share_slopes(sizes, atom, at), at.work.pair_counts[atom.slot]
        pairs = quads.with_sizes(at.work.pairs, WARP, QUAD).at(atom.slot)
        halves = 1 + convert(at.sums.whole_virial[atom.replica] > 0, INT32)
        sent, energy = Carried.zeros(3, INT32), Carried.zeros(1, INT32)
        load = Carried.zeros(1, FLOAT32)
        for first in loop(0, found, WARP):
            with when(first + atom.lane < found):
                pair = quads.read_column(pairs.at(first // WARP), atom.lane, sizes.pair_words)
                functions, unit = pair[: 2 * sizes.angular_functions].reshape(-1, 2), pair[-6:-3]
                distance, inverse, neighbour = pair[-3], pair[-2], reinterpret(pair[-1], INT32)
                force = _angular_force(sizes, table, functions, unit, inverse)
                if sizes.has_zbl:
                    kind = neighbour & MOST_KINDS - 1
                    force = force + _repel(atom, at, kind, distance, energy) * unit
                _send(at, neighbour // MOST_KINDS, force, distance * unit, halves)
                sent.add(elementwise(round_to_int32, force))
                load.add([(force @ force) * np.maximum(distance * distance, 1.0)])
        atom.check_load(*load.get())
        # Each quarter of the warp is left one of the sums, and two threads send two each.
        (share,) = warp.sum_shares([*sent.get(), *energy.get()], atom.lane, WARP)
        following = warp.exchange(share, 8)
        with when((atom.lane & 15) < 1):
            place = at.sums.counts.at(0, 0, atom.row, atom.lane // 8)
            quads.add_two(place, -share, np.where(atom.lane < 1, -following, 0))
        if sizes.has_zbl:
            with when(np.equal(atom.lane, WARP - 1)):
                own = at.sums.energies.at(atom.slot // WARP, atom.slot & WARP - 1)
                own[()] = own[()] + convert(share, FLOAT32) / at.sums.scale[0]

    return send_close_forces
