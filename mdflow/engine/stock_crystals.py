"""A plausible crystal of any elements, for checking and timing a potential with no other data."""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from operator import itemgetter

import numpy as np

from mdflow.core.elements import ATOMIC_NUMBERS, ZBL_RADII_A
from mdflow.core.system import System
from mdflow.engine.backend import Backend
from mdflow.engine.force_field import ForceField
from mdflow.engine.potential import Model

FCC = np.array([[0, 0, 0], [0, 0.5, 0.5], [0.5, 0, 0.5], [0.5, 0.5, 0]])
ANIONS = ("O", "F", "N", "S", "Cl", "Se", "Br", "Te", "I")
_COVALENT_RADII_A = 0.75 * ZBL_RADII_A
_BONDS_IN_RADII, _USUAL_BOND_IN_RADII = np.linspace(0.95, 2.15, 41), 1.25
"""Bond lengths over the sum of the two covalent radii."""
_LEAST_BEND_EV = 1e-4
"""Of an atom's energy between those lengths. Where a network saturates, rounding makes dips."""


def cubic_crystal(
    sites: Mapping[str, np.ndarray], lattice_A: float, cells: int | Sequence[int]
) -> System:
    """A cubic cell, repeated. The elements that a key names share its sites at random."""
    repeats = np.broadcast_to(cells, 3)
    rng, corners = np.random.default_rng(0), np.indices(tuple(repeats)).reshape(3, -1).T
    places = [(corners[:, None] + basis).reshape(-1, 3) for basis in sites.values()]
    numbers = [
        rng.permutation(np.resize([ATOMIC_NUMBERS[symbol] for symbol in key.split()], len(each)))
        for key, each in zip(sites, places, strict=True)
    ]
    cell = np.diag(lattice_A * repeats)
    return System(np.concatenate(numbers), lattice_A * np.vstack(places), cell)


def stock_crystal(model: Model, elements: Sequence[str], cells: int, backend: Backend) -> System:
    """8 × cells³ atoms, near zero pressure.

    It is rock salt if there are anions and cations; else fcc or diamond, whichever is more stable.
    """
    anions = [symbol for symbol in elements if symbol in ANIONS]
    cations = [symbol for symbol in elements if symbol not in ANIONS]

    def rock_salt(bond_A: float, cells: int) -> System:
        sites = {" ".join(cations): FCC, " ".join(anions): (FCC + 0.5) % 1}
        return cubic_crystal(sites, 2 * bond_A, cells)

    def fcc(bond_A: float, cells: int) -> System:
        return cubic_crystal({" ".join(elements): FCC}, 2**0.5 * bond_A, (cells, cells, 2 * cells))

    def diamond(bond_A: float, cells: int) -> System:
        sites = {" ".join(elements): np.vstack([FCC, FCC + 0.25])}
        return cubic_crystal(sites, 4 / 3**0.5 * bond_A, cells)

    if anions and cations:
        lattices, radii_A = [rock_salt], _radius(cations) + _radius(anions)
    else:
        lattices, radii_A = [fcc, diamond], 2 * _radius(elements)
    bonds_A, minima = radii_A * _BONDS_IN_RADII, []
    for lattice in lattices:
        samples = [lattice(bond_A, cells_to_hold(elements)) for bond_A in bonds_A]
        energies = [each.energies.mean() for each in ForceField(model, samples, backend).evaluate()]
        # Not the lowest energy: that may be a hole, far from the potential's training data.
        is_dip = np.diff(np.sign(np.diff(energies))) == 2
        dips = np.flatnonzero(is_dip & (np.diff(energies, 2) > _LEAST_BEND_EV)) + 1
        minima += [(energies[dip], lattice, bonds_A[dip]) for dip in dips[:1]]
    usual = (0.0, lattices[0], radii_A * _USUAL_BOND_IN_RADII)
    _, lattice, bond_A = min(minima, key=itemgetter(0), default=usual)
    return lattice(bond_A, cells)


def cells_to_hold(elements: Sequence[str]) -> int:
    """The fewest, from two up, that give a site to every element."""
    return max(2, int(np.ceil((len(elements) / 4) ** (1 / 3))))


def _radius(symbols: Sequence[str]) -> float:
    numbers = [ATOMIC_NUMBERS[symbol] for symbol in symbols]
    return float(_COVALENT_RADII_A.take(numbers, mode="clip").mean())


def disturbed(crystal: System, seed: int) -> System:
    """Sheared and rattled, so that no force and no part of the virial vanishes by symmetry."""
    rng = np.random.default_rng(seed)
    strain = np.eye(3) + rng.uniform(-0.02, 0.02, (3, 3))
    positions = crystal.positions + rng.uniform(-0.15, 0.15, crystal.positions.shape)
    return replace(crystal, positions=positions @ strain, cell=crystal.cell @ strain)


def pinched(system: System, distance_A: float) -> System:
    """With the first atom moved to this distance from its nearest neighbour."""
    positions = system.positions.copy()
    bond = min(positions[1:] - positions[0], key=lambda vector: vector @ vector)
    positions[0] += bond * (1 - distance_A / np.linalg.norm(bond))
    return replace(system, positions=positions)
