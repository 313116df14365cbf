"""Take one replica through a protocol on GPUMD, a segment at a time."""

import math
import shutil
import time
from collections.abc import Callable, Mapping, Sequence
from dataclasses import replace
from itertools import pairwise
from pathlib import Path

import numpy as np

from mdflow.core.diagnosis.remedies import blow_up_remedy
from mdflow.core.errors import InputError, MdflowError
from mdflow.core.formats.nep_convert import portable
from mdflow.core.nep import NepModel
from mdflow.core.protocol import Protocol, Stage
from mdflow.core.result import BlowUp, RunResult
from mdflow.core.system import System
from mdflow.core.units import EV_PER_AMU_A2_FS2
from mdflow.engine.md import stages
from mdflow.engine.md.stage_checks import check_stage
from mdflow.engine.md.staged import Staged
from mdflow.gpumd.driver import limits, segment_outputs
from mdflow.gpumd.driver.binary import Binary, version_in
from mdflow.gpumd.driver.segment_inputs import spectrum_lags, write_inputs
from mdflow.gpumd.formats.output_table import NotFinite

# Slow for a GPU. The first segment is sized by these, and later ones by the speed measured.
_ASSUMED_ATOM_STEPS_PER_S, _ASSUMED_STEPS_PER_S = 2e5, 500.0
_SHORTEST_SEGMENT_S = 20.0
"""If starting GPUMD took most of a segment, each would be sized shorter than the last."""
_MAX_SEGMENT_STEPS = 10_000_000
_SPECTRUM_BLOCKS = 16
_SPANS_IN_A_BLOCK = 10
_BLOW_UP_ENERGY_EV = 25.0


