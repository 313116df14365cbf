"""Turn each PTX statement into the interpreter's operations, on registers that still have names."""

import re

import numpy as np

from emulator import opcodes as op
from emulator.ptx import as_int64, literal
from emulator.regions import LOCAL, SHARED, address_of
from emulator.state import LOW_WORD

_WINDOWS = {"shared": address_of(SHARED), "local": address_of(LOCAL)}
_INTEGER = {"add": op.ADD, "sub": op.SUBTRACT, "and": op.AND, "or": op.OR, "xor": op.XOR}
_INTEGER |= {"shl": op.SHIFT_LEFT, "shr": op.SHIFT_RIGHT, "div": op.DIVIDE, "rem": op.REMAINDER}
_INTEGER |= {"min": op.MINIMUM, "max": op.MAXIMUM, "popc": op.COUNT_BITS, "brev": op.REVERSE_BITS}
_INTEGER |= {"bfe": op.EXTRACT_FIELD, "bfi": op.INSERT_FIELD, "prmt": op.PERMUTE}
_INTEGER |= {"lop3": op.LOOK_UP, "bfind": op.FIND_BIT}
_FLOAT = {"div": op.FLOAT_DIVIDE, "min": op.FLOAT_MINIMUM, "max": op.FLOAT_MAXIMUM}
_FLOAT |= {"sqrt": op.SQRT, "rsqrt": op.RSQRT, "ex2": op.EXP2, "lg2": op.LOG2}
_FLOAT |= {"sin": op.SIN, "cos": op.COS, "tanh": op.TANH}
_OUTCOMES = {"lt": op.LESS, "eq": op.EQUAL, "gt": op.GREATER, "le": op.LESS + op.EQUAL}
_OUTCOMES |= {"ge": op.GREATER + op.EQUAL, "ne": op.LESS + op.GREATER}
_OUTCOMES |= {f"{name}u": mode + op.UNORDERED for name, mode in _OUTCOMES.items()}
_OUTCOMES |= {"nan": op.UNORDERED, "num": op.LESS + op.EQUAL + op.GREATER}
_HINTS = {"uni", "sync", "aligned", "approx", "full", "volatile", "relaxed", "weak", "acquire"}
_HINTS |= {"ca", "cg", "cs", "lu", "cv", "wb", "wt", "gpu", "gl", "sys", "sc", "global", "const"}
_TYPE = re.compile(r"[bsu](8|16|32|64)|f32|f64|pred")


def _bits(kind):
    return 8 if kind == "pred" else int(kind[1:])


def _float(value, kind):
    return int(np.array(value, f"f{_bits(kind) // 8}").view(f"i{_bits(kind) // 8}"))


def _members(operand):
    return re.findall(r"[^{},\s]+", operand)


