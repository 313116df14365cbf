"""The kernel of the network U = Σ w1 tanh(w0·q − b0) and its slopes. A thread takes an atom.

A warp's atoms are of one kind, so each load of weights serves them all.
"""

from functools import cache
from typing import Any

import numpy as np

from mdflow.engine.nep.physics.elementary import dot, tanh
from mdflow.engine.nep.warps.arrays import Sizes
from mdflow.engine.nep.warps.atom import Atom, kernel
from mdflow.jit import quads
from mdflow.jit.flow import Carried, loop
from mdflow.jit.lanes import WARP
from mdflow.jit.quads import QUAD
from mdflow.jit.values import FLOAT32

_CHAINS = 4
"""A neuron's input is summed in so many parts, whose additions do not wait for one another."""


def _times(matrix: Any, rows: int, vector: Any) -> Any:
    return quads.read(matrix, rows * len(vector)).reshape(rows, -1) @ vector


@cache
def network_kernel(sizes: Sizes) -> Any:
    functions, terms = sizes.radial_functions, sizes.radial_terms

    @kernel(1)
    def run_network(atom: Atom, at: Any) -> None:
        nep, work, radial = at.nep, at.work, Carried.zeros(functions, FLOAT32)
        for kind in loop(0, at.kinds):
            basis = quads.read(work.basis.at(atom.slot, kind), terms)
            radial.add(_times(nep.radial.at(atom.kind, kind), functions, basis))
        angular = work.descriptors.at(atom.slot)
        q = [*radial.get(), *quads.read(angular, sizes.angular_descriptors)]
        energy, slopes = Carried.zeros(1, FLOAT32), Carried.zeros(len(q), FLOAT32)
        for neuron in loop(0, at.neurons):
            *w0, b0, w1 = quads.read(nep.network.at(atom.kind, neuron), len(q) + 2)
            output = tanh(sum(dot(w0[k::_CHAINS], q[k::_CHAINS]) for k in range(_CHAINS)) - b0)
            energy.add([w1 * output])
            slopes.add(w1 * (1 - output * output) * np.array(w0))
        at.sums.energies[atom.slot // WARP, atom.lane] = energy.get()[0]
        by_radial, by_angular = np.split(at.sums.scale[0] * slopes.get(), [functions])
        quads.write(angular, by_angular)
        records = quads.with_sizes(work.records, QUAD)
        for kind in loop(0, at.kinds):
            series = _times(nep.radial_series.at(atom.kind, kind), terms, by_radial)
            for row in loop(atom.row, atom.row + at.images):
                quads.write_column(records.at(kind), row, [*atom.fetch(row)[:3], *series])

    return run_network
