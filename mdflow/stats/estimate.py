"""A mean with its standard error and interval, and a curve with its errors."""

# SciPy loads `scipy.special` on first use, which keeps planning a study quick.
import math
from collections.abc import Iterable, Sequence
from dataclasses import dataclass

import numpy as np
import scipy
from numpy.typing import ArrayLike


@dataclass(frozen=True)
class Estimate:
    """A mean with its error. What is not known of it is NaN or None."""

    mean: float
    error: float = math.nan
    """One standard error, from thermal noise and arrangement scatter."""
    freedom: float = math.nan
    """The effective degrees of freedom of `error`, for Student's t."""
    low: float = math.nan
    high: float = math.nan
    """The 95% interval, which includes `bias`."""
    thermal_error: float | None = None
    """The standard error that thermal noise alone would give."""
    arrangement_scatter: float | None = None
    """The standard deviation between arrangements beyond thermal noise, given two or more."""
    bias: float | None = None
    """The largest shift by a non-linear response that runs at other forces cannot exclude."""
    blocks: int = 0
    """How many block averages measured the thermal noise."""

    @property
    def least(self) -> float:
        """The mean less two standard errors. With few samples, `low` lies much further down."""
        return self.mean - 2 * self.error

    def times(self, factor: float) -> "Estimate":
        """The estimate of the quantity multiplied by an exact factor."""
        error = self.error * abs(factor)
        thermal, scatter, bias = (
            None if part is None else part * abs(factor)
            for part in (self.thermal_error, self.arrangement_scatter, self.bias)
        )
        low, high = sorted((self.low * factor, self.high * factor))
        return Estimate(
            self.mean * factor, error, self.freedom, low, high, thermal, scatter, bias, self.blocks
        )

    def root(self) -> "Estimate":
        """The square root of a mean square, which noise may have made negative."""
        if math.isnan(self.mean):
            return self
        square = max(self.mean, 0.0)
        return Estimate(math.sqrt(square), math.sqrt(square + self.error) - math.sqrt(square))


UNKNOWN = Estimate(math.nan)


@dataclass(frozen=True, eq=False)
class Curve:
    """Values y against x. A NaN in `y` is masked, and is not drawn."""

    x: np.ndarray
    y: np.ndarray
    error: np.ndarray | None = None
    """One standard error of `y`."""

    @classmethod
    def through(cls, x: ArrayLike, values: Iterable[Estimate]) -> "Curve":
        y, error = np.reshape([(each.mean, each.error) for each in values], (-1, 2)).T
        return cls(np.asarray(x), y, error)

    def at(self, index: int) -> Estimate:
        error = math.nan if self.error is None else float(self.error[index])
        return Estimate(float(self.y[index]), error)

    def part(self, chosen: np.ndarray) -> "Curve":
        """A copy of the points that these indices or this mask select."""
        return Curve(
            self.x[chosen], self.y[chosen], None if self.error is None else self.error[chosen]
        )

    def times(self, factor: np.ndarray | float) -> "Curve":
        """With y multiplied by a positive factor, or by one for each x."""
        return Curve(self.x, self.y * factor, None if self.error is None else self.error * factor)


def student(freedom: float, level: float = 0.05) -> float:
    """The value that |t| exceeds with probability `level`."""
    return float(scipy.special.stdtrit(freedom, 1 - level / 2))


def with_interval(mean: float, error: float, freedom: float) -> Estimate:
    """With the 95% interval of Student's t."""
    half = student(freedom) * error
    return Estimate(mean, error, freedom, mean - half, mean + half)


def joint_freedom(variances: Sequence[float], freedoms: Sequence[float]) -> float:
    """Welch and Satterthwaite's degrees of freedom for a sum of variances."""
    spread = sum(v**2 / f for v, f in zip(variances, freedoms, strict=True))
    return sum(variances) ** 2 / spread if spread > 0 else min(freedoms)


def full_error(value: Estimate) -> float:
    """The standard error with any bias, whose bound counts as two standard errors."""
    return math.hypot(value.error, (value.bias or 0) / 2)
