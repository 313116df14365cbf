"""The mean of several correlated time series, with its error from block averages."""

import math
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
import scipy

from mdflow.stats.estimate import Estimate, student

BLOCK_PS = 20.0
BLOCKS_PER_RUN = (20, 10, 5)
WELL_KNOWN = 1000.0
"""The degrees of freedom of a variance that theory gives."""


@dataclass(frozen=True, eq=False)
class TimeSeries:
    """Evenly spaced samples of one run."""

    values: np.ndarray
    sample_ps: float
    arrangement: int = 1

    @property
    def duration_ps(self) -> float:
        return len(self.values) * self.sample_ps

    def after(self, ps: float) -> "TimeSeries":
        """Without the whole samples in the first `ps`."""
        dropped = max(0, int(ps / self.sample_ps + 1e-9))
        return TimeSeries(self.values[dropped:], self.sample_ps, self.arrangement)


@dataclass(frozen=True)
class Noise:
    """An average over t ps has the variance `strength`/t."""

    strength: float
    freedom: float
    blocks: int = 0


def pool(arrangements: Sequence[Sequence[np.ndarray]], sample_ps: float) -> Estimate:
    """Pool any quantity, given one series for each replica of each arrangement."""
    return pool_runs(
        [
            TimeSeries(np.asarray(values, dtype=float), sample_ps, number)
            for number, replicas in enumerate(arrangements)
            for values in replicas
        ]
    )


def pool_runs(
    runs: Sequence[TimeSeries], predicted: float = 0.0, block_ps: float = BLOCK_PS
) -> Estimate:
    """Pool runs, none of them empty. `predicted` is the noise's strength, where theory gives it.

    Blocks that are too short miss slow noise. So the prediction is a floor under those, and under
    any that fall short of it by more than chance allows.
    """
    noise = block_noise(runs, block_ps)
    if predicted > 0 and not noise.strength >= predicted:
        short = sum(run.duration_ps for run in runs) < block_ps * noise.blocks * (1 - 1e-9)
        freedom = max(noise.freedom, 1)
        if short or not noise.strength * freedom > predicted * scipy.special.chdtri(freedom, 0.99):
            noise = Noise(predicted, freedom, noise.blocks)
    return combine(
        [float(run.values.mean()) for run in runs],
        [run.duration_ps for run in runs],
        [run.arrangement for run in runs],
        noise,
    )


def block_noise(runs: Sequence[TimeSeries], block_ps: float = BLOCK_PS) -> Noise:
    """From 5 to 20 block averages a run, which lengthen while their quarters are correlated."""
    for most in BLOCKS_PER_RUN:
        counts = [max(BLOCKS_PER_RUN[-1], min(most, int(r.duration_ps / block_ps))) for r in runs]
        quarters = [_deviations(run, 4 * count) for run, count in zip(runs, counts, strict=True)]
        squares = sum(each @ each for each in quarters)
        memory = sum(each[1:] @ each[:-1] for each in quarters) / squares if squares > 0 else 0.0
        if memory < 0.15 + 2 / math.sqrt(sum(map(len, quarters))):
            break
    deviations = np.concatenate([_deviations(r, n) for r, n in zip(runs, counts, strict=True)])
    freedom = len(deviations) - len(runs)
    if not freedom:
        return Noise(math.nan, 0, len(deviations))
    # Neighbouring blocks share a quarter of the quarters' correlation, once on either side.
    strength = deviations @ deviations / freedom * (1 + max(memory, 0) / 2)
    return Noise(float(strength), freedom, len(deviations))


def _deviations(run: TimeSeries, blocks: int) -> np.ndarray:
    """Each block's mean less the run's, times the root of its duration."""
    count = len(run.values)
    blocks = min(blocks, count)
    edges = np.arange(blocks + 1) * count // blocks
    sums, sizes = np.add.reduceat(run.values, edges[:-1]), edges[1:] - edges[:-1]
    return (sums / sizes - sums.sum() / count) * np.sqrt(sizes * run.sample_ps)


def combine(
    means: Sequence[float], durations_ps: Sequence[float], arrangements: Sequence[int], noise: Noise
) -> Estimate:
    """Runs weigh by their length within an arrangement, and every arrangement weighs the same.

    A few replicas can agree by luck, so they never shrink the thermal noise. They replace it if
    they disagree beyond it (F test, 5%), since blocks miss whatever is slower than a run.
    """
    order = {label: index for index, label in enumerate(dict.fromkeys(arrangements))}
    member, count = [order[label] for label in arrangements], len(order)
    values, weights = np.asarray(means), np.asarray(durations_ps)
    totals = np.bincount(member, weights)
    centres = np.bincount(member, weights * values) / totals
    strength, freedom = noise.strength, noise.freedom
    if spare := len(values) - count:
        seen = float(weights @ (values - centres[member]) ** 2) / spare
        if not freedom or seen > strength * scipy.special.fdtri(spare, freedom, 0.95):
            strength, freedom = seen, spare
    mean, thermal = float(centres.mean()), strength * float((1 / totals).mean())
    error = thermal_error = math.sqrt(thermal / count)
    level, scatter = 0.05, None
    if count > 1:
        between = float(((centres - mean) ** 2).sum()) / (count - 1)
        error = math.sqrt(np.fmax(thermal, between) / count)
        scatter = math.sqrt(max(0.0, between - thermal))
        freedom, level = _interval_for(between, thermal, count, freedom)
    freedom = max(freedom, 1)
    half = student(freedom, level) * error
    return Estimate(
        mean, error, freedom, mean - half, mean + half, thermal_error, scatter, None, noise.blocks
    )


def _interval_for(
    between: float, thermal: float, arrangements: int, freedom: float
) -> tuple[float, float]:
    """The degrees of freedom and the level that cover 95% whatever the true scatter is.

    Arrangements that agree closely get the thermal interval, and others Student's t on their own
    few means. Without true scatter the second kind almost never misses, so the first takes the
    level at which it misses in 3.5% of all cases. The fewer the arrangements, the more closely they
    must agree: otherwise real scatter would too often hide behind a lucky agreement.
    """
    chance = 0.6 * (arrangements - 1) / max(arrangements, 3)
    if freedom and between < thermal * scipy.special.fdtri(arrangements - 1, freedom, chance):
        return freedom, 0.035 / chance
    return arrangements - 1, 0.05


def pool_rows(
    tables: Sequence[np.ndarray], weights: Sequence[np.ndarray], arrangements: Sequence[int]
) -> tuple[np.ndarray, np.ndarray, int]:
    """The mean curve, its error and their degrees of freedom, from each run's (blocks, n) table."""
    centres, shares, squares, freedom = [], [], 0.0, 0
    for label in dict.fromkeys(arrangements):
        members = [index for index, each in enumerate(arrangements) if each == label]
        rows = np.concatenate([tables[index] for index in members])
        weight = np.concatenate([weights[index] for index in members]).astype(float)
        centres.append(weight @ rows / weight.sum())
        shares.append(1 / weight.sum())
        squares += weight @ (rows - centres[-1]) ** 2
        freedom += len(rows) - 1
    mean = np.mean(centres, axis=0)
    variance = squares / freedom * np.mean(shares) if freedom else np.full_like(mean, np.nan)
    if len(centres) > 1:
        variance = np.fmax(variance, np.var(centres, axis=0, ddof=1))
    return mean, np.sqrt(variance / len(centres)), freedom + len(centres) - 1
