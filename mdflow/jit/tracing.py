"""Turn a plain Python function into straight-line machine code that kernels can call.

The function runs at compile time on Values. So its loops unroll, its lists live in registers, its
constants fold, and it works on whatever its caller passes: vectors on a CPU, scalars on a GPU.
"""

import inspect
from collections.abc import Callable
from functools import cache, partial
from typing import Any

import numpy as np
from llvmlite import ir
from numba import types
from numba.core import cgutils
from numba.core.datamodel import default_manager
from numba.extending import intrinsic, models, register_model

from mdflow.jit.device import named_apart
from mdflow.jit.memory import Axis, Memory
from mdflow.jit.stored import Stored
from mdflow.jit.values import INT64, Trace, Value, builder, current

_SCALARS = {
    "i1": types.boolean,
    "i32": types.int32,
    "i64": types.int64,
    "float": types.float32,
    "double": types.float64,
}


class Lanes(types.Type):
    """The Numba type of a vector register."""

    def __init__(self, scalar: types.Type, width: int) -> None:
        self.scalar, self.width = scalar, width
        super().__init__(f"{scalar}x{width}")


@register_model(Lanes)
class _LanesModel(models.PrimitiveModel):
    def __init__(self, manager: Any, lanes: Lanes) -> None:
        element = manager.lookup(lanes.scalar).get_value_type()
        super().__init__(manager, lanes, ir.VectorType(element, lanes.width))


def traced(function: Callable[..., Any]) -> Any:
    """Make `function` callable from `@device` code.

    It takes numbers, arrays, and tuples and named tuples of them; a tuple arrives as a NumPy array
    of Values. It returns the same, or nothing.
    """

    @cache
    def result_type(argument_types: tuple[types.Type, ...]) -> types.Type:
        """Found by a rehearsal, whose instructions are thrown away."""
        llvm_types = [default_manager.lookup(kind).get_value_type() for kind in argument_types]
        rehearsal = ir.Function(ir.Module(), ir.FunctionType(ir.VoidType(), llvm_types), "f")
        trace = Trace(ir.IRBuilder(rehearsal.append_basic_block()))
        return _run(function, trace, argument_types, rehearsal.args)[0]

    def generate(context: Any, emit: ir.IRBuilder, signature: Any, arguments: Any) -> ir.Value:
        checked = context.enable_boundscheck
        trace = Trace(emit, partial(cgutils.do_boundscheck, context, emit) if checked else None)
        return _run(function, trace, signature.args, arguments)[1]

    def typer(typing_context: Any, *argument_types: types.Type) -> Any:
        return result_type(argument_types)(*argument_types), generate

    parameters = [parameter.replace(annotation=parameter.empty) for parameter in _inputs(function)]
    context = inspect.Parameter("typing_context", inspect.Parameter.POSITIONAL_OR_KEYWORD)
    typer.__signature__ = inspect.Signature([context, *parameters])  # type: ignore[attr-defined]
    typer.__name__, typer.__doc__ = function.__name__, function.__doc__
    typer.__qualname__ = named_apart(function).__qualname__
    return intrinsic(typer)


def _inputs(function: Callable[..., Any]) -> Any:
    return inspect.signature(function).parameters.values()


def _run(function: Any, trace: Trace, kinds: Any, arguments: Any) -> tuple[types.Type, ir.Value]:
    token = current.set(trace)
    try:
        return _pack(function(*map(_unpack, kinds, arguments)))
    finally:
        current.reset(token)


class _Fields:
    """A named tuple that unpacks only the fields that are asked for, to compile faster."""

    def __init__(self, kind: types.BaseNamedTuple | Stored, llvm: ir.Value) -> None:
        self._kind, self._llvm = kind, llvm
        self._unpacked: dict[tuple[str, ir.Block], Any] = {}

    def __getattr__(self, name: str) -> Any:
        # What was unpacked inside one branch does not exist in another.
        if (key := (name, builder().block)) not in self._unpacked:
            self._unpacked[key] = self._read(name)
        return self._unpacked[key]

    def _read(self, name: str) -> Any:
        if isinstance(self._kind, Stored):
            kind, llvm = self._kind.load(builder(), self._llvm, name)
        else:
            index = self._kind.fields.index(name)
            kind, llvm = self._kind[index], builder().extract_value(self._llvm, index)
        return _unpack(kind, llvm)


def _unpack(kind: types.Type, llvm: ir.Value) -> Any:
    if isinstance(kind, types.NoneType):
        return None
    if isinstance(kind, types.Array):
        return _unpack_array(kind, llvm)
    if isinstance(kind, types.BaseNamedTuple | Stored):
        return _Fields(kind, llvm)
    if isinstance(kind, types.BaseTuple):
        parts = [_unpack(part, builder().extract_value(llvm, i)) for i, part in enumerate(kind)]
        return np.array(parts, object)
    return Value(llvm)


def _unpack_array(kind: types.Array, llvm: ir.Value) -> Memory:
    field = default_manager.lookup(kind).get_field_position
    item = default_manager.lookup(kind.dtype).get_data_type()
    axes = [
        Axis(*(builder().extract_value(llvm, [field(name), axis]) for name in ("shape", "strides")))
        for axis in range(kind.ndim)
    ]
    if kind.layout == "C" and axes:
        axes[-1] = Axis(axes[-1].length, INT64(_item_bytes(item)))
    return Memory(builder().extract_value(llvm, field("data")), item, tuple(axes))


def _item_bytes(item: ir.Type) -> int:
    kind = _value_type(Value(item(None)))
    bits = kind.scalar.bitwidth * kind.width if isinstance(kind, Lanes) else kind.bitwidth
    return int(bits) // 8


def _value_type(value: Value) -> types.Type:
    scalar = _SCALARS[str(value.element)]
    return Lanes(scalar, value.width) if value.width > 1 else scalar


def _pack(result: Any) -> tuple[types.Type, ir.Value]:
    if result is None:
        return types.none, cgutils.voidptr_t(None)
    if isinstance(result, Value):
        return _value_type(result), result.llvm
    if isinstance(result, Memory):
        return _pack_array(result)
    if isinstance(result, _Fields):
        return result._kind, result._llvm
    kinds, parts = zip(*map(_pack, result), strict=True) if len(result) else ((), ())
    kind = types.BaseTuple.from_types(kinds, type(result) if hasattr(result, "_fields") else None)
    packed = default_manager.lookup(kind).get_value_type()(None)
    for index, part in enumerate(parts):
        packed = builder().insert_value(packed, part, index)
    return kind, packed


def _pack_array(memory: Memory) -> tuple[types.Type, ir.Value]:
    # Every view has constant last strides, and inlining carries them to where they are used.
    kind = types.Array(_value_type(Value(memory.item(None))), len(memory.axes), "A")
    model = default_manager.lookup(kind)
    field = model.get_field_position
    packed = builder().insert_value(model.get_value_type()(None), memory.pointer, field("data"))
    for index, axis in enumerate(memory.axes):
        packed = builder().insert_value(packed, axis.length, [field("shape"), index])
        packed = builder().insert_value(packed, axis.stride, [field("strides"), index])
    return kind, packed
