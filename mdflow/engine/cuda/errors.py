"""Why a GPU cannot be used."""

from mdflow.core.errors import MdflowError


class CudaUnavailable(Exception):
    """The message completes the words 'because ...'."""


class GpuUnfit(MdflowError):
    """No kernels can be trusted with a model on this GPU."""

    def __init__(self, reason: str) -> None:
        self.reason = reason
        """It completes the words 'because ...'."""
        super().__init__(
            f"the GPU is not used, because {reason}. Use device cpu; `mdflow bench` tells more."
        )
