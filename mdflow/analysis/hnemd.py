"""Thermal conductivity from HNEMD: Fan et al., Phys. Rev. B 99, 064308 (2019)."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from mdflow.analysis.pooling import Estimate, pool
from mdflow.core.result import StageResult
from mdflow.core.units import BOLTZMANN, W_MK_PER_EV_FS_A_K


@dataclass(frozen=True)
class Summary:
    kappa_W_mK: Estimate
    pressure_GPa: Estimate
    temperature_K: Estimate
    volume_A3: float
    sampled_ps: float
    shortest_run_ps: float


def kappa_series(
    run: StageResult, axis: int, temperature_K: float, force_per_A: float
) -> np.ndarray:
    """κ = J/(T V Fe) in W/m/K, for each average of the heat current."""
    current = run.heat_current[:, axis].sum(axis=-1)
    return current / (temperature_K * _volume(run) * force_per_A) * W_MK_PER_EV_FS_A_K


def predicted_variance(kappa_W_mK: float, volume_A3: float, ps: float, force_per_A: float) -> float:
    """σ² = 2 κ k_B/(V t Fe²) in (W/m/K)², of an average over t in linear response."""
    return (
        2 * kappa_W_mK * BOLTZMANN * W_MK_PER_EV_FS_A_K / (volume_A3 * ps * 1000 * force_per_A**2)
    )


def summarise(
    arrangements: Sequence[Sequence[StageResult]],
    axis: int,
    temperature_K: float,
    force_per_A: float,
    sample_ps: float,
) -> Summary:
    """Pool the production stages of each arrangement's replicas."""
    runs = [run for replicas in arrangements for run in replicas]
    volume = float(np.mean([_volume(run) for run in runs]))
    kappas = [[kappa_series(r, axis, temperature_K, force_per_A) for r in a] for a in arrangements]
    noise = predicted_variance(abs(pool(kappas, sample_ps).mean), volume, sample_ps, force_per_A)
    lengths = [len(run.heat_current) * sample_ps for run in runs]
    return Summary(
        pool(kappas, sample_ps, noise),
        pool([[r.pressure_GPa[:, :3].mean(axis=1) for r in a] for a in arrangements], sample_ps),
        pool([[r.temperature_K for r in a] for a in arrangements], sample_ps),
        volume,
        sum(lengths),
        min(lengths),
    )


def _volume(run: StageResult) -> float:
    return abs(float(np.linalg.det(run.cell_A[0])))
