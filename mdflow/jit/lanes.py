"""Operations that cross lanes, for traced functions.

A tile is a group of atoms that advance in step, one to a lane. On a CPU the lanes are those of a
vector register and one call serves them all. On a GPU they are the threads of a warp, each sees
scalars, and these operations shrink to a plain load, store or atomic.
"""

import os
from collections.abc import Iterable, Iterator
from functools import cache
from typing import Any

import llvmlite.binding
import numpy as np
from llvmlite import ir
from numba.core.registry import cpu_target

from mdflow.jit.memory import Axis, Memory
from mdflow.jit.values import (
    FLOAT32,
    INT32,
    INT64,
    Value,
    builder,
    call,
    convert,
    current,
    shuffle,
    suffix,
)

WARP = 32
"""Atoms in a GPU tile."""
CHOICES = 8
"""The numbers among which `pick` chooses."""
QUARTERS = 4
"""A flat table is indexed by quarters of a row, which x86 scales to an address at no cost."""
_PERMUTE = {8: ("avx2", "llvm.x86.avx2.permps"), 16: ("avx512f", "llvm.x86.avx512.permvar.sf.512")}


@cache
def vector_width() -> int:
    """Atoms in a CPU tile."""
    if chosen := os.environ.get("MDFLOW_VECTOR_WIDTH"):
        return {"8": 8, "16": 16}[chosen]
    return 16 if llvmlite.binding.get_host_cpu_features().get("avx512f") else 8


@cache
def _cpu_has(feature: str) -> bool:
    return f"+{feature}" in cpu_target.target_context.codegen().magic_tuple()[2].split(",")


def lanes_of(memory: Memory, lane: Value | None) -> Memory:
    """Drop the last axis, which runs over a tile: keep one lane, or with None all, as vectors."""
    width = vector_width() if lane is None else WARP
    axes = memory.axes[:-1]
    if axes:
        axes = (*axes[:-1], Axis(axes[-1].length, INT64(4 * width)))
    if lane is None:
        item = ir.VectorType(memory.item, width)
        return Memory(builder().bitcast(memory.pointer, item.as_pointer()), item, axes)
    return Memory(builder().gep(memory.pointer, [lane.llvm]), memory.item, axes)


def known_rows(matrix: Memory, columns: int) -> Memory:
    """Tell the compiler how long a matrix's rows are, so that its addresses become constants."""
    rows, across = matrix.axes
    stride = builder().mul(across.stride, INT64(columns))
    return Memory(matrix.pointer, matrix.item, (Axis(rows.length, stride), across))


def side_by_side(first: Value, second: Value) -> Any:
    """One vector of twice the lanes. Both halves of what is made from it round alike."""
    return Value(_join([first.llvm, second.llvm]))


def halves(value: Value) -> Any:
    half = value.width // 2
    return [Value(shuffle(value.llvm, value.llvm, range(k, k + half))) for k in (0, half)]


def zeros_like(value: Value, count: int) -> list[Value]:
    return [convert(0, value.element, value.width)] * count


def any_lane(mask: Value) -> Value:
    if mask.width == 1:
        return mask
    bits = builder().bitcast(mask.llvm, ir.IntType(mask.width))
    return Value(builder().icmp_unsigned("!=", bits, bits.type(0)))


def bits_of(mask: Value) -> Value:
    """An int64 with one bit for each lane."""
    return Value(builder().zext(builder().bitcast(mask.llvm, ir.IntType(mask.width)), INT64))


def first_bit(bits: Value) -> Value:
    return call("llvm.cttz.i64", INT64, bits.llvm, ir.IntType(1)(1))


def pick(choices: Memory, index: Value) -> Value:
    """Each lane takes `choices[index % CHOICES]`, of float32: on x86, in one instruction."""
    feature, instruction = _PERMUTE.get(index.width, (None, ""))
    if not feature or not _cpu_has(feature):
        return choices[index & CHOICES - 1]
    pointer = builder().bitcast(choices.pointer, ir.VectorType(FLOAT32, CHOICES).as_pointer())
    row = builder().load(pointer, align=4)
    table = shuffle(row, row, range(index.width))
    return call(instruction, table.type, table, index.llvm)


def pick_of_four(choices: Memory, index: Value) -> Any:
    """`choices[index]`, or zero beyond those four. Shuffling bytes leaves the multipliers free."""
    is_there: Any = np.equal(index & -4, 0)
    if not _cpu_has("avx2"):
        return np.where(is_there, choices[index & 3], 0.0)
    emit, eight_floats = builder(), ir.VectorType(FLOAT32, 8)
    as_bytes = ir.VectorType(ir.IntType(8), 32)
    row = emit.load(emit.bitcast(choices.pointer, ir.VectorType(FLOAT32, 4).as_pointer()), align=4)
    table = emit.bitcast(shuffle(row, row, range(8)), as_bytes)
    places: Any = np.where(is_there, index * 0x04040404 + 0x03020100, -1)
    places, parts = places.llvm, []
    for first in range(0, index.width, 8):
        part = emit.bitcast(shuffle(places, places, range(first, first + 8)), as_bytes)
        picked = call("llvm.x86.avx2.pshuf.b", as_bytes, table, part)
        parts.append(emit.bitcast(picked.llvm, eight_floats))
    return Value(_join(parts))


