"""The radial polynomials in factors u_k = 2T_k(x), which take the fewest multiplications.

Since u_2k = u_k² − 2, each of u_1, u_2 and u_4 costs one multiply-add. Term 4j + i is the product
of the j-th of 1, u_4, u_8, u_12, ... and the i-th of 1, u_1, u_2, u_1·u_2.
"""

from functools import cache
from typing import Any

import numpy as np
from numpy.polynomial import Chebyshev

from mdflow.engine.nep.physics.elementary import dot
from mdflow.engine.nep.physics.radial import product_basis


def argument(depth: Any) -> Any:
    """u_1, from the depth w."""
    twice = depth + depth
    return twice * twice - 2


def _factors(u1: Any) -> tuple[Any, Any]:
    u2 = u1 * u1 - 2
    return u2, u2 * u2 - 2


def basis(u1: Any, count: int, scale: Any) -> list[Any]:
    """The terms, times `scale`. Even and odd ones share little, so they can be summed apart."""
    u2, u4 = _factors(u1)

    def every_other(first: Any) -> list[Any]:
        coarse = [first + first, first * u4]
        while 4 * len(coarse) < count:
            coarse.append(u4 * coarse[-1] - coarse[-2])
        return [term for each in (first, *coarse[1:]) for term in (each, each * u2)]

    both = zip(every_other(scale), every_other(scale * u1), strict=True)
    return [term for pair in both for term in pair][:count]


def series(u1: Any, coefficients: Any) -> Any:
    """Σ_k coefficients[k]·basis[k], by Clenshaw's recurrence in u_4."""
    u2, u4 = _factors(u1)
    fine = [1, u1, u2, u1 * u2]
    groups = [coefficients[k : k + 4] for k in range(0, len(coefficients), 4)]
    lowest, *others = (dot(group, fine[: len(group)]) for group in groups)
    total: Any = 0
    earlier = total
    for each in reversed(others):
        total, earlier = u4 * total + (each - earlier), total
    return u4 * total + (lowest - (earlier + earlier))


@cache
def from_products(count: int) -> np.ndarray:
    """The matrix that takes a row of coefficients of `product_basis` to those of `basis`."""
    one, x = Chebyshev([1]), Chebyshev([0, 1])
    products, doubled = (
        np.array([np.pad(term.coef, (0, count - len(term.coef))) for term in terms])
        for terms in (product_basis((x + 1) / 2, count, one), basis(2 * x, count, one))
    )
    return np.asarray(products @ np.linalg.inv(doubled))
