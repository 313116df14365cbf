"""Take all of a step's samples of single atoms in one launch, whichever meters want them."""

from collections.abc import Iterable
from typing import Any

import numpy as np

from mdflow.engine.backend import Backend, Launch
from mdflow.engine.kernels import sampling
from mdflow.engine.kernels.correlation import History
from mdflow.engine.md.meters import Meter


class Sampler:
    def __init__(self, backend: Backend, view: sampling.View, meters: Iterable[Meter]) -> None:
        self._backend, self._view, self._meters = backend, view, list(meters)
        no_sums = backend.zeros((1, 0), np.float64)
        no_history = History(
            backend.zeros((1, 0), np.int32), backend.zeros((1, 0, 1, 1, 1), np.float32), 1, 0
        )
        fields: dict[str, Any] = {k: v for meter in self._meters for k, v in meter.probes.items()}
        unused = sampling.Probes(no_sums, no_sums, 0, no_history, no_history)
        self._probes = unused._replace(**fields)
        self._bound: dict[int, list[Launch]] = {0: []}
        """By the probes that are due."""

    def launches(self, step: int) -> list[Launch]:
        """What to run once this step is closed."""
        due = sum(meter.due(step) for meter in self._meters)
        if due not in self._bound:
            places = max(meter.places for meter in self._meters if meter.due(step))
            size, arrays = (len(self._view.step), places), (self._view, self._probes, due)
            self._bound[due] = [self._backend.bind(sampling.sample, *size, *arrays)]
        return self._bound[due] + [each for meter in self._meters for each in meter.launches(step)]
