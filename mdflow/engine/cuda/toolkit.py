"""The one place that imports Numba-CUDA."""

import numpy as np

# Numba-CUDA 0.30 registers an overload of np.row_stack, which NumPy 2.5 removed.
if not hasattr(np, "row_stack"):
    setattr(np, "row_stack", lambda arrays: np.vstack(arrays))  # noqa: B010

from cuda.core import LaunchConfig, launch
from numba import cuda

__all__ = ["LaunchConfig", "cuda", "launch"]
