"""Keep what a stage asked for: rows of the device's log, and its meters' readings."""

from collections.abc import Callable

import numpy as np

from mdflow.core.protocol import Stage
from mdflow.core.result import ProfileResult, SpectrumResult, StageResult, VibrationResult
from mdflow.core.system import System
from mdflow.core.units import BOLTZMANN, GPA_PER_EV_A3
from mdflow.engine.kernels import dynamics
from mdflow.engine.md import stages


class Samples:
    """Arrays here are (replica, sample, column)."""

    def __init__(self, stage: Stage, replicas: int) -> None:
        self.stage = stage
        self.readings: dict[str, np.ndarray] = {}
        """By the meter's name, a dot, and the reading's."""
        self.load(np.zeros((replicas, 0, dynamics.LOG_HEAT)), np.zeros((replicas, 0, 9)))

    def load(self, thermo: np.ndarray, heat: np.ndarray) -> None:
        self._thermo, self._heat = [thermo], [heat]

    def arrays(self) -> tuple[np.ndarray, np.ndarray]:
        self.load(np.concatenate(self._thermo, axis=1), np.concatenate(self._heat, axis=1))
        return self._thermo[0], self._heat[0]

    def take(self, read_log: Callable[[], np.ndarray], after: int, upto: int) -> None:
        """The log is read from the device only if these steps hold a sample."""
        steps, log = np.arange(after + 1, upto + 1), None
        for kept, every, columns in (
            (self._thermo, self.stage.thermo_every, slice(dynamics.LOG_HEAT)),
            (self._heat, self.stage.heat_every, slice(dynamics.LOG_HEAT, None)),
        ):
            if every and len(due := steps[steps % every == 0]):
                log = read_log() if log is None else log
                kept.append(log[:, due % dynamics.LOG_ROWS, columns])

    def result(self, replica: int, system: System, freedom: int, offset_eV: float) -> StageResult:
        thermo, heat = (array[replica] for array in self.arrays())
        heat = heat.reshape(-1, 3, 3) / max(stages.steps_in_heat_sample(self.stage), 1)
        if stages.measures_one_direction(self.stage):
            along = stages.force_axes(self.stage)[0]
            heat = np.outer(along, along) @ heat
        own = {name: array[replica].copy() for name, array in self.readings.items()}
        return StageResult(
            temperature_K=thermo[:, dynamics.LOG_KINETIC] * (2 / (freedom * BOLTZMANN)),
            kinetic_eV=thermo[:, dynamics.LOG_KINETIC].copy(),
            potential_eV=thermo[:, dynamics.LOG_POTENTIAL] + offset_eV,
            pressure_GPa=thermo[:, dynamics.LOG_PRESSURE : dynamics.LOG_CELL] * GPA_PER_EV_A3,
            cell_A=thermo[:, dynamics.LOG_CELL :].reshape(-1, 3, 3).copy(),
            heat_current=heat,
            profile=self._profile(own, system),
            spectrum=self._spectrum(own),
            vibrations=self._vibrations(own, system),
            positions_A=own.get("frames.positions"),
            velocity_correlation=own.get("velocity_correlation.means"),
            squared_displacement=own.get("squared_displacement.means"),
        )

    def _profile(self, own: dict[str, np.ndarray], system: System) -> ProfileResult | None:
        if not self.stage.profile:
            return None
        groups = stages.labels(system, self.stage.profile.grouping).max() + 1
        return ProfileResult(own["profile.temperature"][:, :groups], own["profile.given"])

    def _spectrum(self, own: dict[str, np.ndarray]) -> SpectrumResult | None:
        if "spectrum.weights" not in own:
            return None
        sums = {name: own[f"spectrum.{name}"] for name in ("correlation", "weights", "direct")}
        return SpectrumResult(**sums, by_group=own.get("spectrum.by_group"))

    def _vibrations(self, own: dict[str, np.ndarray], system: System) -> VibrationResult | None:
        if not self.stage.vibrations or "vibrations.correlation" not in own:
            return None
        chosen = stages.chosen_atoms(self.stage.vibrations, system)
        numbers, atoms = np.unique(system.numbers[chosen], return_counts=True)
        sums = own["vibrations.correlation"][: len(numbers)]
        return VibrationResult(numbers, atoms, sums / atoms[:, None])
