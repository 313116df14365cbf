"""Read what GPUMD wrote for one segment of a stage, and join it to the segments before."""

from dataclasses import replace
from pathlib import Path

import numpy as np

from mdflow.core.errors import InputError, MdflowError
from mdflow.core.formats.extxyz import read_frame
from mdflow.core.protocol import Stage
from mdflow.core.result import (
    THERMO_SERIES,
    ProfileResult,
    SpectrumResult,
    StageResult,
    VibrationResult,
)
from mdflow.core.system import System
from mdflow.core.units import BOLTZMANN
from mdflow.gpumd.formats import columns
from mdflow.gpumd.formats.appended_runs import Output
from mdflow.gpumd.formats.finished_run_in import read_finished_run_in
from mdflow.gpumd.formats.output_folder import Attempt
from mdflow.gpumd.formats.output_table import NotFinite, read_table
from mdflow.gpumd.formats.run_block import COMPUTE, KAPPA, MVAC, RESTART, SHC, THERMO, group_count

MAX_SPECTRUM_BLOCKS = 32

Series = dict[str, np.ndarray]
"""A stage's samples, each along its first axis. The names are part of the checkpoint format."""


def empty_series(stage: Stage, system: System) -> Series:
    empty = columns.thermo_samples(np.empty((0, 18)))
    series = {name: getattr(empty, name) for name in (*THERMO_SERIES, "heat_current")}
    if stage.profile:
        series["group_temperature_K"] = np.empty((0, group_count(system, stage.profile.grouping)))
        series["bath_energy_eV"] = np.empty((0, 2))
    if stage.spectrum:
        series["spectrum"] = np.empty((0, 2 * stage.spectrum.lags - 1, 2))
        series["spectrum_weights"] = np.empty(0)
    if stage.vibrations:
        series["vibrations"] = np.empty((0, len(set(system.numbers)), stage.vibrations.lags))
        series["vibrations_weights"] = np.empty(0)
    return series


def extended(series: Series, folder: Path, stage: Stage, system: System) -> Series:
    """`series` with this folder's samples appended. Raises MdflowError if a file lacks rows."""
    runs = read_finished_run_in(folder / "run.in").runs
    elements, outputs = len(set(system.numbers)), {}
    for name in (THERMO, KAPPA, COMPUTE, SHC, MVAC):
        if any(asked := [run.rows(name, elements if name == MVAC else 1) for run in runs]):
            outputs[name] = output = Output(read_table(_existing(folder / name)), asked)
            if len(output.table) != output.total or output.table.is_cut:
                raise MdflowError(
                    f"GPUMD's output in {folder} is incomplete: {output.tally()}. "
                    "Check the disk and your quota, then run the same command again."
                )
    series, attempt = dict(series), Attempt(runs, outputs)
    for index in range(len(runs)):
        added = _run_series(attempt, index, stage, system)
        if len(series.get("bath_energy_eV", ())):
            added["bath_energy_eV"] += series["bath_energy_eV"][-1]
        for name, values in added.items():
            series[name] = np.concatenate([series[name], values])
        for name in ("spectrum", "vibrations"):
            if len(series.get(name, ())) > MAX_SPECTRUM_BLOCKS:
                _merge_shortest_blocks(series, name)
    return series


def _existing(path: Path) -> Path:
    if not path.is_file():
        raise MdflowError(f"GPUMD ended without writing {path}. See log.txt beside it.")
    return path


