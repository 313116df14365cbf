"""Numbers that emit an LLVM instruction for each operation on them.

A Value is a scalar or a vector, and the two mix freely. A Python number takes the type of the
Value that it meets, so float32 code never slips into float64.
"""

from collections.abc import Callable
from contextvars import ContextVar
from functools import partialmethod
from typing import Any, NamedTuple

import numpy as np
from llvmlite import ir
from numba.core import cgutils

FLOAT32, FLOAT64, INT32, INT64 = ir.FloatType(), ir.DoubleType(), ir.IntType(32), ir.IntType(64)
_RANK = {"i1": 0, "i32": 1, "i64": 2, "float": 3, "double": 4}
_FUSE = ("contract",)  # Multiply-adds may fuse, but sums are never reordered.


class Trace(NamedTuple):
    builder: ir.IRBuilder
    check_index: Callable[[ir.Value, ir.Value], None] | None = None

    @property
    def on_gpu(self) -> bool:
        return bool(self.builder.module.triple.startswith("nvptx"))


current: ContextVar[Trace] = ContextVar("trace")


def builder() -> ir.IRBuilder:
    return current.get().builder


class Value:
    def __init__(self, llvm: ir.Value) -> None:
        self.llvm = llvm
        is_vector = isinstance(llvm.type, ir.VectorType)
        self.element = llvm.type.element if is_vector else llvm.type
        self.width: int = llvm.type.count if is_vector else 1

    @property
    def is_float(self) -> bool:
        return not isinstance(self.element, ir.IntType)

    def lane(self, index: int) -> "Value":
        return Value(builder().extract_element(self.llvm, INT32(index))) if self.width > 1 else self

    def __bool__(self) -> bool:
        raise TypeError("a traced function cannot branch on a value: use np.where")

    def _apply(self, ufunc: np.ufunc, other: Any) -> Any:
        return ufunc(self, other)

    def _reflect(self, ufunc: np.ufunc, other: Any) -> Any:
        return ufunc(other, self)

    __add__ = __radd__ = partialmethod(_apply, np.add)
    __mul__ = __rmul__ = partialmethod(_apply, np.multiply)
    __sub__ = partialmethod(_apply, np.subtract)
    __rsub__ = partialmethod(_reflect, np.subtract)
    __truediv__ = partialmethod(_apply, np.true_divide)
    __rtruediv__ = partialmethod(_reflect, np.true_divide)
    __and__ = partialmethod(_apply, np.bitwise_and)
    __lt__ = partialmethod(_apply, np.less)
    __gt__ = partialmethod(_reflect, np.less)

    def __neg__(self) -> Any:
        return -1 * self

    def __invert__(self) -> "Value":
        return Value(builder().not_(self.llvm))

    def __floordiv__(self, divisor: int) -> "Value":
        """Of an integer, which is taken to have no sign."""
        return Value(builder().udiv(self.llvm, convert(divisor, self.element, self.width).llvm))

    def __array_ufunc__(self, ufunc: np.ufunc, method: str, *inputs: Any) -> Any:
        operation = _UFUNCS[ufunc]
        if any(isinstance(x, np.ndarray) for x in inputs):
            return elementwise(operation, *inputs)
        return operation(*inputs)

    def __array_function__(self, function: Any, types: Any, args: Any, kwargs: Any) -> Any:
        return elementwise(_where, *args) if function is np.where else NotImplemented


def elementwise(operation: Callable[..., Any], *inputs: Any) -> Any:
    """Apply an operation on Values across arrays of them, with NumPy's broadcasting."""
    return np.frompyfunc(operation, len(inputs), 1)(*(np.asarray(x, object) for x in inputs))


def vector_type(element: ir.Type, width: int) -> ir.Type:
    return ir.VectorType(element, width) if width > 1 else element


def convert(x: Any, element: ir.Type, width: int | None = None) -> Value:
    """`x` as another type, and repeated over `width` lanes. Floats are truncated to integers."""
    to_integer = isinstance(element, ir.IntType)
    if not isinstance(x, Value):
        if to_integer and x != int(x):
            raise TypeError(f"{x} met an integer value")
        x = Value(element(int(x) if to_integer else float(x)))
    llvm, wanted = x.llvm, vector_type(element, x.width)
    if x.element != element:
        grows = _RANK[str(element)] > _RANK[str(x.element)]
        if x.is_float:
            cast = "fptosi" if to_integer else "fpext" if grows else "fptrunc"
        elif str(x.element) == "i1":
            cast = "zext" if to_integer else "uitofp"
        else:
            cast = "sitofp" if not to_integer else "sext" if grows else "trunc"
        llvm = getattr(builder(), cast)(llvm, wanted)
    if width is not None and width > x.width:
        single = builder().insert_element(ir.VectorType(element, 1)(None), llvm, INT32(0))
        llvm = shuffle(single, single, [0] * width)
    return Value(llvm)


