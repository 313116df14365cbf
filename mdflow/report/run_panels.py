"""The panels that show whether a point's runs were sound, each with its caption."""

from collections.abc import Iterator, Sequence

import numpy as np

from mdflow.analysis.findings import Nemd, PointResult, RunTrace
from mdflow.render.content import Guide, Panel, Series, line_of, markers_of
from mdflow.render.wording import exists, number, plus_minus
from mdflow.stats.estimate import Curve, Estimate

Captioned = Iterator[tuple[Panel, str]]
KAPPA = "κ (W/m/K)"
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


def run_panels(point: PointResult) -> Captioned:
    if point.running_kappa_W_mK and has_values(point.running_kappa_W_mK):
        yield _running_kappa(point, point.running_kappa_W_mK)
    if point.green_kubo and has_values(point.green_kubo.correlation):
        series = [line_of("", point.green_kubo.correlation)]
        yield (
            Panel("Autocorrelation", "Correlation time (ps)", "⟨J(0)J(t)⟩/⟨J²⟩", series),
            "The heat current's autocorrelation, without its optical oscillation.",
        )
    if point.nemd:
        yield from _nemd(point.nemd, point.direction)
    yield from _history(point, "temperature_K", "Temperature", "K", point.temperature_K)
    yield from _history(point, "pressure_GPa", "Pressure", "GPa", point.target_pressure_GPa)
    yield from _ladders(point)


def _runs(traces: Sequence[RunTrace], quantity: str) -> list[tuple[str, Curve]]:
    curves = [(trace.name, getattr(trace, quantity)) for trace in traces]
    return [(name, curve) for name, curve in curves if has_values(curve)][:_SHOWN_RUNS]


def _faint(label: str, runs: Sequence[tuple[str, Curve]]) -> list[Series]:
    return [
        Series("" if index else label, curve.x, curve.y, style="faint", name=name)
        for index, (name, curve) in enumerate(runs)
    ]


def _running_kappa(point: PointResult, pooled: Curve) -> tuple[Panel, str]:
    runs = _runs(point.traces, "running_kappa_W_mK") if point.runs > 1 else []
    series = [
        line_of("All runs" if point.runs > 1 else "The run", pooled),
        *_faint("Single runs", runs),
    ]
    guides = level("Result", point.kappa_W_mK)
    if point.green_kubo:
        end = point.green_kubo.cutoff_ps
        guides.append(Guide("Averaged", "x", None, end / 2, end))
        panel = Panel("Green–Kubo integral", "Correlation time (ps)", KAPPA, series, guides)
        return panel, (
            "The running integral, whose weighted mean over the tinted times is the result. The "
            "grey strip is the result's 95% interval."
        )
    # The first few samples scatter so widely that they would flatten the rest.
    settled = [curve.y[len(curve.y) // 8 :] for curve in (pooled, *(curve for _, curve in runs))]
    ends = [[k.mean - 2 * k.error, k.mean + 2 * k.error]] if (k := point.kappa_W_mK) else []
    values = np.concatenate([*settled, *ends]).astype(float)
    values = values[np.isfinite(values)]
    low, high = (values.min(), values.max()) if len(values) else (0, 0)
    limits = (low - 0.15 * (high - low), high + 0.15 * (high - low))
    panel = Panel(
        "Running average", "Time (ps)", KAPPA, series, guides, x_limits=(0, None), y_limits=limits
    )
    return panel, "κ averaged up to each time. The grey strip is the result's 95% interval."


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


def _nemd(nemd: Nemd, direction: str) -> Captioned:
    if has_values(profile := nemd.profile_K):
        series = [line_of("Slabs", profile, "joined")]
        for name, place in (("Source", nemd.source_nm), ("Sink", nemd.sink_nm)):
            slab = [np.argmin(np.abs(profile.x - place))]
            series.append(Series(name, profile.x[slab], profile.y[slab], style="points"))
        yield (
            Panel("Temperature profile", f"{direction} (nm)", "Temperature (K)", series),
            f"Each slab's temperature; the baths are set "
            f"{number(nemd.temperature_difference_K, 3)} K apart.",
        )
    if has_values(nemd.source_eV):
        series = [
            line_of("Given by the source", nemd.source_eV, colour=1),
            Series("Taken by the sink", nemd.sink_eV.x, -nemd.sink_eV.y, style="line", colour=2),
        ]
        yield (
            Panel("Heat through the baths", "Time (ps)", "Energy (eV)", series),
            "The baths' energies, which rise together in a steady state.",
        )


def _ladders(point: PointResult) -> Captioned:
    if tried := point.linearity:
        series = [
            markers_of("Forces tried", [1e4 * f for f in tried.forces_per_A], tried.kappas_W_mK)
        ]
        guides = level("Result", point.kappa_W_mK)
        guides.append(Guide("Force used", "x", 1e4 * (point.driving_force_per_A or np.nan)))
        verdict = "No departure from" if tried.linear else "A departure from"
        yield (
            Panel(
                "Linear response", "Driving force Fₑ (10⁻⁴/Å)", KAPPA, series, guides, log_x=True
            ),
            f"κ at each driving force. {verdict} linear response was found; the test would find "
            f"a bias of {number(tried.detectable_W_mK, 2)} W/m/K four times in five.",
        )
    if noise := point.force_error:
        corrected = noise.corrected_W_mK
        x = np.linspace(0, max(noise.force_errors_eV_A), 50)
        series = [
            markers_of("Runs", noise.force_errors_eV_A, noise.kappas_W_mK),
            markers_of("Corrected", [0], [corrected]),
            Series("Fit", x, 1 / (1 / corrected.mean + noise.slope * x), None, "dashed", 0),
        ]
        yield (
            Panel("Force-error correction", "Total force error (eV/Å)", KAPPA, series),
            f"κ with random forces added, which gives {plus_minus(corrected)} W/m/K at no error.",
        )
