"""Heat transport and vibrations by frequency: Fan et al., Phys. Rev. B 99, 064308 (2019)."""

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace

import numpy as np

from mdflow.analysis import hnemd, nemd
from mdflow.analysis.findings import Spectrum
from mdflow.analysis.runs import running_integral, volume_of
from mdflow.core.elements import SYMBOLS
from mdflow.core.evidence import Measurement
from mdflow.core.units import BOLTZMANN, JOULE_PER_EV, W_MK_PER_EV_FS_A_K
from mdflow.stats.estimate import Curve, Estimate, student, with_interval
from mdflow.stats.pooling import pool_rows

PLANCK_EV_PS = 6.62607015e-34 / JOULE_PER_EV * 1e12
BAND_THZ = 5.0
POINTS_PER_RESOLUTION = 10
TRUSTED_SHARE_OF_NYQUIST = 0.8
"""Weight above this may have been folded down, so it is left out, and the sum rule then fails."""
WEAKEST_SHARE_OF_PEAK = 0.02
LEAST_UNMASKED_SHARE = 2 / 3
SHOWN_POINTS = 400


@dataclass(frozen=True, eq=False)
class Density:
    """A quantity for each THz, pooled over runs, on a fine and even grid from zero."""

    curve: Curve
    freedom: int
    resolution_THz: float
    rows: list[np.ndarray]
    """Each run's (blocks, frequencies)."""
    weights: list[np.ndarray]
    arrangements: list[int]
    direct: list[np.ndarray]
    """Each run's (blocks,): what the density's area should be, or NaN."""
    share: float
    """Of the cell's atoms that were summed."""

    def integral(self, weight: np.ndarray | float = 1.0) -> tuple[float, float, int]:
        """The weighted area, with its error and degrees of freedom."""
        return self.pooled([np.trapezoid(each * weight, self.curve.x) for each in self.rows])

    def pooled(self, values: Sequence[np.ndarray]) -> tuple[float, float, int]:
        mean, error, freedom = pool_rows(
            [each[:, None] for each in values], self.weights, self.arrangements
        )
        return float(mean[0]), float(error[0]), freedom


def quantum_weight(frequency_THz: np.ndarray, temperature_K: float) -> np.ndarray:
    """A mode's heat capacity in k_B: x² eˣ/(eˣ − 1)², with x = hν/(k_B T)."""
    half = np.clip(PLANCK_EV_PS * frequency_THz / (2 * BOLTZMANN * temperature_K), 1e-8, 300)
    return (half / np.sinh(half)) ** 2


def _transform(even: np.ndarray, lag_ps: float) -> tuple[np.ndarray, np.ndarray]:
    """Frequencies in THz, and 2∫C(t) w(t) cos(2πνt) dt over both signs of t, whose area is C(0).

    `even` is (..., lags), from t = 0, and w is a Hann window.
    """
    lags = even.shape[-1]
    windowed = even * np.cos(np.pi / 2 * np.arange(lags) / lags) ** 2
    size = 2 * lags * POINTS_PER_RESOLUTION
    density = 2 * lag_ps * (2 * np.fft.rfft(windowed, size).real - windowed[..., :1])
    count = int(TRUSTED_SHARE_OF_NYQUIST * size / 2) + 1
    return np.fft.rfftfreq(size, lag_ps)[:count], density[..., :count]


def _summed_atoms(run: Measurement) -> np.ndarray:
    group = run.stage.spectrum.group if run.stage.spectrum else None
    if group is None or run.start.groups is None:
        return np.ones(len(run.start), dtype=bool)
    return run.start.groups[:, group[0]] == group[1]


