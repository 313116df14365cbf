"""Functions that Numba compiles for whichever target calls them."""

import hashlib
from collections.abc import Callable
from typing import Any

import numba
from numba import _dynfunc
from numba.core import codegen, compiler

OPTIONS: dict[str, Any] = {"error_model": "numpy", "_nrt": False, "no_cfunc_wrapper": True}
"""No exception on division by zero, and no reference counting: kernels never allocate."""


class _RawLibrary(codegen.JITCodeLibrary):
    def _optimize_functions(self, module: Any) -> None:
        module.data_layout = self._codegen._data_layout

    def _optimize_final_module(self) -> None:
        pass

    def _finalize_final_module(self) -> None:
        self._finalized = True


def _uncallable(library: Any, description: Any, environment: Any) -> Any:
    """Numba needs a Python function by which to know the compiled one."""
    library._ensure_finalized()
    module, name = description.lookup_module(), description.qualname
    return _dynfunc.make_function(module, name, "", 0, environment, (library,))


class InlineOnly(compiler.Compiler):
    """Numba's CPU compiler, stopping at unoptimised LLVM.

    Left alone it optimises each function and makes machine code of it, and then does both again
    in every caller. Here that happens once, in the kernel.
    """

    def define_pipelines(self) -> Any:
        state = self.state
        state.library = _RawLibrary(state.targetctx.codegen(), state.func_id.func_qualname)
        state.targetctx = state.targetctx.subtarget(get_executable=_uncallable)
        return super().define_pipelines()


def device(function: Callable[..., Any]) -> Any:
    """Compile `function` inline into the kernels that call it."""
    options = {"no_cpython_wrapper": True, "forceinline": True, "pipeline_class": InlineOnly}
    return numba.njit(**options, **OPTIONS)(named_apart(function))


def named_apart(function: Callable[..., Any]) -> Callable[..., Any]:
    """Give a closure a name that tells it from one made with other constants.

    The name is the key on disk and the linker's symbol. Were it shared, a cached kernel for one
    model could be linked to the code of another.
    """
    captured = [cell.cell_contents for cell in function.__closure__ or ()]
    if captured:
        names = repr([(v.__module__, v.__qualname__) if callable(v) else v for v in captured])
        function.__qualname__ += "_" + hashlib.sha256(names.encode()).hexdigest()[:16]
    return function
