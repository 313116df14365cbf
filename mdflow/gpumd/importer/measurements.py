"""Turn the runs of one finished GPUMD folder into measurements."""

import heapq
from collections.abc import Iterator
from dataclasses import dataclass, field, replace

import numpy as np

from mdflow.core.errors import InputError
from mdflow.core.evidence import Measurement
from mdflow.core.protocol import Stage
from mdflow.core.result import ProfileResult, StageResult
from mdflow.core.system import System
from mdflow.gpumd.formats import columns
from mdflow.gpumd.formats.appended_runs import StaleOutput
from mdflow.gpumd.formats.output_folder import GIVE_STRUCTURE, Attempt, with_cell
from mdflow.gpumd.formats.run_block import COMPUTE, HAC, KAPPA, SHC, THERMO, RunBlock, group_count
from mdflow.gpumd.importer.run_conditions import (
    MAIN_OUTPUT,
    RunSetting,
    held_temperature,
    hottest_K,
)

_SAMPLED_ROWS = 128


@dataclass(frozen=True, eq=False)
class ImportedRun:
    measurement: Measurement
    first_rows: str
    """The first rows as text. A copy has the same, and so has a run from the same velocities."""
    sampled_rows: frozenset[bytes]
    """Rows picked by value and not by place, so that a cut or lengthened copy shares some."""
    warnings: list[str] = field(default_factory=list)
    """Each goes on from the folder's name, like "has no model.xyz"."""
    sign_of_melting: str = ""
    """What the log shows, as a clause."""
    last_frame: System | None = None
    """From restart.xyz, unless a later run may have changed the structure."""


def read_run(
    attempt: Attempt, index: int, setting: RunSetting, system: System | None, name: str
) -> ImportedRun:
    run, main = attempt.runs[index], MAIN_OUTPUT[setting.method]
    _check_main_output(attempt, index, main)
    start, warnings = _start(attempt, index, system)
    stage, samples = run.stage, attempt.thermo(index)
    equilibration, correlation, lag_fs = None, None, 0.0
    if not len(samples.temperature_K):
        equilibration = _equilibration(attempt, index, setting.temperature_K)
    warnings += _ensemble_warnings(stage, setting)
    if force := stage.driving_force_per_A:
        scale = columns.kappa_per_current(setting.temperature_K, start.volume, force)
        currents = columns.current_tensors(attempt.rows(KAPPA, index, 5) / scale)
        samples = replace(samples, heat_current=currents)
    elif stage.baths:
        profile = _longest_unbroken(attempt.profile(index, start))
        if len(profile.temperature_K) < len(attempt.span(COMPUTE, index)):
            warnings.append(f"has several attempts in {COMPUTE}: only the longest is used")
        samples = replace(samples, profile=profile)
    elif hac := run.hac:
        lag_fs = hac.sample_every * hac.lags_per_row * stage.time_step_fs
        per_integral = columns.kappa_per_integral(setting.temperature_K, start.volume)
        correlation = columns.autocorrelation(attempt.hac(index), hac, lag_fs, per_integral)
    steps = _steps_logged(run, samples, setting.method)
    is_relaxed = any(each.stage.barostat for each in attempt.runs[: index + 1])
    is_relaxed &= is_left_alone(attempt.runs[: index + 1], setting)
    measurement = Measurement(
        name,
        replace(stage, steps=steps, spectrum=None, vibrations=None),
        samples,
        start,
        driven_before_ps=_driven_before_ps(attempt.runs, index),
        equilibration=equilibration,
        autocorrelation=correlation,
        lag_fs=lag_fs,
        built=replace(system, velocities=None, groups=None) if system and is_relaxed else None,
    )
    if run.shc and setting.method in ("hnemd", "nemd"):
        measurement = _with_spectrum(measurement, attempt, index, setting, warnings)
    rows = attempt.rows(main, index, finite=False)
    first_rows = " ".join(f"{value:.4e}" for value in rows[:2].ravel())
    sampled = frozenset(heapq.nsmallest(_SAMPLED_ROWS, (row.tobytes() for row in rows)))
    return ImportedRun(_driven_forwards(measurement), first_rows, sampled, warnings)


def is_left_alone(runs: tuple[RunBlock, ...], setting: RunSetting) -> bool:
    """Whether none of these runs was meant to change the structure, as melting or straining is."""
    return hottest_K(runs) <= setting.temperature_K and not any(run.disturbed_by for run in runs)


def _check_main_output(attempt: Attempt, index: int, name: str) -> None:
    if not attempt.runs[index].rows(name):
        raise InputError(f"it is too short to write a row of {name}")
    if name not in attempt.outputs:
        raise InputError(f"it has no {name}", "Run it to its end")
    output = attempt.outputs[name]
    if not attempt.span(name, index):
        raise InputError(f"it is truncated: {output.tally()}", "Run it to its end")
    if output.has_leftovers and name != HAC and np.count_nonzero(output.asked) > 1:
        raise StaleOutput(f"{output.tally()}, so the rows of its runs cannot be told apart")


