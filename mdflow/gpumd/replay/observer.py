"""What `dump_*` and `compute` ask about single atoms, taken between steps."""

from dataclasses import replace
from typing import TYPE_CHECKING

import numpy as np

from mdflow.core.formats.extxyz import format_frame
from mdflow.core.nep import NepModel
from mdflow.core.system import System
from mdflow.core.units import EV_PER_AMU_A2_FS2
from mdflow.gpumd.formats.columns import TIME_UNIT_FS
from mdflow.gpumd.formats.requests import DUMP_COLUMNS, Compute, Dump
from mdflow.gpumd.formats.run_block import group_count
from mdflow.gpumd.formats.writers import wrapped

if TYPE_CHECKING:
    from mdflow.engine import ForceField
    from mdflow.engine.backend import Backend
    from mdflow.engine.force_field import Evaluation


class Observer:
    """Computes per-atom energies, forces and virials, by one more force evaluation."""

    def __init__(self, model: NepModel, backend: "Backend") -> None:
        self.model, self.backend = model, backend
        self._field: ForceField | None = None
        self._latest: tuple[System, Evaluation] | None = None

    def evaluate(self, system: System) -> "Evaluation":
        from mdflow.engine import ForceField

        if not self._latest or self._latest[0] is not system:
            if self._field:
                self._field.move([system])
            else:
                self._field = ForceField(self.model, [system], self.backend)
            self._latest = system, self._field.evaluate()[0]
        return self._latest[1]

    def group_sums(self, system: System, compute: Compute) -> np.ndarray:
        """One sample of the columns of compute.out that follow the temperatures."""
        assert system.groups is not None and system.velocities is not None
        masses, velocities = system.masses[:, None], system.velocities * TIME_UNIT_FS
        energies, forces, virials = self.evaluate(system)
        kinetic = masses * (velocities**2).sum(axis=1, keepdims=True) / 2
        values = {
            "potential": energies[:, None],
            "force": forces,
            "virial": virials.reshape(-1, 9),
            "jp": np.einsum("iab,ib->ia", virials, velocities),
            "jk": (energies[:, None] + kinetic) * velocities,
            "momentum": masses * velocities,
        }
        labels, groups = system.groups[:, compute.grouping], group_count(system, compute.grouping)
        columns = np.hstack([values[name] for name in compute.quantities if name in values])
        return np.concatenate([np.bincount(labels, column, groups) for column in columns.T])

    def frame(self, system: System, dump: Dump, time_fs: float) -> str:
        assert system.velocities is not None
        values = {
            "mass": system.masses,
            "velocity": system.velocities,
            "unwrapped_position": system.positions,
            "group_labels": system.groups,
        }
        info = {}
        if dump.with_totals:
            energies, forces, virials = self.evaluate(system)
            values |= {"force": forces, "potential": energies, "virial": virials.reshape(-1, 9)}
            virial = virials.sum(axis=0, dtype=float)
            kinetic = (system.masses * system.velocities.T) @ system.velocities * EV_PER_AMU_A2_FS2
            # GPUMD's stress is positive in compression, which is opposite to ASE's.
            stress = (virial + kinetic) / system.volume
            info = {"Time": time_fs, "energy": energies.sum(), "virial": virial, "stress": stress}
        chosen: np.ndarray | slice = slice(None)
        if dump.group and system.groups is not None:
            chosen = system.groups[:, dump.group[0]] == dump.group[1]
        columns = {DUMP_COLUMNS[name]: np.asarray(values[name])[chosen] for name in dump.quantities}
        bare = System(system.numbers[chosen], system.positions[chosen], system.cell)
        return format_frame(wrapped(replace(bare, periodic=system.periodic)), columns, info)
