"""What the compiled interpreter needs and Numba lacks: raw memory, and work on bits."""

import numpy as np
from llvmlite import ir
from numba import int64
from numba.extending import intrinsic

from mdflow.jit.device import device


def _raw_memory(bits):
    item = ir.IntType(bits)

    @intrinsic
    def peek(typing, address):
        def emit(context, builder, signature, values):
            value = builder.load(builder.inttoptr(values[0], item.as_pointer()), align=1)
            return builder.zext(value, ir.IntType(64))

        return int64(int64), emit

    @intrinsic
    def poke(typing, address, value):
        def emit(context, builder, signature, values):
            pointer = builder.inttoptr(values[0], item.as_pointer())
            builder.store(builder.trunc(values[1], item), pointer, align=1)
            return values[1]

        return int64(int64, int64), emit

    return peek, poke


(_peek8, _poke8), (_peek16, _poke16) = _raw_memory(8), _raw_memory(16)
(_peek32, _poke32), (peek64, poke64) = _raw_memory(32), _raw_memory(64)


@device
def peek(address, size):
    if size == 4:
        return _peek32(address)
    if size == 8:
        return peek64(address)
    return _peek16(address) if size == 2 else _peek8(address)


@device
def poke(address, size, value):
    if size == 4:
        return _poke32(address, value)
    if size == 8:
        return poke64(address, value)
    return _poke16(address, value) if size == 2 else _poke8(address, value)


def _on_bits(operation):
    @intrinsic
    def apply(typing, x):
        return int64(int64), lambda context, builder, signature, values: operation(builder, *values)

    return apply


_FALSE = ir.IntType(1)(0)
count_bits = _on_bits(lambda builder, x: builder.ctpop(x))
reverse_bits = _on_bits(lambda builder, x: builder.bitreverse(x))
lowest_bit = _on_bits(lambda builder, x: builder.cttz(x, _FALSE))
highest_bit = _on_bits(lambda builder, x: builder.sub(x.type(63), builder.ctlz(x, _FALSE)))


@intrinsic
def shift_unsigned(typing, x, by):
    return int64(int64, int64), lambda context, builder, signature, values: builder.lshr(*values)


@intrinsic
def high_product(typing, x, y):
    """The upper half of the product of two unsigned 64-bit numbers."""

    def emit(context, builder, signature, values):
        wide = ir.IntType(128)
        product = builder.mul(*(builder.zext(value, wide) for value in values))
        return builder.trunc(builder.lshr(product, wide(64)), ir.IntType(64))

    return int64(int64, int64), emit


@device
def extend(instruction, x):
    """A register's value, read as the instruction's integer type."""
    return ((x & instruction.mask) ^ instruction.sign) - instruction.sign


@device
def is_less(instruction, x, y):
    mask, sign = instruction.mask, instruction.sign
    return np.uint64((x & mask) ^ sign) < np.uint64((y & mask) ^ sign)


@device
def bits_of_single(x):
    return np.int64(np.float32(x).view(np.uint32))


@device
def to_float(bits, size):
    if size == 4:
        return np.float64(np.int32(bits).view(np.float32))
    return np.int64(bits).view(np.float64)


@device
def to_bits(x, size):
    return bits_of_single(x) if size == 4 else np.float64(x).view(np.int64)
