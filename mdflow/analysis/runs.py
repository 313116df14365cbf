"""What every method does with its runs: find the cell, drop the transient, thin the series."""

import math
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from mdflow.analysis.findings import GreenKubo, Nemd
from mdflow.core.evidence import Measurement
from mdflow.stats.estimate import Curve, Estimate, student
from mdflow.stats.pooling import TimeSeries, block_noise

AXES = {"x": 0, "y": 1, "z": 2}
CURVE_POINTS = 200


@dataclass(frozen=True, eq=False)
class Conduction:
    """What one method makes of a point's runs."""

    kappa: Estimate
    durations_ps: list[float]
    """Of each run, less its transient."""
    running: Curve
    each_running: list[Curve]
    dropped_ps: float = 0.0
    predicted_error: float | None = None
    green_kubo: GreenKubo | None = None
    nemd: Nemd | None = None
    kept: Sequence[TimeSeries] = ()
    """Each run's samples of κ, where κ is an average over time."""


def cell_of(run: Measurement) -> np.ndarray:
    """The cell in which the run was sampled, which a barostat may have changed since its start."""
    for samples in (run.samples, run.equilibration):
        if samples is not None and len(samples.cell_A):
            return samples.cell_A[-1]
    return run.start.cell


def volume_of(run: Measurement) -> float:
    return abs(float(np.linalg.det(cell_of(run))))


def length_ps(run: Measurement) -> float:
    return run.stage.steps * run.stage.time_step_fs / 1000


def running_integral(y: np.ndarray, step: float) -> np.ndarray:
    """By trapezoids, from the first of evenly spaced values."""
    return (y.cumsum() - (y + y[0]) / 2) * step


def transient_share(runs: Sequence[TimeSeries]) -> float:
    """How much of each run to drop because it differs from the second half: at most a half.

    Leading tenths go while they differ at the 0.1% level, and then one more, since the end of a
    transient is too weak to see. So a steady series is almost never cut.
    """
    runs = [run for run in runs if len(run.values) >= 20]
    if not runs:
        return 0.0
    late = [run.after(run.duration_ps / 2) for run in runs]
    noise = block_noise(late)
    durations = np.array([run.duration_ps for run in runs])
    gaps = [
        [tenth.mean() - end.values.mean() for tenth in np.array_split(run.values, 10)[:5]]
        for run, end in zip(runs, late, strict=True)
    ]
    error = math.sqrt(noise.strength * (10 + 2) / durations.sum())
    differs = abs(durations @ gaps / durations.sum()) > student(noise.freedom, 0.001) * error
    leading = int(np.cumprod(differs).sum())
    return min(leading + 1, 5) / 10 if leading else 0.0


def drop_transients(
    series: Sequence[TimeSeries], runs: Sequence[Measurement], settling_ps: float
) -> tuple[list[TimeSeries], float]:
    """The steady part of each series, and the longest time dropped.

    `settling_ps` is how long the response should need, from when the drive was switched on.
    """
    share = transient_share(series)
    kept = [
        each.after(
            max(
                share * each.duration_ps,
                min(settling_ps - run.driven_before_ps, each.duration_ps / 2),
            )
        )
        for each, run in zip(series, runs, strict=True)
    ]
    return kept, max(a.duration_ps - b.duration_ps for a, b in zip(series, kept, strict=True))


def thinned(series: TimeSeries) -> Curve:
    """Averages over equal spans, against the time in ps at the middle of each."""
    count = len(series.values)
    spans = min(count, CURVE_POINTS)
    edges = np.arange(spans + 1) * count // spans
    means = np.add.reduceat(series.values, edges[:-1]) / np.diff(edges)
    return Curve((edges[1:] + edges[:-1] + 1) / 2 * series.sample_ps, means)


def running_means(
    runs: Sequence[TimeSeries], offset_ps: float, final: Estimate
) -> tuple[Curve, list[Curve]]:
    """The average so far of all runs together, which ends at `final`, and of each."""
    longest = max(runs, key=lambda run: run.duration_ps)
    count = min(len(longest.values), CURVE_POINTS)
    times = np.arange(1, count + 1) / count * longest.duration_ps
    spans = np.array([np.minimum(times, run.duration_ps) for run in runs])
    sums = np.array(
        [
            np.interp(times / run.sample_ps, np.arange(len(total)), total) * run.sample_ps
            for run in runs
            for total in [np.append(0, run.values.cumsum())]
        ]
    )
    labels = np.array([run.arrangement for run in runs])
    means = [sums[labels == a].sum(0) / spans[labels == a].sum(0) for a in np.unique(labels)]
    thermal = final.thermal_error or 0.0
    variance = final.error**2 + thermal**2 * (spans[:, -1].sum() / spans.sum(axis=0) - 1)
    each = [
        Curve(offset_ps + times[within], (total / span)[within])
        for total, span in zip(sums, spans, strict=True)
        for within in [np.diff(span, prepend=0) > 0]
    ]
    return Curve(offset_ps + times, np.mean(means, axis=0), np.sqrt(variance)), each
