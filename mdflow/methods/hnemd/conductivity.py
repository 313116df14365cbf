"""Thermal conductivity from HNEMD: Fan et al., Phys. Rev. B 99, 064308 (2019)."""

import math
from collections.abc import Sequence

import numpy as np

from mdflow.analysis.conduction import Conduction, predicted_variance, steady_average
from mdflow.analysis.runs import volume_of
from mdflow.core.evidence import Measurement
from mdflow.core.units import W_MK_PER_EV_FS_A_K
from mdflow.stats.pooling import TimeSeries

SETTLING_PS_PER_W_MK = 1.0
"""About five times the mean phonon lifetime 3κ/(C v²), for C = 4 MJ/m³/K and v = 2 km/s."""


def force_of(run: Measurement) -> float:
    """|Fe| in 1/Å."""
    return math.hypot(*(run.stage.driving_force_per_A or (0,)))


def temperature_of(run: Measurement) -> float:
    """The thermostat's, or with none the mean of what was logged."""
    if run.stage.thermostat:
        return run.stage.thermostat.temperature_K
    logged = [each.temperature_K for each in (run.samples, run.equilibration) if each is not None]
    return next((float(each.mean()) for each in logged if len(each)), math.nan)


def has_samples(run: Measurement) -> bool:
    return len(run.samples.heat_current) > 0 and force_of(run) > 0 and temperature_of(run) > 0


def _kappa_series(run: Measurement) -> TimeSeries:
    """κ = J·Fe/(T V Fe²) in W/m/K, for each average of the heat current."""
    along = run.samples.heat_current.sum(axis=-1) @ np.array(run.stage.driving_force_per_A)
    scale = W_MK_PER_EV_FS_A_K / (temperature_of(run) * volume_of(run) * force_of(run) ** 2)
    sample_ps = run.stage.heat_every * run.stage.time_step_fs / 1000
    return TimeSeries(along * scale, sample_ps, run.arrangement)


def conduction(runs: Sequence[Measurement]) -> Conduction:
    """Pool runs at one driving force."""
    series = [_kappa_series(run) for run in runs]
    rough = abs(float(np.mean(np.concatenate([each.values for each in series]))))
    volume = float(np.mean([volume_of(run) for run in runs]))
    per_kappa = predicted_variance(1, volume, 1, force_of(runs[0]))
    # Noise must not pass for a large κ, and so for a long transient.
    noise = math.sqrt(per_kappa * rough / sum(each.duration_ps for each in series))
    settling_ps = SETTLING_PS_PER_W_MK * max(rough - 2 * noise, 0)
    return steady_average(series, runs, settling_ps, per_kappa)