def _density(
    runs: Sequence[Measurement], axis: int, scale: Callable[[Measurement], float]
) -> Density | None:
    """Pool the runs that were sampled like the first. A scale of zero leaves a run out."""
    rows, weights, arrangements, direct, first = [], [], [], [], None
    for run in runs:
        settings, samples = run.stage.spectrum, run.samples.spectrum
        if settings is None or samples is None or settings.axis != axis:
            continue
        both_signs = samples.correlation.sum(axis=-1)
        if not (both_signs.size and np.isfinite(both_signs).all() and _summed_atoms(run).any()):
            continue
        lags = (both_signs.shape[1] + 1) // 2
        lag_ps = settings.sample_every * run.stage.time_step_fs / 1000
        if not (factor := scale(run)) or (first and first[:2] != (lags, lag_ps)):
            continue
        first = first or (lags, lag_ps, float(_summed_atoms(run).mean()))
        even = (both_signs[:, lags - 1 :] + both_signs[:, lags - 1 :: -1]) / 2
        frequencies, density = _transform(even * factor, lag_ps)
        rows.append(density)
        weights.append(samples.weights)
        arrangements.append(run.arrangement)
        direct.append(samples.direct * factor)
    if first is None:
        return None
    mean, error, freedom = pool_rows(rows, weights, arrangements)
    curve, resolution = Curve(frequencies, mean, error), 1 / (first[0] * first[1])
    return Density(curve, freedom, resolution, rows, weights, arrangements, direct, first[2])


def conductivity(runs: Sequence[Measurement], axis: int) -> Density | None:
    """HNEMD's κ(ν) = 2K̃/(V T Fe) in W/m/K/THz, with V the volume of the atoms summed."""

    def scale(run: Measurement) -> float:
        force = (run.stage.driving_force_per_A or (0, 0, 0))[axis]
        volume = volume_of(run) * float(_summed_atoms(run).mean())
        return force and W_MK_PER_EV_FS_A_K / (volume * hnemd.temperature_of(run) * force)

    return _density(runs, axis, scale)


def conductance(runs: Sequence[Measurement], axis: int) -> Density | None:
    """NEMD's G(ν) = 2K̃/(V ΔT) in GW/m²/K/THz, if the atoms summed lie in the channel."""

    def scale(run: Measurement) -> float:
        shape, summed = nemd.layout(run, axis), _summed_atoms(run)
        if not shape.in_channel[summed].all():
            return 0.0
        volume = shape.atom_A3 * int(summed.sum())
        return shape.sign * nemd.GW_M2K_PER_EV_FS_A2_K / (volume * shape.difference_K)

    return _density([run for run in runs if nemd.has_samples(run)], axis, scale)


def multiplied(density: Density, factor: float) -> Density:
    return replace(
        density,
        curve=density.curve.times(factor),
        rows=[each * factor for each in density.rows],
        direct=[each * factor for each in density.direct],
    )


def sum_rule_gap(density: Density) -> tuple[float, float, int]:
    """The area less the direct value over the same atoms, with its error and degrees of freedom."""
    areas = [np.trapezoid(each, density.curve.x) for each in density.rows]
    return density.pooled([a - b for a, b in zip(areas, density.direct, strict=True)])


def describe(
    density: Density, kappa: Estimate, temperature_K: float, ballistic: Density | None = None
) -> Spectrum:
    """What is shown of κ(ν), and what follows from it with the ballistic G(ν)."""
    x, y = density.curve.x, density.curve.y
    weight = quantum_weight(x, temperature_K)
    cumulative = running_integral(y, x[1] - x[0])
    total, quantum = density.integral(), density.integral(weight)
    top = _top_THz(x, y)
    edges = np.append(np.arange(0, top, BAND_THZ), top)
    parts = np.diff(np.interp(edges, x, cumulative))
    direct = total[0] - sum_rule_gap(density)[0]
    kept = math.sqrt(min(1.0, abs(quantum[0] / total[0]))) if total[0] else 1.0
    spectrum = Spectrum(
        density.resolution_THz,
        shown(density.curve, top),
        shown(Curve(x, cumulative), top),
        _no_surer_than(total, kappa.error, kappa.freedom),
        tuple(zip(edges[:-1].tolist(), edges[1:].tolist(), parts.tolist(), strict=True)),
        total[0] / direct if math.isfinite(direct) and direct else None,
        shown(density.curve.times(weight), top),
        _no_surer_than(quantum, kappa.error * kept, kappa.freedom),
    )
    if ballistic is None:
        return spectrum
    paths = _mean_free_paths(density, ballistic)
    return replace(
        spectrum,
        conductance_GW_m2K_THz=shown(ballistic.curve, top),
        mean_free_path_nm=shown(paths, top),
        kappa_of_length_W_mK=_kappa_of_length(density.curve, paths),
    )


