"""A model's errors on labelled frames."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from mdflow.core.nep import NepModel
from mdflow.engine.backend import Backend
from mdflow.training.data.frames import LabelledFrame
from mdflow.training.fit.prediction import predictions
from mdflow.training.kernels.arrays import VIRIAL_AXES

QUANTITIES = (
    ("energies", "energy", "eV/atom"),
    ("forces", "force", "eV/Å"),
    ("virials", "virial", "eV/atom"),
)
"""Each one's field in `Comparison`, its name and its unit."""


class Paired(NamedTuple):
    """Labels and the predictions of them: arrays of one shape, in eV/atom or eV/Å."""

    labels: np.ndarray
    predictions: np.ndarray

    @property
    def errors(self) -> np.ndarray:
        return self.predictions - self.labels

    def rmse_meV(self) -> float | None:
        return 1000 * float(np.sqrt(np.mean(self.errors**2))) if self.labels.size else None


@dataclass(frozen=True, eq=False)
class Comparison:
    """A model's predictions beside the labels of some frames, with no weights applied."""

    frames: Sequence[LabelledFrame]
    elements: tuple[str, ...]
    kinds: np.ndarray
    """(atoms,)."""
    energies: Paired
    """(frames,), in eV/atom."""
    forces: Paired
    """(atoms, 3)."""
    virials: Paired
    """(frames that have one, 6), in eV/atom."""

    def errors(self) -> dict[str, float | None]:
        return {
            "energy_rmse_meV_atom": self.energies.rmse_meV(),
            "force_rmse_meV_A": self.forces.rmse_meV(),
            "virial_rmse_meV_atom": self.virials.rmse_meV(),
        }

    def forces_by_element(self) -> dict[str, Paired]:
        return {
            self.elements[kind]: Paired(*(side[self.kinds == kind] for side in self.forces))
            for kind in np.unique(self.kinds)
        }

    def force_rmse_by_frame(self) -> np.ndarray:
        """(frames,) in eV/Å."""
        sizes = np.array([len(frame.system) for frame in self.frames])
        squares = np.add.reduceat((self.forces.errors**2).mean(axis=1), sizes.cumsum() - sizes)
        return np.sqrt(squares / sizes)


def compare(model: NepModel, frames: Sequence[LabelledFrame], backend: Backend) -> Comparison:
    a, b = np.transpose(VIRIAL_AXES)
    kinds, energies, forces, virials = [], [], [], []
    for frame, predicted in zip(frames, predictions(model, frames, backend), strict=True):
        atoms = len(frame.system)
        kinds.append(predicted.kinds)
        energies.append((frame.energy / atoms, predicted.energy / atoms))
        forces.append((frame.forces, predicted.forces))
        if frame.virial is not None:
            both = (frame.virial, predicted.virial)
            virials.append([(virial + virial.T)[a, b] / (2 * atoms) for virial in both])
    return Comparison(
        frames,
        model.elements,
        np.concatenate(kinds),
        Paired(*np.transpose(energies)),
        Paired(*np.concatenate(forces, axis=1)),
        Paired(*np.reshape(virials, (-1, 2, 6)).swapaxes(0, 1)),
    )
