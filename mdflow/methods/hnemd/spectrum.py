"""HNEMD's κ(ν), and the mean free paths that follow from it with the ballistic G(ν)."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from mdflow.analysis.point_result import Spectrum
from mdflow.analysis.runs import volume_of
from mdflow.analysis.spectra import (
    POINTS_PER_RESOLUTION,
    Density,
    shown,
    spectral_density,
    summed_atoms,
)
from mdflow.core.evidence import Measurement
from mdflow.core.units import W_MK_PER_EV_FS_A_K
from mdflow.methods.hnemd.conductivity import temperature_of
from mdflow.methods.nemd.conductivity import channel_drop, conductance
from mdflow.stats.estimate import Curve, student

WEAKEST_SHARE_OF_PEAK = 0.02
LEAST_UNMASKED_SHARE = 2 / 3
_FEW = 4


def spectral_kappa(runs: Sequence[Measurement], axis: int) -> Density | None:
    """κ(ν) = 2K̃/(V T Fe) in W/m/K/THz, with V the volume of the atoms summed."""

    def scale(run: Measurement) -> float:
        force = (run.stage.driving_force_per_A or (0, 0, 0))[axis]
        volume = volume_of(run) * float(summed_atoms(run).mean())
        return force and W_MK_PER_EV_FS_A_K / (volume * temperature_of(run) * force)

    return spectral_density(runs, axis, scale)


def with_mean_free_paths(
    spectrum: Spectrum,
    density: Density,
    kappa_W_mK: float,
    ballistic_runs: Sequence[Measurement],
    axis: int,
) -> Spectrum:
    if (ballistic := conductance(ballistic_runs, axis)) is None:
        return spectrum
    paths = _mean_free_paths(density, ballistic)
    return replace(
        spectrum,
        conductance_GW_m2K_THz=shown(ballistic.curve, spectrum.top_THz),
        mean_free_path_nm=shown(paths, spectrum.top_THz),
        kappa_of_length_W_mK=_kappa_of_length(density.curve, paths, kappa_W_mK),
        ballistic_drop=channel_drop(ballistic_runs, axis),
        ballistic_K=baths.temperature_K if (baths := ballistic_runs[0].stage.baths) else None,
    )


def _clear_of_noise(density: Density) -> np.ndarray:
    """Where a density stands out: from its error, from its peak's leakage, and from any dip."""
    y, error = density.curve.y, density.curve.error
    assert error is not None
    freedom = max(density.freedom, 1)
    if freedom < _FEW:
        # So few samples say little of the noise at one frequency, but its neighbours' is alike.
        window = np.ones(_FEW * POINTS_PER_RESOLUTION + 1)
        variance = np.convolve(np.pad(error**2, len(window) // 2, "reflect"), window, "valid")
        error, freedom = np.sqrt(variance / len(window)), _FEW * freedom
    factor = max(3.0, student(freedom))
    return y > np.fmax(factor * error, max(WEAKEST_SHARE_OF_PEAK * y.max(), -y.min()))


def _mean_free_paths(diffusive: Density, ballistic: Density) -> Curve:
    """λ(ν) = κ(ν)/G(ν) in nm, masked where either is noise, and below the resolution."""
    kappa, other = diffusive.curve, ballistic.curve
    assert kappa.error is not None and other.error is not None
    g, g_error, g_clear = (
        np.interp(kappa.x, other.x, values, right=0)
        for values in (other.y, other.error, _clear_of_noise(ballistic).astype(float))
    )
    resolution = max(diffusive.resolution_THz, ballistic.resolution_THz)
    clear = _clear_of_noise(diffusive) & (g_clear == 1) & (kappa.x >= resolution / 2)
    g = np.where(clear, g, np.nan)
    return Curve(kappa.x, kappa.y / g, np.hypot(kappa.error, g_error * kappa.y / g) / g)


def _kappa_of_length(kappa: Curve, paths: Curve, bulk_W_mK: float) -> Curve | None:
    """κ(L) = ∫κ(ν)/(1 + λ(ν)/L) dν, with the area of κ(ν) scaled to the bulk κ.

    A masked λ takes its value from the nearest that are not. None if too much of κ would rest on
    such guesses.
    """
    known = np.isfinite(paths.y)
    if not known.any() or kappa.y[known].sum() < LEAST_UNMASKED_SHARE * abs(kappa.y).sum():
        return None
    filled = np.interp(kappa.x, paths.x[known], paths.y[known])
    lengths = np.geomspace(filled.max() / 100, filled.max() * 100, 61)
    areas = np.trapezoid(kappa.y / (1 + filled / lengths[:, None]), kappa.x)
    return Curve(lengths, bulk_W_mK * np.clip(areas / np.trapezoid(kappa.y, kappa.x), 0, 1))
