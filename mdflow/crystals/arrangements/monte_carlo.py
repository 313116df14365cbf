"""Metropolis swaps on the ideal lattice, with the potential's energies.

Atoms do not relax or vibrate, and stay on their own sublattice; the cell keeps its size.
"""

import math
from collections.abc import Callable, Sequence

import numpy as np

from mdflow.core.errors import InputError
from mdflow.core.nep import NepModel
from mdflow.core.system import System
from mdflow.core.units import BOLTZMANN
from mdflow.crystals.arrangements.local_energy import RigidLattice
from mdflow.crystals.arrangements.swaps import SwapDraws
from mdflow.crystals.lattice import Lattice, site_ranges, system_of
from mdflow.crystals.site_pairs import lattice_constant_of, occupants_of

_BLOCK = 2000
"""Swaps between returns to Python, where a signal can be heard."""


def anneal(
    system: System,
    lattice: Lattice,
    repeats: Sequence[int],
    model: NepModel,
    temperature_K: float,
    sweeps: int,
    seed: int,
    on_sweep: Callable[[int, float], None] | None = None,
) -> System:
    """A built cell after `sweeps` proposals for each mixed site.

    `on_sweep` is given the sweeps done, from none, and the energy in eV.
    """
    if not 0 < temperature_K < math.inf:
        raise InputError("the annealing temperature must be above 0 K", "Give it in kelvin")
    occupants = occupants_of(system, lattice, repeats)
    # A jump keeps these numbers apart from those that built the cell from the same seed.
    draws = SwapDraws(occupants, site_ranges(lattice, repeats), np.random.PCG64(seed).jumped())
    if not draws.sites:
        return system
    constant = lattice_constant_of(system, lattice, repeats)
    crystal = RigidLattice(occupants, lattice, repeats, constant, model)
    for sweep in range(sweeps + 1):
        for done in range(0, draws.sites if sweep else 0, _BLOCK):
            sites, allowances = draws.take(min(_BLOCK, draws.sites - done))
            crystal.try_swaps(sites, BOLTZMANN * temperature_K * allowances)
        if on_sweep:
            on_sweep(sweep, crystal.energy_eV)
    return system_of(crystal.occupants, lattice, repeats, constant)
