"""The potentials and crystals that are timed."""

from pathlib import Path

import numpy as np

from mdflow.bench.cases import Case
from mdflow.core.formats.extxyz import read_frame
from mdflow.core.formats.nep_file import read_nep
from mdflow.core.shipped import shipped_folder
from mdflow.core.system import System
from mdflow.engine.stock_crystals import FCC, cubic_crystal

_HALF = np.array([0.5, 0.5, 0.5])


def j14_crystal(cells: int) -> System:
    return cubic_crystal({"Mg Co Ni Cu Zn": FCC, "O": FCC + _HALF}, 4.29, cells)


def shipped_j14(cells: int = 8) -> Case:
    model = read_nep(shipped_folder("potentials") / "j14" / "nep.txt")
    return Case("J14, shipped", model, j14_crystal(cells), 900)


def j14(data: Path, quick: bool = False) -> Case:
    """The published potential and cell, if they are there."""
    if quick or not (data / "j14").is_dir():
        return shipped_j14(3 if quick else 10)
    system = read_frame(data / "j14" / "model.xyz").system
    return Case("J14, published", read_nep(data / "j14" / "nep.txt"), system, 900)


def all_cases(data: Path, quick: bool) -> list[Case]:
    cases = [j14(data, quick)]
    if quick or not data.is_dir():
        return cases
    small, zbl, metals = (
        read_nep(data / folder / "nep.txt")
        for folder in ("pbte", "nep-cases/batio3-zbl", "nep-cases/unep-16-metals")
    )
    perovskite = {"Ba": FCC[:1], "Ti": _HALF[None], "O": FCC[1:]}
    return [
        *cases,
        shipped_j14(),
        Case("PbTe, small", small, cubic_crystal({"Pb": FCC, "Te": FCC + _HALF}, 6.57, 8), 300),
        Case("BaTiO₃, with ZBL", zbl, cubic_crystal(perovskite, 4.03, 9), 600),
        Case("16 metals", metals, cubic_crystal({" ".join(metals.elements): FCC}, 4.05, 10), 300),
    ]
