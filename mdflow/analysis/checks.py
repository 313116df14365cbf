"""Reasons to doubt a result, each as a sentence with its remedy."""

from mdflow.analysis.hnemd import Summary

MAX_RESIDUAL_GPA = 0.3
MAX_TEMPERATURE_OFFSET = 0.02
MAX_RELATIVE_ERROR = 0.1
MIN_RUN_PS = 50.0
MAX_FORCE_PER_A = 1e-3


def find_warnings(
    summary: Summary, temperature_K: float, pressure_GPa: float | None, force_per_A: float
) -> list[str]:
    """The temperature and pressure are those asked for; no pressure means a kept cell."""
    found = (
        _residual_pressure(summary, pressure_GPa),
        _temperature_offset(summary, temperature_K),
        _too_short(summary),
        _strong_force(force_per_A),
    )
    return [warning for warning in found if warning]


def _residual_pressure(summary: Summary, target: float | None) -> str | None:
    pressure = summary.pressure_GPa.mean
    if abs(pressure - (target or 0)) <= MAX_RESIDUAL_GPA:
        return None
    if target is None:
        return (
            f"The kept cell is at a pressure of {pressure:.2f} GPa: set pressure_GPa to relax it."
        )
    return f"The pressure is {pressure:.2f} GPa and not {target:g}: raise relaxation_ps."


def _temperature_offset(summary: Summary, target: float) -> str | None:
    measured = summary.temperature_K
    if abs(measured.mean - target) <= max(MAX_TEMPERATURE_OFFSET * target, 3 * measured.error):
        return None
    return (
        f"The temperature is {measured.mean:.0f} K and not {target:g}: "
        "raise equilibration_ps, or lower the driving force or time step."
    )


def _strong_force(force_per_A: float) -> str | None:
    if force_per_A <= MAX_FORCE_PER_A:
        return None
    return (
        f"The driving force is linear only for mean free paths under {0.1 / force_per_A:.2g} nm: "
        "compare with a weaker one."
    )


def _too_short(summary: Summary) -> str | None:
    kappa = summary.kappa_W_mK
    if summary.shortest_run_ps < MIN_RUN_PS:
        return (
            f"Runs of {summary.shortest_run_ps:g} ps are too short to trust κ or its error: "
            f"raise production_ps to {MIN_RUN_PS:g} or more."
        )
    if kappa.mean < 2 * kappa.error:
        return "The runs are too short to tell κ from zero: raise production_ps."
    if kappa.error <= MAX_RELATIVE_ERROR * kappa.mean:
        return None
    relative = kappa.error / kappa.mean
    scatter = (kappa.arrangement_scatter or 0) > kappa.error
    return (
        f"The runs are too short or too few, with an error of {relative:.0%}: about "
        f"{(relative / MAX_RELATIVE_ERROR) ** 2:.1f} times the "
        f"{'arrangements' if scatter else 'production_ps'} would give {MAX_RELATIVE_ERROR:.0%}."
    )
