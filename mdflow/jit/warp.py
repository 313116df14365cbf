"""What the 32 threads of a GPU's warp do together, for traced functions.

Every thread of the warp must reach each of these operations.
"""

from math import prod
from typing import Any

import numpy as np
from llvmlite import ir

from mdflow.jit.flow import when
from mdflow.jit.lanes import WARP
from mdflow.jit.memory import Axis, Memory
from mdflow.jit.quads import reinterpret, widest, write
from mdflow.jit.values import FLOAT32, INT32, INT64, Value, builder, call, convert

_EVERY_LANE = INT32(-1)
_WORD_AND_FLAG = ir.LiteralStructType([INT32, ir.IntType(1)])
_BALLOT = _BUTTERFLY = INT32(3)
"""NVVM's numbers for these modes of a vote and of a shuffle."""
_SHARED_SPACE = 3


def shared_memory(name: str, *shape: int) -> Memory:
    """An array of float32 for the block's threads, which starts unwritten."""
    emit, kind = builder(), ir.ArrayType(FLOAT32, prod(shape))
    block = ir.GlobalVariable(emit.module, kind, emit.module.get_unique_name(name), _SHARED_SPACE)
    block.linkage, block.initializer, block.align = "internal", kind(ir.Undefined), 16
    first = emit.bitcast(block, FLOAT32.as_pointer(_SHARED_SPACE))
    axes = [Axis(INT64(size), INT64(4 * prod(shape[k + 1 :]))) for k, size in enumerate(shape)]
    return Memory(emit.addrspacecast(first, FLOAT32.as_pointer()), FLOAT32, tuple(axes))


def synchronise() -> None:
    """After this, each thread sees what the others have written."""
    call("llvm.nvvm.bar.warp.sync", ir.VoidType(), _EVERY_LANE)


def ballot(condition: Value) -> Value:
    """An int32 with one bit for each lane."""
    answer = call("llvm.nvvm.vote.sync", _WORD_AND_FLAG, _EVERY_LANE, _BALLOT, condition.llvm)
    return Value(builder().extract_value(answer.llvm, 0))


def count_bits(bits: Value) -> Value:
    return call("llvm.ctpop.i32", INT32, bits.llvm)


def lanes_below(lane: Value) -> Value:
    """A ballot of the lanes before this one."""
    return Value(builder().shl(INT32(1), lane.llvm)) - 1


def exchange(value: Value, distance: int) -> Value:
    """The value of the lane whose number is this one's exclusive-or `distance`."""
    if value.element == INT64:  # A shuffle moves 32 bits.
        low, high = (exchange(convert(half, INT32), distance) for half in (value, value // 2**32))
        return convert(high, INT64) * 2**32 + Value(builder().zext(low.llvm, INT64))
    word, lanes = reinterpret(value, INT32).llvm, (INT32(distance), INT32(WARP - 1))
    answer = call("llvm.nvvm.shfl.sync.i32", _WORD_AND_FLAG, _EVERY_LANE, _BUTTERFLY, word, *lanes)
    return reinterpret(Value(builder().extract_value(answer.llvm, 0)), value.element)


def sum_shares(values: Any, lane: Value, lanes: int) -> list[Value]:
    """Sum over each group of `lanes` threads, and leave the k-th thread the k-th share of the sums.

    Each round halves what a thread holds, so n sums cost about n shuffles, not n log(lanes). With
    fewer sums than threads, adjacent threads are left the same one. Both counts are powers of two,
    or the sums are a multiple of the threads.
    """
    values = list(values)
    while lanes := lanes // 2:
        if half := len(values) // 2:
            keeps_last = (lane & lanes) > 0
            values = [
                np.where(keeps_last, last, first)
                + exchange(np.where(keeps_last, first, last), lanes)
                for first, last in zip(values[:half], values[half:], strict=True)
            ]
        else:
            values = [values[0] + exchange(values[0], lanes)]
    return values


def write_shares(memory: Memory, shares: Any, count: int, lane: Value, lanes: int) -> None:
    """Put the `count` sums that `sum_shares` spread over a group side by side in memory."""
    member, alike = lane & lanes - 1, max(lanes // count, 1)
    with when((member & alike - 1) < 1):
        write(memory.at(member // alike * len(shares)), shares, widest(len(shares)))


def inverse_sqrt(x: Value) -> Value:
    """In one instruction, to within two units in the last place of a float32."""
    signature = ir.FunctionType(FLOAT32, [FLOAT32])
    return Value(builder().asm(signature, "rsqrt.approx.ftz.f32 $0, $1;", "=f,f", [x.llvm], False))
