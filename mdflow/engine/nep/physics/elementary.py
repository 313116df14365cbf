"""Elementary functions to float32 accuracy, from operations that every vector unit has."""

from collections.abc import Callable
from typing import Any

import numpy as np
from numpy.polynomial import Chebyshev, Polynomial


def fit(function: Callable[[Any], Any], degree: int, low: float, high: float) -> Polynomial:
    """A near-minimax polynomial on [low, high]."""
    fitted = Chebyshev.interpolate(function, degree, domain=[low, high]).convert(kind=Polynomial)
    # Rounding hides the last bits, which differ between maths libraries.
    return Polynomial([float(f"{coefficient:.10e}") for coefficient in fitted.coef])


def horner(coefficients: Any, x: Any) -> Any:
    total: Any = 0
    for coefficient in reversed(coefficients):
        total = total * x + coefficient
    return total


def dot(left: Any, right: Any) -> Any:
    return sum(a * b for a, b in zip(left, right, strict=True))


_POWER_OF_TWO = fit(np.exp2, 6, -0.5, 0.5)


def exp(x: Any) -> Any:
    power = np.maximum(np.minimum(x * np.log2(np.e), 100.0), -100.0)
    whole = np.rint(power)
    exponent = whole.astype(int) if isinstance(whole, np.ndarray | np.generic) else whole
    return np.ldexp(horner(_POWER_OF_TWO.coef, power - whole), exponent)


def tanh(x: Any) -> Any:
    growth = exp(2 * x)
    return (growth - 1) / (growth + 1)
