"""A straight line through values whose errors are known."""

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


def fit_line(
    x: Sequence[float],
    y: Sequence[float],
    errors: Sequence[float],
    freedoms: Sequence[float],
    one_curve: bool = False,
) -> Line:
    """Weighted least squares, for two or more distinct x and positive errors.

    Points on `one_curve` stray from a line by its bend, which is no random sample: it widens the
    errors, but takes no degrees of freedom. Otherwise a steep, precise curve would show no slope.
    """
    xs, ys, variances = np.array(x), np.array(y), np.array(errors) ** 2
    shares = 1 / variances / (1 / variances).sum()
    offsets = xs - shares @ xs
    to_slope = shares * offsets / (shares @ offsets**2)
    to_intercept = shares - (shares @ xs) * to_slope
    residuals = ys - to_intercept @ ys - (to_slope @ ys) * xs
    spare = len(xs) - 2
    misfit = float((residuals**2 / variances).sum()) / spare if spare else 0.0
    fits = not spare or bool(misfit <= scipy.special.fdtri(spare, sum(freedoms), 0.95))

    def coefficient(weights: np.ndarray) -> Estimate:
        parts = weights**2 * variances
        mean, error = float(weights @ ys), math.sqrt(parts.sum())
        own = with_interval(mean, error, joint_freedom(parts.tolist(), freedoms))
        freedom = own.freedom if one_curve else spare
        return own if fits else with_interval(mean, error * math.sqrt(misfit), freedom)

    return Line(coefficient(to_intercept), coefficient(to_slope), fits)


def fit_resistivity(x: Sequence[float], kappas: Sequence[Estimate]) -> Line:
    """1/κ against x, for positive κ."""
    return fit_line(
        x,
        [1 / each.mean for each in kappas],
        [full_error(each) / each.mean**2 for each in kappas],
        [each.freedom for each in kappas],
    )


def reciprocal(value: Estimate) -> Estimate | None:
    """None unless the whole interval is positive."""
    if not value.low > 0:
        return None
    error = value.error / value.mean**2
    return Estimate(1 / value.mean, error, value.freedom, 1 / value.high, 1 / value.low)
