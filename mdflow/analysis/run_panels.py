"""The panels that show whether a point's runs were sound, each with its caption."""

from collections.abc import Iterator, Sequence

import numpy as np

from mdflow.analysis.point_result import PointResult, RunTrace
from mdflow.render.content import Guide, Panel, Series, line_of
from mdflow.render.wording import exists
from mdflow.stats.estimate import Curve, Estimate

Captioned = Iterator[tuple[Panel, str]]
"""Panels, each with its caption."""
KAPPA_AXIS = "κ (W/m/K)"
_SHOWN_RUNS = 6


def level(label: str, value: Estimate | None) -> list[Guide]:
    """A value with its 95% interval, where it has one."""
    if value is None:
        return []
    if exists(value.low + value.high):
        return [Guide(label, "y", value.mean, value.low, value.high)]
    return [Guide(label, "y", value.mean)]


def has_values(curve: Curve | None) -> bool:
    return curve is not None and bool(np.isfinite(curve.y).any())


def _runs(traces: Sequence[RunTrace], quantity: str) -> list[tuple[str, Curve]]:
    curves = [(trace.name, getattr(trace, quantity)) for trace in traces]
    return [(name, curve) for name, curve in curves if has_values(curve)][:_SHOWN_RUNS]


def _faint(label: str, runs: Sequence[tuple[str, Curve]]) -> list[Series]:
    return [
        Series("" if index else label, curve.x, curve.y, style="faint", name=name)
        for index, (name, curve) in enumerate(runs)
    ]


def running_series(point: PointResult) -> list[Series]:
    """The running κ of all runs together, and then of single runs; none without a κ."""
    if not (point.running_kappa_W_mK and has_values(point.running_kappa_W_mK)):
        return []
    runs = _runs(point.traces, "running_kappa_W_mK") if point.runs > 1 else []
    pooled = line_of("All runs" if point.runs > 1 else "The run", point.running_kappa_W_mK)
    return [pooled, *_faint("Single runs", runs)]


def running_average(point: PointResult) -> Captioned:
    if not (series := running_series(point)):
        return
    guides = level("Result", point.kappa_W_mK)
    # The first few samples scatter so widely that they would flatten the rest.
    settled = [np.asarray(each.y)[np.size(each.y) // 8 :] for each in series]
    ends = [[k.mean - 2 * k.error, k.mean + 2 * k.error]] if (k := point.kappa_W_mK) else []
    values = np.concatenate([*settled, *ends]).astype(float)
    values = values[np.isfinite(values)]
    low, high = (values.min(), values.max()) if len(values) else (0, 0)
    limits = (low - 0.15 * (high - low), high + 0.15 * (high - low))
    panel = Panel(
        "Running average",
        "Time (ps)",
        KAPPA_AXIS,
        series,
        guides,
        x_limits=(0, None),
        y_limits=limits,
    )
    yield panel, "κ averaged up to each time. The grey strip is the result's 95% interval."


def state_histories(point: PointResult) -> Captioned:
    yield from _history(point, "temperature_K", "Temperature", "K", point.temperature_K)
    yield from _history(point, "pressure_GPa", "Pressure", "GPa", point.target_pressure_GPa)


def _history(
    point: PointResult, quantity: str, name: str, unit: str, target: float | None
) -> Captioned:
    runs = _runs([trace for trace in point.traces if not trace.from_equilibration], quantity)
    earlier = not runs
    if not (runs := runs or _runs(point.traces, quantity)):
        return
    (first, curve), *others = runs
    series = [
        Series("First run" if others else "The run", curve.x, curve.y, style="line", name=first),
        *_faint("Other runs", others),
    ]
    guides = [] if target is None else [Guide("Target", "y", target)]
    title, x_label = (f"{name} in equilibration", "Sample") if earlier else (name, "Time (ps)")
    yield (
        Panel(title, x_label, f"{name} ({unit})", series, guides, x_limits=(0, None)),
        f"{name} in equilibration, since production logged none."
        if earlier
        else f"{name} during production.",
    )
