"""Write GPUMD's output files, in its layouts and units."""

import re
import shutil
from collections.abc import Mapping, Sequence
from dataclasses import replace
from itertools import count
from pathlib import Path

import numpy as np

from mdflow.core.errors import MdflowError
from mdflow.core.formats.extxyz import write_system
from mdflow.core.protocol import Correlation, Stage, Vector
from mdflow.core.result import SpectrumResult, StageResult, VibrationResult
from mdflow.core.system import System
from mdflow.gpumd.formats import columns
from mdflow.gpumd.formats.requests import Hac, SpectrumRequest
from mdflow.gpumd.formats.run_block import RESTART, TABLES

LAST_FRAME = "last_good_frame.xyz"
MSD, SAVED_MSD, SDC, VISCOSITY = "msd.out", "msd_step*.out", "sdc.out", "viscosity.out"
RDF, ELASTIC = "rdf.out", "elastic.out"
MATRICES, OMEGA2, EIGENVECTORS = "D.out", "omega2.out", "eigenvector.out"
MEASURED = (MSD, SAVED_MSD, SDC, VISCOSITY, RDF, ELASTIC, MATRICES, OMEGA2, EIGENVECTORS)
"""The outputs that `mdflow import` does not read."""


def files_named(folder: Path, names: Sequence[str]) -> list[Path]:
    """The files in the folder that have one of these names, where * stands for a step number."""
    pattern = re.compile("|".join(re.escape(name).replace(r"\*", "[0-9]+") for name in names))
    paths = (path for path in folder.iterdir() if pattern.fullmatch(path.name))
    return sorted(path for path in paths if path.is_file())


def set_aside(folder: Path, dumps: Sequence[str] = ()) -> Path | None:
    """Move an earlier run's outputs to a new folder inside this one, which is returned."""
    # Tables that the new run does not write would pass for part of it if they stayed.
    if not (found := files_named(folder, (*TABLES, *MEASURED, RESTART, LAST_FRAME, *dumps))):
        return None
    aside = next(path for n in count(1) if not (path := folder / f"previous-{n}").exists())
    aside.mkdir()
    for path in found:
        if path.is_symlink():  # A relative link would break in another folder.
            (aside / path.name).symlink_to(path.resolve())
            path.unlink()
        elif path.resolve() == (folder / "model.xyz").resolve():
            shutil.copy2(path, aside)
        else:
            path.rename(aside / path.name)
    return aside


def thermo_header(stage: Stage, atoms: int) -> str:
    return (
        f"# dump_thermo {stage.thermo_every}\n"
        "# format_version 1\n"
        f"# num_atoms {atoms}\n"
        f"# dt_output {stage.thermo_every * stage.time_step_fs:.10e} fs\n"
        "# columns T KE PE sxx syy szz syz sxz sxy ax ay az bx by bz cx cy cz\n"
    )


def thermo_text(result: StageResult, first: int, stride: int = 1) -> str:
    """The samples from `first` on, `stride` apart, in K, eV, GPa and Å."""
    chosen = slice(first, None, stride)
    columns = (result.temperature_K, result.kinetic_eV, result.potential_eV, result.pressure_GPa)
    cells = result.cell_A[chosen].reshape(-1, 9)
    return table_text(np.column_stack([*(column[chosen] for column in columns), cells]), " %19.10e")


def kappa_text(
    heat_current: np.ndarray,
    temperature_K: float,
    volume_A3: float | np.ndarray,
    force_per_A: Vector,
) -> str:
    """κ = J/(T V |Fe|) in W/m/K."""
    scale = columns.kappa_per_current(temperature_K, volume_A3, force_per_A)
    return table_text(columns.five_currents(heat_current) * scale, " %24.15f")


def compute_text(columns: Sequence[np.ndarray]) -> str:
    return table_text(np.column_stack(columns), " %14.6e")


def correlate(earlier: np.ndarray, later: np.ndarray, lags: int) -> np.ndarray:
    """⟨a(0) b(t)⟩ of each column, over all the time origins that each lag has."""
    size = 1 << (len(earlier) + lags).bit_length()
    products = np.fft.rfft(earlier, size, axis=0).conj() * np.fft.rfft(later, size, axis=0)
    origins = len(earlier) - np.arange(lags)[:, None]
    return np.fft.irfft(products, size, axis=0)[:lags] / origins


def running_sum(values: np.ndarray) -> np.ndarray:
    """Each column's integral up to each row by trapezoids, for rows that are 1 apart."""
    return np.cumsum(values, axis=0) - (values + values[0]) / 2


def group_option(asked: Correlation) -> str:
    return f" group {asked.group[0]} {asked.group[1]}" if asked.group else ""


def correlation_header(
    line: str, counts: Mapping[str, object], system: System, lag_ps: float
) -> str:
    """The `#` lines with which every correlation's file begins."""
    return (
        f"# {line}\n# format_version 1\n"
        + "".join(f"# {name} {count}\n" for name, count in counts.items())
        + f"# cell{table_text(system.cell.reshape(1, 9), ' %.10e')}"
        + f"# dt_output {lag_ps:.10e} ps\n"
    )


