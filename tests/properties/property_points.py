"""Cells, made-up trajectories and state points for the tests of properties."""

import numpy as np

from mdflow.core.result import RunResult, StageResult
from mdflow.core.system import System
from mdflow.crystals.lattice_source import load_lattice
from mdflow.crystals.occupancy import occupy
from mdflow.crystals.supercell import build_supercell
from mdflow.properties.crystal import Crystal
from mdflow.properties.experiment import FinishedRun
from mdflow.properties.property_point import PropertyPoint, PropertyRun
from mdflow.registry import experiment_named
from mdflow.store.points import Conditions, Recipe
from mdflow.study.keys import Properties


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


def conditions_of(method, options, temperature_K=0.0, pressure_GPa=0.0):
    """Of a cubic lattice, with steps of 2 fs."""
    state = Recipe({}, [2, 2, 2], "rocksalt"), "", temperature_K, pressure_GPa
    return Conditions(*state, method, None, None, 2.0, 0, 0, "native", 1, options=options)


def protocol_of(method, options, temperature_K, pressure_GPa, start=None):
    conditions = conditions_of(method, options, temperature_K, pressure_GPa)
    return experiment_named(method).protocol(conditions, start)


def arrays_of(method, options, crystal, start, result, model, backend, pressure_GPa=0.0):
    conditions = conditions_of(method, options, pressure_GPa=pressure_GPa)
    run = FinishedRun(conditions, crystal, start, result, model, backend)
    return experiment_named(method).reduce(run)


def point_of(method, arrangements, temperature_K=300, **changes):
    """With one run of each arrangement, and the default options."""
    experiment, keys = experiment_named(method), Properties.model_validate("all")
    fields = {
        "material": "Mix",
        "formula": "(Mg,Ni)O",
        "potential": "toy",
        "supercell": "2x2x2",
        "lattice": "rocksalt",
        "temperature_K": temperature_K,
        "pressure_GPa": 0.0,
        "method": method,
        "options": experiment.options(keys),
        "properties": [each.name for each in experiment.wanted(keys)],
        "sampled_stages": experiment.sampled_stages,
        "unit_cells": 8,
        "runs": [PropertyRun(number, arrays) for number, arrays in enumerate(arrangements, 1)],
    }
    return PropertyPoint(**fields | changes)
