"""Arrays as a traced function sees them: indexing emits loads and stores."""

from typing import Any, NamedTuple

import numpy as np
from llvmlite import ir

from mdflow.jit.values import INT32, INT64, Value, builder, convert, current, vector_type

_BYTES = ir.IntType(8).as_pointer()


class Axis(NamedTuple):
    length: ir.Value
    stride: ir.Value
    """In bytes."""


class Memory:
    """Index it like a NumPy array, with no negative indices. A slice needs constant bounds.

    Full indices give a Value, fewer give a view, and trailing slices give an array of Values.
    """

    def __init__(self, pointer: ir.Value, item: ir.Type, axes: tuple[Axis, ...]) -> None:
        self.pointer, self.item, self.axes = pointer, item, axes

    def at(self, *indices: Any) -> "Memory":
        """The view that starts at these scalar indices."""
        emit, check = builder(), current.get().check_index
        address = emit.bitcast(self.pointer, _BYTES)
        for index, axis in zip(indices, self.axes[: len(indices)], strict=True):
            offset = convert(index, INT64).llvm
            if check:
                check(offset, axis.length)
            address = emit.gep(address, [emit.mul(offset, axis.stride)], inbounds=True)
        pointer = emit.bitcast(address, self.item.as_pointer())
        return Memory(pointer, self.item, self.axes[len(indices) :])

    def __getitem__(self, key: Any) -> Any:
        indices, block = _split(key)
        if (width := _width(indices)) > 1:
            return self._take(indices, width)
        view = self.at(*indices)
        if block:
            values = np.empty([len(span) for span in block], object)
            for place, inner in _places(block):
                values[place] = view[inner]
            return values
        return view if view.axes else Value(builder().load(view.pointer))

    def __setitem__(self, key: Any, value: Any) -> None:
        indices, block = _split(key)
        if (width := _width(indices)) > 1:
            self._put(indices, value, width)
            return
        view = self.at(*indices)
        if block:
            values = np.broadcast_to(np.asarray(value, object), [len(span) for span in block])
            for place, inner in _places(block):
                view[inner] = values[place]
        else:
            item = Value(self.item(None))
            builder().store(convert(value, item.element, item.width).llvm, view.pointer)

    def _take(self, indices: tuple[Any, ...], width: int) -> Value:
        """Each lane reads the scalar at its own indices."""
        taken = vector_type(self.item, width)(None)
        for lane in range(width):
            taken = builder().insert_element(taken, self[_lane(indices, lane)].llvm, INT32(lane))
        return Value(taken)

    def _put(self, indices: tuple[Any, ...], value: Value, width: int) -> None:
        """Each lane writes its own lane of the vector at its own indices."""
        for lane in range(width):
            vector = self.at(*_lane(indices, lane)).pointer
            first = builder().bitcast(vector, value.element.as_pointer())
            builder().store(value.lane(lane).llvm, builder().gep(first, [INT32(lane)]))


def _split(key: Any) -> tuple[tuple[Any, ...], list[range]]:
    key = key if isinstance(key, tuple) else (key,)
    block = [range(part.start or 0, part.stop) for part in key if isinstance(part, slice)]
    return key[: len(key) - len(block)], block


def _places(block: list[range]) -> Any:
    for place in np.ndindex(*map(len, block)):
        yield place, tuple(span[i] for span, i in zip(block, place, strict=True))


def _width(indices: tuple[Any, ...]) -> int:
    return max((index.width for index in indices if isinstance(index, Value)), default=1)


def _lane(indices: tuple[Any, ...], lane: int) -> tuple[Any, ...]:
    return tuple(index.lane(lane) if isinstance(index, Value) else index for index in indices)
