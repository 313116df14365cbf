"""Bulk structures from users' files."""

import io
import warnings
from pathlib import Path
from typing import Any

import numpy as np

from mdflow.core.checks import check_system
from mdflow.core.errors import InputError
from mdflow.core.extxyz import read_frame
from mdflow.core.system import System
from mdflow.core.textfile import read_text
from mdflow.crystals.supercell import check_size

_TEXT_FORMATS = {".cif": "cif", ".vasp": "vasp", ".poscar": "vasp"}
_TEXT_NAMES = {"poscar": "vasp", "contcar": "vasp"}


def read_structure(path: Path) -> System:
    """The atoms, masses and cell of a periodic structure, in any format that ASE reads."""
    is_xyz = path.suffix.lower() in (".xyz", ".extxyz")
    system = read_frame(path).system if is_xyz else _read_with_ase(path)
    if not all(system.periodic):
        raise InputError(
            "the structure is not periodic in all three directions",
            'Give it a cell, with pbc="T T T"',
            path=path,
        )
    check_size(len(system))
    check_system(system, path)
    return System(system.numbers, system.positions, system.cell, custom_masses=system.custom_masses)


def _read_with_ase(path: Path) -> System:
    import ase.io

    if not path.is_file():
        raise InputError("there is no such file", "Check the path", path=path)
    text_format = _TEXT_FORMATS.get(path.suffix.lower()) or _TEXT_NAMES.get(path.name.lower())
    source = io.StringIO(read_text(path)) if text_format else path
    try:
        with warnings.catch_warnings(action="ignore"):
            frames: Any = ase.io.read(source, ":", format=text_format, do_not_split_by_at_sign=True)
        atoms = frames[0]
    except Exception as error:  # ASE's readers raise whatever their parsing ran into.
        raise InputError(
            f"ASE cannot read a structure from this file ({type(error).__name__}: {error})",
            "Check that it is complete and that its extension names its format",
            path=path,
        ) from None
    if len(frames) > 1:
        raise InputError(f"the file holds {len(frames)} structures", "Keep one", path=path)
    # ASE would silently give a shared site to its most common element.
    sites = atoms.info.get("occupancy", {}).values()
    if any(abs(share - 1) > 1e-3 for site in sites for share in site.values()):
        raise InputError(
            "the structure has partly occupied sites",
            "Give the material as a formula, or as a supercell with one atom on each site",
            path=path,
        )
    periodic = atoms.pbc.tolist()
    return System(
        np.array(atoms.numbers),
        np.array(atoms.positions),
        np.array(atoms.cell),
        (periodic[0], periodic[1], periodic[2]),
        custom_masses=atoms.get_masses() if atoms.has("masses") else None,
    )
