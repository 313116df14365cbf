"""Means and standard errors over a point's runs."""

import math
from collections import defaultdict
from collections.abc import Callable, Sequence

import numpy as np

from mdflow.properties.property_point import Arrays, PropertyPoint, PropertyRun
from mdflow.stats.estimate import UNKNOWN, Estimate
from mdflow.stats.pooling import pool


def block_means(series: np.ndarray, blocks: int) -> np.ndarray:
    """The means of at most this many consecutive parts of a series, along its first axis."""
    return np.array([b.mean(axis=0) for b in np.array_split(series, min(blocks, len(series)))])


def by_arrangement(runs: Sequence[PropertyRun]) -> dict[int, list[Arrays]]:
    groups = defaultdict(list)
    for run in runs:
        groups[run.arrangement].append(run.arrays)
    return dict(groups)


def _error_of_mean(values: np.ndarray) -> np.ndarray:
    if len(values) < 2:
        return np.full(values.shape[1:], np.nan)
    return values.std(axis=0, ddof=1) / math.sqrt(len(values))


def pool_samples(arrangements: Sequence[Sequence[np.ndarray]]) -> tuple[np.ndarray, np.ndarray]:
    """For each arrangement, independent arrays of one shape: their mean and its error.

    The error is the larger of what the scatter within and between arrangements gives.
    """
    stacks = [np.array(samples, float) for samples in arrangements]
    means = np.array([stack.mean(axis=0) for stack in stacks])
    within = np.sqrt(sum(_error_of_mean(stack) ** 2 for stack in stacks)) / len(stacks)
    return means.mean(axis=0), np.fmax(within, _error_of_mean(means))


def pool_series(arrangements: Sequence[Sequence[np.ndarray]], duration_ps: float) -> Estimate:
    """Each run gives a series in time, or a single number. Runs that lack it are left out."""
    known = [[s for s in replicas if np.isfinite(s).all()] for replicas in arrangements]
    if not (known := [replicas for replicas in known if replicas]):
        return UNKNOWN
    if (samples := len(known[0][0])) == 1:
        mean, error = pool_samples(known)
        return Estimate(float(mean[0]), float(error[0]))
    return pool(known, duration_ps / samples)


def pooled(
    point: PropertyPoint,
    series_of: Callable[[Arrays], np.ndarray],
    runs: Sequence[PropertyRun] | None = None,
) -> Estimate:
    """The mean of the series that `series_of` takes from each of `runs`, or of the point's."""
    groups = by_arrangement(point.runs if runs is None else runs).values()
    series = [[np.atleast_1d(series_of(arrays)) for arrays in replicas] for replicas in groups]
    return pool_series(series, point.series_ps)


def column(point: PropertyPoint, name: str, index: int) -> Estimate:
    """The mean of one entry along the last axis of a stored array."""
    return pooled(point, lambda arrays: arrays[name][..., index])


def has_drifted(
    point: PropertyPoint, series_of: Callable[[Arrays], np.ndarray], share: float
) -> bool:
    """Whether the second half differs from the first, both clearly and by this share."""

    def later_less_earlier(arrays: Arrays) -> np.ndarray:
        series = series_of(arrays)
        return series[-(len(series) // 2) :] - series[: len(series) // 2]

    drift, size = pooled(point, later_less_earlier), pooled(point, series_of).mean
    return abs(drift.mean) > max(3 * drift.error, share * abs(size))
