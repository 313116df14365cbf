"""The change in a NEP's energy when two sites of a rigid lattice swap their atoms.

Nothing moves, so the engine's radial functions and harmonics are tabulated once for each bond of
the unit cell. A swap then revisits only the sites within the cutoff of its two.
"""

from collections.abc import Sequence
from functools import cache
from typing import Any, NamedTuple

import numba
import numpy as np

from mdflow.core.errors import InputError
from mdflow.core.nep import NepModel
from mdflow.crystals.lattice import Lattice
from mdflow.crystals.site_pairs import bonds_within, site_indices
from mdflow.engine.nep.physics import radial, zbl
from mdflow.engine.nep.physics.elementary import tanh
from mdflow.engine.nep.physics.harmonics import harmonic_count, harmonics
from mdflow.engine.nep.physics.invariants import invariants
from mdflow.jit import device, traced
from mdflow.jit.device import OPTIONS, named_apart

MAX_TABLE_BYTES = 2 * 1024**3


class _Bonds(NamedTuple):
    """The bonds of each site of a unit cell, which begin at `starts`, the shortest first."""

    starts: np.ndarray
    close_ends: np.ndarray
    """Where those within the angular cutoff end."""
    targets: np.ndarray
    """(bonds, 4): the shift in cells, never negative, and the site in that cell."""
    lengths: np.ndarray
    """Indices into the distinct lengths."""
    harmonics: np.ndarray
    sites: np.ndarray
    """(*repeats, sites of a unit cell)."""
    places: np.ndarray
    """(sites, 4): the inverse of `sites`."""


class _Tables(NamedTuple):
    """The NEP's functions and weights by kind. A vacancy is a kind with no weights."""

    radial: np.ndarray
    """(length, centre, neighbour, neurons + 1): what a pair adds to each input, then its ZBL."""
    angular: np.ndarray
    """(length, centre, neighbour, n): g_n."""
    hidden: np.ndarray
    """(kind, angular descriptor, neuron)."""
    hidden_bias: np.ndarray
    output: np.ndarray
    bias: np.ndarray


class _SiteInputs(NamedTuple):
    """The two parts of each site's inputs to the network, and its energy."""

    radial: np.ndarray
    angular: np.ndarray
    energies: np.ndarray


class _Work(NamedTuple):
    """Scratch arrays for a trial swap, which has a row for each site whose energy it changes."""

    rows: np.ndarray
    """Each site's row of the trial, or −1."""
    sites: np.ndarray
    is_close: np.ndarray
    moments: np.ndarray
    invariants: np.ndarray
    neurons: np.ndarray


class RigidLattice:
    """Energies in eV of the atoms on a supercell's ideal sites."""

    def __init__(
        self,
        occupants: np.ndarray,
        lattice: Lattice,
        repeats: Sequence[int],
        lattice_constant_A: float,
        model: NepModel,
    ) -> None:
        self._numbers, self._kinds = np.unique(occupants, return_inverse=True)
        model = model.without_constant_neurons()
        self._bonds, lengths = _lay_out_bonds(lattice, repeats, lattice_constant_A, model)
        functions, neurons = len(model.c_angular), model.w1.shape[1]
        rows = len(lengths) * len(self._numbers) ** 2 + 2 * len(occupants)
        if 8 * rows * neurons > MAX_TABLE_BYTES:
            raise InputError(
                f"annealing this cell would need over {MAX_TABLE_BYTES >> 30} GiB",
                "Use a smaller supercell",
            )
        self._tables = _tabulate(model, self._numbers, lengths)
        touched = 2 * (np.diff(self._bonds.starts).max() + 1)
        self._kept, self._trial = (
            _SiteInputs(np.zeros((count, neurons + 1)), np.zeros((count, neurons)), np.zeros(count))
            for count in (len(occupants), touched)
        )
        self._work = _Work(
            rows=np.full(len(occupants), -1),
            sites=np.zeros(touched, dtype=int),
            is_close=np.zeros(touched, dtype=bool),
            moments=np.zeros((functions, harmonic_count(model.l_max))),
            invariants=np.zeros(model.l_max + len(model.invariants)),
            neurons=np.zeros(touched * neurons, dtype=np.float32),
        )
        self._kernel = _swap_kernel(model.l_max, model.invariants)
        # Swapping a site with itself computes it afresh.
        every = np.repeat(np.arange(len(occupants)), 2).reshape(-1, 2)
        self.try_swaps(every, np.full(len(every), np.inf), afresh=True)

    @property
    def occupants(self) -> np.ndarray:
        return self._numbers[self._kinds]

    @property
    def energy_eV(self) -> float:
        return float(self._kept.energies.sum())

    def try_swaps(
        self, sites: np.ndarray, allowed_eV: np.ndarray, afresh: bool = False
    ) -> np.ndarray:
        """Make each swap in turn if it costs no more than is allowed, and return the costs."""
        changes = np.zeros(len(sites))
        state = self._kinds, self._bonds, self._tables, self._kept, self._trial, self._work
        self._kernel(*state, np.ascontiguousarray(sites), allowed_eV, afresh, changes)
        return changes


