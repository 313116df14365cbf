"""Find a GPU that works, without importing anything heavy where there is none."""

import ctypes
import sys
from collections.abc import Callable
from typing import TYPE_CHECKING

from mdflow.engine.cuda.errors import CudaUnavailable

if TYPE_CHECKING:
    from mdflow.engine.cuda.checked import CheckedBackend


def open_gpu(reason: str, say: Callable[[str], None]) -> "CheckedBackend":
    """The first visible GPU. `say` hears of kernels that are dropped. Raises CudaUnavailable."""
    try:
        ctypes.CDLL("nvcuda.dll" if sys.platform == "win32" else "libcuda.so.1")
    except OSError:
        raise CudaUnavailable("this machine has no NVIDIA driver") from None
    try:
        import cupy

        from mdflow.engine.cuda.checked import CheckedBackend
        from mdflow.engine.cuda.gpu import Gpu
        from mdflow.engine.cuda.toolkit import driver

        gpu = Gpu(cupy, driver)
        gpu.try_out()
    except ImportError as error:
        raise CudaUnavailable(f"CuPy or Numba-CUDA does not import ({error})") from None
    except Exception as error:  # Each CUDA library has its own errors, with no common base.
        raise CudaUnavailable(f"no GPU can be opened ({error})") from None
    return CheckedBackend(gpu, reason, say)
