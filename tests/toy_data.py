"""Frames labelled by calorine, which shares no code with the trainer."""

import tempfile
from dataclasses import replace
from functools import cache
from pathlib import Path

import numpy as np
from ase import Atoms
from calorine.nep import get_potential_forces_and_virials
from models import rock_salt, toy_model

from mdflow.core.formats.nep_file import write_nep
from mdflow.engine import select_backend
from mdflow.training.data.frames import LabelledFrame

CPU = select_backend("cpu", 1)
TOY_KEYS = {"cutoff": [4, 3.3], "n_max": [4, 4], "basis_size": [8, 8], "neuron": 9}
"""The shape of `toy_model`, so that one set of kernels serves."""


def as_atoms(system):
    return Atoms(system.numbers, system.positions, cell=system.cell, pbc=system.periodic)


def label(model, systems):
    with tempfile.TemporaryDirectory() as folder:
        write_nep(path := Path(folder, "nep.txt"), model)
        results = [get_potential_forces_and_virials(as_atoms(s), str(path)) for s in systems]
    return [
        LabelledFrame(system, energies.sum(), forces, virials.sum(axis=0).reshape(3, 3))
        for system, (energies, forces, virials) in zip(systems, results, strict=True)
    ]


def cells(count, seed=0, rattle_A=0.1):
    """Sheared, rattled cells of 8 to 32 atoms, thinner than the cutoff, of varied composition."""
    rng, systems = np.random.default_rng(seed), []
    for index in range(count):
        system = rock_salt([(2, 2, 1), (1, 1, 1), (2, 1, 1)][index % 3], rattle_A, rng)
        cations = np.where(rng.random(len(system)) < rng.random(), 12, 28)
        strain = np.eye(3) + 0.02 * rng.standard_normal((3, 3))
        numbers = np.where(system.numbers == 8, 8, cations)
        positions, cell = system.positions @ strain, system.cell @ strain
        systems.append(replace(system, numbers=numbers, positions=positions, cell=cell))
    return systems


@cache
def toy_frames(count=45, seed=0):
    return tuple(label(toy_model(), cells(count, seed)))


def shifted(frames, offsets):
    """With a constant added to the energy of each atom, by atomic number."""
    return [replace(f, energy=f.energy + sum(map(offsets.get, f.system.numbers))) for f in frames]
