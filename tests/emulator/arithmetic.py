"""Operations in which each lane works on its own registers.

Approximate instructions are correctly rounded here, so their last bits are not a card's.
"""

import math

import numpy as np

from emulator import opcodes as op
from emulator import scalars
from emulator.rows import (
    at_most32,
    at_most64,
    fma32,
    fma64,
    overwrite,
    read,
    where,
    write,
)
from emulator.scalars import extend, is_less, to_bits, to_float
from emulator.state import ALL_LANES, LOW_WORD
from mdflow.jit.device import device

_TOP_BIT = -(2**63)


@device
def compute(launch, instruction, rows, active):
    """The common operations, on all lanes at once."""
    code, mask, sign = instruction.op, instruction.mask, instruction.sign
    a, b, c = instruction.a, instruction.b, instruction.c
    if code == op.ADD:
        result = read(rows, a) + read(rows, b)
    elif code == op.SUBTRACT:
        result = read(rows, a) - read(rows, b)
    elif code == op.EXTEND:
        result = extend(instruction, read(rows, a))
    elif code == op.MULTIPLY_ADD:
        product = extend(instruction, read(rows, a)) * extend(instruction, read(rows, b))
        result = product + read(rows, c)
    elif code == op.AND:
        result = read(rows, a) & read(rows, b)
    elif code == op.OR:
        result = read(rows, a) | read(rows, b)
    elif code == op.XOR:
        result = read(rows, a) ^ read(rows, b)
    elif code == op.SHIFT_LEFT:
        by = read(rows, b) & LOW_WORD
        result = (read(rows, a) << (by & 63)) & _all_ones_if_negative(by - 64)
    elif code == op.SHIFT_RIGHT:
        value, by = extend(instruction, read(rows, a)), read(rows, b) & LOW_WORD
        filling = _all_ones_if_negative(value & -(sign != 0))
        result = ((value ^ filling) >> (by & 63)) & _all_ones_if_negative(by - 64) ^ filling
    elif code == op.SELECT:
        chosen = _all_ones_if_negative(read(rows, c) << 63)
        result = read(rows, b) ^ ((read(rows, a) ^ read(rows, b)) & chosen)
    elif code == op.COMPARE:
        x = (read(rows, a) & mask) ^ (sign ^ _TOP_BIT)
        y = (read(rows, b) & mask) ^ (sign ^ _TOP_BIT)
        result = _verdict(instruction.mode, ~(x > y), ~(x < y))
    elif code == op.COMPARE32:
        x, y = read(rows, a), read(rows, b)
        result = _verdict(instruction.mode, at_most32(x, y), at_most32(y, x))
    elif code == op.COMPARE64:
        x, y = read(rows, a), read(rows, b)
        result = _verdict(instruction.mode, at_most64(x, y), at_most64(y, x))
    elif code == op.FMA32:
        result = fma32(read(rows, a), read(rows, b), read(rows, c))
    elif code == op.FMA64:
        result = fma64(read(rows, a), read(rows, b), read(rows, c))
    elif code == op.PARAMETER:
        result = where(-1, extend(instruction, launch.parameters[instruction.offset]), 0)
    else:
        return _compute_lane_by_lane(instruction, rows, active)
    if instruction.direct or active == ALL_LANES:
        return overwrite(rows, instruction.result, result)
    return write(rows, instruction.result, result, active)


@device
def _all_ones_if_negative(row):
    return (row >> 63 ^ -1) + 1


@device
def _verdict(mode, at_most, at_least):
    lanes = at_most & ~at_least if mode & op.LESS else 0
    lanes |= at_most & at_least if mode & op.EQUAL else 0
    lanes |= at_least & ~at_most if mode & op.GREATER else 0
    lanes |= ~at_least & ~at_most if mode & op.UNORDERED else 0
    return where(lanes, 1, 0)


@device
def _compute_lane_by_lane(instruction, rows, active):
    while active:
        lane = scalars.lowest_bit(active)
        active &= active - 1
        a, b, c = rows[instruction.a, lane], rows[instruction.b, lane], rows[instruction.c, lane]
        if instruction.op < op.FLOAT_TO_INTEGER:
            result = _integer(instruction, a, b, c, rows[instruction.d, lane])
        else:
            result = _floating(instruction, a, b, c)
        rows[instruction.result, lane] = result


@device
def _ones(count):
    return -1 if count >= 64 else (1 << count) - 1


