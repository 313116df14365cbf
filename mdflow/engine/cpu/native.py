"""Compile a `@device` function to machine code, or find it on disk, and bind its arguments.

Every such function takes a stored named tuple and three integers. So compiled code can call any of
them through a pointer, and none needs a wrapper for Python.
"""

import ctypes
import gc
import hashlib
from collections.abc import Iterator
from contextlib import contextmanager
from functools import cache
from typing import Any

import llvmlite.binding as llvm
import numpy as np
from llvmlite import ir
from numba import types
from numba.core.compiler_lock import global_compiler_lock
from numba.core.registry import cpu_target

from mdflow.engine.cpu import cache as disk
from mdflow.jit import traced
from mdflow.jit.stored import store, words_in
from mdflow.jit.values import INT32, INT64, Value, builder

_POINTER = ir.IntType(8).as_pointer()
# Numba's convention: room for a result and for an exception come first, and a status is returned.
_SIGNATURE = ir.FunctionType(INT32, [_POINTER] * 3 + [INT64] * 3)
_PROTOTYPE = ctypes.CFUNCTYPE(ctypes.c_int, *[ctypes.c_void_p] * 3, *[ctypes.c_int64] * 3)


class Arguments:
    """A named tuple, written down for compiled code to read."""

    def __init__(self, values: tuple[Any, ...]) -> None:
        self.values = values
        self.kind, words = store(values)
        self.words = np.frombuffer(words, np.int64).copy()


class Call:
    """A compiled function of (arguments, worker, first, count), with the first of them bound."""

    def __init__(self, function: Any, arguments: Arguments) -> None:
        self.function, self.name, self.arguments = function, function.__name__, arguments
        self.addresses = (_address(function, arguments.kind), arguments.words.ctypes.data)

    def __call__(self, worker: int, first: int, count: int) -> None:
        """Other Python threads run meanwhile."""
        code, words = self.addresses
        unused = (ctypes.c_void_p * 1)()
        _PROTOTYPE(code)(unused, unused, words, worker, first, count)


@traced
def call_native(addresses: Any, worker: Any, first: Any, count: Any) -> Any:
    """Make a `Call` from compiled code. Returns whether it raised an exception."""
    emit = builder()
    with emit.goto_entry_block():
        unused = emit.bitcast(emit.alloca(_POINTER), _POINTER)
    code = emit.inttoptr(addresses[0].llvm, _SIGNATURE.as_pointer())
    words = emit.inttoptr(addresses[1].llvm, _POINTER)
    return Value(emit.call(code, [unused, unused, words, worker.llvm, first.llvm, count.llvm])) > 0


@traced
def prepare(arguments: Any) -> None:
    """The first thing that a native function does, to let LLVM make better code of it."""
    emit = builder()
    pointer = emit.function.args[:3][-1]  # The third, or in a rehearsal the only one.
    pointer.add_attribute("noalias")
    pointer.attributes.dereferenceable = 8 * words_in(arguments._kind)
    pointer.attributes.align = 8
    # LLVM spills vectors to wherever the stack happens to be, unless a variable needs more.
    with emit.goto_entry_block():
        slot = emit.alloca(INT32)
        slot.align = 64
    emit.asm(ir.FunctionType(ir.VoidType(), [slot.type]), "", "r", [slot], side_effect=True)


@cache
def _machine() -> llvm.TargetMachine:
    options = {"opt": 2}
    cpu_target.target_context.codegen()._customize_tm_options(options)
    return llvm.Target.from_triple(llvm.get_process_triple()).create_target_machine(**options)


@cache
def _linker() -> llvm.ExecutionEngine:
    return llvm.create_mcjit_compiler(llvm.parse_assembly(""), _machine())


@global_compiler_lock
@cache
def _address(function: Any, kind: types.Type) -> int:
    name = f"{function.__module__}.{function.__qualname__}({kind})"
    symbol = f"{function.__name__}_{hashlib.sha256(name.encode()).hexdigest()[:24]}"
    if (code := disk.load(name)) is None:
        with _no_garbage_collection():
            code = machine_code(optimised(function, kind, symbol))
        disk.save(name, code)
    return link(code, symbol)


def machine_code(module: llvm.ModuleRef) -> bytes:
    return bytes(_machine().emit_object(module))


def link(code: bytes, symbol: str) -> int:
    """Load an object file for good, and return the address of its function."""
    linker = _linker()
    linker.add_object_file(llvm.ObjectFileRef.from_data(code))
    linker.finalize_object()
    return int(linker.get_function_address(symbol))


def optimised(function: Any, kind: types.Type, symbol: str) -> llvm.ModuleRef:
    """A module that exports only this function, with all that it calls inlined."""
    signature = (kind, types.int64, types.int64, types.int64)
    function.compile(signature)
    compiled = function.overloads[signature]
    module = compiled.library._final_module.clone()
    for each in (*module.functions, *module.global_variables):
        if each.name == compiled.fndesc.llvm_func_name:
            each.name = symbol
        elif not each.is_declaration:
            each.linkage = "internal"
    tuning = llvm.create_pipeline_tuning_options(speed_level=2)
    # Kernels are vectorised and unrolled as they are written.
    tuning.loop_vectorization = tuning.loop_unrolling = tuning.slp_vectorization = False
    passes = llvm.create_pass_builder(_machine(), tuning)
    passes.getModulePassManager().run(module, passes)
    return module


@contextmanager
def _no_garbage_collection() -> Iterator[None]:
    """Compiling makes many objects that last, and searching them would take a tenth of its time."""
    was_on = gc.isenabled()
    gc.disable()
    try:
        yield
    finally:
        if was_on:
            gc.enable()