def _lay_out_bonds(
    lattice: Lattice, repeats: Sequence[int], constant_A: float, model: NepModel
) -> tuple[_Bonds, np.ndarray]:
    """The bonds, and their distinct lengths in Å."""
    close_A = model.angular_cutoffs.max()
    reach_A = max(model.radial_cutoffs.max(), close_A, zbl.pair_parameters(model)[..., 0].max())
    bonds = bonds_within(lattice, reach_A / constant_A)
    bonds = bonds.where(np.lexsort((bonds.distances.round(9), bonds.first)))
    lengths_A, of_bond = np.unique(bonds.distances.round(9) * constant_A, return_inverse=True)
    count = len(lattice.sites)
    starts = np.searchsorted(bonds.first, np.arange(count + 1))
    close = np.bincount(bonds.first[lengths_A[of_bond] < close_A], minlength=count)
    angles = np.array(harmonics(bonds.vectors.T / bonds.distances, model.l_max))
    sites = site_indices(lattice, repeats)
    places = np.empty((sites.size, 4), dtype=int)
    places[sites.ravel()] = np.indices(sites.shape).reshape(4, -1).T
    targets = np.column_stack([bonds.shifts % repeats, bonds.second])
    angles = np.ascontiguousarray(angles.reshape(harmonic_count(model.l_max), len(targets)).T)
    return _Bonds(starts, starts[:-1] + close, targets, of_bond, angles, sites, places), lengths_A


def _tabulate(model: NepModel, numbers: np.ndarray, lengths_A: np.ndarray) -> _Tables:
    is_atom = numbers > 0
    kinds = model.kinds_of(np.where(is_atom, numbers, numbers[-1]))
    pairs, are_atoms = np.ix_(kinds, kinds), np.outer(is_atom, is_atom)[..., None]
    lengths = lengths_A[:, None, None]

    def functions(c: np.ndarray, cutoffs: np.ndarray) -> np.ndarray:
        inverse = 1 / cutoffs[pairs]
        basis = radial.basis_with_slopes(lengths, inverse, c.shape[1])[0]
        coefficients = radial.chebyshev_coefficients(c.transpose(2, 3, 0, 1)[pairs])
        return np.einsum("klij,ijnk->lijn", np.array(basis), coefficients) * are_atoms

    w0, split = (model.w0 * model.q_scaler)[kinds], len(model.c_radial)
    radial_cutoffs, angular_cutoffs = model.pair_cutoffs()
    g = functions(model.c_radial, radial_cutoffs)
    inputs = np.einsum("lijn,iun->liju", g, w0[..., :split])
    repulsion = zbl.repulsion(lengths, np.moveaxis(zbl.pair_parameters(model)[pairs], -1, 0))[0]
    tables = (
        np.concatenate([inputs, repulsion[..., None] / 2 * are_atoms], axis=-1),
        functions(model.c_angular, angular_cutoffs),
        w0[..., split:].swapaxes(1, 2),
        model.b0[kinds],
        model.w1[kinds] * is_atom[:, None],
        (model.element_bias[kinds] + model.bias) * is_atom,
    )
    return _Tables(*(np.ascontiguousarray(table, dtype=float) for table in tables))


@device
def _neighbour(bonds: _Bonds, site: int, bond: int) -> int:
    sizes = bonds.sites.shape
    x = bonds.places[site, 0] + bonds.targets[bond, 0]
    y = bonds.places[site, 1] + bonds.targets[bond, 1]
    z = bonds.places[site, 2] + bonds.targets[bond, 2]
    # Negative indices wrap, which is quicker than a remainder.
    return bonds.sites[x - sizes[0], y - sizes[1], z - sizes[2], bonds.targets[bond, 3]]


@device
def _add(total: Any, values: Any, times: float) -> None:
    for index in range(len(total)):
        total[index] += times * values[index]


@device
def _clear(values: Any) -> None:
    for index in range(len(values)):
        values[index] = 0


@device
def _copy_row(source: _SiteInputs, row: int, target: _SiteInputs, target_row: int) -> None:
    for index in range(source.radial.shape[1]):
        target.radial[target_row, index] = source.radial[row, index]
    for index in range(source.angular.shape[1]):
        target.angular[target_row, index] = source.angular[row, index]
    target.energies[target_row] = source.energies[row]


