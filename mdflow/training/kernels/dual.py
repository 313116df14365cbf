"""Dual numbers, which give the engine's polynomials a directional derivative."""

from typing import Any


class Dual:
    """value + ε·tangent, with ε² = 0. Any other operand is a constant."""

    __array_ufunc__ = None

    def __init__(self, value: Any, tangent: Any) -> None:
        self.value, self.tangent = value, tangent

    def __add__(self, other: Any) -> "Dual":
        other = _lift(other)
        return Dual(self.value + other.value, self.tangent + other.tangent)

    def __sub__(self, other: Any) -> "Dual":
        other = _lift(other)
        return Dual(self.value - other.value, self.tangent - other.tangent)

    def __rsub__(self, other: Any) -> "Dual":
        return _lift(other) - self

    def __mul__(self, other: Any) -> "Dual":
        other = _lift(other)
        tangent = self.tangent * other.value + self.value * other.tangent
        return Dual(self.value * other.value, tangent)

    __radd__, __rmul__ = __add__, __mul__


def _lift(x: Any) -> Dual:
    return x if isinstance(x, Dual) else Dual(x, 0)


def duals(values: Any, tangents: Any) -> list[Dual]:
    return [Dual(*parts) for parts in zip(values, tangents, strict=True)]
