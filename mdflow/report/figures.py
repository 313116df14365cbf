"""κ against temperature."""

import itertools
import textwrap
import warnings
from collections import defaultdict
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import matplotlib
from matplotlib.figure import Figure
from matplotlib.ticker import FormatStrFormatter

from mdflow.core.textfile import atomic_path
from mdflow.report.table import Row, series_labels

# Okabe and Ito's colours, which colour-blind readers can tell apart; markers do so in print.
_COLOURS = ("#0072B2", "#D55E00", "#009E73", "#CC79A7", "#E69F00", "#56B4E9", "#000000")
_MARKERS = "osD^v<>P"
_SERIES_PER_FIGURE = 8
_MAX_FIGURES = 12
_STEM = "kappa_vs_temperature"


def write_figures(folder: Path, rows: Sequence[Row], title: str | None, logarithmic: bool) -> None:
    """A PNG and a PDF for every eight series, in place of any from before."""
    series: dict[str, list[Row]] = defaultdict(list)
    for label, row in zip(series_labels(rows), rows, strict=True):
        if row.kappa_W_mK is not None:
            series[label].append(row)
    folder.mkdir(exist_ok=True)
    stale = {*folder.glob(f"{_STEM}*.png"), *folder.glob(f"{_STEM}*.pdf")}
    labels = list(series)[: _SERIES_PER_FIGURE * _MAX_FIGURES]
    # Users' names are text: a $ starts no formula, and a missing glyph is no cause for alarm.
    with matplotlib.rc_context({"text.parse_math": False, "pdf.fonttype": 42}):
        for page, first in enumerate(range(0, len(labels), _SERIES_PER_FIGURE), start=1):
            shown = {label: series[label] for label in labels[first : first + _SERIES_PER_FIGURE]}
            figure = draw(shown, title, logarithmic)
            for suffix in ("png", "pdf"):
                path = folder / f"{_STEM}{f'_{page}' if page > 1 else ''}.{suffix}"
                with atomic_path(path) as temporary, warnings.catch_warnings(action="ignore"):
                    figure.savefig(temporary, dpi=200)
                stale.discard(path)
    for path in stale:
        path.unlink()


def draw(series: dict[str, list[Row]], title: str | None, logarithmic: bool) -> Figure:
    figure = Figure(figsize=(6, 4 + 0.2 * len(series)), layout="constrained")
    axes = figure.subplots()
    handles: list[Any] = []
    for rows, colour, marker in zip(series.values(), itertools.cycle(_COLOURS), _MARKERS):
        rows = sorted(rows, key=lambda row: row.temperature_K)
        x, y = [row.temperature_K for row in rows], [row.kappa_W_mK or 0 for row in rows]
        errors = [row.kappa_err_W_mK or 0 for row in rows]
        handles.append(axes.errorbar(x, y, errors, color=colour, marker=marker, capsize=3, lw=1.2))
        doubted = [(row.temperature_K, row.kappa_W_mK) for row in rows if row.warnings]
        if doubted:
            axes.plot(*zip(*doubted, strict=True), marker, color=colour, mfc="white", zorder=3)
    # A short run can give a negative κ, which a logarithmic axis would hide.
    if logarithmic and all((row.kappa_W_mK or 0) > 0 for rows in series.values() for row in rows):
        axes.set(xscale="log", yscale="log")
        for axis in (axes.xaxis, axes.yaxis):
            low, high = axis.get_view_interval()
            axis.set_major_formatter(FormatStrFormatter("%g"))
            axis.set_minor_formatter(FormatStrFormatter("%g") if high < 12 * low else "")
    else:
        axes.set_ylim(bottom=min(0, axes.get_ylim()[0]))
    axes.set(xlabel="Temperature (K)", ylabel="Thermal conductivity κ (W/m/K)", title=title or "")
    axes.grid(alpha=0.25)
    figure.legend(
        handles,
        [textwrap.fill(label[:200], 70) for label in series],
        loc="outside lower center",
        frameon=False,
        title="Bars are one standard error. Open markers have warnings.",
        title_fontsize="small",
    )
    return figure
