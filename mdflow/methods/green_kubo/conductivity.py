"""Thermal conductivity from equilibrium: κ(t) = ∫⟨J(0)J(t)⟩dt/(k_B T² V)."""

import math
from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np

from mdflow.analysis.conduction import Conduction
from mdflow.analysis.runs import CURVE_POINTS, running_integral, volume_of
from mdflow.core.evidence import Measurement
from mdflow.core.units import BOLTZMANN, W_MK_PER_EV_FS_A_K
from mdflow.stats.estimate import Curve, Estimate
from mdflow.stats.pooling import BLOCK_PS, WELL_KNOWN, Noise, TimeSeries, combine, pool_runs

SMOOTHING_PS = 0.1
CUTOFF_PS_PER_W_MK = 5.0
"""Long-lived phonons leave a tail too faint to see in the noise, so κ sets a least cut-off."""
LEAST_CUTOFF_RANGE_PS = (1.5, 500.0)
SHORTEST_PLATEAU_PS = 0.5
RUN_PER_CUTOFF = 10
WINDOW_SQUARED = 0.6983
"""∫w²dt over the cut-off, for `_window`."""


@dataclass(frozen=True, eq=False)
class GreenKuboDetails:
    cutoff_ps: float
    """κ is the Hann-weighted mean of the running integral from half of this time to this time."""
    converged: bool
    """Whether the integral had levelled off by then."""
    correlation: Curve
    """⟨J(0)J(t)⟩/⟨J²⟩ against ps, of the current without its optical oscillation."""


@dataclass(frozen=True, eq=False)
class _Run:
    correlation: np.ndarray
    """Of the smoothed current, in W/m/K/ps."""
    lag_ps: float
    duration_ps: float
    arrangement: int
    current: np.ndarray | None
    """Scaled so that its autocorrelation is `correlation`."""

    @property
    def lags_ps(self) -> np.ndarray:
        return np.arange(len(self.correlation)) * self.lag_ps

    def weights(self, cutoff_ps: float) -> np.ndarray:
        weights = _window(self.lags_ps / cutoff_ps) * self.lag_ps
        weights[0] /= 2
        return weights

    def kappa(self, cutoff_ps: float) -> float:
        return float(self.weights(cutoff_ps) @ self.correlation)


def _window(x: np.ndarray) -> np.ndarray:
    """The weight on each lag that gives the running integral's Hann mean from x = ½ to 1."""
    late = np.clip(2 * x - 1, 0, 1)
    return 1 - late + np.sin(2 * np.pi * late) / (2 * np.pi)


def relative_variance(cutoff_ps: float, ps: float) -> float:
    """(σ/κ)² = 4∫w²dt/t, for a Gaussian current sampled for t."""
    return 4 * WINDOW_SQUARED * cutoff_ps / ps


def least_cutoff_ps(kappa_W_mK: float) -> float:
    return float(np.clip(CUTOFF_PS_PER_W_MK * kappa_W_mK, *LEAST_CUTOFF_RANGE_PS))


