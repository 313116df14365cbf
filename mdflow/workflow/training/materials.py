"""A study's materials as unit cells with shared sites, in a form that a job's spec can hold."""

from pathlib import Path
from typing import Any

import numpy as np

from mdflow.crystals.formula import parse_formula
from mdflow.crystals.lattice import Lattice, load_lattice
from mdflow.crystals.structure_file import read_structure
from mdflow.crystals.supercell import count_atoms
from mdflow.workflow.study import Material

_FACE_CENTRED = (1 - np.eye(3)) / 2
_BODY_CENTRED = 0.5 - np.eye(3)


def describe_crystal(material: Material, folder: Path) -> dict[str, Any]:
    """The arguments of `Crystal.from_sites`."""
    if material.formula is None:
        system = read_structure(folder / Path(material.structure or "").expanduser())
        cell, sites = system.cell, system.positions @ np.linalg.inv(system.cell)
        shares = [{symbol: 1.0} for symbol in system.symbols]
    else:
        lattice, composition = load_lattice(material.lattice), parse_formula(material.formula)
        count_atoms(composition, lattice, (100, 100, 10))  # Refuses a formula that cannot fit.
        vectors, classes = _primitive(lattice)
        cell = vectors * (material.lattice_constant_A or lattice.oxide_lattice_constant_A)
        sites = np.concatenate(classes)
        shares = [
            {name: float(x) for name, x in composition.items() if lattice.home_of(name) is home}
            for home, own in zip(lattice.sublattices, classes, strict=True)
            for _ in own
        ]
    return {"cell": cell.tolist(), "sites": sites.round(9).tolist(), "shares": shares}


def elements_of(crystal: dict[str, Any]) -> list[str]:
    return list(dict.fromkeys(symbol for share in crystal["shares"] for symbol in share))


def _primitive(lattice: Lattice) -> tuple[np.ndarray, list[np.ndarray]]:
    """The smallest cell, in units of the cube's edge, and each sublattice's sites in it."""
    for vectors, copies in ((_FACE_CENTRED, 4), (_BODY_CENTRED, 2), (np.eye(3), 1)):
        classes = [
            np.unique((each.sites @ np.linalg.inv(vectors)).round(9) % 1, axis=0)
            for each in lattice.sublattices
        ]
        if copies * sum(map(len, classes)) == len(lattice.sites):
            break
    return vectors, classes
