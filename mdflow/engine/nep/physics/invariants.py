"""Rotational invariants of the moments A_lm of one radial function, and their derivatives.

q_l = Σ_m A_lm² for each l. Three degrees are contracted with Wigner's 3j symbols, and
q_1111 = (7/15) q_1².
"""

from collections import defaultdict
from functools import cache
from math import pi, prod, sqrt
from typing import Any

import numpy as np

from mdflow.engine.nep.physics.elementary import dot
from mdflow.engine.nep.physics.harmonics import harmonics, indices_of

Degrees = tuple[int, ...]
_FIVE_BODY = 7 / 15


@cache
def _contraction(degrees: Degrees) -> dict[tuple[int, ...], float]:
    """The weight of each product of three moments.

    ∫Y Y Y dΩ is the 3j symbol of real harmonics times a factor of the degrees alone, which the
    integral for m = 0 gives. The quadrature is exact at these orders.
    """
    nodes, weights = np.polynomial.legendre.leggauss(8)
    z, angle = np.meshgrid(nodes, np.arange(16) * pi / 8)
    across = np.sqrt(1 - z * z)
    table = np.array(harmonics((across * np.cos(angle), across * np.sin(angle), z), max(degrees)))
    blocks = [indices_of(degree) for degree in degrees]
    gaunt = np.einsum("apz,bpz,cpz,z->abc", *(table[block] for block in blocks), weights * pi / 8)
    size = sqrt(prod(map(len, blocks)) / (4 * pi))
    symbols = gaunt * (-1) ** (sum(degrees) // 2) / sqrt(gaunt[0, 0, 0] * size)
    terms: dict[tuple[int, ...], float] = defaultdict(float)
    for place in np.argwhere(abs(symbols) > 1e-10):
        moments = sorted(block[m] for block, m in zip(blocks, place, strict=True))
        terms[tuple(moments)] += symbols[tuple(place)]
    return {moments: round(float(weight), 12) for moments, weight in terms.items()}


def _power(moments: Any, degree: int) -> Any:
    block = [moments[index] for index in indices_of(degree)]
    return dot(block, block)


def invariants(moments: Any, l_max: int, couplings: tuple[Degrees, ...]) -> list[Any]:
    """q_1..q_L, then one for each coupling."""
    values = [_power(moments, degree) for degree in range(1, l_max + 1)]
    for degrees in couplings:
        if len(degrees) == 4:
            values.append(_FIVE_BODY * values[0] * values[0])
        else:
            terms = _contraction(degrees).items()
            values.append(sum(w * moments[a] * moments[b] * moments[c] for (a, b, c), w in terms))
    return values


def moment_slopes(
    moments: Any, slopes: Any, l_max: int, couplings: tuple[Degrees, ...]
) -> list[Any]:
    """∂U/∂A_lm, from ∂U/∂q in the order of `invariants`."""
    by_power = list(slopes[:l_max])
    coupled = list(zip(couplings, slopes[l_max:], strict=True))
    for degrees, slope in coupled:
        if len(degrees) == 4:
            by_power[0] = by_power[0] + 2 * _FIVE_BODY * _power(moments, 1) * slope
    result = [
        (2 * slope) * moments[index]
        for degree, slope in enumerate(by_power, start=1)
        for index in indices_of(degree)
    ]
    for degrees, slope in coupled:
        if len(degrees) == 3:
            for (a, b, c), weight in _contraction(degrees).items():
                for own, first, second in ((a, b, c), (b, a, c), (c, a, b)):
                    result[own] = result[own] + (weight * slope) * (
                        moments[first] * moments[second]
                    )
    return result
