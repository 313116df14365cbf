"""Plain facts about one run: its cell, length and fixed atoms, and its thinned series."""

import numpy as np

from mdflow.core.evidence import Measurement
from mdflow.stats.estimate import Curve
from mdflow.stats.pooling import TimeSeries

AXES = {"x": 0, "y": 1, "z": 2}
CURVE_POINTS = 200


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


def fixed_atoms(run: Measurement) -> np.ndarray:
    if run.stage.fixed_group is None or run.start.groups is None:
        return np.zeros(len(run.start), dtype=bool)
    return run.start.groups[:, run.stage.fixed_group[0]] == run.stage.fixed_group[1]


def running_integral(y: np.ndarray, step: float) -> np.ndarray:
    """By trapezoids, from the first of evenly spaced values."""
    return (y.cumsum() - (y + y[0]) / 2) * step


def thinned(series: TimeSeries) -> Curve:
    """Averages over equal spans, against the time in ps at the middle of each."""
    count = len(series.values)
    spans = min(count, CURVE_POINTS)
    edges = np.arange(spans + 1) * count // spans
    means = np.add.reduceat(series.values, edges[:-1]) / np.diff(edges)
    return Curve((edges[1:] + edges[:-1] + 1) / 2 * series.sample_ps, means)
