"""Named tuples that stay in memory, and reach CPU kernels as one pointer.

Numba would pass every size and stride of every array as an argument of its own, hundreds in all,
which is slow to compile and to call. Here the host writes them down once, in 8-byte words.
"""

import hashlib
import struct
from functools import cache
from typing import Any

import numba
import numpy as np
from llvmlite import ir
from numba import types
from numba.core.datamodel import default_manager
from numba.core.typing.templates import AttributeTemplate
from numba.extending import infer_getattr, lower_getattr_generic, models, register_model

_WORD = ir.IntType(64)
_ARRAY_HEADER_WORDS = 5


class Stored(types.Type):
    """The Numba type of such a pointer. Its fields can be read as attributes."""

    def __init__(self, fields: tuple[str, ...], kinds: tuple[types.Type, ...]) -> None:
        self.fields, self.kinds = fields, kinds
        super().__init__(
            "stored_" + hashlib.sha256(repr((fields, kinds)).encode()).hexdigest()[:16]
        )

    def load(self, emit: ir.IRBuilder, pointer: ir.Value, field: str) -> tuple[Any, ir.Value]:
        """A field's type and value."""
        index = self.fields.index(field)
        first = sum(map(words_in, self.kinds[:index]))
        return self.kinds[index], _load(emit, self.kinds[index], pointer, first)


@register_model(Stored)
class _StoredModel(models.PrimitiveModel):
    def __init__(self, manager: Any, stored: Stored) -> None:
        super().__init__(manager, stored, _WORD.as_pointer())


@infer_getattr
class _FieldTypes(AttributeTemplate):
    key = Stored

    def generic_resolve(self, stored: Stored, field: str) -> Any:
        return dict(zip(stored.fields, stored.kinds, strict=True)).get(field)


@lower_getattr_generic(Stored)
def _read_field(context: Any, emit: ir.IRBuilder, stored: Stored, pointer: Any, field: str) -> Any:
    return stored.load(emit, pointer, field)[1]


@cache
def words_in(kind: types.Type) -> int:
    if isinstance(kind, types.Array):
        return int(_ARRAY_HEADER_WORDS + 2 * kind.ndim)
    if isinstance(kind, Stored | types.BaseTuple):
        return sum(map(words_in, kind.kinds if isinstance(kind, Stored) else kind))
    return 1


def _load(emit: ir.IRBuilder, kind: types.Type, pointer: ir.Value, word: int) -> ir.Value:
    model = default_manager.lookup(kind)
    if isinstance(kind, types.BaseTuple):
        packed = model.get_value_type()(None)
        for index, part in enumerate(kind):
            packed = emit.insert_value(packed, _load(emit, part, pointer, word), index)
            word += words_in(part)
        return packed
    address = emit.gep(pointer, [_WORD(word)], inbounds=True)
    if isinstance(kind, Stored):
        return address
    data = emit.load(emit.bitcast(address, model.get_data_type().as_pointer()))
    return model.from_data(emit, data) if kind == types.boolean else data


def store(value: Any) -> tuple[types.Type, bytes]:
    """The type that a kernel sees, and the words. They point into arrays but do not own them."""
    if isinstance(value, tuple):
        parts = [store(part) for part in value]
        kinds, words = tuple(kind for kind, _ in parts), b"".join(words for _, words in parts)
        if hasattr(value, "_fields"):
            return _stored_type(value._fields, kinds), words
        return types.BaseTuple.from_types(kinds), words
    if isinstance(value, np.ndarray):
        header = (0, 0, value.size, value.itemsize, value.ctypes.data)
        numbers = (*header, *value.shape, *value.strides)
        layout = "C" if value.flags.c_contiguous else "A"
        return _array_type(value.dtype, value.ndim, layout), struct.pack(
            f"{len(numbers)}q", *numbers
        )
    kind = numba.typeof(value)
    return kind, np.array(value, numba.np.numpy_support.as_dtype(kind)).tobytes().ljust(8, b"\0")


_stored_type = cache(Stored)


@cache
def _array_type(dtype: np.dtype, axes: int, layout: str) -> types.Array:
    return types.Array(numba.from_dtype(dtype), axes, layout)
