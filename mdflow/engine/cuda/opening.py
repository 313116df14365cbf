"""Find a GPU that works, without importing anything heavy where there is none."""

import ctypes
import sys
from collections.abc import Callable
from typing import TYPE_CHECKING

from mdflow.core.errors import MdflowError

if TYPE_CHECKING:
    from mdflow.engine.cuda.checked import CheckedBackend


class CudaUnavailable(Exception):
    """The message completes the words 'because ...'."""


class GpuUnfit(MdflowError):
    """No kernels can be trusted with a model on this card."""

    def __init__(self, reason: str) -> None:
        self.reason = reason
        """It completes the words 'because ...'."""
        super().__init__(
            f"the GPU is not used, because {reason}. Use device cpu; `mdflow bench` tells more."
        )


def open_gpu(reason: str, say: Callable[[str], None]) -> "CheckedBackend":
    """The first visible GPU. `say` hears of kernels that are dropped. Raises CudaUnavailable."""
    try:
        ctypes.CDLL("nvcuda.dll" if sys.platform == "win32" else "libcuda.so.1")
    except OSError:
        raise CudaUnavailable("this machine has no NVIDIA driver") from None
    try:
        import cupy

        from mdflow.engine.cuda.card import Card
        from mdflow.engine.cuda.checked import CheckedBackend
        from mdflow.engine.cuda.toolkit import driver

        card = Card(cupy, driver)
        card.try_out()
    except ImportError as error:
        raise CudaUnavailable(f"CuPy or Numba-CUDA does not import ({error})") from None
    except Exception as error:  # Each CUDA library has its own errors, with no common base.
        raise CudaUnavailable(f"no GPU can be opened ({error})") from None
    return CheckedBackend(card, reason, say)
