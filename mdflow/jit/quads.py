"""Loads and stores of a quad: four 32-bit words, which a GPU moves in one instruction.

Numba-CUDA never makes these by itself. Each must start at a multiple of its own size.
"""

import itertools
from collections.abc import Iterator
from math import gcd
from typing import Any

import numpy as np
from llvmlite import ir

from mdflow.jit.memory import Axis, Memory
from mdflow.jit.values import INT32, INT64, Value, builder, convert, vector_type

QUAD = 4


def quads_for(words: int) -> int:
    return -(-words // QUAD)


def reinterpret(value: Any, element: ir.Type) -> Value:
    """The same 32 bits as another type. A Python number is converted."""
    if not isinstance(value, Value):
        return convert(value, element)
    return Value(builder().bitcast(value.llvm, element))


def with_sizes(memory: Memory, *sizes: int) -> Memory:
    """Say how long the last axes are, so that their offsets become constants."""
    axes, stride = list(memory.axes), 4
    for axis, size in enumerate(reversed(sizes), start=1):
        stride *= size
        axes[-axis - 1] = Axis(axes[-axis - 1].length, INT64(stride))
    return Memory(memory.pointer, memory.item, tuple(axes))


def flattened(memory: Memory, *sizes: int) -> Memory:
    """All axes as one, but for last ones of these sizes. Its offsets then take one instruction."""
    return with_sizes(Memory(memory.pointer, memory.item, memory.axes[-1 - len(sizes) :]), *sizes)


def _place(memory: Memory, first: int, width: int) -> ir.Value:
    word = builder().gep(memory.pointer, [INT32(first)], inbounds=True)
    return builder().bitcast(word, vector_type(memory.item, width).as_pointer())


def read(memory: Memory, count: int, width: int = QUAD) -> Any:
    """The first `count` words, `width` at a time. The last load may pass them."""
    loads = [
        Value(builder().load(_place(memory, first, width), align=4 * width))
        for first in range(0, count, width)
    ]
    return np.array([loads[k // width].lane(k % width) for k in range(count)])


def write(memory: Memory, values: Any, width: int = QUAD) -> None:
    """The bits of these values, `width` at a time. Zeros fill the last store."""
    words = [reinterpret(x, memory.item).llvm for x in [*values, *[0] * (-len(values) % width)]]
    for first in range(0, len(words), width):
        packed = words[first]
        if width > 1:
            packed = vector_type(memory.item, width)(None)
            for k in range(width):
                packed = builder().insert_element(packed, words[first + k], INT32(k))
        builder().store(packed, _place(memory, first, width), align=4 * width)


def widest(count: int) -> int:
    """The width for a run of words that starts at a multiple of its length."""
    return gcd(count, QUAD)


def words_in_column(table: Memory, column: Any) -> Iterator[Value]:
    """From a table of (quads, columns, QUAD), in which adjacent threads read adjacent quads.

    A quad is loaded when its first word is asked for.
    """
    for quad in itertools.count():
        yield from read(table.at(quad, column), QUAD)


def read_column(table: Memory, column: Any, count: int) -> Any:
    return np.array([*itertools.islice(words_in_column(table, column), count)])


def write_column(table: Memory, column: Any, values: Any) -> None:
    for quad in range(quads_for(len(values))):
        write(table.at(quad, column), values[QUAD * quad : QUAD * (quad + 1)])


def add_two(memory: Memory, low: Any, high: Any) -> None:
    """Add to two int32 in one 64-bit atomic. A negative low sum borrows one from the high sum."""
    both = convert(high, INT64) * 2**32 + convert(low, INT64)
    place = builder().bitcast(memory.pointer, INT64.as_pointer())
    builder().atomic_rmw("add", place, both.llvm, "monotonic")