def _smoother(sample_ps: float, samples: int) -> tuple[np.ndarray, int]:
    """A low-pass kernel of unit sum, and the stride at which its output may be kept.

    In a crystal with several elements most of the virial current oscillates with the optical
    phonons and carries no heat. Three moving averages remove that and leave the integral alone,
    and their zeros lie just where thinning would fold other frequencies onto zero.
    """
    stride = max(1, min(round(SMOOTHING_PS / sample_ps), samples // 20))
    box = np.full(stride, 1 / stride)
    return np.convolve(np.convolve(box, box), box), stride


def _correlate(first: np.ndarray, second: np.ndarray) -> np.ndarray:
    """Σ_n first[n] second[n + k], for each k from 0 to len(second) − 1."""
    size = 1 << (len(first) + len(second)).bit_length()
    product = np.fft.rfft(first, size).conj() * np.fft.rfft(second, size)
    return np.fft.irfft(product, size)[: len(second)]


def _prepare(run: Measurement, axis: int, temperature_K: float) -> _Run:
    # Without a thermostat each run keeps the energy, and so the temperature, that it began with.
    logged = run.samples.temperature_K
    kelvin = float(logged.mean()) if len(logged) > 10 else temperature_K
    scale = 1000 * W_MK_PER_EV_FS_A_K / (BOLTZMANN * kelvin**2 * volume_of(run))
    step_ps = run.stage.time_step_fs / 1000
    if not len(run.samples.heat_current):
        stored, lag_ps = np.asarray(run.autocorrelation)[:, axis], run.lag_fs / 1000
        kernel, stride = _smoother(lag_ps, len(stored))
        mirrored = np.concatenate([stored[1 : len(kernel)][::-1], stored])
        smooth = np.convolve(mirrored, np.convolve(kernel, kernel), "valid")[::stride]
        duration_ps = run.stage.steps * step_ps
        return _Run(smooth * scale, stride * lag_ps, duration_ps, run.arrangement, None)
    raw, sample_ps = run.samples.heat_current[:, axis].sum(axis=-1), run.stage.heat_every * step_ps
    kernel, stride = _smoother(sample_ps, len(raw))
    # The mean is known to be zero; subtracting the sample's own would bias κ low.
    current = np.convolve(raw, kernel, "valid")[::stride] * math.sqrt(scale)
    lags = np.arange(math.ceil(len(current) / RUN_PER_CUTOFF) + 1)[: len(current)]
    correlation = _correlate(current, current)[lags] / (len(current) - lags)
    return _Run(correlation, stride * sample_ps, len(raw) * sample_ps, run.arrangement, current)


def _choose_cutoff(runs: Sequence[_Run], longest_ps: float) -> tuple[float, bool]:
    """Three times the first t beyond which κ(2t) and κ(4t) change by less than their noise."""
    durations = [run.duration_ps for run in runs]

    def kappa(cutoff_ps: float) -> float:
        return float(np.average([run.kappa(cutoff_ps) for run in runs], weights=durations))

    plateau_ps = SHORTEST_PLATEAU_PS
    while 2 * plateau_ps <= longest_ps:
        here = kappa(plateau_ps)
        if all(
            (kappa(later) - here) ** 2
            <= 2.5**2 * here**2 * relative_variance(later - plateau_ps, sum(durations))
            for later in (2 * plateau_ps, min(4 * plateau_ps, longest_ps))
        ):
            wanted = max(3 * plateau_ps, least_cutoff_ps(kappa(2 * plateau_ps)))
            return min(wanted, longest_ps), wanted <= 1.5 * longest_ps
        plateau_ps *= math.sqrt(2)
    return longest_ps, False


def _pool(runs: Sequence[_Run], cutoff_ps: float) -> Estimate:
    means, durations = [run.kappa(cutoff_ps) for run in runs], [run.duration_ps for run in runs]
    # An integral that happens to end near zero must not predict an error near zero.
    level = max(
        abs(float(np.average([run.kappa(share * cutoff_ps) for run in runs], weights=durations)))
        for share in (0.25, 1)
    )
    predicted = level**2 * relative_variance(cutoff_ps, 1)
    products = []
    for run in runs:
        if run.current is None:
            labels = [each.arrangement for each in runs]
            return combine(means, durations, labels, Noise(predicted, WELL_KNOWN))
        # Each time origin's share of the integral: a series whose mean is κ, for block averages.
        count = len(run.current)
        weights = run.weights(cutoff_ps) * count / (count - np.arange(len(run.correlation)))
        shares = run.current * _correlate(weights, run.current)
        products.append(TimeSeries(shares, run.duration_ps / count, run.arrangement))
    return pool_runs(products, predicted, max(BLOCK_PS, 4 * cutoff_ps))


def conduction(measured: Sequence[Measurement], axis: int, temperature_K: float) -> Conduction:
    runs = [_prepare(run, axis, temperature_K) for run in measured]
    durations = [run.duration_ps for run in runs]
    longest_ps = min(max(run.lags_ps[-1], run.lag_ps) for run in runs)
    cutoff_ps, converged = _choose_cutoff(runs, longest_ps)
    kappa = _pool(runs, cutoff_ps)

    end_ps = min(longest_ps, 2 * cutoff_ps)
    times = np.linspace(0, end_ps, min(CURVE_POINTS, round(end_ps / runs[0].lag_ps)) + 1)
    each_running, correlations = [], []
    for run in runs:
        integral = running_integral(run.correlation, run.lag_ps)
        each_running.append(Curve(times, np.interp(times, run.lags_ps, integral)))
        correlations.append(np.interp(times, run.lags_ps, run.correlation))
    mean = np.average([curve.y for curve in each_running], axis=0, weights=durations)
    error = np.maximum.accumulate(abs(mean)) * np.sqrt(4 * times / sum(durations))
    correlation = np.average(correlations, axis=0, weights=durations)
    details = GreenKuboDetails(
        cutoff_ps, converged, Curve(times, correlation / (correlation[0] or 1))
    )
    running = Curve(times, mean, error)
    found = Conduction(
        kappa, durations, running, each_running, converged=converged, details=details
    )
    return replace(found, each_kappa=[run.kappa(cutoff_ps) for run in runs])
