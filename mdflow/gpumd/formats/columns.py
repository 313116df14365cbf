"""What the columns of GPUMD's outputs mean, in mdflow's types and units."""

import math

import numpy as np

from mdflow.core.protocol import Vector
from mdflow.core.result import SpectrumResult, StageResult
from mdflow.core.units import BOLTZMANN, EV_PER_AMU_A2_FS2, W_MK_PER_EV_FS_A_K
from mdflow.gpumd.formats.requests import Hac, SpectrumRequest

TIME_UNIT_FS = math.sqrt(EV_PER_AMU_A2_FS2)
"""GPUMD's own, in which m v² is in eV."""
THERMO_WIDTHS = (9, 12, 15, 18)
"""9 and 15 are from before GPUMD 3.3, which wrote no shears."""


def thermo_samples(rows: np.ndarray) -> StageResult:
    """The samples of thermo.out, whose rows end in three box lengths or three cell vectors."""
    if rows.shape[1] in (9, 15):
        rows = np.insert(rows, [6, 6, 6], np.nan, axis=1)
    cells = rows[:, 9:, None] * np.eye(3) if rows.shape[1] == 12 else rows[:, 9:].reshape(-1, 3, 3)
    temperature, kinetic, potential = rows[:, :3].T
    return StageResult(temperature, kinetic, potential, rows[:, 3:9], cells, np.empty((0, 3, 3)))


def kappa_per_current(
    temperature_K: float, volume_A3: float | np.ndarray, force_per_A: Vector
) -> np.ndarray:
    """κ/J = 1/(T V |Fe|), in W/m/K for each eV·Å/fs, as a column."""
    scale = W_MK_PER_EV_FS_A_K / (temperature_K * volume_A3 * math.hypot(*force_per_A))
    return np.reshape(scale, (-1, 1))


def five_currents(heat_current: np.ndarray) -> np.ndarray:
    """GPUMD's five heat currents: x in, x out, y in, y out, z. "Out" is the part from v_z."""
    in_plane, out_of_plane = heat_current[:, :, :2].sum(axis=2), heat_current[:, :, 2]
    parts = (in_plane[:, 0], out_of_plane[:, 0], in_plane[:, 1], out_of_plane[:, 1])
    return np.column_stack([*parts, in_plane[:, 2] + out_of_plane[:, 2]])


def current_tensors(five: np.ndarray) -> np.ndarray:
    """(rows, 3, 3) whose sums over the last axis, and whose `five_currents`, are those given."""
    tensors = np.zeros((len(five), 3, 3))
    tensors[:, (0, 0, 1, 1, 2), (0, 2, 1, 2, 2)] = five
    return tensors


def kappa_per_integral(temperature_K: float, volume_A3: float) -> float:
    """κ/∫⟨J(0)J(t)⟩dt = 1/(k_B T² V), in W/m/K for each eV²·Å²/fs."""
    return W_MK_PER_EV_FS_A_K / (BOLTZMANN * temperature_K**2 * volume_A3)


def hac_times_ps(hac: Hac, time_step_fs: float) -> np.ndarray:
    return (np.arange(hac.rows) + 0.5) * hac.lags_per_row * hac.sample_every * time_step_fs / 1000


def autocorrelation(rows: np.ndarray, hac: Hac, lag_fs: float, per_integral: float) -> np.ndarray:
    """(rows, 3) of ⟨J_a(0) J_a(t)⟩ in (eV·Å/fs)², from the rows of hac.out."""
    if hac.lags_per_row == 1 or len(rows) < 2:
        return current_tensors(rows[:, 1:6]).sum(axis=2) / TIME_UNIT_FS**2
    # Means over several lags lose the peak at 0, and their integral would be wrong. These
    # differences integrate to GPUMD's own running κ, smoothed with the weights ¼, ½, ¼.
    integral = current_tensors(rows[:, 6:]).sum(axis=2) / per_integral
    slopes = np.gradient(integral, lag_fs, axis=0)
    slopes[0] = (integral[0] + integral[1]) / lag_fs
    return slopes


def lag_times_ps(spectrum: SpectrumRequest, time_step_fs: float) -> np.ndarray:
    """The time lags of a correlation, from the most negative to the most positive."""
    lags = spectrum.correlation.lags
    return np.arange(1 - lags, lags) * spectrum.correlation.sample_every * time_step_fs / 1000


def angular_frequencies(spectrum: SpectrumRequest) -> np.ndarray:
    """The angular frequencies at which a spectrum is written, in rad/ps."""
    return np.linspace(0, spectrum.max_omega, spectrum.frequencies + 1)[1:]


def hann_window(lags: int) -> np.ndarray:
    return ((1 + np.cos(np.pi * np.arange(1 - lags, lags) / lags)) / 2)[:, None]


def cosine_transform(values: np.ndarray, times_ps: np.ndarray, omega: np.ndarray) -> np.ndarray:
    """2 ∫ f(t) cos(ωt) dt of each column."""
    sums = [np.cos(one * times_ps) @ values for one in omega]
    return 2 * (times_ps[1] - times_ps[0]) * np.reshape(sums, (len(omega), values.shape[1]))


def spectrum_samples(
    rows: np.ndarray, shc: SpectrumRequest, time_step_fs: float, steps: int
) -> SpectrumResult:
    """The correlation K(t) in eV·Å/fs, as one time block, from one group's rows of shc.out."""
    lags, times = shc.correlation.lags, lag_times_ps(shc, time_step_fs)
    correlation, written = rows[: len(times), 1:], rows[len(times) :]
    # GPUMD 3.9 writes K(t) itself, and 3.9.5 writes it windowed. The frequency rows tell which.
    probe = written[:: max(1, len(written) // 50)]
    as_it_is, windowed = (
        np.abs(cosine_transform(correlation * window, times, probe[:, 0]) - probe[:, 1:]).sum()
        for window in (1, hann_window(lags))
    )
    if as_it_is < windowed:
        correlation = correlation / hann_window(lags)
    origins = max(1, steps // shc.correlation.sample_every - lags + 1)
    return SpectrumResult(correlation[None] / 1000, np.array([float(origins)]), np.array([np.nan]))
