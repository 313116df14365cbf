"""The kinds of potential that the engine can run."""

from collections.abc import Callable
from typing import Any

import numpy as np

from mdflow.core.nep import NepModel
from mdflow.engine.backend import Backend
from mdflow.engine.nep.potential import NepPotential
from mdflow.engine.potential import Model, Potential

POTENTIALS: dict[type, Callable[[Any, np.ndarray, Backend], Potential]] = {NepModel: NepPotential}


def potential_for(model: Model, numbers: np.ndarray, backend: Backend) -> Potential:
    """`numbers` is (R, N): the batch's atomic numbers."""
    return POTENTIALS[type(model)](model, numbers, backend)
