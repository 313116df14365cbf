"""The one place that imports Numba-CUDA and NVIDIA's bindings, or relies on their internals.

Numba-CUDA is in maintenance mode. A move to its successor starts here: it must turn a thread
function into PTX, and say how a kernel's arguments are laid out.
"""

import struct
from functools import cache
from types import SimpleNamespace
from typing import Any
from unittest.mock import patch

import numba
import numpy as np

# Numba-CUDA 0.30 registers an overload of np.row_stack, which NumPy 2.5 removed.
if not hasattr(np, "row_stack"):
    setattr(np, "row_stack", lambda arrays: np.vstack(arrays))  # noqa: B010

from cuda.bindings import driver, nvjitlink
from numba import cuda, types
from numba.core.compiler_lock import global_compiler_lock
from numba.cuda import dispatcher
from numba.cuda.cudadrv import nvvm
from numba_cuda import __version__ as NUMBA_CUDA_VERSION

__all__ = ["NUMBA_CUDA_VERSION", "cuda", "driver", "marshal", "nvjitlink", "nvvm", "to_ptx"]

WORD_BYTES = 8


@cache
def to_ptx(function: Any, arguments: tuple[types.Type, ...], capability: tuple[int, int]) -> str:
    """Numba-CUDA would ask the driver at each function that a kernel calls. This answers for it."""
    device = SimpleNamespace(compute_capability=capability)
    with global_compiler_lock, patch.object(dispatcher, "get_current_device", lambda: device):
        return str(cuda.compile_ptx(function, numba.void(*arguments), cc=capability)[0])


def marshal(argument: Any, device_array: type) -> tuple[types.Type, bytes]:
    """Its Numba type, and one word for each of the kernel's parameters that it becomes.

    Numba passes each member of a tuple by itself, and an array as two unused pointers, its size,
    item size, address, shape and strides.
    """
    if isinstance(argument, tuple):
        kinds, words = zip(*(marshal(part, device_array) for part in argument), strict=True)
        return _tuple_type(kinds, type(argument)), b"".join(words)
    if isinstance(argument, device_array):
        return _marshal_array(argument)
    if isinstance(argument, int | float | np.number):
        return numba.typeof(argument), np.array(argument).tobytes().ljust(WORD_BYTES, b"\0")
    raise TypeError(f"a GPU kernel cannot take a {type(argument).__name__}")


def _marshal_array(array: Any) -> tuple[types.Type, bytes]:
    numbers = (0, 0, array.size, array.itemsize, array.data.ptr, *array.shape, *array.strides)
    kind = _array_type(array.dtype, array.ndim, "C" if array.flags.c_contiguous else "A")
    return kind, struct.pack(f"{len(numbers)}q", *numbers)


_tuple_type = cache(types.BaseTuple.from_types)


@cache
def _array_type(dtype: np.dtype, axes: int, layout: str) -> types.Type:
    return types.Array(numba.from_dtype(dtype), axes, layout)
