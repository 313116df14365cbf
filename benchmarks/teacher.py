"""Nequix on mdflow's kernels, beside its makers' package on PyTorch, each on one thread.

    pip install --no-deps nequix==0.4.5
    pip install jax equinox e3nn-jax jraph ase-db-backends matscipy torch e3nn torch-geometric
    OMP_NUM_THREADS=1 python benchmarks/teacher.py [ANSWERS.xyz]

With a path, it also writes the package's labels for two small cells, which the tests then use.
"""

import shutil
import sys
import tempfile
import time
from pathlib import Path

import ase.io
import numpy as np
from ase import Atoms
from ase.build import bulk
from ase.calculators.singlepoint import SinglePointCalculator

from mdflow.training.teachers.calculators import NEQUIX_WEIGHTS, Nequix


def mixed(atoms: Atoms, cations: list[int], seed: int) -> Atoms:
    rng = np.random.default_rng(seed)
    is_cation = atoms.numbers != 8
    atoms.numbers[is_cation] = rng.permutation(np.resize(cations, is_cation.sum()))
    atoms.set_cell(atoms.cell @ (np.eye(3) + rng.normal(0, 0.02, (3, 3))), scale_atoms=True)
    atoms.rattle(0.1, rng=rng)
    return atoms


def main() -> None:
    from nequix.calculator import NequixCalculator

    with tempfile.TemporaryDirectory() as folder:  # It writes converted weights beside the file.
        weights = shutil.copy(NEQUIX_WEIGHTS.fetch(), folder)
        theirs = NequixCalculator("copy", weights, backend="torch", use_kernel=False)
    ours, rock_salt = Nequix("cpu"), bulk("MgO", "rocksalt", 4.27, cubic=True)
    seconds, gaps = [], []
    for seed in range(4):
        atoms, forces = mixed(rock_salt * 2, [12, 27, 28, 29, 30], seed), []
        for calculator in (theirs, ours):
            began = time.process_time()
            forces.append(calculator.get_forces(atoms))
            seconds.append(time.process_time() - began)
        gaps.append(abs(forces[0] - forces[1]).max())
    slow, fast = np.median(np.reshape(seconds, (-1, 2))[1:], axis=0)
    print(f"64 atoms: the package {slow:.2f} s, mdflow {fast:.3f} s, {slow / fast:.0f} times less")
    print(f"Forces differ by at most {max(gaps):.1e} eV/Å")
    if sys.argv[1:]:
        fluorite = bulk("CeO2", "fluorite", 5.3, cubic=True)[:-1]
        cells = [mixed(rock_salt, [12, 27, 29, 21], 5), mixed(fluorite, [40, 72, 57, 64], 6)]
        for atoms in cells:
            theirs.get_forces(atoms)
            atoms.calc = SinglePointCalculator(atoms, **theirs.results)
        ase.io.write(Path(sys.argv[1]), cells)


if __name__ == "__main__":
    main()
