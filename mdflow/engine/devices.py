"""Choose a backend, and say why."""

import warnings
from collections.abc import Callable

import numpy as np

from mdflow.core.errors import InputError
from mdflow.engine.backend import Backend
from mdflow.engine.cpu.backend import CpuBackend
from mdflow.engine.cuda.errors import CudaUnavailable, GpuUnfit
from mdflow.engine.cuda.opening import open_gpu
from mdflow.engine.potential import Model


class Devices:
    """What a user's `device` stands for. `auto` takes a GPU if one works; `cuda` never falls back.

    `say` hears of a GPU's kernels that fail their check.
    """

    def __init__(
        self,
        device: str = "auto",
        threads: int | None = None,
        say: Callable[[str], None] = warnings.warn,
    ) -> None:
        if device not in ("auto", "cpu", "cuda"):
            raise InputError(f"there is no device {device!r}", "Use auto, cpu or cuda")
        self._device, self._threads = device, threads
        self.gpu, reason = None, "as asked"
        try:
            if device != "cpu":
                self.gpu = open_gpu(reason if device == "cuda" else "because it is available", say)
        except CudaUnavailable as fault:
            if device == "cuda":
                raise InputError(
                    f"device cuda was asked for, but {fault}",
                    "Run on a GPU node with mdflow's cuda12 or cuda13 extra installed, "
                    "or use device cpu",
                ) from None
            reason = f"because {fault}"
        self.preferred: Backend = self.gpu or CpuBackend(threads, reason)

    def backend_for(self, model: Model, numbers: np.ndarray) -> Backend:
        """One that runs this model correctly on atoms of these atomic numbers."""
        try:
            if self.gpu:
                self.gpu.check(model, numbers)
        except GpuUnfit as error:
            if self._device == "cuda":
                raise
            return CpuBackend(self._threads, f"because {error.reason}")
        return self.preferred


def select_backend(device: str = "auto", threads: int | None = None) -> Backend:
    """Before a model is known. A GPU then refuses any model whose check it fails."""
    return Devices(device, threads).preferred
