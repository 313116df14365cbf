"""A register of all 32 lanes as one value, which LLVM keeps in vectors. Numba has no such type.

Arithmetic is on int64, with integers broadcast. A comparison gives a bit for each lane.
"""

import operator

from llvmlite import ir
from numba import int64, types
from numba.extending import intrinsic, lower_builtin, models, register_model, type_callable

from emulator.state import WARP
from mdflow.jit.device import device


def _vector(element):
    return ir.VectorType(element, WARP)


_LONG, _WORD = ir.IntType(64), ir.IntType(32)
_LONGS, _WORDS, _FLAGS = _vector(_LONG), _vector(_WORD), _vector(ir.IntType(1))


class _RowType(types.Type):
    pass


_ROW = _RowType("row")
register_model(_RowType)(lambda manager, kind: models.PrimitiveModel(manager, kind, _LONGS))


def _spread(builder, x):
    if x.type == _LONGS:
        return x
    first = builder.insert_element(_LONGS(ir.Undefined), builder.sext(x, _LONG), _WORD(0))
    return builder.shuffle_vector(first, first, _WORDS(None))


def _lane_bits(builder, flags):
    return builder.zext(builder.bitcast(flags, _WORD), _LONG)


def _define_operator(function, result, emit):
    type_callable(function)(lambda context: lambda x, y: result if x == _ROW else None)
    for other in (_RowType, types.Integer):
        lower_builtin(function, _RowType, other)(
            lambda context, builder, signature, xs: emit(builder, xs[0], _spread(builder, xs[1]))
        )


def _comparison(test):
    return lambda builder, x, y: _lane_bits(builder, builder.icmp_signed(test, x, y))


for _name, _method in {"lshift": "shl", "rshift": "lshr"}.items():
    _define_operator(getattr(operator, _name), _ROW, getattr(ir.IRBuilder, _method))
for _name in ("add", "sub", "mul", "and_", "or_", "xor"):
    _define_operator(getattr(operator, _name), _ROW, getattr(ir.IRBuilder, _name))
for _name, _test in {"lt": "<", "gt": ">", "eq": "=="}.items():
    _define_operator(getattr(operator, _name), int64, _comparison(_test))


@intrinsic
def _load(typing, address):
    def emit(context, builder, signature, values):
        return builder.load(builder.inttoptr(values[0], _LONGS.as_pointer()), align=8)

    return _ROW(address), emit


@intrinsic
def _store(typing, address, row):
    def emit(context, builder, signature, values):
        builder.store(values[1], builder.inttoptr(values[0], _LONGS.as_pointer()), align=8)

    return types.none(address, row), emit


@intrinsic
def where(typing, lanes, x, y):
    def emit(context, builder, signature, values):
        bits = builder.and_(_spread(builder, values[0]), _LONGS([1 << k for k in range(WARP)]))
        flags = builder.icmp_signed("==", bits, _LONGS(None))
        return builder.select(flags, _spread(builder, values[2]), _spread(builder, values[1]))

    return _ROW(int64, *(each if each == _ROW else int64 for each in (x, y))), emit


@intrinsic
def union(typing, row):
    """The bits that any lane has."""

    def emit(context, builder, signature, values):
        name, kind = f"llvm.vector.reduce.or.v{WARP}i64", ir.FunctionType(_LONG, [_LONGS])
        return builder.call(builder.module.declare_intrinsic(name, (), kind), values)

    return int64(row), emit


def _float_operations(element, integers):
    """An fma and an ordered `<=`, on the floats in the lanes' low bits."""
    floats = _vector(element)

    def operands(builder, rows):
        return [builder.bitcast(builder.trunc(row, integers), floats) for row in rows]

    @intrinsic
    def fma(typing, x, y, z):
        def emit(context, builder, signature, rows):
            name = f"llvm.fma.v{WARP}{element.intrinsic_name}"
            function = builder.module.declare_intrinsic(
                name, (), ir.FunctionType(floats, [floats] * 3)
            )
            total = builder.call(function, operands(builder, rows))
            return builder.zext(builder.bitcast(total, integers), _LONGS)

        return _ROW(x, y, z), emit

    @intrinsic
    def at_most(typing, x, y):
        def emit(context, builder, signature, rows):
            return _lane_bits(builder, builder.fcmp_ordered("<=", *operands(builder, rows)))

        return int64(x, y), emit

    return fma, at_most


fma32, at_most32 = _float_operations(ir.FloatType(), _WORDS)
fma64, at_most64 = _float_operations(ir.DoubleType(), _LONGS)


@device
def read(rows, index):
    return _load(rows.ctypes.data + 8 * WARP * index)


@device
def write(rows, index, values, lanes):
    _store(rows.ctypes.data + 8 * WARP * index, where(lanes, values, read(rows, index)))


@device
def overwrite(rows, index, values):
    _store(rows.ctypes.data + 8 * WARP * index, values)


@device
def lanes_where(rows, predicate):
    return read(rows, predicate) << 63 < 0
