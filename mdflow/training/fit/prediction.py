"""A model's predictions for many frames, of any mix of sizes and cells."""

from collections.abc import Iterator, Sequence
from typing import NamedTuple

import numpy as np

from mdflow.core.nep import NepModel
from mdflow.core.system import System
from mdflow.engine.backend import Backend
from mdflow.training.data.frames import Structure
from mdflow.training.fit.batches import BatchSizes, pack, split_evenly
from mdflow.training.fit.evaluator import Evaluator
from mdflow.training.kernels.arrays import ENERGY, FORCE, VIRIAL

_BATCH_ATOMS = 2000
_AS_MATRIX = np.array([[0, 3, 5], [3, 1, 4], [5, 4, 2]])


class Prediction(NamedTuple):
    energy: float
    forces: np.ndarray
    virial: np.ndarray
    """(3, 3) in eV, of the whole cell."""
    kinds: np.ndarray
    descriptors: np.ndarray
    """(atoms, descriptors), scaled."""


def predict(model: NepModel, systems: Sequence[System], backend: Backend) -> list[Prediction]:
    return list(predictions(model, [Structure(system) for system in systems], backend))


def predictions(
    model: NepModel, frames: Sequence[Structure], backend: Backend
) -> Iterator[Prediction]:
    if not frames:
        return
    sizes = np.array([len(frame.system) for frame in frames])
    model, evaluator = model.without_constant_neurons(), None
    for run in split_evenly(sizes, _BATCH_ATOMS):
        batch = pack(model, [frames[index] for index in run], backend.lanes)
        room = BatchSizes.of(batch)
        if evaluator is None or np.greater(room, evaluator.room).any():
            evaluator = Evaluator(model, BatchSizes(*(size + size // 4 for size in room)), backend)
        ends = np.cumsum(sizes[run])[:-1]
        all_results = np.split(evaluator.predict(batch), ends)
        descriptors = np.split(evaluator.descriptors() * model.q_scaler, ends)
        for index, results, own in zip(run, all_results, descriptors, strict=True):
            kinds, totals = model.kinds_of(frames[index].system.numbers), results.sum(axis=0)
            energy = float(totals[ENERGY] - (model.element_bias + model.bias)[kinds].sum())
            forces = results[:, FORCE:VIRIAL].copy()
            yield Prediction(energy, forces, totals[VIRIAL:][_AS_MATRIX], kinds, own)