@device
def _touch(site: int, count: int, kept: _SiteInputs, trial: _SiteInputs, work: _Work) -> int:
    """Give the site a row of the trial if it has none, and return how many rows are in use."""
    if work.rows[site] >= 0:
        return count
    work.rows[site], work.sites[count], work.is_close[count] = count, site, False
    _copy_row(kept, site, trial, count)
    return count + 1


@traced
def _activation(x: Any) -> Any:
    return tanh(x)


@device
def _feed_forward(count: int, kinds: Any, tables: _Tables, trial: _SiteInputs, work: _Work) -> None:
    """The energy of each row of the trial."""
    neurons = tables.output.shape[1]
    for row in range(count):
        inputs, bias = work.neurons[row * neurons :], tables.hidden_bias[kinds[work.sites[row]]]
        for n in range(neurons):
            inputs[n] = trial.radial[row, n] + trial.angular[row, n] - bias[n]
    # One long loop fills the vector registers, which a loop for each row does not.
    for n in range(count * neurons):
        work.neurons[n] = _activation(work.neurons[n])
    for row in range(count):
        kind, outputs = kinds[work.sites[row]], work.neurons[row * neurons :]
        energy = trial.radial[row, neurons] - tables.bias[kind]
        for n in range(neurons):
            energy += tables.output[kind, n] * outputs[n]
        trial.energies[row] = energy


@cache
def _swap_kernel(l_max: int, couplings: tuple[tuple[int, ...], ...]) -> Any:
    @traced
    def contract(moments: Any, values: Any) -> None:
        found = invariants(moments[: harmonic_count(l_max)], l_max, couplings)
        values[: len(found)] = found

    @device
    def sum_angular(
        site: int, kinds: Any, bonds: _Bonds, tables: _Tables, work: _Work, inputs: Any
    ) -> None:
        kind, unit, functions = kinds[site], bonds.places[site, 3], len(work.moments)
        for n in range(functions):
            _clear(work.moments[n])
        for bond in range(bonds.starts[unit], bonds.close_ends[unit]):
            g = tables.angular[bonds.lengths[bond], kind, kinds[_neighbour(bonds, site, bond)]]
            for n in range(functions):
                _add(work.moments[n], bonds.harmonics[bond], g[n])
        _clear(inputs)
        for n in range(functions):
            contract(work.moments[n], work.invariants)
            for block in range(len(work.invariants)):
                _add(inputs, tables.hidden[kind, block * functions + n], work.invariants[block])

    def try_swaps(
        kinds: Any,
        bonds: _Bonds,
        tables: _Tables,
        kept: _SiteInputs,
        trial: _SiteInputs,
        work: _Work,
        sites: Any,
        allowed: Any,
        afresh: bool,
        changes: Any,
    ) -> None:
        for swap in range(len(sites)):
            a, b = sites[swap, 0], sites[swap, 1]
            if kinds[a] == kinds[b] and not afresh:
                continue
            kinds[a], kinds[b] = kinds[b], kinds[a]
            count = 0
            for end in range(2):
                site = sites[swap, end]
                new, old = kinds[site], kinds[sites[swap, 1 - end]]
                count = _touch(site, count, kept, trial, work)
                own, unit = trial.radial[work.rows[site]], bonds.places[site, 3]
                work.is_close[work.rows[site]] = True
                _clear(own)
                for bond in range(bonds.starts[unit], bonds.starts[unit + 1]):
                    other, pairs = _neighbour(bonds, site, bond), tables.radial[bonds.lengths[bond]]
                    _add(own, pairs[new, kinds[other]], 1.0)
                    if other != a and other != b and new != old:
                        count = _touch(other, count, kept, trial, work)
                        row = work.rows[other]
                        _add(trial.radial[row], pairs[kinds[other], new], 1.0)
                        _add(trial.radial[row], pairs[kinds[other], old], -1.0)
                        work.is_close[row] |= bond < bonds.close_ends[unit]
            for row in range(count):
                if work.is_close[row]:
                    sum_angular(work.sites[row], kinds, bonds, tables, work, trial.angular[row])
            _feed_forward(count, kinds, tables, trial, work)
            for row in range(count):
                changes[swap] += trial.energies[row] - kept.energies[work.sites[row]]
                work.rows[work.sites[row]] = -1
            if changes[swap] <= allowed[swap]:
                for row in range(count):
                    _copy_row(trial, row, kept, work.sites[row])
            else:
                kinds[a], kinds[b] = kinds[b], kinds[a]

    return numba.njit(**OPTIONS)(named_apart(try_swaps))