@device
def _integer(instruction, a, b, c, d):
    code, bits, is_signed = instruction.op, 8 * instruction.bytes, instruction.sign != 0
    x, y = extend(instruction, a), extend(instruction, b)
    if code == op.MINIMUM:
        return x if is_less(instruction, x, y) else y
    if code == op.MAXIMUM:
        return y if is_less(instruction, x, y) else x
    if code == op.MULTIPLY_HIGH:
        if bits < 64:
            return x * y >> bits
        return scalars.high_product(x, y) - is_signed * ((x >> 63 & y) + (y >> 63 & x))
    if code <= op.REMAINDER:
        top, bottom = (abs(x), abs(y)) if is_signed else (x, y)
        quotient = np.int64(np.uint64(top) // np.uint64(bottom)) if y else -1
        quotient = -quotient if is_signed and x ^ y < 0 else quotient
        return quotient if code == op.DIVIDE else x - quotient * y
    if code == op.COUNT_BITS:
        return scalars.count_bits(x)
    if code == op.FIND_BIT:
        return scalars.highest_bit(~x if is_signed and x < 0 else x)
    if code == op.REVERSE_BITS:
        return scalars.reverse_bits(x) >> (64 - bits)
    if code == op.EXTRACT_FIELD:
        start, length = b & 255, c & 255
        inside = _ones(max(min(length, bits - start), 0))
        is_negative = is_signed and length > 0 and x >> min(start + length - 1, 63) & 1 == 1
        return (x >> min(start, 63) & inside) | (~inside if is_negative else 0)
    if code == op.INSERT_FIELD:
        start = c & 255
        return y ^ ((y ^ x << start) & _ones(d & 255) << start) if start < bits else y
    result = 0
    if code == op.PERMUTE:
        for place in range(4):
            choice = c >> 4 * place
            byte = (x | y << 32) >> 8 * (choice & 7) & 255
            result |= (255 * (byte >> 7) if choice & 8 else byte) << 8 * place
        return result
    for row in range(8):
        if d >> row & 1:
            result |= (a if row & 4 else ~a) & (b if row & 2 else ~b) & (c if row & 1 else ~c)
    return result


@device
def _rounded(value, error, size, mode):
    """The bits of `value` + `error`, of which `value` is the nearest float64."""
    bits = to_bits(value, size)
    excess = (to_float(bits, size) - value) - error
    if mode == op.NEAREST or not abs(excess) > 0:
        return bits
    is_too_large = (excess > 0) == (value > 0)
    wants_smaller = mode == op.TO_ZERO or (mode == op.DOWNWARD) == (value > 0)
    if is_too_large == wants_smaller:
        return bits - 1 if wants_smaller else bits + 1
    return bits


@device
def _sum_error(x, y):
    """What rounding takes from x + y, by Knuth's two-sum."""
    from_y = (x + y) - x
    return (x - ((x + y) - from_y)) + (y - from_y)


@device
def _to_integer(instruction, x):
    """It saturates, and NaN becomes 0."""
    sign = instruction.sign
    limit = 2.0 ** (8 * instruction.bytes - (sign != 0))
    if x >= limit:
        return instruction.mask ^ sign
    if x < (-limit if sign else 0.0):
        return -sign
    return 0 if x != x else np.int64(x) if sign else np.int64(np.uint64(x))


@device
def _floating(instruction, a, b, c):
    """In float64, from which one more rounding gives float32's exact quotients and roots."""
    code, size, mode = instruction.op, instruction.bytes, instruction.mode
    x, y = to_float(a, size), to_float(b, size)
    # For a conversion, b is the size of its other type.
    if code == op.FLOAT_TO_INTEGER:
        return _to_integer(instruction, to_float(a, b))
    if code == op.FLOAT_TO_FLOAT:
        return _rounded(x, 0.0, b, mode)
    if code == op.INTEGER_TO_FLOAT:
        whole = extend(instruction, a)
        upper = whole >> 32 if instruction.sign else scalars.shift_unsigned(whole, 32)
        high, low = upper * 2.0**32, np.float64(whole & LOW_WORD)
        if b == 4 and mode == op.NEAREST and (instruction.sign or whole >= 0):
            return scalars.bits_of_single(whole)
        return _rounded(high + low, _sum_error(high, low), b, mode)
    if code == op.DIRECTED_FMA:
        z = to_float(c, size)
        return _rounded(x * y + z, _sum_error(x * y, z), size, mode)
    if code == op.ROUND and mode == op.NEAREST:
        x = np.rint(x)
    elif code == op.ROUND:
        x = np.floor(x) if mode == op.DOWNWARD or (mode == op.TO_ZERO and x > 0) else np.ceil(x)
    elif code == op.FLUSH:
        x = x * 0.0 if abs(x) < (2.0**-126 if size == 4 else 2.0**-1022) else x
    elif code == op.FLOAT_DIVIDE:
        x = x / y
    elif code == op.FLOAT_MINIMUM:
        x = y if y < x or x != x else x
    elif code == op.FLOAT_MAXIMUM:
        x = y if y > x or x != x else x
    elif code == op.SQRT:
        x = math.sqrt(x)
    elif code == op.RSQRT:
        x = 1 / math.sqrt(x)
    elif code == op.EXP2:
        x = 2.0**x
    elif code == op.LOG2:
        x = math.log2(x)
    else:
        x = math.sin(x) if code == op.SIN else math.cos(x) if code == op.COS else math.tanh(x)
    return to_bits(x, size)