class GpumdSimulation(Staged):
    """One replica on GPUMD, with the interface of `engine.Simulation`. It starts from the native
    engine's velocities for the same seed, but GPUMD seeds its Langevin noise from the clock."""

    def __init__(
        self,
        systems: Sequence[System],
        model: NepModel,
        protocol: Protocol,
        seeds: Sequence[int],
        *,
        binary: Binary,
        folder: Path,
        should_stop: Callable[[], bool] = lambda: False,
        segment_s: float = 300.0,
    ) -> None:
        (system,), (self._seed,) = systems, seeds
        limits.check_protocol(protocol)
        limits.check_box(system, model)
        limits.check_model(portable(model, system), binary)
        for stage in protocol.stages:
            check_stage(stage, system)
        if system.velocities is None:
            system = replace(system, velocities=np.zeros((len(system), 3)))
        self._system, self._model, self._protocol = system, model, protocol
        self._binary, self._folder, self._should_stop = binary, folder, should_stop
        self._segment_s = max(segment_s, _SHORTEST_SEGMENT_S)
        assumed = min(_ASSUMED_ATOM_STEPS_PER_S / len(system), _ASSUMED_STEPS_PER_S)
        self._segment_steps = assumed * segment_s
        self._series: list[segment_outputs.Series] = []
        """One for each stage that has begun."""
        self._step = 0
        self._latest_folder: Path | None = None
        self.version: str | None = None
        """As GPUMD gave it in the latest segment."""

    @property
    def _stages_begun(self) -> int:
        return len(self._series)

    @property
    def _steps_in_stage(self) -> int:
        return self._step

    def _freedom(self, stage: Stage) -> int:
        return stages.degrees_of_freedom(stage, self._system, self._protocol.count_drift)

    def advance(self, max_steps: int = 0) -> None:
        """Run one segment, of about `segment_s` whatever `max_steps` is. If it is stopped or it
        fails, the replica stays where the segment began. May raise BlowUp or MdflowError."""
        if self.finished:
            return
        if self._stage_is_over:
            self._begin_next_stage()
        if self._stage_is_over or self._should_stop():
            return
        stage, began = self._stage, time.monotonic()
        lengths = run_lengths(stage, self._step, self._segment_steps)
        limits.check_box(self._system, self._model)
        folder = self._fresh_folder()
        write_inputs(folder, self._system, self._model, self._for_gpumd(sum(lengths)), lengths)
        if not self._binary.run(folder, self._should_stop):
            shutil.rmtree(folder, ignore_errors=True)
            return
        self._series[-1], self._system = self._read(folder)
        self._step += sum(lengths)
        self._segment_steps = sum(lengths) * self._segment_s / (time.monotonic() - began)
        self.version = version_in(folder)
        # A long run has hundreds of segments, each with two copies of the structure.
        if self._latest_folder:
            shutil.rmtree(self._latest_folder, ignore_errors=True)
        self._latest_folder = folder

    def _begin_next_stage(self) -> None:
        stage, system = self._protocol.stages[len(self._series)], self._system
        mobile = stages.mobile_atoms(stage, system)
        velocities = system.velocities * mobile[:, None]
        if stage.new_velocities_K is not None:
            velocities = stages.draw_velocities(
                stage.new_velocities_K,
                system.masses * EV_PER_AMU_A2_FS2,
                mobile,
                self._freedom(stage),
                [int(self._seed), len(self._series), 1],
            )
        self._system = replace(system, velocities=velocities)
        self._series.append(segment_outputs.empty_series(stage, system))
        self._step, self._latest_folder = 0, None

    def _for_gpumd(self, steps: int) -> Stage:
        """The stage, with the thermostat that makes GPUMD hold its temperatures for `steps`."""
        stage, thermostat = self._stage, self._stage.thermostat
        if not thermostat:
            return stage
        first = thermostat.temperature_K
        slope = ((thermostat.final_temperature_K or first) - first) / stage.steps
        # A thermostat that acts on the total holds 3N k_B T/2, though the drift has no share.
        share = self._freedom(stage) / (3 * stages.mobile_atoms(stage, self._system).sum())
        if thermostat.method == "langevin" and not stage.barostat:
            share = 1.0
        start, end = (share * (first + slope * (self._step + n)) for n in (0, steps))
        final = end if slope else None
        return replace(
            stage, thermostat=replace(thermostat, temperature_K=start, final_temperature_K=final)
        )

    def _fresh_folder(self) -> Path:
        """A new folder for the next segment, since GPUMD appends to any outputs that it finds."""
        taken = [path.name.removeprefix("segment-") for path in self._folder.glob("segment-*")]
        number = 1 + max((int(name) for name in taken if name.isdecimal()), default=0)
        (folder := self._folder / f"segment-{number:05}").mkdir(parents=True)
        return folder

    def _read(self, folder: Path) -> tuple[segment_outputs.Series, System]:
        stage, before = self._stage, self._system
        try:
            series = segment_outputs.extended(self._series[-1], folder, stage, before)
            mobile = stages.mobile_atoms(stage, before)
            after = segment_outputs.final_system(folder, before, mobile, bool(stage.barostat))
        except NotFinite as error:
            raise self._blow_up(f"{error.path} holds a value that is not finite") from None
        except InputError as error:
            raise MdflowError(f"GPUMD's output is damaged. {error}") from None
        if _max_kinetic_eV(after) > _BLOW_UP_ENERGY_EV + 10 * _max_kinetic_eV(before):
            raise self._blow_up(f"an atom in {folder} moves too fast")
        return series, after

    def _blow_up(self, what: str) -> BlowUp:
        return BlowUp(
            f"the run blew up on GPUMD after step {self._step} of stage {self.stage_index + 1}: "
            f"{what}",
            0,
            self._system,
            blow_up_remedy(self._stage, self._system),
        )

    def systems(self) -> list[System]:
        return [self._system]

    def results(self) -> list[RunResult]:
        system = self._system
        results = (
            segment_outputs.stage_result(
                series, system, stages.mobile_atoms(stage, system), self._freedom(stage)
            )
            for series, stage in zip(self._series, self._protocol.stages, strict=False)
        )
        return [RunResult(tuple(results), system)]

    def snapshot(self) -> dict[str, np.ndarray]:
        """The state for a checkpoint, as arrays whose first axis is the replica."""
        saved = {name: getattr(self._system, name) for name in ("positions", "cell", "velocities")}
        saved |= {"stages_begun": len(self._series), "step": self._step}
        for index, series in enumerate(self._series):
            saved |= {f"{name}_{index}": values for name, values in series.items()}
        return {name: np.asarray(values)[None] for name, values in saved.items()}

    def restore(self, snapshot: Mapping[str, np.ndarray]) -> None:
        """Go on from a run of the same system, whose last stage may have been shorter."""
        (positions,), (cell,) = snapshot["positions"], snapshot["cell"]
        velocities = snapshot["velocities"][0]
        self._system = replace(self._system, positions=positions, cell=cell, velocities=velocities)
        self._series = [
            {
                name: snapshot[f"{name}_{index}"][0]
                for name in segment_outputs.empty_series(stage, self._system)
            }
            for index, stage in enumerate(self._protocol.stages[: int(snapshot["stages_begun"][0])])
        ]
        self._step = int(snapshot["step"][0])


def _max_kinetic_eV(system: System) -> float:
    assert system.velocities is not None
    with np.errstate(over="ignore"):
        return (system.masses * (system.velocities**2).sum(axis=1)).max() * EV_PER_AMU_A2_FS2 / 2


def run_lengths(stage: Stage, done: int, wanted: float) -> list[int]:
    """The `run` lines of the next segment, which end on a row of every output.

    GPUMD gives one spectrum for each run, and an error bar needs several. Each loses the time
    origins of one span of lags, so none is much shorter than ten spans.
    """
    row_every = stage.profile.sample_every * stage.profile.samples if stage.profile else 1
    grain = math.lcm(stage.thermo_every or 1, stage.heat_every or 1, row_every)
    spans = [c.sample_every * spectrum_lags(c) for c in (stage.spectrum, stage.vibrations) if c]
    span, left = max(spans, default=0), stage.steps - done
    steps = grain * math.ceil(max(min(wanted, _MAX_SEGMENT_STEPS), 2 * span, 1) / grain)
    if left < steps + max(2 * span, steps // 5):
        steps = left
    block = max(stage.steps // _SPECTRUM_BLOCKS, _SPANS_IN_A_BLOCK * span, grain)
    # Each run would start a temperature ramp again.
    is_ramped = stage.thermostat and stage.thermostat.final_temperature_K
    runs = max(1, steps // block) if stage.spectrum and not is_ramped else 1
    ends = [steps * n // runs // grain * grain for n in range(runs)]
    return [end - start for start, end in pairwise([*ends, steps])]
