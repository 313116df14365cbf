"""One mean and an honest standard error from correlated series of equal standing."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
from scipy.special import fdtri

BLOCK_PS = 10.0
MIN_BLOCKS, MAX_BLOCKS = 5, 20


@dataclass(frozen=True)
class Estimate:
    mean: float
    error: float
    """One standard error."""
    arrangement_scatter: float | None
    """The standard deviation between arrangements beyond thermal noise, given two or more."""


def block_means(series: np.ndarray, sample_ps: float) -> np.ndarray:
    """From 5 to 20 averages, each over at least 10 ps if the series is long enough."""
    blocks = int(np.clip(len(series) * sample_ps // BLOCK_PS, MIN_BLOCKS, MAX_BLOCKS))
    return np.array([block.mean() for block in np.array_split(series, min(blocks, len(series)))])


def pool(
    arrangements: Sequence[Sequence[np.ndarray]], sample_ps: float, noise: float = 0.0
) -> Estimate:
    """Pool the replicas' series of each arrangement. Every arrangement weighs the same.

    Thermal noise comes from blocks, since a few replicas can agree by luck. Blocks miss what is
    slower than they are, so replicas that disagree beyond them (F test, 5%) take their place.
    Scatter between arrangements can only add to it. `noise` is the least variance of one
    sample's worth of averaging, where theory gives it.
    """
    means, from_blocks, from_replicas = [], [], []
    block_freedoms = replica_freedoms = 0
    for replicas in arrangements:
        lengths = np.array([len(series) for series in replicas])
        weights = lengths / lengths.sum()
        values = np.array([series.mean() for series in replicas])
        blocks = [block_means(series, sample_ps) for series in replicas]
        means.append(weights @ values)
        from_blocks.append(weights**2 @ [each.var(ddof=1) / len(each) for each in blocks])
        spread = weights @ (values - means[-1]) ** 2
        from_replicas.append(spread / (len(values) - 1) if len(values) > 1 else from_blocks[-1])
        block_freedoms += sum(len(each) - 1 for each in blocks)
        replica_freedoms += len(values) - 1
    thermal, scattered = float(np.mean(from_blocks)), float(np.mean(from_replicas))
    if replica_freedoms and scattered > thermal * fdtri(replica_freedoms, block_freedoms, 0.95):
        thermal = scattered
    thermal = max(thermal, float(np.mean([noise / sum(map(len, each)) for each in arrangements])))
    between = float(np.var(means, ddof=1)) if len(means) > 1 else 0.0
    return Estimate(
        float(np.mean(means)),
        (max(thermal, between) / len(means)) ** 0.5,
        max(0.0, between - thermal) ** 0.5 if len(means) > 1 else None,
    )
