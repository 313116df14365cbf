"""Frames made ready for fitting: in batches, with their labels, beside an evaluator."""

from collections.abc import Sequence

import numpy as np

from mdflow.core.nep import NepModel
from mdflow.engine.backend import Backend
from mdflow.training.data.frames import LabelledFrame, fit_offsets
from mdflow.training.fit.batches import BatchStore, pack, split_evenly
from mdflow.training.fit.evaluator import Evaluator
from mdflow.training.fit.hyperparameters import Hyperparameters
from mdflow.training.fit.loss import BatchLabels, Loss, Residuals

_BATCHES_WANTED, _BATCH_ATOMS = 100, (250, 2000)
_SAMPLE_OF_EACH_KIND = 5000


class FitProblem:
    """The packed and labelled batches of a fit, numbered with the training ones first."""

    def __init__(
        self,
        model: NepModel,
        train: Sequence[LabelledFrame],
        test: Sequence[LabelledFrame],
        settings: Hyperparameters,
        backend: Backend,
        store: BatchStore,
    ) -> None:
        atoms = sum(len(frame.system) for frame in train)
        each = settings.batch_atoms or int(np.clip(atoms / _BATCHES_WANTED, *_BATCH_ATOMS))
        self.store = store
        self.labels: list[BatchLabels] = []

        def add(frames: Sequence[LabelledFrame]) -> range:
            first, sizes = len(self.labels), np.array([len(frame.system) for frame in frames])
            for run in split_evenly(sizes, each) if frames else ():
                batch = [frames[index] for index in run]
                self.store.add(pack(model, batch, backend.lanes))
                self.labels.append(BatchLabels(batch, model, settings))
            return range(first, len(self.labels))

        self.train, self.test = add(train), add(test)
        self.evaluator = Evaluator(model, self.store.room, backend)
        self.train_loss, self.test_loss = (
            Loss([self.labels[index] for index in part], settings)
            for part in (self.train, self.test)
        )

    def residuals(self, batch: int, offsets: np.ndarray) -> Residuals:
        return self.labels[batch].residuals(self.evaluator.predict(self.store[batch]), offsets)

    def squares(self, batches: range, offsets: np.ndarray) -> np.ndarray:
        """As `BatchLabels.squares`, over these batches."""
        each = (self.labels[index].squares(self.residuals(index, offsets)) for index in batches)
        return sum(each, np.zeros((2, 3)))

    def best_offsets(self, offsets: np.ndarray) -> np.ndarray:
        """The energy offsets in eV that best suit the present weights, by least squares."""
        labels = [self.labels[index] for index in self.train]
        return offsets - fit_offsets(
            np.concatenate([each.shares for each in labels]),
            np.concatenate([self.residuals(index, offsets).energies for index in self.train]),
            np.concatenate([each.weights.energies for each in labels]),
        )

    def sample(self) -> tuple[np.ndarray, np.ndarray]:
        """The descriptors and kinds of some training atoms of every kind."""
        descriptors, sampled_kinds = [], []
        seen = np.zeros(self.labels[0].shares.shape[1], int)
        for index in self.train:
            batch = self.store[index]
            kinds = batch.tile_kind[batch.slots // batch.atoms.shape[1]]
            if (wanted := seen[kinds] < _SAMPLE_OF_EACH_KIND).any():
                self.evaluator.predict(batch)
                seen += np.bincount(kinds, minlength=len(seen))
                descriptors.append(self.evaluator.descriptors()[wanted])
                sampled_kinds.append(kinds[wanted])
        return np.concatenate(descriptors, dtype=float), np.concatenate(sampled_kinds)
