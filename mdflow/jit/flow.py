"""Loops and branches inside a traced function, for kernels whose threads must stay in step."""

from collections.abc import Iterator
from contextlib import AbstractContextManager
from typing import Any

import numpy as np
from llvmlite import ir
from numba.core import cgutils

from mdflow.jit.values import INT32, Value, builder, convert


def loop(start: Any, stop: Any, step: int = 1, unroll: bool = False) -> Iterator[Value]:
    """`range` at run time, in int32. The body is traced once, and cannot `break`."""
    emit, bounds = builder(), [convert(bound, INT32).llvm for bound in (start, stop, step)]
    with cgutils.for_range_slice(emit, *bounds, intp=INT32) as (index, _):
        yield Value(index)
        last = emit.block
    if not unroll:
        # LLVM knows a loop's hints by their first member, which is the list itself.
        hint = emit.module.add_metadata(["llvm.loop.unroll.disable"])
        hints = ir.MDValue(emit.module, [], name=str(len(emit.module.metadata)))
        hints.operands = (hints, hint)
        last.terminator.set_metadata("llvm.loop", hints)


def when(condition: Value) -> AbstractContextManager[Any]:
    """`if` at run time."""
    return builder().if_then(condition.llvm)


class Carried:
    """Values that a `loop` or a `when` changes. They end up in registers."""

    def __init__(self, values: Any) -> None:
        self._places = [cgutils.alloca_once(builder(), value.llvm.type) for value in values]
        self.set(values)

    @classmethod
    def zeros(cls, count: int, element: Any) -> "Carried":
        return cls([convert(0, element)] * count)

    def get(self) -> Any:
        return np.array([Value(builder().load(place)) for place in self._places])

    def set(self, values: Any) -> None:
        for place, value in zip(self._places, values, strict=True):
            builder().store(value.llvm, place)

    def add(self, values: Any) -> None:
        self.set([old + value for old, value in zip(self.get(), values, strict=True)])
