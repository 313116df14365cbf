"""What an MD run does: a list of stages, each with its ensemble and measurements."""

from dataclasses import dataclass
from typing import Literal

Vector = tuple[float, float, float]


@dataclass(frozen=True)
class Thermostat:
    method: Literal["nose-hoover", "berendsen", "bussi", "langevin"]
    temperature_K: float
    coupling_fs: float
    final_temperature_K: float | None = None
    """If set, the target moves linearly to this value over the stage."""


@dataclass(frozen=True)
class Barostat:
    """One pressure scales the cell isotropically, three scale x, y and z, and six also shear it.

    The order is xx, yy, zz, yz, xz, xy. Open directions are left alone.
    """

    method: Literal["berendsen", "stochastic"]
    pressures_GPa: tuple[float, ...]
    moduli_GPa: tuple[float, ...]
    """Rough stiffness for each pressure, which sets only the rate. Infinity holds it still."""
    coupling_fs: float


@dataclass(frozen=True)
class Stage:
    """Velocity Verlet steps; NVE unless a thermostat or barostat is given."""

    steps: int
    time_step_fs: float
    thermostat: Thermostat | None = None
    barostat: Barostat | None = None
    new_velocities_K: float | None = None
    """If set, the stage starts from velocities drawn afresh at this temperature."""
    fixed_group: tuple[int, int] | None = None
    """The grouping method and label of atoms that stay still."""
    driving_force_per_A: Vector | None = None
    """HNEMD's Fe."""
    thermo_every: int = 0
    """Steps between thermodynamic samples; 0 takes none."""
    heat_every: int = 0
    """Steps in each average of the heat current; 0 takes none."""
    transverse_heat: bool = False
    """Also measure the heat current across the driving force, which makes each step dearer."""


@dataclass(frozen=True)
class Protocol:
    stages: tuple[Stage, ...]
    count_drift: bool = False
    """Count 3N degrees of freedom in the temperature, as GPUMD does, instead of 3N − 3."""

    @property
    def steps(self) -> int:
        return sum(stage.steps for stage in self.stages)