def _run_series(attempt: Attempt, index: int, stage: Stage, system: System) -> Series:
    run, thermo = attempt.runs[index], attempt.thermo(index)
    series = {name: getattr(thermo, name) for name in THERMO_SERIES}
    if stage.heat_every and (force := stage.driving_force_per_A):
        assert run.kappa_temperature_K
        scale = columns.kappa_per_current(run.kappa_temperature_K, system.volume, force)
        series["heat_current"] = columns.current_tensors(attempt.rows(KAPPA, index, 5) / scale)
    elif stage.heat_every:
        currents = attempt.rows(COMPUTE, index, 3) / columns.TIME_UNIT_FS
        series["heat_current"] = currents[:, :, None] * np.eye(3)
    if stage.profile:
        profile = attempt.profile(index, system)
        series["group_temperature_K"] = profile.temperature_K
        series["bath_energy_eV"] = profile.bath_energy_eV
    if stage.spectrum and run.shc and (spectrum := attempt.spectrum(index)):
        spare = run.shc.correlation.lags - stage.spectrum.lags
        series["spectrum"] = spectrum.correlation[:, spare : -spare or None]
        series["spectrum_weights"] = spectrum.weights
    if stage.vibrations and run.dos:
        lags, every = stage.vibrations.lags, stage.vibrations.sample_every
        # GPUMD writes 0/0 for an element whose atoms are all in the wall.
        shapes = np.nan_to_num(attempt.rows(MVAC, index, 4, finite=False)[:, 1:])
        series["vibrations"] = shapes.mean(axis=1).reshape(1, -1, lags)
        series["vibrations_weights"] = np.array([run.stage.steps // every - lags + 1.0])
    return series


def _merge_shortest_blocks(series: Series, name: str) -> None:
    blocks, weights = series[name], series[f"{name}_weights"]
    at = int((weights[:-1] + weights[1:]).argmin())
    merged = np.average(blocks[at : at + 2], axis=0, weights=weights[at : at + 2])
    series[name] = np.concatenate([blocks[:at], [merged], blocks[at + 2 :]])
    series[f"{name}_weights"] = np.r_[weights[:at], weights[at : at + 2].sum(), weights[at + 2 :]]


def stage_result(series: Series, system: System, mobile: np.ndarray, freedom: int) -> StageResult:
    """A stage's samples, with T rescaled from GPUMD's 3N degrees of freedom to `freedom`."""
    temperature, kinetic, potential, pressure, cell = (series[name] for name in THERMO_SERIES)
    temperature = temperature * 3 * mobile.sum() / freedom
    result = StageResult(temperature, kinetic, potential, pressure, cell, series["heat_current"])
    if "bath_energy_eV" in series:
        profile = ProfileResult(series["group_temperature_K"], series["bath_energy_eV"])
        result = replace(result, profile=profile)
    if (weights := series.get("spectrum_weights")) is not None:
        spectrum = SpectrumResult(series["spectrum"], weights, np.full(len(weights), np.nan))
        result = replace(result, spectrum=spectrum)
    if (weights := series.get("vibrations_weights")) is not None:
        numbers, kinds = np.unique(system.numbers, return_inverse=True)
        shape = np.tensordot(weights, series["vibrations"], 1) / max(weights.sum(), 1)
        # GPUMD scales each correlation to 1 at no lag, where equipartition makes it 3 k_B T.
        kelvin = series["temperature_K"].mean() if len(series["temperature_K"]) else 1.0
        atoms = np.bincount(kinds[mobile], minlength=len(numbers))
        vibrations = VibrationResult(numbers, atoms, 3 * BOLTZMANN * kelvin * shape)
        result = replace(result, vibrations=vibrations)
    return result


def final_system(folder: Path, before: System, mobile: np.ndarray, moves_cell: bool) -> System:
    """From restart.xyz, whose six digits are used only for what has moved. Each atom is put at
    the image nearest to where it began."""
    path = _existing(folder / RESTART)
    try:
        after = read_frame(path).system
    except InputError:
        if any(word in path.read_bytes().lower() for word in (b"nan", b"inf")):
            raise NotFinite("a value is not finite", path=path) from None
        raise
    if after.velocities is None or not np.array_equal(after.numbers, before.numbers):
        raise MdflowError(f"{path} does not hold the atoms of model.xyz with their velocities.")
    cell = after.cell if moves_cell else before.cell
    began = before.positions @ np.linalg.inv(before.cell)
    moves = after.positions @ np.linalg.inv(cell) - began
    moves -= np.round(moves) * before.periodic
    positions = (began + moves * mobile[:, None]) @ cell
    return replace(before, positions=positions, cell=cell, velocities=after.velocities)
