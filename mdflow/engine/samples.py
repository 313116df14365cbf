"""Keep the rows of the device's log that a stage asked for."""

import numpy as np

from mdflow.core.protocol import Stage
from mdflow.core.result import StageResult
from mdflow.core.units import BOLTZMANN, GPA_PER_EV_A3
from mdflow.engine.kernels import state
from mdflow.engine.stages import force_axes, measures_one_direction


class Samples:
    """Arrays here are (replica, sample, column)."""

    def __init__(self, stage: Stage, replicas: int) -> None:
        self.stage = stage
        self.load(np.zeros((replicas, 0, state.LOG_HEAT)), np.zeros((replicas, 0, 9)))

    def load(self, thermo: np.ndarray, heat: np.ndarray) -> None:
        self._thermo, self._heat = [thermo], [heat]

    def arrays(self) -> tuple[np.ndarray, np.ndarray]:
        self.load(np.concatenate(self._thermo, axis=1), np.concatenate(self._heat, axis=1))
        return self._thermo[0], self._heat[0]

    def take(self, log: np.ndarray, after: int, upto: int) -> None:
        steps = np.arange(after + 1, upto + 1)
        for kept, every, columns in (
            (self._thermo, self.stage.thermo_every, slice(state.LOG_HEAT)),
            (self._heat, self.stage.heat_every, slice(state.LOG_HEAT, None)),
        ):
            if every and len(due := steps[steps % every == 0]):
                kept.append(log[:, due % state.LOG_ROWS, columns])

    def result(self, replica: int, freedom: int, offset_eV: float) -> StageResult:
        thermo, heat = (array[replica] for array in self.arrays())
        heat = heat.reshape(-1, 3, 3) / max(self.stage.heat_every, 1)
        if measures_one_direction(self.stage):
            along = force_axes(self.stage)[0]
            heat = np.outer(along, along) @ heat
        return StageResult(
            temperature_K=thermo[:, state.LOG_KINETIC] * (2 / (freedom * BOLTZMANN)),
            kinetic_eV=thermo[:, state.LOG_KINETIC].copy(),
            potential_eV=thermo[:, state.LOG_POTENTIAL] + offset_eV,
            pressure_GPa=thermo[:, state.LOG_PRESSURE : state.LOG_CELL] * GPA_PER_EV_A3,
            cell_A=thermo[:, state.LOG_CELL :].reshape(-1, 3, 3).copy(),
            heat_current=heat,
        )
