"""Write the float64 answers with which `mdflow bench` checks a device. It needs calorine.

    python benchmarks/j14_answers.py

The frames are two sheared and rattled J14 cells of 64 atoms. In the second, one pair is close
enough to feel ZBL's repulsion.
"""

import numpy as np
from ase import Atoms
from calorine.nep import get_potential_forces_and_virials
from timing.cases import j14_crystal

from mdflow.bench.answers import ANSWERS_FILE, FOLDER
from mdflow.engine.stock_crystals import disturbed, pinched


def answers() -> dict[str, np.ndarray]:
    crystal = j14_crystal(2)
    systems = [disturbed(crystal, seed=10), pinched(disturbed(crystal, seed=11), 1.2)]
    frames = [Atoms(each.numbers, each.positions, cell=each.cell, pbc=True) for each in systems]
    labels = [get_potential_forces_and_virials(each, str(FOLDER / "nep.txt")) for each in frames]
    energies, forces, virials = map(np.array, zip(*labels, strict=True))
    return {
        "numbers": np.array([each.numbers for each in systems]),
        "positions": np.array([each.positions for each in systems]),
        "cells": np.array([each.cell for each in systems]),
        "energies": energies,
        "forces": forces,
        "virials": virials.reshape(len(systems), -1, 3, 3),
    }


if __name__ == "__main__":
    np.savez_compressed(ANSWERS_FILE, **answers())
    print(f"Wrote {ANSWERS_FILE}")
