"""One mean and an honest standard error from correlated series of equal standing."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

BLOCK_PS = 10.0
MIN_BLOCKS, MAX_BLOCKS = 5, 20


@dataclass(frozen=True)
class Estimate:
    mean: float
    error: float
    """One standard error."""
    arrangement_scatter: float | None
    """The standard deviation between arrangements beyond thermal noise, given two or more."""


def block_variance(series: np.ndarray, sample_ps: float) -> float:
    """The variance of the series' mean, from 5 to 20 block averages, of 10 ps if it can."""
    blocks = int(np.clip(len(series) * sample_ps // BLOCK_PS, MIN_BLOCKS, MAX_BLOCKS))
    means = [block.mean() for block in np.array_split(series, min(blocks, len(series)))]
    return float(np.var(means, ddof=1)) / len(means)


def pool(
    arrangements: Sequence[Sequence[np.ndarray]], sample_ps: float, noise: float = 0.0
) -> Estimate:
    """Pool the replicas' series of each arrangement. Every arrangement weighs the same.

    The error is the largest that the blocks, the replicas and the arrangements each give,
    because a few values can agree by luck and blocks miss whatever is slower than they are.
    `noise` is the least variance of one sample's worth of averaging, where theory gives it.
    """
    means, from_blocks, from_replicas = [], [], []
    for replicas in arrangements:
        lengths = np.array([len(series) for series in replicas])
        weights = lengths / lengths.sum()
        values = np.array([series.mean() for series in replicas])
        variances = np.array([block_variance(series, sample_ps) for series in replicas])
        means.append(weights @ values)
        from_blocks.append(weights**2 @ variances)
        spread = weights @ (values - means[-1]) ** 2
        from_replicas.append(spread / (len(values) - 1) if len(values) > 1 else from_blocks[-1])
    from_theory = [noise / sum(map(len, replicas)) for replicas in arrangements]
    thermal = max(float(np.mean(each)) for each in (from_blocks, from_replicas, from_theory))
    between = float(np.var(means, ddof=1)) if len(means) > 1 else 0.0
    return Estimate(
        float(np.mean(means)),
        (max(thermal, between) / len(means)) ** 0.5,
        max(0.0, between - thermal) ** 0.5 if len(means) > 1 else None,
    )
