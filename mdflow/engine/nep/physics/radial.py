"""The radial basis f_k = fc (T_k(x) + 1)/2, with x = 2(r/rc − 1)² − 1 and fc = cos²(πr/2rc).

All of it is written in the depth w = max(1 − r/rc, 0) and y = w². Then x = 2y − 1, fc is a short
polynomial in y, and every term vanishes by itself beyond the cutoff.
"""

from functools import cache
from typing import Any

import numpy as np
from numpy.polynomial import Chebyshev, Polynomial

from mdflow.engine.nep.physics.elementary import dot, fit, horner

_CUTOFF = Polynomial([0, 1]) * fit(lambda y: np.sin(np.pi / 2 * np.sqrt(y)) ** 2 / y, 5, 0, 1)
_STRIDE = 4

SLOPE_EXTRA_TERMS = _CUTOFF.degree() - 1
"""How many more terms d(fc·p)/dy has than the polynomial p."""


def depth(distance: Any, inverse_cutoff: Any) -> Any:
    return np.maximum(1 - distance * inverse_cutoff, 0.0)


def cutoff_function(y: Any) -> Any:
    return horner(_CUTOFF.coef, y)


def cutoff_slope(y: Any) -> Any:
    """dfc/dy."""
    return horner(_CUTOFF.deriv().coef, y)


def chebyshev(x: Any, count: int, scale: Any = 1) -> list[Any]:
    """scale·T_k(x) for k below `count`."""
    terms, twice = [scale, scale * x], x + x
    while len(terms) < count:
        terms.append(twice * terms[-1] - terms[-2])
    return terms[:count]


def basis_with_slopes(distance: Any, inverse_cutoff: Any, count: int) -> tuple[Any, Any]:
    """fc·T_k and its derivative by r, for use with `chebyshev_coefficients`."""
    w = depth(distance, inverse_cutoff)
    y, dy = w * w, -2 * w * inverse_cutoff
    x, dx = 2 * y - 1, 2 * dy
    values = chebyshev(x, count, cutoff_function(y))
    slopes = [cutoff_slope(y) * dy]
    slopes.append(x * slopes[0] + dx * values[0])
    for k in range(2, count):
        slopes.append((2 * x) * slopes[-1] + ((2 * dx) * values[k - 1] - slopes[-2]))
    return values, slopes[:count]


def _factors(y: Any, count: int, scale: Any) -> tuple[list[Any], list[Any]]:
    """T_0..T_3 and scale·T_0, T_4, T_8, ...

    Their products span the same polynomials as the T_k, at one operation a term instead of two and
    with a far shorter chain of dependent operations.
    """
    *fine, step = chebyshev(2 * y - 1, _STRIDE + 1)
    return fine, chebyshev(step, -(-count // _STRIDE), scale)


def product_basis(y: Any, count: int, scale: Any = 1) -> list[Any]:
    """scale·T_4j·T_i, in the order 4j + i."""
    fine, coarse = _factors(y, count, scale)
    return [coarse[k // _STRIDE] * fine[k % _STRIDE] for k in range(count)]


def product_series(y: Any, coefficients: Any) -> Any:
    """Σ_k coefficients[k]·product_basis(y)[k]."""
    fine, coarse = _factors(y, len(coefficients), 1)
    groups = [coefficients[k : k + _STRIDE] for k in range(0, len(coefficients), _STRIDE)]
    return dot(coarse, [dot(group, fine[: len(group)]) for group in groups])


def chebyshev_coefficients(c: np.ndarray) -> np.ndarray:
    """Coefficients of fc·T_k, from those of f_k along the last axis."""
    converted = c / 2
    converted[..., 0] += c.sum(axis=-1) / 2
    return converted


def product_coefficients(c: np.ndarray) -> np.ndarray:
    """Coefficients of fc·product_basis, from those of f_k along the last axis."""
    return chebyshev_coefficients(c) @ _chebyshev_to_products(c.shape[-1])


def slope_coefficients(c: np.ndarray) -> np.ndarray:
    """The `product_series` of d/dy Σ_k c_k f_k, along the last axis."""
    count = c.shape[-1] + SLOPE_EXTRA_TERMS
    y = Chebyshev([0.5, 0.5])
    slopes = [2 * (cutoff_function(y) * Chebyshev.basis(k)).deriv() for k in range(c.shape[-1])]
    return chebyshev_coefficients(c) @ _rows(slopes, count) @ _chebyshev_to_products(count)


@cache
def _chebyshev_to_products(count: int) -> np.ndarray:
    products = product_basis(Chebyshev([0.5, 0.5]), count, Chebyshev([1]))
    return np.linalg.inv(_rows(products, count)).round()


def _rows(series: list[Chebyshev], count: int) -> np.ndarray:
    return np.array([np.pad(term.coef, (0, count - len(term.coef))) for term in series])
