"""A NEP as an ASE calculator."""

import warnings
from collections.abc import Sequence
from os import PathLike
from pathlib import Path
from typing import Any

import numpy as np
from ase import Atoms
from ase.calculators.calculator import Calculator, all_changes
from ase.stress import full_3x3_to_voigt_6_stress

from mdflow.core.formats.nep_file import read_nep
from mdflow.core.system import System
from mdflow.engine import Devices, ForceField


class NepCalculator(Calculator):
    """Energies in eV, forces in eV/Å and stress in eV/Å³, from a `nep.txt`.

    `device` is "auto", "cpu" or "cuda". The property `virials`, (N, 3, 3) in eV, is
    W_j = −Σ_i r_ij ⊗ ∂U_i/∂r_ij, which is not symmetric. Stress is −ΣW/V, so it needs a full cell.
    """

    implemented_properties = [  # noqa: RUF012
        "energy",
        "free_energy",
        "energies",
        "forces",
        "stress",
        "virials",
    ]

    def __init__(self, path: str | PathLike[str], device: str = "auto") -> None:
        super().__init__()
        self._model = read_nep(Path(path))
        self._device, self._devices = device, Devices(device)
        self._field: ForceField | None = None
        self._field_is_for: Any = None

    def __getstate__(self) -> dict[str, Any]:
        """Threads and compiled kernels stay behind when a calculator is copied or pickled."""
        return vars(self) | {"_devices": None, "_field": None}

    def __setstate__(self, state: dict[str, Any]) -> None:
        vars(self).update(state, _devices=Devices(state["_device"]))

    def calculate(
        self,
        atoms: Atoms | None = None,
        properties: Sequence[str] = ("energy",),
        system_changes: Sequence[str] = all_changes,
    ) -> None:
        super().calculate(atoms, properties, system_changes)
        assert self.atoms is not None
        atoms = self.atoms
        system = System(atoms.numbers, atoms.positions, atoms.cell.array, tuple(atoms.pbc))
        identity = (atoms.numbers.tobytes(), system.periodic)
        # An evaluation that fails or is interrupted leaves nothing behind for the next.
        field, self._field = self._field, None
        if field is not None and identity == self._field_is_for:
            field.move([system])
        else:
            backend = self._devices.backend_for(self._model, system.numbers)
            if backend is not self._devices.preferred:
                warnings.warn(backend.description, stacklevel=1)
            field = ForceField(self._model, [system], backend)
        energies, forces, virials = field.evaluate()[0]
        self._field, self._field_is_for = field, identity
        energy = float(energies.sum())
        self.results = {
            "energy": energy,
            "free_energy": energy,
            "energies": energies,
            "forces": forces,
            "virials": virials,
        }
        if system.volume > 0:
            stress = -np.sum(virials, axis=0) / system.volume
            self.results["stress"] = full_3x3_to_voigt_6_stress(stress)
