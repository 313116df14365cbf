"""A straight line or a parabola through values whose errors are known."""

import math
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
import scipy

from mdflow.stats.estimate import Estimate, full_error, joint_freedom, with_interval


@dataclass(frozen=True)
class Line:
    intercept: Estimate
    slope: Estimate
    fits: bool
    """If not, the errors come from the scatter about the line."""


def fit_polynomial(
    x: Sequence[float],
    y: Sequence[float],
    errors: Sequence[float],
    freedoms: Sequence[float],
    degree: int,
    one_curve: bool = False,
) -> tuple[list[Estimate], bool]:
    """The coefficients from x⁰ up, and whether the points fit, by weighted least squares.

    It needs more distinct x than `degree`, and positive errors.

    Points on `one_curve` stray from the fit by its bend, which is no random sample: it widens the
    errors, but takes no degrees of freedom. Otherwise a steep, precise curve would show no slope.
    """
    powers, ys, sigmas = np.vander(x, degree + 1, increasing=True), np.array(y), np.array(errors)
    to_coefficients = np.linalg.pinv(powers / sigmas[:, None]) / sigmas
    residuals = (ys - powers @ to_coefficients @ ys) / sigmas
    spare = len(ys) - degree - 1
    misfit = float(residuals @ residuals) / spare if spare else 0.0
    fits = not spare or bool(misfit <= scipy.special.fdtri(spare, sum(freedoms), 0.95))

    def coefficient(weights: np.ndarray) -> Estimate:
        parts = (weights * sigmas) ** 2
        mean, error = float(weights @ ys), math.sqrt(parts.sum())
        own = with_interval(mean, error, joint_freedom(parts.tolist(), freedoms))
        freedom = own.freedom if one_curve else spare
        return own if fits else with_interval(mean, error * math.sqrt(misfit), freedom)

    return list(map(coefficient, to_coefficients)), fits


def fit_line(
    x: Sequence[float],
    y: Sequence[float],
    errors: Sequence[float],
    freedoms: Sequence[float],
    one_curve: bool = False,
) -> Line:
    (intercept, slope), fits = fit_polynomial(x, y, errors, freedoms, 1, one_curve)
    return Line(intercept, slope, fits)


def resistivities(kappas: Sequence[Estimate]) -> tuple[list[float], list[float], list[float]]:
    """1/κ, its errors and their degrees of freedom, for positive κ."""
    return (
        [1 / each.mean for each in kappas],
        [full_error(each) / each.mean**2 for each in kappas],
        [each.freedom for each in kappas],
    )


def fit_resistivity(x: Sequence[float], kappas: Sequence[Estimate]) -> Line:
    """1/κ against x."""
    return fit_line(x, *resistivities(kappas))


def reciprocal(value: Estimate) -> Estimate | None:
    """None unless the whole interval is positive."""
    if not value.low > 0:
        return None
    error = value.error / value.mean**2
    return Estimate(1 / value.mean, error, value.freedom, 1 / value.high, 1 / value.low)