def _no_surer_than(found: tuple[float, float, int], least: float, freedom: float) -> Estimate:
    """A few blocks can agree by luck, but the spectrum is no better known than the direct κ."""
    return with_interval(*found) if found[1] > least else with_interval(found[0], least, freedom)


def _top_THz(x: np.ndarray, y: np.ndarray) -> float:
    """The end of the band above which less than 1% of the weight lies."""
    weight = running_integral(abs(y), x[1] - x[0])
    last = x[min(int(np.searchsorted(weight, 0.99 * weight[-1])), len(x) - 1)]
    return float(min(x[-1], BAND_THZ * max(1, math.ceil(last / BAND_THZ))))


def shown(curve: Curve, top_THz: float) -> Curve:
    count = int(np.searchsorted(curve.x, top_THz * (1 + 1e-9)))
    return curve.part(np.arange(0, count, math.ceil(count / SHOWN_POINTS)))


def _clear_of_noise(density: Density) -> np.ndarray:
    """Where a density stands out: from its error, from its peak's leakage, and from any dip."""
    y, error = density.curve.y, density.curve.error
    assert error is not None
    factor = max(3.0, student(max(density.freedom, 1)))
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


def _kappa_of_length(kappa: Curve, paths: Curve) -> Curve | None:
    """κ(L) = ∫κ(ν)/(1 + λ(ν)/L) dν. A masked λ takes its value from the nearest that are not.

    None if too much of κ would rest on such guesses.
    """
    known = np.isfinite(paths.y)
    if not known.any() or kappa.y[known].sum() < LEAST_UNMASKED_SHARE * abs(kappa.y).sum():
        return None
    filled = np.interp(kappa.x, paths.x[known], paths.y[known])
    lengths = np.geomspace(filled.max() / 100, filled.max() * 100, 61)
    return Curve(lengths, np.trapezoid(kappa.y / (1 + filled / lengths[:, None]), kappa.x))


def vibrational_densities(runs: Sequence[Measurement]) -> dict[str, Curve]:
    """Each element's density of states for each THz, whose area is its share of the atoms."""
    sums: dict[str, np.ndarray] = {}
    first = None
    for run in runs:
        settings, samples = run.stage.vibrations, run.samples.vibrations
        if settings is None or samples is None:
            continue
        sampling = (settings.sample_every * run.stage.time_step_fs / 1000, settings.lags)
        first = first or sampling
        for number, correlation in zip(samples.numbers, samples.correlation, strict=True):
            if sampling == first and correlation[0] > 0 and np.isfinite(correlation).all():
                sums[SYMBOLS[number]] = sums.get(SYMBOLS[number], 0) + correlation
    if first is None or not sums:
        return {}
    numbers, counts = np.unique(runs[0].start.numbers, return_counts=True)
    shares = {SYMBOLS[n]: count / counts.sum() for n, count in zip(numbers, counts, strict=True)}
    x, rows = _transform(
        np.array([total / total[0] * shares.get(name, 0) for name, total in sums.items()]), first[0]
    )
    top = _top_THz(x, rows.sum(axis=0))
    return {name: shown(Curve(x, row), top) for name, row in zip(sums, rows, strict=True)}
