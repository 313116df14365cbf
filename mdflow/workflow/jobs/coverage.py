"""Whether a structure lies within a potential's training data."""

from itertools import combinations_with_replacement
from pathlib import Path

import numpy as np

from mdflow.core.errors import InputError
from mdflow.core.nep import NepModel
from mdflow.core.system import System
from mdflow.engine import select_backend
from mdflow.training.fit.prediction import predict
from mdflow.training.novelty import Coverage

TOLERATED_SHARE = 0.02
"""Of novel atoms. Over the training data as a whole, the share is 0.001."""
_REMEDY = "so κ may be wrong: train the potential on this material at these conditions."


def extrapolation_warning(path: Path, model: NepModel, system: System) -> str | None:
    """A sentence if `system` leaves the data that the file at `path` sums up."""
    try:
        coverage = Coverage.read(path)
    except InputError as error:  # A finished run is not thrown away for this.
        return f"Extrapolation was not checked: {error.problem}."
    if coverage.centres.shape != (len(model.elements), len(model.q_scaler)):
        return f"Extrapolation was not checked: {path.name} belongs to another potential."
    for pair in combinations_with_replacement(np.unique(model.kinds_of(system.numbers)), 2):
        if not coverage.together[pair]:
            names = " together with ".join(dict.fromkeys(model.elements[kind] for kind in pair))
            return f"The potential's training data never hold {names}, {_REMEDY}"
    (frame,) = predict(model, [system], select_backend("cpu", 1))
    if (coverage.novelty(frame) > 1).mean() <= TOLERATED_SHARE:
        return None
    # With no figure of its own, the sentence is the same for every run that it is true of.
    return f"Over {TOLERATED_SHARE:.0%} of the atoms are outside the training data, {_REMEDY}"
