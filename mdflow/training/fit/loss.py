"""GPUMD's loss, λe·RMSE(E/N) + λf·RMSE(F) + λv·RMSE(W/N), with weights on frames and atoms."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from mdflow.core.nep import NepModel
from mdflow.training.data.frames import LabelledFrame, kinds_in
from mdflow.training.fit.hyperparameters import Hyperparameters
from mdflow.training.kernels.arrays import ENERGY, FORCE, RESULTS, VIRIAL, VIRIAL_AXES

_FLOOR = 1e-4
"""In eV: rounds off each RMSE's kink at zero, where its weight in a step would be infinite."""


class Residuals(NamedTuple):
    """Predictions less labels, or a weight for the square of each."""

    energies: np.ndarray
    """(frames,), in eV/atom."""
    forces: np.ndarray
    """(atoms, 3)."""
    virials: np.ndarray
    """(frames, 6), in eV/atom; zero where there is no label."""


class BatchLabels:
    """The reference energies, forces and virials of one batch, and their weights in the loss."""

    def __init__(
        self, frames: Sequence[LabelledFrame], model: NepModel, settings: Hyperparameters
    ) -> None:
        self.sizes = np.array([len(frame.system) for frame in frames])
        self.starts = np.cumsum(self.sizes) - self.sizes
        kinds = [kinds_in(frame, model) for frame in frames]
        counts = [np.bincount(own, minlength=len(model.elements)) for own in kinds]
        self.shares = np.array(counts) / self.sizes[:, None]
        """(frames, kinds): the compositions."""
        self.energies = np.array([frame.energy for frame in frames]) / self.sizes
        self.forces = np.concatenate([frame.forces for frame in frames])
        self.has_virial = np.array([[frame.virial is not None] for frame in frames])
        virials = np.array([np.zeros((3, 3)) if f.virial is None else f.virial for f in frames])
        a, b = np.transpose(VIRIAL_AXES)
        self.virials = (virials[:, a, b] + virials[:, b, a]) / (2 * self.sizes[:, None])
        self.counts = np.array([len(frames), self.forces.size, 6 * self.has_virial.sum()])
        """Of energies, force components and virial components."""

        by_frame = np.array([frame.weight for frame in frames]) ** 2
        by_atom = np.repeat(by_frame, self.sizes)
        if settings.element_weights:
            by_atom *= np.array(settings.element_weights)[np.concatenate(kinds)] ** 2
        if delta := settings.force_delta:
            by_atom *= delta / (delta + np.linalg.norm(self.forces, axis=1))
        self.weights = Residuals(
            by_frame * [frame.energy_weight for frame in frames],
            by_atom[:, None],
            by_frame[:, None] * np.repeat([1, settings.shear_weight**2], 3),
        )

    def residuals(self, results: np.ndarray, offsets: np.ndarray) -> Residuals:
        """Predictions less labels, from each atom's results and each kind's energy offset."""
        means = np.add.reduceat(results, self.starts) / self.sizes[:, None]
        return Residuals(
            means[:, ENERGY] + (self.shares @ offsets - self.energies),
            results[:, FORCE:VIRIAL] - self.forces,
            (means[:, VIRIAL:] - self.virials) * self.has_virial,
        )

    def squares(self, residuals: Residuals) -> np.ndarray:
        """(2, 3): the sums of squares of each quantity, weighted and plain."""
        both = zip(residuals, self.weights, strict=True)
        return np.transpose([(np.vdot(r, r * weight), np.vdot(r, r)) for r, weight in both])

    def seeds(self, residuals: Residuals, factors: np.ndarray) -> np.ndarray:
        """The derivative of Σ factors × weighted sums of squares by each atom's results."""
        parts = zip(factors, residuals, self.weights, strict=True)
        energies, forces, virials = (2 * factor * weight * r for factor, r, weight in parts)
        by_frame = np.zeros((len(self.sizes), RESULTS))
        by_frame[:, ENERGY], by_frame[:, VIRIAL:] = energies, virials
        seeds = np.repeat(by_frame / self.sizes[:, None], self.sizes, axis=0)
        seeds[:, FORCE:VIRIAL] = forces
        return seeds


class Loss:
    """The loss of a whole set of frames, as a function of its weighted sums of squared errors."""

    def __init__(self, batches: Sequence[BatchLabels], settings: Hyperparameters) -> None:
        self.counts = np.maximum(sum((labels.counts for labels in batches), np.zeros(3)), 1)
        lambdas = [settings.energy_weight, settings.force_weight, settings.virial_weight]
        self._lambdas = np.array(lambdas)

    def value(self, squares: np.ndarray) -> float:
        return float(self._lambdas @ (np.sqrt(squares / self.counts + _FLOOR**2) - _FLOOR))

    def slopes(self, squares: np.ndarray) -> np.ndarray:
        """The derivative of the loss by each of the three sums of squares."""
        return self._lambdas / (2 * self.counts * np.sqrt(squares / self.counts + _FLOOR**2))
