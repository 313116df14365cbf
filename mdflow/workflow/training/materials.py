"""A study's materials as unit cells with shared sites, in a form that a job's spec can hold."""

from typing import Any

import numpy as np

from mdflow.core.errors import InputError
from mdflow.crystals.charge import ions_of
from mdflow.crystals.formats.structure_file import read_structure
from mdflow.crystals.formula import VACANCY
from mdflow.crystals.lattice import Lattice
from mdflow.crystals.occupancy import occupy
from mdflow.study.keys import Material
from mdflow.study.study_file import lattice_of, resolve_path
from mdflow.study.training_keys import Training
from mdflow.study.yamlfile import Document
from mdflow.training.data.magnetism import MAGNETIC_CELL

_FACE_CENTRED = (1 - np.eye(3)) / 2
_BODY_CENTRED = 0.5 - np.eye(3)


def describe_crystal(material: Material, training: Training, document: Document) -> dict[str, Any]:
    """The arguments of `UnitCell.from_sites`."""
    charges = []
    if material.structure is not None:
        system = read_structure(resolve_path(document, material.structure))
        cell, sites = system.cell, system.positions @ np.linalg.inv(system.cell)
        shares = [{symbol: 1.0} for symbol in system.symbols]
    else:
        lattice = lattice_of(material, document)
        # So many cells hold any usual composition, vacancies included, without rounding.
        repeats = (60, 10, 10) if len(lattice.sites) < 500 else (12, 10, 5)
        occupancy = occupy(
            material.formula,
            lattice,
            repeats,
            material.compensation,
            material.oxidation_states,
            material.lattice_constant_A,
        )
        vectors, classes = _primitive(lattice)
        cell = vectors @ lattice.cell * occupancy.lattice_constant_A
        sites = np.concatenate(classes)
        shares = [
            {species: count / sum(counts.values()) for species, count in counts.items()}
            for counts, own in zip(occupancy.sites.values(), classes, strict=True)
            for _ in own
        ]
        if training.charge_neutral:
            charges = _charges(shares, lattice, list(map(len, classes)), material)
    if training.labeller and training.labeller.magnetic_order == "antiferromagnetic":
        if material.structure is None and material.lattice != "rocksalt":
            problem = "antiferromagnetic order is known only for rock salt"
            raise InputError(problem, "Remove magnetic_order, or write your own calculator")
        if material.structure is None:  # So that the order fits every supercell.
            sites = np.vstack([sites, sites + np.array([1, 0, 0])]) @ np.linalg.inv(MAGNETIC_CELL)
            cell, sites, shares, charges = MAGNETIC_CELL @ cell, sites % 1, 2 * shares, 2 * charges
    crystal = {"cell": cell.tolist(), "sites": sites.round(9).tolist(), "shares": shares}
    return crystal | ({"charges": charges} if charges else {})


def _charges(
    shares: list[dict[str, float]], lattice: Lattice, sizes: list[int], material: Material
) -> list[dict[str, int]]:
    """Each site's oxidation states."""
    on_each: Any = [shares[end - 1] for end in np.cumsum(sizes)]
    ions = ions_of(on_each, lattice, material.oxidation_states or {})
    return [
        {ion.element: ion.state for ion in ions if ion.sublattice == index}
        for index, size in enumerate(sizes)
        for _ in range(size)
    ]


def elements_of(crystal: dict[str, Any]) -> list[str]:
    species = (name for share in crystal["shares"] for name in share)
    return [name for name in dict.fromkeys(species) if name != VACANCY]


def _primitive(lattice: Lattice) -> tuple[np.ndarray, list[np.ndarray]]:
    """The smallest cell, in units of the lattice's own, and each sublattice's sites in it."""
    for vectors, copies in ((_FACE_CENTRED, 4), (_BODY_CENTRED, 2), (np.eye(3), 1)):
        classes = [
            np.unique((each.sites @ np.linalg.inv(vectors) % 1).round(9) % 1, axis=0)
            for each in lattice.sublattices
        ]
        if copies * sum(map(len, classes)) == len(lattice.sites):
            break
    return vectors, classes