class Lowering:
    """Of one statement. Operands are the names of registers, or integers for constants.

    It raises NotImplementedError for an instruction, or even one modifier, that it does not know.
    """

    def __init__(self, statement, symbols, parameters):
        self.statement, self.symbols, self.parameters = statement, symbols, parameters
        self.name, self.operations = statement.name, []
        self.types = [each for each in statement.modifiers if _TYPE.fullmatch(each)]
        self.kind = self.types[-1] if self.types else "b64"
        self.unread = set(statement.modifiers) - set(self.types)
        is_float = self.kind[0] == "f"
        lower = getattr(self, f"_{self.name}", self.floating if is_float else self.integer)
        if "cc" in self.unread or self.name in ("addc", "subc", "madc"):
            lower = self._call  # Carries occur only in libdevice's reduction of huge angles.
        lower(*map(self.operand, statement.operands))
        if self.unread - _HINTS:
            raise NotImplementedError

    def take(self, *choices):
        """Whichever of these modifiers the statement has."""
        found = next((each for each in choices if each in self.unread), None)
        self.unread.discard(found)
        return found

    def choose(self, choices):
        if not (found := self.take(*choices)):
            raise NotImplementedError
        return choices.index(found)

    def operand(self, text):
        if text.startswith("!"):
            return self.emit(op.XOR, None, text[1:], 1)
        return self.symbols.get(text, text) if (value := literal(text)) is None else value

    def emit(self, code, result=None, *sources, kind=None, **fields):
        """Returns the result's name, which is made up if none is given."""
        kind, statement = kind or self.kind, self.statement
        bits = _bits(kind)
        if result is None and code < op.LOAD:
            result = f"temporary {id(statement)} {len(self.operations)}"
        fields |= {"op": code, "result": result, "bytes": bits // 8}
        fields["mask"] = as_int64(2**bits - 1)
        fields["sign"] = as_int64(2 ** (bits - 1)) if kind[0] == "s" else 0
        fields |= {"guard": statement.guard, "negated": statement.negated}
        self.operations.append(fields | dict(zip("abcd", sources, strict=False)))
        return result

    def integer(self, result=None, *sources):
        if self.name not in _INTEGER:
            raise NotImplementedError
        if self.name == "bfind" and self.take("shiftamt"):
            place = self.emit(op.FIND_BIT, None, *sources)
            shift = self.emit(op.XOR, None, place, _bits(self.kind) - 1)
            self.emit(op.SELECT, result, place, shift, self.emit(op.SHIFT_RIGHT, None, place, 31))
        else:
            self.emit(_INTEGER[self.name], result, *sources)

    def rounding(self, suffix=""):
        found = self.take(*(each + suffix for each in op.ROUNDINGS))
        return op.ROUNDINGS.index(found[:2]) if found else op.NEAREST

    def flushed(self, sources):
        if "ftz" not in self.statement.modifiers or self.kind[0] != "f":
            return sources
        self.take("ftz")
        return [self.emit(op.FLUSH, None, each) for each in sources]

    def emit_float(self, code, result, *sources, **fields):
        """With the result flushed to zero, or clamped to [0, 1], if the statement says so."""
        kind, after = self.types[0], []
        if "ftz" in self.statement.modifiers:
            after += [(op.FLUSH,)]
        if self.take("sat"):
            after += [(op.FLOAT_MAXIMUM, 0), (op.FLOAT_MINIMUM, _float(1, kind))]
        if kind == "f64" and {"approx", "ftz"} <= set(self.statement.modifiers):
            after += [(op.AND, ~LOW_WORD)]
        value = self.emit(code, None if after else result, *sources, **fields)
        for count, (step, *bound) in enumerate(after, 1):
            value = self.emit(
                step, result if count == len(after) else None, value, *bound, kind=kind
            )

    def floating(self, result=None, *sources):
        name, kind, mode = self.name, self.kind, self.rounding()
        a, b, c = (*self.flushed(sources), None, None, None)[:3]
        one, minus_one, minus_zero = (_float(each, kind) for each in (1, -1, -0.0))
        # These are exact, down to the sign of zero.
        as_fma = {"add": (a, one, b), "sub": (b, minus_one, a), "mul": (a, b, minus_zero)}
        as_fma |= {"fma": (a, b, c), "mad": (a, b, c)}
        if mode != op.NEAREST:
            if name not in as_fma or (kind == "f64" and name not in ("add", "sub")):
                raise NotImplementedError
            self.emit_float(op.DIRECTED_FMA, result, *as_fma[name], mode=mode)
        elif name in as_fma:
            self.emit_float(op.FMA32 if kind == "f32" else op.FMA64, result, *as_fma[name])
        elif name == "neg":
            self.emit(op.XOR, result, a, minus_zero)
        elif name == "abs":
            self.emit(op.AND, result, a, ~minus_zero)
        elif name == "copysign":
            parts = self.emit(op.AND, None, a, minus_zero), self.emit(op.AND, None, b, ~minus_zero)
            self.emit(op.OR, result, *parts)
        elif name == "rcp":
            self.emit_float(op.FLOAT_DIVIDE, result, one, a)
        elif name in _FLOAT:
            self.emit_float(_FLOAT[name], result, a, b)
        else:
            raise NotImplementedError

    def _mul(self, result, a, b, *addend):
        if self.kind[0] == "f":
            self.floating(result, a, b, *addend)
        elif (half := self.take("lo", "wide", "hi")) == "hi":
            self.emit(op.ADD, result, self.emit(op.MULTIPLY_HIGH, None, a, b), *addend or [0])
        else:
            kind = self.kind if half == "wide" else "b64"
            self.emit(op.MULTIPLY_ADD, result, a, b, *addend or [0], kind=kind)

    _mad = _mul

    def _neg(self, result, a):
        if self.kind[0] == "f":
            self.floating(result, a)
        else:
            self.emit(op.SUBTRACT, result, 0, a)

    def _abs(self, result, a):
        if self.kind[0] == "f":
            self.floating(result, a)
        else:
            self.emit(op.MAXIMUM, result, a, self.emit(op.SUBTRACT, None, 0, a))

    def _not(self, result, a):
        self.emit(op.XOR, result, a, -1)

    def _clz(self, result, a):
        self.emit(op.SUBTRACT, result, _bits(self.kind) - 1, self.emit(op.FIND_BIT, None, a))

    def _shf(self, result, low, high, by):
        wraps, is_left = self.take("wrap", "clamp") == "wrap", self.take("l", "r") == "l"
        by = self.emit(op.AND, None, by, 31) if wraps else self.emit(op.MINIMUM, None, by, 32)
        by = self.emit(op.SUBTRACT, None, 32, by) if is_left else by
        both = self.emit(op.INSERT_FIELD, None, high, low, 32, 32, kind="b64")
        self.emit(op.SHIFT_RIGHT, result, both, by, kind="b64")

    def _selp(self, result, *sources):
        self.emit(op.SELECT, result, *sources)

    def _setp(self, result, a, b, other=None):
        if other is not None or "|" in result or not (test := self.take(*_OUTCOMES)):
            raise NotImplementedError
        code = {"f32": op.COMPARE32, "f64": op.COMPARE64}.get(self.kind, op.COMPARE)
        self.emit(code, result, *self.flushed([a, b]), mode=_OUTCOMES[test])

    def _mov(self, result, source):
        if result.startswith("{"):
            width = _bits(self.kind) // len(parts := _members(result))
            for place, part in enumerate(parts):
                self.emit(op.SHIFT_RIGHT, part, source, place * width)
        elif str(source).startswith("{"):
            whole, *parts = map(self.operand, _members(source))
            width = _bits(self.kind) // (len(parts) + 1)
            for place, part in enumerate(parts, 1):
                into = result if place == len(parts) else None
                whole = self.emit(op.INSERT_FIELD, into, part, whole, place * width, width)
        else:
            self.emit(op.EXTEND, result, source)

    def _cvt(self, result, source):
        if len(self.types) != 2:
            raise NotImplementedError
        to, (source,) = self.types[0], self.flushed([source])
        is_whole = any(f"{each}i" in self.unread for each in op.ROUNDINGS)
        if is_whole:
            source = self.emit(op.ROUND, None, source, mode=self.rounding("i"))
        if to[0] == "f":
            code = op.FLOAT_TO_FLOAT if self.kind[0] == "f" else op.INTEGER_TO_FLOAT
            self.emit_float(code, result, source, _bits(to) // 8, mode=self.rounding())
        elif is_whole:
            self.emit(op.FLOAT_TO_INTEGER, result, source, _bits(self.kind) // 8, kind=to)
        else:
            self.emit(op.EXTEND, result, source, kind=min(self.kind, to, key=_bits))

    def _cvta(self, result, address):
        window = _WINDOWS.get(self.take(*_WINDOWS), 0)
        self.emit(op.ADD, result, address, -window if self.take("to") else window)

    def access(self, code, result, address, *sources, values=(), **fields):
        base, _, offset = address.strip("[]").replace(" ", "").partition("+")
        window = _WINDOWS.get(self.take(*_WINDOWS), 0)
        self.take("v2", "v4")
        fields |= {"offset": int(offset or "0", 0), "window": window}
        fields |= {"address_mask": LOW_WORD if window else -1, "elements": len(values) or 1}
        self.emit(code, result, self.operand(base), *sources, values=values, **fields)

    def _ld(self, results, address):
        if not self.take("param"):
            mode = op.NOT_COHERENT if self.take("nc") else op.COHERENT
            self.access(op.LOAD, None, address, values=_members(results), mode=mode)
        elif (name := address.strip("[]")) in self.parameters:
            self.emit(op.PARAMETER, results, offset=self.parameters[name])
        else:
            self._call()

    def _st(self, address, values):
        if self.take("param"):
            self._call()
        else:
            values = [self.operand(each) for each in _members(str(values))]
            self.access(op.STORE, None, address, values=values)

    def _atom(self, result, address, *sources):
        if self.take("release", "acq_rel"):
            self.emit(op.FENCE)
        mode = self.choose(op.ATOMICS)
        is_float_sum = mode == op.SUM and self.kind[0] == "f"
        self.access(
            op.ATOMIC, result, address, *sources, mode=op.FLOAT_SUM if is_float_sum else mode
        )

    def _red(self, address, value):
        self._atom("_", address, value)

    def _membar(self):
        self.take("acq_rel")
        # A fence for the block alone publishes nothing to other blocks.
        if self.take("cta"):
            self.emit(op.EXTEND, None, 0)
        else:
            self.emit(op.FENCE)

    _fence = _membar

    def _bra(self, label):
        self.emit(op.BRANCH, target=label)

    def _ret(self):
        self.emit(op.EXIT)

    _exit = _ret

    def _call(self, *_):
        self.unread.clear()
        self.emit(op.TRAP)

    _trap = _call

    def _activemask(self, result):
        self.emit(op.ACTIVE_MASK, result)

    def _shfl(self, results, value, lane, bounds, members):
        result, _, in_range = results.partition("|")
        fields = {"mode": self.choose(op.SHUFFLES), "values": [in_range or "_"]}
        self.emit(op.SHUFFLE, result, value, lane, bounds, members, **fields)

    def _vote(self, result, predicate, members):
        self.emit(op.VOTE, result, predicate, 0, 0, members, mode=self.choose(op.VOTES))

    def _bar(self, *operands):
        self.take("cta")
        if self.take("warp"):
            self.emit(op.WARP_BARRIER, None, 0, 0, 0, *operands)
        elif len(operands) == 1:
            self.emit(op.BARRIER, None, 0, 0, 0, -1)
        elif len(operands) == 3 and self.take("red"):
            (result, _, vote), how = operands, self.take("popc", "or", "and")
            vote = self.emit(op.XOR, None, vote, 1) if how == "and" else vote
            self.emit(op.BARRIER, None, vote, 0, 0, -1)
            self.emit(op.BARRIER_VOTES, result)
            if how != "popc":
                mode = op.EQUAL if how == "and" else op.GREATER
                self.emit(op.COMPARE, result, result, 0, mode=mode, kind="u32")
        else:
            raise NotImplementedError

    _barrier = _bar
