"""A NEP behind the engine's `Potential` seam."""

import hashlib
import pickle
from collections.abc import Mapping
from dataclasses import astuple
from typing import Any

import numpy as np

from mdflow.core.nep import NepModel
from mdflow.engine.backend import Backend
from mdflow.engine.nep.shape import cutoffs_of
from mdflow.engine.nep.streams.family import StreamFamily
from mdflow.engine.nep.tiles.family import TileFamily
from mdflow.engine.nep.warps.family import WarpFamily
from mdflow.engine.potential import Family
from mdflow.engine.variant import STREAMS, TILES, WARPS

_FAMILIES: dict[str, Any] = {TILES: TileFamily, WARPS: WarpFamily, STREAMS: StreamFamily}


class NepPotential:
    def __init__(self, model: NepModel, numbers: np.ndarray, backend: Backend) -> None:
        model = model.without_constant_neurons()
        self.longest_cutoff = float(cutoffs_of(model).reach.max())
        self._model = model = model.cut_to(np.unique(model.kinds_of(numbers)))
        self.kinds = model.kinds_of(numbers)
        self.offsets = -(model.element_bias + model.bias)[self.kinds]
        cutoffs = cutoffs_of(model)
        self.cutoffs = np.stack([cutoffs.reach, cutoffs.close], axis=-1)
        self.families: Mapping[str, Family] = {
            name: _FAMILIES[name](model, backend)
            for name in backend.families
            if _FAMILIES[name].fits(model, numbers.size, backend)
        }

    @property
    def digest(self) -> str:
        return hashlib.sha256(pickle.dumps(astuple(self._model))).hexdigest()
