"""Functions that Numba compiles for whichever target calls them."""

import hashlib
from collections.abc import Callable
from typing import Any

import numba

OPTIONS: dict[str, Any] = {"error_model": "numpy", "_nrt": False, "no_cfunc_wrapper": True}
"""No exception on division by zero, and no reference counting: kernels never allocate."""


def device(function: Callable[..., Any]) -> Any:
    """Compile `function` inline into the kernels that call it."""
    return numba.njit(no_cpython_wrapper=True, forceinline=True, **OPTIONS)(named_apart(function))


def named_apart(function: Callable[..., Any]) -> Callable[..., Any]:
    """Give a closure a name that tells it from one made with other constants.

    The name is the key on disk and the linker's symbol. Were it shared, a cached kernel for one
    model could be linked to the code of another.
    """
    captured = [cell.cell_contents for cell in function.__closure__ or ()]
    if captured:
        names = repr([getattr(value, "__qualname__", value) for value in captured])
        function.__qualname__ += "_" + hashlib.sha256(names.encode()).hexdigest()[:16]
    return function
