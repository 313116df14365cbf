"""The trainer's kernels on the GPU if there is one, and otherwise on an emulated card."""

from importlib.util import find_spec

import numpy as np
import pytest
from models import rock_salt, toy_model

from mdflow.engine import select_backend


@pytest.mark.skipif(not find_spec("scipy"), reason="the trainer finds its pairs with SciPy")
def test_predictions_and_gradients_match_the_cpus():
    from emulator import emulated_backend

    from mdflow.training.data.frames import Structure
    from mdflow.training.fit.batches import BatchSizes, pack
    from mdflow.training.fit.evaluator import Evaluator

    model, frames = toy_model(), [Structure(rock_salt((2, 1, 1), 0.2, seed)) for seed in range(2)]

    def results_and_gradient(backend):
        tiles = pack(model, frames, backend.lanes)
        evaluator = Evaluator(model, BatchSizes.of(tiles), backend)
        results = evaluator.predict(tiles)
        return [results, *evaluator.gradient(np.random.default_rng(0).normal(size=results.shape))]

    gpu = select_backend("auto")
    backends = (gpu if gpu.name == "cuda" else emulated_backend(), select_backend("cpu", 1))
    for ours, theirs in zip(*map(results_and_gradient, backends), strict=True):
        assert theirs.any()
        np.testing.assert_allclose(ours, theirs, atol=1e-4 * abs(theirs).max())
