"""The teachers, as ASE calculators. `device` is auto, cpu or cuda."""

import warnings
from collections.abc import Sequence
from importlib.util import find_spec
from pathlib import Path
from typing import Any

import numpy as np
from ase.calculators.calculator import Calculator, all_changes
from ase.stress import full_3x3_to_voigt_6_stress

from mdflow.core.catalogue.downloads import Download, checked
from mdflow.core.errors import InputError
from mdflow.core.system import System
from mdflow.engine import select_backend
from mdflow.training.teachers.network import Network

NEQUIX_WEIGHTS = Download(
    "https://github.com/atomicarchitects/nequix/raw/9c852a9c4cce69ae5e75bc5a2cf670be21ff8c28"
    "/models/nequix-oam-1-pft.nqx",
    2_842_066,
    "4ce693d68886512aab50c84ea2400efd68163e11155f7c7babe98e695177e809",
)
_SEVENNET_SHA256 = "a7ff190d41efe5b8317a03d20a468e4036a1a3e64e0b14fdbab64ac3f4bfc09d"
_SEVENNET_INSTALL = 'Run `pip install ".[sevennet]"` in mdflow\'s checkout'
_AGREEMENT_EV_A = 2e-3


class Nequix(Calculator):
    """Nequix OAM-PFT, from its makers' weights, on mdflow's kernels."""

    implemented_properties = ["energy", "free_energy", "forces", "stress"]  # noqa: RUF012

    def __init__(self, device: str = "auto") -> None:
        super().__init__()
        self._weights = NEQUIX_WEIGHTS.fetch()
        self._network = Network(self._weights, select_backend(device))
        self._is_checked = self._network.backend.name == "cpu"

    def calculate(
        self, atoms: Any = None, properties: Any = (), system_changes: Sequence[str] = all_changes
    ) -> None:
        super().calculate(atoms, properties, system_changes)
        system = System.from_atoms(self.atoms)
        energy, forces, virial = self._network.evaluate(system)
        if not self._is_checked:  # Labels are kept for good, so a GPU must first match the CPU.
            on_cpu = Network(self._weights, select_backend("cpu"))
            right = on_cpu.evaluate(system)
            if not np.abs(forces - right[1]).max() < _AGREEMENT_EV_A:
                warnings.warn("the GPU's forces are not the CPU's, so the CPU labels", stacklevel=1)
                self._network, (energy, forces, virial) = on_cpu, right
            self._is_checked = True
        stress = full_3x3_to_voigt_6_stress(-virial / system.volume)
        self.results = {"energy": energy, "free_energy": energy, "forces": forces, "stress": stress}


def sevennet_weights() -> Path:
    """They are inside its makers' package."""
    if not (package := find_spec("sevenn")) or not package.origin:
        raise InputError("the teacher sevennet is not installed", _SEVENNET_INSTALL)
    folder = Path(package.origin).with_name("pretrained_potentials")
    path = folder / "SevenNet_l3i5" / "checkpoint_l3i5.pth"
    return checked(path, _SEVENNET_SHA256, _SEVENNET_INSTALL)


def sevennet(device: str = "auto") -> Any:
    from sevenn.calculator import SevenNetCalculator

    return SevenNetCalculator(sevennet_weights(), device=device)
