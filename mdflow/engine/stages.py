"""Translate a protocol's stage into what the kernels need at its start."""

import numpy as np

from mdflow.core.errors import InputError
from mdflow.core.protocol import Stage
from mdflow.core.system import System, complete_cell
from mdflow.core.units import BOLTZMANN, GPA_PER_EV_A3
from mdflow.engine.kernels import state
from mdflow.engine.kernels.state import VOIGT, Settings

_METHODS = {
    "nose-hoover": state.NOSE_HOOVER,
    "berendsen": state.BERENDSEN,
    "bussi": state.BUSSI,
    "langevin": state.LANGEVIN,
    "stochastic": state.STOCHASTIC,
}


def check_stage(stage: Stage, system: System) -> None:
    """Refuse a stage that would give wrong numbers."""
    thermostat, barostat = stage.thermostat, stage.barostat
    if stage.steps < 0 or not stage.time_step_fs >= 0:
        raise InputError("the time step and the number of steps cannot be negative")
    for coupling_fs in [control.coupling_fs for control in (thermostat, barostat) if control]:
        if not coupling_fs >= stage.time_step_fs or not coupling_fs:
            raise InputError("a coupling time is shorter than the time step", "Lengthen it")
    if thermostat and not min(_temperatures(stage)) > 0:
        raise InputError("a thermostat's temperature must be above 0 K")
    if thermostat and thermostat.method == "langevin" and stage.driving_force_per_A:
        raise InputError(
            "Langevin friction scatters phonons, so HNEMD would give too low a κ",
            "Use a Nosé–Hoover chain",
        )
    if barostat and barostat.method == "stochastic" and not thermostat:
        raise InputError("stochastic cell rescaling needs a thermostat's temperature")
    if thermostat and mobile_atoms(stage, system).sum() < 2:
        raise InputError("a thermostat needs at least two atoms that move")


def _temperatures(stage: Stage) -> tuple[float, float]:
    if stage.thermostat is None:
        return 0.0, 0.0
    first, last = stage.thermostat.temperature_K, stage.thermostat.final_temperature_K
    return first, first if last is None else last


def mobile_atoms(stage: Stage, system: System) -> np.ndarray:
    if stage.fixed_group is None:
        return np.ones(len(system), bool)
    method, label = stage.fixed_group
    if system.groups is None or method >= system.groups.shape[1]:
        raise InputError(f"the structure has no grouping method {method}", "Add a group column")
    return np.asarray(system.groups[:, method] != label)


def degrees_of_freedom(stage: Stage, system: System, count_drift: bool) -> int:
    """Momentum is conserved, which takes three away, unless some atoms are fixed."""
    mobile = mobile_atoms(stage, system)
    return max(3 * int(mobile.sum()) - (3 if mobile.all() and not count_drift else 0), 1)


def settings_of(stage: Stage, periodic: tuple[bool, bool, bool]) -> Settings:
    thermostat, barostat = stage.thermostat, stage.barostat
    pressures, compliances = np.zeros(6), np.zeros(6)
    if barostat:
        used = max(len(barostat.pressures_GPa), 3)
        pressures[:used] = np.array(barostat.pressures_GPa) / GPA_PER_EV_A3
        moduli = np.array(barostat.moduli_GPa) / GPA_PER_EV_A3
        compliances[:used] = stage.time_step_fs / (3 * barostat.coupling_fs * moduli)
        compliances *= [periodic[a] and periodic[b] for a, b in VOIGT]
    always_whole = barostat or (stage.heat_every and not measures_one_direction(stage))
    first_K, last_K = _temperatures(stage)
    return Settings(
        steps=int(stage.steps),
        time_step=float(stage.time_step_fs),
        thermostat=_METHODS[thermostat.method] if thermostat else state.NONE,
        first_kT=float(BOLTZMANN * first_K),
        last_kT=float(BOLTZMANN * last_K),
        coupling=float(stage.time_step_fs / thermostat.coupling_fs) if thermostat else 0.0,
        barostat=_METHODS[barostat.method] if barostat else state.NONE,
        isotropic=int(bool(barostat and len(barostat.pressures_GPa) == 1)),
        pressures=tuple(pressures.tolist()),
        compliances=tuple(compliances.tolist()),
        drive=tuple(map(float, stage.driving_force_per_A or (0, 0, 0))),
        whole_virial_every=1 if always_whole else int(stage.thermo_every),
        heat_every=int(stage.heat_every),
    )


def is_driven(stage: Stage) -> bool:
    return any(stage.driving_force_per_A or ())


def measures_one_direction(stage: Stage) -> bool:
    return is_driven(stage) and not stage.transverse_heat


def force_axes(stage: Stage) -> np.ndarray:
    """Orthonormal rows, of which the first lies along the driving force."""
    if not is_driven(stage):
        return np.eye(3)
    drive = np.array(stage.driving_force_per_A, float)
    if np.count_nonzero(drive) == 1:
        return np.roll(np.eye(3), -abs(drive).argmax(), axis=0)
    return complete_cell(np.tile(drive / np.linalg.norm(drive), (3, 1)), np.arange(3) == 0)


def draw_velocities(
    temperature_K: float, masses: np.ndarray, mobile: np.ndarray, freedom: int, seed: list[int]
) -> np.ndarray:
    """Maxwell's distribution in Å/fs, with no drift and at exactly this temperature.

    Masses are in eV·fs²/Å².
    """
    moving = masses[mobile, None]
    drawn = np.random.default_rng(seed).standard_normal((len(moving), 3)) / np.sqrt(moving)
    velocities = np.zeros((len(masses), 3))
    if len(moving) > 1:
        drawn -= (moving * drawn).sum(axis=0) / moving.sum()
        scale = np.sqrt(freedom * BOLTZMANN * temperature_K / (moving * drawn**2).sum())
        velocities[mobile] = drawn * scale
    return velocities
