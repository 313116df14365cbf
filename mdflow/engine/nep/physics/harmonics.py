"""Orthonormal real spherical harmonics of a unit vector (x, y, z), for l = 1..L.

Y_lm = P_lm(z)·Re or Im (x + iy)^m, where P_lm is the normalised m-th derivative of Legendre's P_l.
Within each l the order is m = 0, then Re and Im for each m above it.
"""

from collections.abc import Callable
from math import factorial, pi, prod, sqrt
from typing import Any


def harmonic_count(l_max: int) -> int:
    return l_max * (l_max + 2)


def indices_of(degree: int) -> range:
    """Where the harmonics of one l lie among them all."""
    return range(degree**2 - 1, degree * (degree + 2))


def _norm(degree: int, m: int) -> float:
    ratio = factorial(degree - m) / factorial(degree + m)
    return sqrt((2 * degree + 1) / (4 * pi) * ratio * (2 if m else 1))


def _polar(z: Any, l_max: int) -> dict[tuple[int, int], Any]:
    polar: dict[tuple[int, int], Any] = {}
    for m in range(l_max + 1):
        polar[m, m] = _norm(m, m) * prod(range(1, 2 * m, 2))
        for degree in range(m + 1, l_max + 1):
            scale = _norm(degree, m) / (degree - m)
            rise = scale * (2 * degree - 1) / _norm(degree - 1, m)
            polar[degree, m] = rise * polar[degree - 1, m] * z
            if degree > m + 1:
                fall = scale * (degree + m - 1) / _norm(degree - 2, m)
                polar[degree, m] = polar[degree, m] - fall * polar[degree - 2, m]
    return polar


def _azimuthal(x: Any, y: Any, l_max: int) -> list[tuple[Any, Any]]:
    powers: list[tuple[Any, Any]] = [(1, 0)]
    for _ in range(l_max):
        real, imaginary = powers[-1]
        powers.append((real * x - imaginary * y, real * y + imaginary * x))
    return powers


def harmonics(unit: Any, l_max: int) -> list[Any]:
    x, y, z = unit
    polar, powers = _polar(z, l_max), _azimuthal(x, y, l_max)
    return [
        polar[degree, m] * part
        for degree in range(1, l_max + 1)
        for m in range(degree + 1)
        for part in powers[m][: 2 if m else 1]
    ]


def expansion_gradient(
    unit: Any, inverse_distance: Any, l_max: int, weight: Callable[[int], tuple[Any, Any]]
) -> list[Any]:
    """∇ Σ_lm a_lm(r) Y_lm(r̂), where `weight(index)` gives a_lm and da_lm/dr.

    Weights are asked for one at a time, so that few are held at once.
    """
    x, y, z = unit
    polar, powers = _polar(z, l_max), _azimuthal(x, y, l_max)
    outward: Any = 0
    by_x = by_y = by_z = outward
    for m in range(l_max + 1):
        for is_imaginary in range(2 if m else 1):
            value: Any = 0
            by_r = by_polar = value
            for degree in range(max(m, 1), l_max + 1):
                a, slope = weight(indices_of(degree)[2 * m - 1 + is_imaginary if m else 0])
                by_r = by_r + slope * polar[degree, m]
                if m:
                    value = value + a * (m * polar[degree, m])
                if m < degree:
                    ratio = _norm(degree, m) / _norm(degree, m + 1)
                    by_polar = by_polar + a * (ratio * polar[degree, m + 1])
            outward = outward + by_r * powers[m][is_imaginary]
            by_z = by_z + by_polar * powers[m][is_imaginary]
            if m:
                real, imaginary = powers[m - 1]
                by_x = by_x + value * (imaginary if is_imaginary else real)
                by_y = by_y + value * real if is_imaginary else by_y - value * imaginary
    # Only the part across r̂ counts in the angular gradient.
    outward = outward - inverse_distance * (by_x * x + by_y * y + by_z * z)
    return [outward * u + inverse_distance * g for u, g in ((x, by_x), (y, by_y), (z, by_z))]
