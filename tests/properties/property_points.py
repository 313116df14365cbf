"""Cells, made-up trajectories and state points for the tests of properties."""

import numpy as np

from mdflow.core.result import RunResult, StageResult
from mdflow.core.system import System
from mdflow.crystals.lattice_source import load_lattice
from mdflow.crystals.occupancy import occupy
from mdflow.crystals.supercell import build_supercell
from mdflow.properties.point import PropertyPoint, PropertyRun
from mdflow.properties.reduction import Crystal
from mdflow.study.properties import Properties, experiments


def crystal_of(formula, lattice="rocksalt", repeats=(2, 2, 2), seed=1):
    lattice = load_lattice(lattice)
    filled = occupy(formula, lattice, repeats)
    constant = filled.lattice_constant_A
    built = build_supercell(filled.counts, lattice, repeats, seed, constant, filled.sites)
    return Crystal(built, lattice, repeats)


def trajectory(crystal, offsets_A):
    built, frames = crystal.built, len(offsets_A)
    positions, zeros = built.positions + offsets_A, np.zeros(frames)
    cells = np.tile(built.cell, (frames, 1, 1))
    stage = StageResult(
        zeros,
        zeros,
        zeros,
        np.zeros((frames, 6)),
        cells,
        np.zeros((0, 3, 3)),
        positions_A=positions,
    )
    return RunResult((stage,), System(built.numbers, positions[-1], built.cell))


def point_of(method, arrangements, temperature_K=300, **changes):
    """With one run of each arrangement, and the default options."""
    experiment = next(
        e for e in experiments(Properties.model_validate("all")) if e.method == method
    )
    fields = {
        "material": "Mix",
        "formula": "(Mg,Ni)O",
        "potential": "toy",
        "supercell": "2x2x2",
        "lattice": "rocksalt",
        "temperature_K": temperature_K,
        "pressure_GPa": 0.0,
        "method": method,
        "options": experiment.options,
        "properties": experiment.properties,
        "unit_cells": 8,
        "runs": [PropertyRun(number, arrays) for number, arrays in enumerate(arrangements, 1)],
    }
    return PropertyPoint(**fields | changes)
