"""One `run` line of a `run.in`, with all that is in force for it."""

from dataclasses import dataclass, field

from mdflow.core.protocol import Stage
from mdflow.core.system import System
from mdflow.gpumd.formats.measurements.fluid import FluidRequests
from mdflow.gpumd.formats.measurements.statics import Elastic, Phonons
from mdflow.gpumd.formats.motions import ChangeBox, Minimize
from mdflow.gpumd.formats.requests import QUANTITY_WIDTHS, Compute, Dump, Hac, SpectrumRequest

THERMO, KAPPA, HAC, SHC, COMPUTE = "thermo.out", "kappa.out", "hac.out", "shc.out", "compute.out"
MVAC, DOS, RESTART = "mvac.out", "dos.out", "restart.xyz"
TABLES = (THERMO, KAPPA, HAC, SHC, COMPUTE, MVAC, DOS)
_NO_STEPS = Stage(0, 0.0)

Action = Minimize | ChangeBox | Elastic | Phonons
"""A line that is carried out where it stands, and not during a run."""


@dataclass
class RunBlock:
    line: int = 0
    stage: Stage = _NO_STEPS
    before: tuple[Action, ...] = ()
    overridden_K: float | None = None
    """The temperature of a `velocity` line that gave way to the structure's velocities."""
    restart_every: int = 0
    """Steps between writes of restart.xyz; 0 for none."""
    kappa_temperature_K: float | None = None
    """The T by which GPUMD divides in κ: the final temperature of the latest thermostat."""
    hac: Hac | None = None
    shc: SpectrumRequest | None = None
    dos: SpectrumRequest | None = None
    compute: Compute | None = None
    fluid: FluidRequests = field(default_factory=FluidRequests)
    thermo_every: int = 0
    """Steps between rows of thermo.out. The stage may take its samples more often."""
    dumps: tuple[Dump, ...] = ()
    moves_cell: bool = False
    """Whether something other than `stage.barostat` changed the cell."""
    disturbed_by: str = ""
    """What acted on the atoms that `stage` does not describe."""

    @property
    def duration_fs(self) -> float:
        return self.stage.steps * self.stage.time_step_fs

    def rows(self, name: str, groups: int = 1) -> int:
        """The rows that this run adds to an output file, if a correlation covers `groups`."""
        stage = self.stage
        if name == THERMO and stage.thermo_every:
            return stage.steps // stage.thermo_every
        if name == KAPPA and stage.driving_force_per_A:
            return stage.steps // stage.heat_every
        if name == COMPUTE and self.compute:
            return stage.steps // self.compute.row_every
        if name == HAC and self.hac:
            return self.hac.rows
        if name == SHC and self.shc:
            return groups * (2 * self.shc.correlation.lags - 1 + self.shc.frequencies)
        if name == MVAC and self.dos:
            return groups * self.dos.correlation.lags
        return 0

    def rows_held(self, system: System) -> int:
        """The rows kept in memory until the end. Twenty columns of compute.out count as one."""
        rows = self.rows(THERMO) + self.stage.steps // (self.stage.heat_every or 2**62)
        if self.compute:
            width = sum(QUANTITY_WIDTHS[quantity] for quantity in self.compute.quantities)
            columns = width * group_count(system, self.compute.grouping)
            rows += self.rows(COMPUTE) * (1 + columns // 20)
        return rows


def group_count(system: System, grouping: int) -> int:
    """The groups of a grouping method, from 0 to its highest label; 0 if there is no method."""
    if system.groups is None or grouping >= system.groups.shape[1]:
        return 0
    return int(system.groups[:, grouping].max()) + 1
