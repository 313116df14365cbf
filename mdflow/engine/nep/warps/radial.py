"""The two kernels over every listed pair, in which a few threads share an atom."""

from collections.abc import Callable, Iterator
from functools import cache, partial
from typing import Any, NamedTuple

import numpy as np

from mdflow.engine.nep.physics import radial
from mdflow.engine.nep.physics.elementary import dot
from mdflow.engine.nep.warps.arrays import Sizes
from mdflow.engine.nep.warps.atom import Atom, kernel
from mdflow.jit import quads, warp
from mdflow.jit.flow import Carried, loop, when
from mdflow.jit.lanes import WARP
from mdflow.jit.quads import QUAD, reinterpret
from mdflow.jit.values import FLOAT32, INT32, convert, elementwise, round_to_int32

_BIAS, _BASIS_UNIT = 3.0, 2.0**-22
"""Between 2 and 4, consecutive float32 are this unit apart."""


class _Pair(NamedTuple):
    row: Any
    fetched: Any
    """The quad that holds the neighbour's position."""
    vector: Any
    squared: Any
    inverse_distance: Any
    inverse_cutoff: Any


def _pairs(
    atom: Atom, lanes: int, kind: Any, at: Any, fetch: Callable[[Any], Any], vector_to: Any
) -> Iterator[_Pair]:
    """This thread's share of the neighbours of one kind that are within the cutoff.

    The next position, and the row after that, are on their way while a pair is worked on.
    """
    first, end, *cutoff = quads.read(at.neighbours.groups.at(atom.slot // (WARP // lanes), kind), 4)
    inverse_cutoff, cutoff_squared = (reinterpret(word, FLOAT32) for word in cutoff)
    rows = quads.flattened(at.neighbours.radial)
    first_row = rows[first + atom.lane]
    ahead = Carried([first_row, rows[first + atom.lane + WARP], *fetch(first_row)])
    for place in loop(first + atom.lane, end, WARP):
        row, next_row, *fetched = ahead.get()
        ahead.set([next_row, rows[place + 2 * WARP], *fetch(next_row)])
        vector = vector_to(fetched)
        squared = vector @ vector
        with when((squared < cutoff_squared) & ~np.equal(row, atom.row)):
            yield _Pair(row, fetched, vector, squared, warp.inverse_sqrt(squared), inverse_cutoff)


def _in_fixed_point(term: Any) -> Any:
    """For a term between −1 and 1. Adding the bias rounds it, within its last multiply-add."""
    return reinterpret(term + _BIAS, INT32) - int(np.float32(_BIAS).view(np.int32))


@cache
def basis_kernel(sizes: Sizes, lanes: int) -> Any:
    terms, words = sizes.radial_terms, sizes.basis_words

    @kernel(lanes, registers=48)
    def sum_radial_pairs(atom: Atom, at: Any) -> None:
        """The bare basis, summed over the neighbours of each kind."""
        vector_to = atom.measurer()
        for kind in loop(0, at.kinds):
            sums = Carried.zeros(terms, INT32)
            for pair in _pairs(atom, lanes, kind, at, atom.fetch, vector_to):
                w = radial.depth(pair.squared * pair.inverse_distance, pair.inverse_cutoff)
                basis = radial.product_basis(w * w, terms, radial.cutoff_function(w * w))
                sums.add([_in_fixed_point(term) for term in basis])
            own = [*sums.get(), *[convert(0, INT32)] * (words - terms)]
            # The first term is the cutoff function, which bounds the others.
            atom.raise_alarm_unless(own[0] // (2**31 // lanes) < 1)
            shares = warp.sum_shares(own, atom.lane, lanes)
            shares = [convert(share, FLOAT32) * _BASIS_UNIT for share in shares]
            warp.write_shares(at.work.basis.at(atom.slot, kind), shares, words, atom.lane, lanes)

    return sum_radial_pairs


@cache
def force_kernel(terms: int, lanes: int) -> Any:
    whole = range(quads.quads_for(3 + terms))

    @kernel(lanes, registers=72)
    def gather_radial_forces(atom: Atom, at: Any) -> None:
        """F_i = Σ_j (U_i' + U_j') r̂_ij and W_i = −Σ_j U_j' r_ij ⊗ r̂_ij, where ' is ∂/∂r_ij.

        Each atom reads its neighbours' series, so nothing is scattered.
        """
        records, rows = quads.flattened(at.work.records, QUAD), convert(at.rows, INT32)
        is_whole = at.sums.whole_virial[atom.replica] > 0

        def record(kind: Any, row: Any, parts: range) -> list[Any]:
            places = [(kind * len(whole) + part) * rows + row for part in parts]
            return [word for place in places for word in quads.read(records.at(place), QUAD)]

        fetch, vector_to = partial(record, atom.kind, parts=whole[:1]), atom.measurer()
        first_half, other_rows = Carried.zeros(6, INT32), Carried.zeros(3, INT32)
        load = Carried.zeros(1, FLOAT32)
        for kind in loop(0, at.kinds):
            ours = record(kind, atom.row, whole)[3 : 3 + terms]
            for pair in _pairs(atom, lanes, kind, at, fetch, vector_to):
                theirs = [pair.fetched[3], *record(atom.kind, pair.row, whole[1:])][:terms]
                distance, (x, y, z) = pair.squared * pair.inverse_distance, pair.vector
                _, slopes = radial.basis_with_slopes(distance, pair.inverse_cutoff, terms)
                our_slope, their_slope = dot(ours, slopes), dot(theirs, slopes)
                pull = (our_slope + their_slope) * pair.inverse_distance
                push = -their_slope * pair.inverse_distance
                first_half.add(_counts(np.outer([pull, push * x], pair.vector).ravel()))
                with when(is_whole):
                    other_rows.add(_counts([push * y * y, push * y * z, push * z * z]))
                lever = pair.squared * np.maximum(pair.squared, 1.0)
                load.add([(pull * pull + push * push) * lever])
        atom.check_load(*load.get())
        (*_, xy, xz), (yy, yz, zz) = first_half.get(), other_rows.get()
        for half in loop(0, 1 + convert(is_whole, INT32)):
            sums = np.where(half < 1, first_half.get(), np.array([xy, yy, yz, xz, yz, zz]))
            shares = warp.sum_shares([*sums, *[convert(0, INT32)] * 2], atom.lane, lanes)
            warp.write_shares(at.sums.counts.at(1, half, atom.row), shares, 8, atom.lane, lanes)

    return gather_radial_forces


def _counts(values: Any) -> Any:
    return elementwise(round_to_int32, values)
