"""A GPU for the tests: this machine's if it has one, and otherwise an emulated one."""

import pytest
from emulator import emulated_backend

from mdflow.engine import select_backend
from mdflow.engine.cuda.backend import CudaBackend

HAS_GPU = select_backend("auto").name == "cuda"
emulated_only = pytest.mark.skipif(HAS_GPU, reason="needs the emulator, or a machine with no GPU")


def gpu_backend(reverse=False, variant=None):
    if HAS_GPU:
        return CudaBackend(select_backend("cuda").gpu, variant=variant)
    return emulated_backend(reverse, variant)