def hac_text(
    heat_current: np.ndarray, hac: Hac, time_step_fs: float, temperature_K: float, volume_A3: float
) -> str:
    """The time in ps, five parts of ⟨J(0)J(t)⟩ in eV³/amu, and their running κ in W/m/K.

    Each part at time 0 is correlated with its whole component at time t, so the parts add up.
    """
    wholes = heat_current.sum(axis=2)[:, (0, 0, 1, 1, 2)]
    correlation = correlate(columns.five_currents(heat_current), wholes, hac.lags)
    scale = hac.sample_every * time_step_fs * columns.kappa_per_integral(temperature_K, volume_A3)
    table = np.column_stack(
        [correlation * columns.TIME_UNIT_FS**2, running_sum(correlation) * scale]
    )
    means = table[: hac.rows * hac.lags_per_row].reshape(hac.rows, -1, 10).mean(axis=1)
    return table_text(np.column_stack([columns.hac_times_ps(hac, time_step_fs), means]), " %24.15e")


def shc_text(
    result: SpectrumResult, shc: SpectrumRequest, time_step_fs: float, system: System
) -> str:
    """K(t) in eV·Å/ps under a Hann window, and then twice its transform in eV·Å; by group."""
    asked = shc.correlation
    times, omega = columns.lag_times_ps(shc, time_step_fs), columns.angular_frequencies(shc)
    blocks = result.correlation[:, None] if result.by_group is None else result.by_group
    means = np.hstack([*np.average(blocks, axis=0, weights=result.weights)])
    windowed = 1000 * means * columns.hann_window(asked.lags)
    values = np.r_[windowed, columns.cosine_transform(windowed, times, omega)]
    line = (
        f"compute_shc {asked.sample_every} {asked.lags} {asked.axis} "
        f"{shc.frequencies} {shc.max_omega:g}{group_option(asked)}"
    )
    lag_ps, groups = asked.sample_every * time_step_fs / 1000, blocks.shape[1]
    return (
        correlation_header(line, {"num_atoms": len(system)}, system, lag_ps)
        + f"# num_correlation_rows {len(times)}\n# num_frequency_rows {len(omega)}\n"
        + ("" if result.by_group is None else f"# num_output_groups {groups}\n")
        + "# columns_correlation time_ps ki ko\n# columns_shc omega_THz shc_i shc_o\n"
    ) + "".join(
        table_text(np.column_stack([np.r_[times, omega], own]), " %.8g")
        for own in np.hsplit(values, groups)
    )


def dos_texts(
    result: VibrationResult, dos: SpectrumRequest, time_step_fs: float, system: System
) -> tuple[str, ...]:
    """mvac.out and dos.out, each with the mean of x, y and z in all three columns."""
    atoms, sums = result.atoms, result.correlation * result.atoms[:, None]
    group, lags = dos.correlation.group, dos.correlation.lags
    if group and group[1] < 0 and system.groups is not None:
        firsts = np.unique(system.groups[:, group[0]], return_index=True)[1]
        order = [list(result.numbers).index(number) for number in system.numbers[firsts]]
        atoms, sums = atoms[order], sums[order]
    else:
        atoms, sums = atoms.sum(keepdims=True), sums.sum(axis=0, keepdims=True)
    times, omega = columns.lag_times_ps(dos, time_step_fs), columns.angular_frequencies(dos)
    shapes = (sums / np.where(sums[:, :1] > 0, sums[:, :1], 1)).T
    windowed = np.r_[shapes[:0:-1], shapes] * columns.hann_window(lags)
    densities = columns.cosine_transform(windowed, times, omega) * atoms
    return tuple(
        "".join(table_text(np.column_stack([axis, *[one] * 3]), " %.8g") for one in values.T)
        for axis, values in ((times[lags - 1 :], shapes), (omega, densities))
    )


def table_text(table: np.ndarray, number: str) -> str:
    if not np.isfinite(table).all():
        raise MdflowError("a result is not a finite number, so the run stopped without writing it")
    row = number * table.shape[1] + "\n"
    return "".join(row % tuple(values) for values in table.tolist())


def append(path: Path, text: str) -> None:
    """Add whole lines, so that the file can be read while the run goes on."""
    if text:
        with path.open("a", encoding="ascii", newline="") as file:
            file.write(text)


def wrapped(system: System) -> System:
    images = np.floor(system.positions @ np.linalg.inv(system.cell)) * system.periodic
    return replace(system, positions=system.positions - images @ system.cell)


def write_restart(path: Path, system: System) -> None:
    """Positions wrapped into the cell, with masses, velocities and groups: a valid model.xyz."""
    write_system(path, replace(wrapped(system), custom_masses=system.masses))
