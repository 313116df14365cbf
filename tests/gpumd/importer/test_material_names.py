import numpy as np
import pytest
from ase.build import bulk
from ase.spacegroup import crystal

from mdflow.core.system import System
from mdflow.gpumd.importer.material_names import name_by_shares

SALT = bulk("MgO", "rocksalt", 4.2, cubic=True).repeat(5)
FLUORITE = bulk("ZrO2", "fluorite", 5.1, cubic=True).repeat(5)
BLENDE = bulk("GaAs", "zincblende", 5.6, cubic=True).repeat(5)
DIAMOND = bulk("Si", cubic=True).repeat(5)
PEROVSKITE = crystal(
    "SrTiO", [[0] * 3, [0.5] * 3, [0.5, 0.5, 0]], spacegroup=221, cellpar=3.9
).repeat(4)
SPINEL = crystal(
    "MgAlO", [[1 / 8] * 3, [0.5] * 3, [0.263] * 3], spacegroup=227, setting=2, cellpar=8.08
).repeat(2)
LITHIUM_SULFIDE = bulk("SLi2", "fluorite", 5.7, cubic=True).repeat(2)
ORDERED_ALLOY = crystal("AlNi", [[0] * 3, [0.5, 0.5, 0]], spacegroup=221, cellpar=3.57).repeat(4)


@pytest.mark.parametrize(
    ("host", "changes", "name"),
    [
        (SALT, {}, "MgO"),
        (SALT, {"Mg": {"Co": 125, "Ni": 375}}, "Co0.25Ni0.75O"),
        (SALT, {"Mg": {"Ni": 250}}, "Mg0.5Ni0.5O"),
        (SALT, {"Mg": {"Ni": 1}}, "Mg0.998Ni0.002O"),
        (SALT, {"Mg": {"X": 25}}, "Mg0.95O"),
        (SALT, {"O": {"N": 100}}, "MgO0.8N0.2"),
        (FLUORITE, {"Zr": {"Hf": 250}}, "Hf0.5Zr0.5O2"),
        (FLUORITE, {"Zr": {"Y": 100}, "O": {"X": 50}}, "Y0.2Zr0.8O1.9"),
        (FLUORITE, {"Zr": {"La": 250}, "O": {"X": 125}}, "La2Zr2O7"),
        (PEROVSKITE, {}, "SrTiO3"),
        (PEROVSKITE, {"Ti": {"Zr": 32}}, "SrTi0.5Zr0.5O3"),
        (SPINEL, {}, "Al2MgO4"),
        (LITHIUM_SULFIDE, {}, "Li2S"),
        (BLENDE, {"Ga": {"Al": 150}}, "Al0.3Ga0.7As"),
        (DIAMOND, {}, "Si"),
        (DIAMOND, {"Si": {"Ge": 250}}, "Ge0.25Si0.75"),
        (ORDERED_ALLOY, {}, "AlNi3"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_a_warm_crystal_is_named_as_a_chemist_would(host, changes, name):
    rng, atoms = np.random.default_rng(0), host.copy()
    for old, news in changes.items():
        symbols = np.repeat(list(news), list(news.values())).tolist()
        atoms.symbols[rng.permutation(np.flatnonzero(host.symbols == old))[: len(symbols)]] = (
            symbols
        )
    atoms.positions += rng.normal(0, 0.08, (len(atoms), 3))
    assert name_by_shares(System.from_atoms(atoms[atoms.numbers > 0])) == name
