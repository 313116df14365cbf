"""Thermal conductivity from HNEMD: Fan et al., Phys. Rev. B 99, 064308 (2019)."""

import math
from collections.abc import Sequence

import numpy as np

from mdflow.analysis.runs import Conduction, drop_transients, running_means, volume_of
from mdflow.core.evidence import Measurement
from mdflow.core.units import BOLTZMANN, W_MK_PER_EV_FS_A_K
from mdflow.stats.pooling import TimeSeries, pool_runs

SETTLING_PS_PER_W_MK = 1.0
"""About five times the mean phonon lifetime 3κ/(C v²), for C = 4 MJ/m³/K and v = 2 km/s."""


def predicted_variance(kappa_W_mK: float, volume_A3: float, ps: float, force_per_A: float) -> float:
    """σ² = 2 κ k_B/(V t Fe²) in (W/m/K)², of an average over t in linear response."""
    return (
        2 * kappa_W_mK * BOLTZMANN * W_MK_PER_EV_FS_A_K / (volume_A3 * ps * 1000 * force_per_A**2)
    )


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
    kept, dropped_ps = drop_transients(series, runs, settling_ps)
    durations = [each.duration_ps for each in kept]
    # A κ that happens to be near zero must not predict an error near zero.
    level = max(abs(pool_runs(kept).mean), per_kappa / sum(durations))
    kappa = pool_runs(kept, per_kappa * level)
    running, each_running = running_means(kept, dropped_ps, kappa)
    predicted = math.sqrt(per_kappa * level / sum(durations))
    return Conduction(kappa, durations, running, each_running, dropped_ps, predicted, kept=kept)
