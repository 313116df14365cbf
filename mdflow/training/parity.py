"""Predictions against labels, with the spread of the errors beneath."""

from collections.abc import Mapping
from typing import Any

import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from mdflow.render.marks import COLOURS
from mdflow.training.validation import QUANTITIES, Comparison, Paired

_MOST_POINTS = 20_000


def draw_parity(comparisons: Mapping[str, Comparison]) -> Figure:
    shown = [
        quantity
        for quantity in QUANTITIES
        if any(getattr(each, quantity[0]).labels.size for each in comparisons.values())
    ]
    figure = Figure(figsize=(3.7 * len(shown), 5.6), layout="constrained")
    columns = figure.subplots(2, len(shown), height_ratios=(2.2, 1)).T
    for (parity, histogram), (field, name, unit) in zip(columns, shown, strict=True):
        sets = {label: getattr(each, field) for label, each in comparisons.items()}
        _draw_quantity(parity, histogram, sets, unit)
        parity.set(xlabel=f"Reference {name} ({unit})", ylabel=f"NEP {name} ({unit})")
        histogram.set(xlabel=f"NEP − reference (m{unit})", ylabel="Share")
    return figure


def _draw_quantity(parity: Axes, histogram: Axes, sets: dict[str, Paired], unit: str) -> None:
    widest = 1000 * max(abs(paired.errors).max(initial=1e-9) for paired in sets.values())
    most = max(paired.labels.size for paired in sets.values())
    bins = np.linspace(-widest, widest, 2 * int(np.clip(np.sqrt(most) / 2, 5, 30)) + 2)
    handles, texts = [], []
    for index, (label, paired) in enumerate(sets.items()):
        if not (count := paired.labels.size):
            continue
        # The smaller set lies on top, where it can be seen.
        style: dict[str, Any] = {"color": COLOURS[index % len(COLOURS)], "zorder": 2 + 1 / count}
        errors = paired.errors.ravel()
        kept = _thinned(errors)
        points = (side.ravel()[kept] for side in paired)
        size = 2 if count > 2000 else 4
        handles += parity.plot(*points, "o", ms=size, mew=0, alpha=0.6, rasterized=True, **style)
        texts.append(f"{label}: {paired.rmse_meV():.3g} m{unit}")
        shares = np.histogram(1000 * errors, bins)[0] / count
        histogram.stairs(shares, bins, **style)
    limits = (*parity.get_xlim(), *parity.get_ylim())
    ends = (min(limits), max(limits))
    parity.plot(ends, ends, color="0.3", linewidth=0.7, zorder=1)
    parity.set(xlim=ends, ylim=ends, box_aspect=1)
    parity.locator_params(nbins=4)
    legend = parity.legend(handles, texts, title="RMSE", loc="upper left", fontsize="small")
    for text in legend.get_texts():
        text.set_parse_math(False)
    histogram.set_yscale("log")
    histogram.set_ylim(0.5 / most, 1)
    histogram.minorticks_off()


def _thinned(errors: np.ndarray) -> np.ndarray:
    """The indices of the points to draw: a sample, and always the worst."""
    worst = np.argsort(abs(errors))[-_MOST_POINTS // 10 :]
    sample = np.random.default_rng(0).permutation(len(errors))[:_MOST_POINTS]
    return np.union1d(sample, worst)
