"""Conductance between two heat baths: G = Q/(A ΔT), and κ(L) = G L."""

import math
from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np

from mdflow.analysis.conduction import Conduction, predicted_variance, steady_average
from mdflow.analysis.runs import CURVE_POINTS, cell_of, fixed_atoms, volume_of
from mdflow.analysis.spectra import Density, spectral_density, summed_atoms
from mdflow.core.evidence import Measurement
from mdflow.core.system import cell_widths
from mdflow.core.units import BOLTZMANN, W_MK_PER_EV_FS_A_K
from mdflow.stats.estimate import Curve, Estimate
from mdflow.stats.pooling import TimeSeries, pool_runs

GW_M2K_PER_EV_FS_A2_K = 10 * W_MK_PER_EV_FS_A_K


@dataclass(frozen=True, eq=False)
class NemdDetails:
    conductance_GW_m2K: Estimate
    """G = flux/ΔT. The point's κ is G times the length."""
    temperature_difference_K: float
    """Between the baths' set temperatures."""
    flux_GW_m2: Estimate
    """From the baths' energies."""
    spectral_flux_GW_m2: Estimate | None
    profile_K: Curve
    """The temperature of each moving slab against its position in nm."""
    source_nm: float
    sink_nm: float
    """The baths' positions in `profile_K`."""
    source_eV: Curve
    sink_eV: Curve
    """The energy that each bath has given, against ps, averaged over runs."""


@dataclass(frozen=True, eq=False)
class Layout:
    """Where a run's wall, baths and slabs lie. Lengths are in Å, along the heat's path."""

    area_A2: float
    """Of the channel; of both, where no wall stops heat from going round the periodic cell."""
    length_A: float
    centres_A: dict[int, float]
    """Of the source and the sink."""
    slabs_A: dict[int, float]
    """The centre of each group of the temperature profile that is a slab, and moves."""
    source: int
    sink: int
    difference_K: float
    wall_A: float | None
    """None where no heat could cross a wall, since there is none or the cell is open."""
    atom_A3: float
    in_channel: np.ndarray
    """(N,): whether an atom lies between the baths, on the path that avoids the wall."""

    @property
    def sign(self) -> float:
        """Of a current from source to sink."""
        return math.copysign(1, self.centres_A[self.sink] - self.centres_A[self.source])


def has_samples(run: Measurement) -> bool:
    baths, groups, profile = run.stage.baths, run.start.groups, run.samples.profile
    if baths is None or groups is None or profile is None or run.stage.profile is None:
        return False
    present = np.isin([baths.source, baths.sink], groups[:, baths.grouping]).all()
    return bool(present and baths.offset_K > 0 and len(profile.bath_energy_eV))


def layout(run: Measurement, axis: int) -> Layout:
    baths, groups, fixed = run.stage.baths, run.start.groups, fixed_atoms(run)
    assert baths is not None and groups is not None
    labels = groups[:, baths.grouping]
    source, sink = labels == baths.source, labels == baths.sink
    width = float(cell_widths(cell_of(run))[axis])
    along = run.start.positions @ np.linalg.inv(run.start.cell)[:, axis]
    periodic = run.start.periodic[axis]
    if periodic and fixed.any():
        along = (along - _circular_mean(along[fixed])) % 1
    elif periodic:
        along -= _circular_mean(along[source])
        along = np.where(source, (along + 0.5) % 1 - 0.5, along % 1)
    along = along * width
    ends = sorted(float(along[bath].mean()) for bath in (source, sink))
    in_channel = (ends[0] < along) & (along < ends[1]) & ~source & ~sink
    # Counting atoms gives thicknesses that depend neither on where planes lie nor on any vacuum.
    per_atom = (ends[1] - ends[0]) / (in_channel.sum() + (source.sum() + sink.sum()) / 2)
    area = volume_of(run) / width
    length, paths = per_atom * max(int(in_channel.sum()), 1), 1
    if periodic and not fixed.any():
        other = per_atom * max(int((~in_channel & ~source & ~sink).sum()), 1)
        length, paths = 2 / (1 / length + 1 / other), 2
    return Layout(
        paths * area,
        float(length),
        {label: float(along[labels == label].mean()) for label in (baths.source, baths.sink)},
        _slabs_A(run, along),
        baths.source,
        baths.sink,
        2 * baths.offset_K,
        float(width - per_atom * (~fixed).sum()) if periodic and fixed.any() else None,
        float(area * per_atom),
        in_channel,
    )


def _slabs_A(run: Measurement, along_A: np.ndarray) -> dict[int, float]:
    if not run.stage.profile or run.start.groups is None:
        return {}
    labels, fixed = run.start.groups[:, run.stage.profile.grouping], fixed_atoms(run)
    places = {int(g): along_A[labels == g] for g in np.setdiff1d(labels, labels[fixed])}
    # A grouping by element, or one across the flow, gives no profile.
    return {g: float(x.mean()) for g, x in places.items() if np.ptp(x) < 0.8 * np.ptp(along_A)}


def _circular_mean(fractions: np.ndarray) -> float:
    return float(np.angle(np.exp(2j * np.pi * fractions).sum())) / (2 * np.pi)