def prefetch(memory: Memory, lines: Any) -> None:
    """Ask a CPU's second cache for the line this many after `memory`. It may be out of bounds."""
    emit = builder()
    first = emit.bitcast(memory.pointer, ir.IntType(8).as_pointer())
    address = emit.gep(first, [convert(64 * lines, INT64).llvm])
    call("llvm.prefetch.p0", ir.VoidType(), address, INT32(0), INT32(2), INT32(1))


def lowest(integers: Any) -> Value:
    return _reduce("smin", integers)


def highest(integers: Any) -> Value:
    return _reduce("smax", integers)


def _reduce(operation: str, integers: Value) -> Value:
    if integers.width == 1:
        return integers
    return call(f"llvm.vector.reduce.{operation}.{suffix(integers)}", INT32, integers.llvm)


def row_step(table: Memory) -> int:
    """From one row's index to the next's: 1, or QUARTERS in a table that has been made flat."""
    return QUARTERS if len(table.axes) == 1 else 1


def _row(table: Memory, index: Value, columns: int) -> ir.Value:
    """A pointer to a whole row of a table of int32, whose rows are known to be this long."""
    step = row_step(table)
    rows = Memory(table.pointer, INT32, (Axis(table.axes[0].length, INT64(4 * columns // step)),))
    unsigned = Value(builder().zext(index.llvm, INT64))
    return builder().bitcast(rows.at(unsigned).pointer, ir.VectorType(INT32, columns).as_pointer())


def _each_lane(index: Memory) -> Iterator[Value]:
    """Read lane by lane, since moving them out of a vector would busy the vector units.

    Each is read only when it is wanted, to spare registers.
    """
    if not isinstance(index.item, ir.VectorType):
        yield index[()]
        return
    emit = builder()
    first = emit.bitcast(index.pointer, INT32.as_pointer())
    for lane in range(index.item.count):
        # LLVM would turn plain loads back into such moves.
        yield Value(emit.load_atomic(emit.gep(first, [INT32(lane)]), "monotonic", 4))


def _join(parts: list[ir.Value]) -> ir.Value:
    while len(parts) > 1:
        both = range(2 * parts[0].type.count)
        parts = [shuffle(a, b, both) for a, b in zip(parts[::2], parts[1::2], strict=True)]
    return parts[0]


def _transpose_quads(vectors: list[ir.Value]) -> list[ir.Value]:
    """Transpose four vectors within each group of four lanes, where shuffles are cheapest."""
    width = vectors[0].type.count

    def mix(first: ir.Value, second: ir.Value, picks: tuple[int, ...]) -> ir.Value:
        starts = range(0, width, 4)
        return shuffle(first, second, [s + p % 4 + width * (p // 4) for s in starts for p in picks])

    a, b, c, d = vectors
    low, high = (0, 4, 1, 5), (2, 6, 3, 7)
    halves = [(mix(a, b, picks), mix(c, d, picks)) for picks in (low, high)]
    return [mix(ab, cd, picks) for ab, cd in halves for picks in ((0, 1, 4, 5), (2, 3, 6, 7))]


def _columns(table: Memory, indices: Iterable[Value]) -> np.ndarray:
    rows = [builder().load(_row(table, index, 4), align=16) for index in indices]
    if len(rows) == 1:
        return np.array([Value(rows[0]).lane(column) for column in range(4)])
    return np.array([*map(Value, _transpose_quads([_join(rows[k::4]) for k in range(4)]))])


def gather_rows(table: Memory, index: Memory) -> np.ndarray:
    """The four columns of `table[index[()]]`, for a table of int32."""
    return _columns(table, _each_lane(index))


def consecutive_rows(table: Memory, first: Value) -> np.ndarray:
    """Likewise for the rows from `first` on: a vector of them, or on a GPU one."""
    count = 1 if current.get().on_gpu else vector_width()
    return _columns(table, [first + k for k in range(count)])


def scatter_add_rows(table: Memory, index: Memory, values: Any) -> None:
    """Add up to six int32 values to `table[index[()]]`. Lanes may name the same row.

    A row has eight columns, and the last two are left holding whatever is cheapest.
    """
    rows, width = _each_lane(index), values[0].width
    if width == 1:
        only = next(rows)
        for column, value in enumerate(values):
            add_to(table.at(only, column), value)
        return
    emit = builder()
    vectors = [value.llvm for value in [*values, *zeros_like(values[0], 6 - len(values))]]
    left, right = _transpose_quads(vectors[:4]), _transpose_quads(2 * vectors[4:])
    for lane in range(width):
        quad = range(lane - lane % 4, lane - lane % 4 + 4)
        addend = shuffle(left[lane % 4], right[lane % 4], [*quad, *(width + k for k in quad)])
        row = _row(table, next(rows), 8)
        emit.store(emit.add(emit.load(row, align=32), addend), row, align=32)


def add_to(total: Memory, value: Value) -> None:
    """Add to an integer total, which GPU threads share and each CPU thread has to itself."""
    if current.get().on_gpu:
        fetch_and_add(total, value)
    else:
        total[()] = total[()] + value


def fetch_and_add(counter: Memory, value: Any) -> Value:
    """Add atomically, and return what was there before."""
    addend = convert(value, counter.item).llvm
    return Value(builder().atomic_rmw("add", counter.pointer, addend, "monotonic"))
