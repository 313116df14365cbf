"""Write the outputs of one `run` while the native engine takes its steps."""

import time
from dataclasses import replace
from pathlib import Path
from typing import TYPE_CHECKING

import numpy as np

from mdflow.core.result import StageResult
from mdflow.core.system import System
from mdflow.gpumd.formats import writers
from mdflow.gpumd.formats.run_block import (
    COMPUTE,
    DOS,
    HAC,
    KAPPA,
    MVAC,
    RESTART,
    SHC,
    THERMO,
    RunBlock,
)
from mdflow.gpumd.replay.fluid_writer import FluidWriter
from mdflow.gpumd.replay.observer import Observer

if TYPE_CHECKING:
    from mdflow.engine import Simulation


class OutputWriter:
    def __init__(
        self,
        simulation: "Simulation",
        observer: Observer,
        runs: tuple[RunBlock, ...],
        index: int,
        folder: Path,
    ) -> None:
        self.simulation, self.observer = simulation, observer
        self.index, self.folder = index, folder
        self.run = run = runs[index]
        self.start_fs = sum(each.duration_fs for each in runs[:index])
        self.thermo_written = self.kappa_written = self.compute_written = 0
        # In a changing cell, each row of kappa.out needs the volume at its own step.
        changes_cell = run.stage.barostat or run.stage.lengthening_A
        needs_volumes = changes_cell and run.stage.driving_force_per_A
        self.volume_every = run.stage.heat_every if needs_volumes else 0
        self.volumes: list[float] = []
        has_sums = run.compute and run.compute.quantities != ("temperature",)
        self.sums_every = run.compute.sample_every if run.compute and has_sums else 0
        self.sums: np.ndarray | float = 0.0
        self.means: list[np.ndarray] = []
        self.fluid = fluid = FluidWriter(run, observer.model, folder)
        pauses = [run.restart_every, self.volume_every, self.sums_every]
        pauses += [fluid.rdf_every, fluid.save_every]
        self.intervals = [*filter(None, pauses), *(dump.every for dump in run.dumps)]
        self.next_write = 0.0

    def steps_to_pause(self, done: int) -> int:
        return min(every - done % every for every in (self.run.stage.steps, *self.intervals))

    def observe(self, done: int) -> None:
        if any(done % every == 0 for every in self.intervals):
            self._observe_atoms(self.simulation.systems()[0], done)
        if (began := time.monotonic()) >= self.next_write:
            self.write_rows()
            # Fetching the samples gets dearer as they grow; this keeps it to 2% of the time.
            self.next_write = began + 50 * (time.monotonic() - began)

    def _observe_atoms(self, system: System, done: int) -> None:
        def is_due(every: int) -> bool:
            return bool(every) and done % every == 0

        run = self.run
        if is_due(self.volume_every):
            self.volumes.append(system.volume)
        if is_due(run.restart_every):
            writers.write_restart(self.folder / RESTART, system)
        if is_due(self.fluid.rdf_every):
            self.fluid.sample_rdf(system)
        if is_due(self.fluid.save_every):
            self.fluid.save_msd(self.simulation.results()[0].stages[self.index], system, done)
        if run.compute and is_due(self.sums_every):
            self.sums = self.sums + self.observer.group_sums(system, run.compute)
            if is_due(run.compute.row_every):
                self.means.append(np.asarray(self.sums) / run.compute.samples)
                self.sums = 0.0
        for dump in run.dumps:
            if is_due(dump.every):
                time_fs = self.start_fs + done * run.stage.time_step_fs
                path = self.folder / dump.name.replace("*", str(done))
                writers.append(path, self.observer.frame(system, dump, time_fs))

    def write_rows(self, is_complete: bool = False) -> None:
        """Append the new samples to their files, and a complete run's correlations too."""
        result = self.simulation.results()[0]
        if self.index >= len(result.stages):
            return
        samples = result.stages[self.index]
        self._write_thermo(samples, result.final)
        self._write_kappa(samples, result.final)
        self._write_compute(samples)
        if is_complete:
            self._write_correlations(samples, result.final)
            self.fluid.finish(samples, result.final)

    def _write_thermo(self, samples: StageResult, system: System) -> None:
        if not (every := self.run.thermo_every):
            return
        stride = every // self.run.stage.thermo_every
        if rows := writers.thermo_text(samples, (self.thermo_written + 1) * stride - 1, stride):
            header = writers.thermo_header(replace(self.run.stage, thermo_every=every), len(system))
            writers.append(self.folder / THERMO, rows if self.thermo_written else header + rows)
            self.thermo_written = len(samples.temperature_K) // stride

    def _write_kappa(self, samples: StageResult, system: System) -> None:
        force, temperature = self.run.stage.driving_force_per_A, self.run.kappa_temperature_K
        if not (force and temperature):
            return
        currents, volume = samples.heat_current[self.kappa_written :], np.array(system.volume)
        if self.volume_every:
            currents, volume = currents[: len(self.volumes)], np.array(self.volumes)
        writers.append(
            self.folder / KAPPA, writers.kappa_text(currents, temperature, volume, force)
        )
        self.kappa_written, self.volumes = self.kappa_written + len(currents), []

    def _write_compute(self, samples: StageResult) -> None:
        columns = [np.array(self.means)] if self.sums_every else []
        if profile := samples.profile:
            end = self.compute_written + len(self.means) if self.sums_every else None
            new = slice(self.compute_written, end)
            # A group with no atoms has no temperature.
            temperatures = np.nan_to_num(profile.temperature_K[new])
            columns = [temperatures, *columns, 0.0 - profile.bath_energy_eV[new]]
        if columns and len(columns[0]):
            writers.append(self.folder / COMPUTE, writers.compute_text(columns))
            self.compute_written, self.means = self.compute_written + len(columns[0]), []

    def _write_correlations(self, samples: StageResult, system: System) -> None:
        run, time_step = self.run, self.run.stage.time_step_fs
        if run.hac and run.kappa_temperature_K and len(samples.heat_current) >= run.hac.lags:
            state = (run.kappa_temperature_K, system.volume)
            rows = writers.hac_text(samples.heat_current, run.hac, time_step, *state)
            writers.append(self.folder / HAC, rows)
        if run.shc and samples.spectrum and len(samples.spectrum.weights):
            text = writers.shc_text(samples.spectrum, run.shc, time_step, system)
            writers.append(self.folder / SHC, text)
        if run.dos and samples.vibrations and samples.vibrations.correlation.any():
            texts = writers.dos_texts(samples.vibrations, run.dos, time_step, system)
            for name, text in zip((MVAC, DOS), texts, strict=True):
                writers.append(self.folder / name, text)