def shuffle(first: ir.Value, second: ir.Value, order: Any) -> ir.Value:
    order = list(order)
    return builder().shuffle_vector(first, second, ir.VectorType(INT32, len(order))(order))


def call(name: str, result: ir.Type, *arguments: ir.Value) -> Value:
    signature = ir.FunctionType(result, [argument.type for argument in arguments])
    function = cgutils.get_or_insert_function(builder().module, signature, name)
    return Value(builder().call(function, arguments))


def suffix(x: Value) -> str:
    """How LLVM spells the type of `x` in the name of an intrinsic."""
    return (f"v{x.width}" if x.width > 1 else "") + x.element.intrinsic_name


def round_to_int32(x: Value) -> Value:
    """The nearest integer to a float32."""
    if current.get().on_gpu:
        return call("llvm.nvvm.f2i.rn", INT32, x.llvm)
    result = vector_type(INT32, x.width)
    return call(f"llvm.lrint.{suffix(Value(result(None)))}.{suffix(x)}", result, x.llvm)


def _common(*operands: Any, width: int = 1) -> list[Value]:
    values = [x for x in operands if isinstance(x, Value)]
    element = max((x.element for x in values), key=lambda t: _RANK[str(t)], default=FLOAT32)
    width = max([width, *(x.width for x in values)])
    return [convert(x, element, width) for x in operands]


def _is(x: Any, constant: int) -> bool:
    return not isinstance(x, Value) and x == constant


def _arithmetic(name: str, plain: Callable[[Any, Any], Any], x: Any, y: Any) -> Any:
    if not isinstance(x, Value) and not isinstance(y, Value):
        return plain(x, y)
    x, y = _common(x, y)
    if x.is_float:
        return Value(getattr(builder(), "f" + name)(x.llvm, y.llvm, flags=_FUSE))
    return Value(getattr(builder(), name)(x.llvm, y.llvm))


def _add(x: Any, y: Any) -> Any:
    return y if _is(x, 0) else x if _is(y, 0) else _arithmetic("add", np.add, x, y)


def _subtract(x: Any, y: Any) -> Any:
    return x if _is(y, 0) else _arithmetic("sub", np.subtract, x, y)


def _multiply(x: Any, y: Any) -> Any:
    return 0 if _is(x, 0) or _is(y, 0) else _arithmetic("mul", np.multiply, x, y)


def _compare(relation: str, x: Any, y: Any) -> Value:
    x, y = _common(x, y)
    compare = builder().fcmp_ordered if x.is_float else builder().icmp_signed
    return Value(compare(relation, x.llvm, y.llvm))


def _where(condition: Value, x: Any, y: Any) -> Value:
    x, y = _common(x, y, width=condition.width)
    return Value(builder().select(condition.llvm, x.llvm, y.llvm))


def _rint(x: Value) -> Value:
    return convert(round_to_int32(x), FLOAT32)


def _ldexp(x: Value, exponent: Value) -> Value:
    """x·2^exponent for float32, by writing the exponent's bits."""
    bits = (convert(exponent, INT32) + 127) * 2**23
    return _multiply(x, Value(builder().bitcast(bits.llvm, vector_type(FLOAT32, bits.width))))


_UFUNCS: dict[np.ufunc, Callable[..., Any]] = {
    np.add: _add,
    np.subtract: _subtract,
    np.multiply: _multiply,
    np.true_divide: lambda x, y: _arithmetic("div", np.true_divide, x, y),
    np.bitwise_and: lambda x, y: Value(builder().and_(*(v.llvm for v in _common(x, y)))),
    np.less: lambda x, y: _compare("<", x, y),
    np.equal: lambda x, y: _compare("==", x, y),
    np.minimum: lambda x, y: _where(_compare("<", x, y), x, y),
    np.maximum: lambda x, y: _where(_compare(">", x, y), x, y),
    np.sqrt: lambda x: call(f"llvm.sqrt.{suffix(x)}", x.llvm.type, x.llvm),
    np.rint: _rint,
    np.ldexp: _ldexp,
}