def _records(run: Measurement) -> tuple[np.ndarray, np.ndarray, float]:
    """The baths' energies, the groups' temperatures, and the ps between their rows."""
    settings, profile = run.stage.profile, run.samples.profile
    assert settings is not None and profile is not None
    row_ps = settings.sample_every * settings.samples * run.stage.time_step_fs / 1000
    return profile.bath_energy_eV, profile.temperature_K, row_ps


def flux_series(run: Measurement, shape: Layout) -> TimeSeries:
    """In GW/m², from the mean of what the source gives and the sink takes."""
    energies, _, row_ps = _records(run)
    passed = np.diff((energies[:, 0] - energies[:, 1]) / 2, prepend=0)
    flux = passed / (1000 * row_ps * shape.area_A2) * GW_M2K_PER_EV_FS_A2_K
    return TimeSeries(flux, row_ps, run.arrangement)


def conduction(runs: Sequence[Measurement], axis: int, temperature_K: float) -> Conduction:
    """ΔT is that of the baths' set temperatures, so G includes their contact resistance."""
    shapes = [layout(run, axis) for run in runs]
    shape, length_nm = shapes[0], float(np.mean([each.length_A for each in shapes])) / 10
    series = []
    for run, each in zip(runs, shapes, strict=True):
        flux = flux_series(run, each)
        series.append(replace(flux, values=flux.values / each.difference_K * each.length_A / 10))
    rough = abs(float(np.mean(np.concatenate([each.values for each in series]))))
    # The heat passed in t has the variance 2 k_B T² G A t: HNEMD's, with ΔT/(T L) for Fe.
    gradient = shape.difference_K / (temperature_K * shape.length_A)
    per_kappa = predicted_variance(1, shape.area_A2 * shape.length_A, 1, gradient)
    found = steady_average(series, runs, _settling_ps(shape, rough), per_kappa)
    details = NemdDetails(
        found.kappa.times(1 / length_nm),
        shape.difference_K,
        found.kappa.times(shape.difference_K / length_nm),
        None,
        _profile(runs, shape, found.kept),
        shape.centres_A.get(shape.source, math.nan) / 10,
        shape.centres_A.get(shape.sink, math.nan) / 10,
        *_bath_energies(runs),
    )
    return replace(found, predicted_error=None, length_nm=length_nm, details=details)


def conductance(runs: Sequence[Measurement], axis: int) -> Density | None:
    """G(ν) = 2K̃/(V ΔT) in GW/m²/K/THz, if the atoms summed lie in the channel."""

    def scale(run: Measurement) -> float:
        shape, summed = layout(run, axis), summed_atoms(run)
        if not shape.in_channel[summed].all():
            return 0.0
        volume = shape.atom_A3 * int(summed.sum())
        return shape.sign * GW_M2K_PER_EV_FS_A2_K / (volume * shape.difference_K)

    return spectral_density([run for run in runs if has_samples(run)], axis, scale)


def channel_drop(runs: Sequence[Measurement], axis: int) -> float | None:
    """The share of ΔT that falls along the channel, and not at its ends, from the slabs' slope."""
    runs = [run for run in runs if has_samples(run)]
    shape = layout(runs[0], axis)
    profile = _profile(runs, shape, [flux_series(run, shape) for run in runs])
    groups, bins = runs[0].start.groups, runs[0].stage.profile
    assert groups is not None and bins
    labels = groups[:, bins.grouping]
    within = [x / 10 for g, x in shape.slabs_A.items() if shape.in_channel[labels == g].all()]
    inside = np.isin(profile.x, within) & np.isfinite(profile.y)
    if inside.sum() < 2:
        return None
    slope = float(np.polyfit(profile.x[inside], profile.y[inside], 1)[0])
    return -shape.sign * slope * shape.length_A / 10 / shape.difference_K


def _settling_ps(shape: Layout, kappa_W_mK: float) -> float:
    """Three times L²C/(π²κ), in which the slowest temperature mode of the channel decays."""
    capacity = 3 * BOLTZMANN / shape.atom_A3 * W_MK_PER_EV_FS_A_K
    return 3 * shape.length_A**2 * capacity / (math.pi**2 * max(kappa_W_mK, 1e-9)) / 1000


def _profile(runs: Sequence[Measurement], shape: Layout, kept: Sequence[TimeSeries]) -> Curve:
    tables = [_records(run)[1] for run in runs]
    slabs = [
        label
        for label in sorted(shape.slabs_A, key=shape.slabs_A.__getitem__)
        if all(len(table) and label < table.shape[1] for table in tables)
    ]
    means = [
        pool_runs(
            [
                replace(each, values=table[-len(each.values) :, label])
                for table, each in zip(tables, kept, strict=True)
            ]
        )
        for label in slabs
    ]
    return Curve(
        np.array([shape.slabs_A[label] / 10 for label in slabs]),
        np.array([each.mean for each in means]),
        np.array([each.error for each in means]),
    )


def _bath_energies(runs: Sequence[Measurement]) -> tuple[Curve, Curve]:
    records = [_records(run) for run in runs]
    end_ps = min(len(energies) * row_ps for energies, _, row_ps in records)
    times = np.linspace(0, end_ps, min(CURVE_POINTS, len(records[0][0])) + 1)

    def mean(bath: int) -> Curve:
        rows = [
            np.interp(times / row_ps, np.arange(len(energies) + 1), np.append(0, energies[:, bath]))
            for energies, _, row_ps in records
        ]
        return Curve(times, np.mean(rows, axis=0))

    return mean(0), mean(1)