def _start(attempt: Attempt, index: int, system: System | None) -> tuple[System, list[str]]:
    cell, warnings = attempt.cell(index, system.cell if system else None), []
    if system is None:
        if cell is None or not (atoms := attempt.atom_count()):
            raise InputError(f"it has no model.xyz, and no {THERMO} with its cell", GIVE_STRUCTURE)
        unknown = System(np.zeros(atoms, np.int8), np.zeros((atoms, 3), np.float32), cell)
        return unknown, ["has no model.xyz, so its atoms are unknown: give it with --structure"]
    if cell is None:
        cell = system.cell
        warnings.append("changed its cell without logging it, so the volume is that of model.xyz")
    has_moved = any(run.stage.barostat or run.moves_cell for run in attempt.runs[: index + 1])
    if not (has_moved or np.allclose(cell, system.cell, rtol=1e-4, atol=1e-3)):
        warnings.append("ran in another cell than that of its structure file: check the file")
    if any(run.disturbed_by == "mc" for run in attempt.runs[:index]):
        warnings.append("changed its atoms by Monte Carlo, so they may not be those of model.xyz")
    return with_cell(system, cell), warnings


def _equilibration(attempt: Attempt, index: int, temperature_K: float) -> StageResult | None:
    """The samples of the latest earlier run that logged any at this temperature."""
    for earlier in range(index - 1, -1, -1):
        stage = attempt.runs[earlier].stage
        if stage.thermostat and held_temperature(stage) != temperature_K:
            break
        if len((samples := attempt.thermo(earlier)).temperature_K):
            return samples
        if stage.barostat or attempt.runs[earlier].moves_cell:
            break
    return None


def _driven_before_ps(runs: tuple[RunBlock, ...], index: int) -> float:
    def drive(stage: Stage) -> tuple:
        return stage.driving_force_per_A, stage.baths

    total = 0.0
    if any(now := drive(runs[index].stage)):
        for run in reversed(runs[:index]):
            if drive(run.stage) != now:
                break
            total += run.duration_fs / 1000
    return total


def _ensemble_warnings(stage: Stage, setting: RunSetting) -> Iterator[str]:
    if setting.friction_fs:
        yield "ran under Langevin friction, which makes κ too low: use nvt_nhc or nve"
    if setting.method == "hnemd" and not held_temperature(stage):
        yield "did not hold its temperature constant: use nvt_nhc at one temperature"
    if setting.method != "npt" and stage.barostat:
        yield "measured κ under a barostat, which disturbs it: relax the cell in an earlier run"


def _longest_unbroken(profile: ProfileResult) -> ProfileResult:
    """The longest part of a profile from one execution; each restarts the baths' energies at 0."""
    carried = profile.bath_energy_eV[:, 0] - profile.bath_energy_eV[:, 1]
    if len(carried) < 8:
        return profile
    jumps = np.abs(np.diff(carried))
    restarts = (jumps > 12 * np.median(jumps)) & (np.abs(carried[1:]) < np.abs(carried[:-1]))
    kept = max(np.split(np.arange(len(carried)), np.flatnonzero(restarts) + 1), key=len)
    energies = profile.bath_energy_eV
    if restarts.any() and kept[0] == 0 and len(kept) > 1:
        # These rows may begin in the middle of an attempt, with all its heat so far.
        kept, energies = kept[1:], energies - energies[0]
    return ProfileResult(profile.temperature_K[kept], energies[kept])


def _steps_logged(run: RunBlock, samples: StageResult, method: str) -> int:
    if method == "hnemd":
        return len(samples.heat_current) * run.stage.heat_every
    if samples.profile and run.compute:
        return len(samples.profile.temperature_K) * run.compute.row_every
    return (
        len(samples.temperature_K) * run.stage.thermo_every if method == "npt" else run.stage.steps
    )


def _with_spectrum(
    measurement: Measurement, attempt: Attempt, index: int, setting: RunSetting, warnings: list[str]
) -> Measurement:
    asked, start, groups_before = attempt.runs[index].stage.spectrum, measurement.start, 0
    assert asked
    if "xyz"[asked.axis] != setting.directions:
        warnings.append("took its spectrum across the flow of heat, so that is left out")
        return measurement
    if asked.group:
        grouping, label = asked.group
        if label < 0:
            label = group_count(start, grouping) // 2
            asked, groups_before = replace(asked, group=(grouping, label)), label - 1
        if not group_count(start, grouping) or start.groups is None or groups_before < 0:
            warnings.append("has no structure with groups, so its spectrum is left out")
            return measurement
        if not np.any(start.groups[:, grouping] == label):
            raise InputError(f"the structure has no group {label} for {SHC}", GIVE_STRUCTURE)
    try:
        spectrum = attempt.spectrum(index, groups_before)
    except InputError as error:
        warnings.append(f"has a stale or damaged {SHC}, which is left out: {error.problem}")
        return measurement
    if not spectrum:
        return measurement
    return replace(
        measurement,
        stage=replace(measurement.stage, spectrum=asked),
        samples=replace(measurement.samples, spectrum=spectrum),
    )


def _driven_forwards(measurement: Measurement) -> Measurement:
    """The mirror image of a run that was driven backwards, so that it pools with the others."""
    stage, samples = measurement.stage, measurement.samples
    if (baths := stage.baths) and baths.offset_K < 0 and samples.profile:
        baths = replace(baths, source=baths.sink, sink=baths.source, offset_K=-baths.offset_K)
        profile = replace(samples.profile, bath_energy_eV=samples.profile.bath_energy_eV[:, ::-1])
        stage, samples = replace(stage, baths=baths), replace(samples, profile=profile)
    if (force := stage.driving_force_per_A) and sum(force) < 0:
        spectrum = samples.spectrum and replace(
            samples.spectrum, correlation=-samples.spectrum.correlation
        )
        stage = replace(stage, driving_force_per_A=(abs(force[0]), abs(force[1]), abs(force[2])))
        samples = replace(samples, heat_current=-samples.heat_current, spectrum=spectrum)
    return replace(measurement, stage=stage, samples=samples)
