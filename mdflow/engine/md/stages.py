"""Translate a protocol's stage into what the kernels need at its start."""

import numpy as np

from mdflow.core.errors import InputError
from mdflow.core.protocol import Correlation, Stage
from mdflow.core.system import VOIGT, System, complete_cell
from mdflow.core.units import BOLTZMANN, GPA_PER_EV_A3
from mdflow.engine.kernels import dynamics
from mdflow.engine.kernels.dynamics import FROM_VOIGT, Settings, Targets

METHODS = {
    "nose-hoover": dynamics.NOSE_HOOVER,
    "berendsen": dynamics.BERENDSEN,
    "bussi": dynamics.BUSSI,
    "langevin": dynamics.LANGEVIN,
    "stochastic": dynamics.STOCHASTIC,
    "mttk": dynamics.MTTK,
}


def temperatures(stage: Stage) -> tuple[float, float]:
    if stage.thermostat is None:
        return 0.0, 0.0
    first, last = stage.thermostat.temperature_K, stage.thermostat.final_temperature_K
    return first, first if last is None else last


def labels(system: System, method: int) -> np.ndarray:
    if system.groups is None or not 0 <= method < system.groups.shape[1]:
        raise InputError(f"the structure has no grouping method {method}", "Add a group column")
    return system.groups[:, method]


def atoms_in(system: System, group: tuple[int, int] | None) -> np.ndarray:
    """The mask of a grouping method and label, which is empty for None."""
    if group is None:
        return np.zeros(len(system), bool)
    return np.asarray(labels(system, group[0]) == group[1])


def mobile_atoms(stage: Stage, system: System) -> np.ndarray:
    """Those that follow their forces."""
    moved = stage.moved_group.group if stage.moved_group else None
    return np.asarray(~(atoms_in(system, stage.fixed_group) | atoms_in(system, moved)))


def bath_atoms(stage: Stage, system: System) -> np.ndarray:
    """(2, N): masks of the source and the sink."""
    if not (baths := stage.baths):
        return np.zeros((2, len(system)), bool)
    inside = labels(system, baths.grouping) == np.array([[baths.source], [baths.sink]])
    return np.asarray(inside & mobile_atoms(stage, system))


def bath_kT(stage: Stage) -> np.ndarray:
    """Of the source and the sink, in eV."""
    if not (baths := stage.baths):
        return np.zeros(2)
    return BOLTZMANN * (baths.temperature_K + np.array([baths.offset_K, -baths.offset_K]))


def chosen_atoms(wanted: Correlation, system: System) -> np.ndarray:
    if wanted.group is None or wanted.group[1] < 0:
        return np.arange(len(system))
    return np.flatnonzero(labels(system, wanted.group[0]) == wanted.group[1])


def deformation(strain: tuple[float, ...]) -> np.ndarray:
    """1 + ε."""
    return np.asarray(np.eye(3) + np.array(strain)[np.array(FROM_VOIGT)])


def stretch(stage: Stage) -> tuple[float, ...]:
    """The engineering strain of x, y and z in one step."""
    return tuple(float(rate * stage.time_step_fs) for rate in stage.stretch_per_fs or (0, 0, 0))


def lengthening(stage: Stage) -> tuple[float, ...]:
    """Of x, y and z in one step, in Å."""
    return tuple(map(float, stage.lengthening_A or (0, 0, 0)))


def degrees_of_freedom(stage: Stage, system: System, count_drift: bool) -> int:
    """Momentum is conserved, which takes three away, unless atoms are held or feel friction."""
    mobile = mobile_atoms(stage, system)
    has_friction = stage.baths and stage.baths.method == "langevin"
    is_still = mobile.all() and not (count_drift or has_friction)
    return max(3 * int(mobile.sum()) - (3 if is_still else 0), 1)


def pressures(stage: Stage, at_end: bool = False) -> np.ndarray:
    """The barostat's six targets, in eV/Å³."""
    targets = np.zeros(6)
    if barostat := stage.barostat:
        given = (at_end and barostat.final_pressures_GPa) or barostat.pressures_GPa
        targets[: max(len(given), 3)] = np.array(given) / GPA_PER_EV_A3
    return targets


def targets_of(stage: Stage) -> Targets:
    """One replica's rows."""
    drive = np.array(stage.driving_force_per_A or (0, 0, 0), float)
    return Targets(BOLTZMANN * np.array(temperatures(stage), float), pressures(stage), drive)


def settings_of(stage: Stage, periodic: tuple[bool, bool, bool]) -> Settings:
    thermostat, barostat = stage.thermostat, stage.barostat
    compliances = np.zeros(6)
    if barostat:
        used = max(len(barostat.pressures_GPa), 3)
        moduli = np.array(barostat.moduli_GPa) / GPA_PER_EV_A3
        compliances[:used] = stage.time_step_fs / (3 * barostat.coupling_fs * moduli)
        compliances *= [periodic[a] and periodic[b] for a, b in VOIGT]
        compliances[:3] *= np.equal(stretch(stage), 0) & np.equal(lengthening(stage), 0)
    return Settings(
        steps=int(stage.steps),
        time_step=float(stage.time_step_fs),
        thermostat=METHODS[thermostat.method] if thermostat else dynamics.NONE,
        coupling=float(stage.time_step_fs / thermostat.coupling_fs) if thermostat else 0.0,
        barostat=METHODS[barostat.method] if barostat else dynamics.NONE,
        isotropic=int(bool(barostat and len(barostat.pressures_GPa) == 1)),
        compliances=tuple(compliances.tolist()),
        driven=int(is_driven(stage)),
        whole_virial_every=(int(stage.thermo_every), _other_rows_every(stage)),
        heat_every=steps_in_heat_sample(stage),
    )


def steps_in_heat_sample(stage: Stage) -> int:
    return 1 if stage.heat_is_instantaneous else int(stage.heat_every)


def _other_rows_every(stage: Stage) -> int:
    """How often, pressure samples aside, more is needed than the virial's row along one axis."""
    if stage.barostat or (stage.spectrum and abs(force_axes(stage)[0, stage.spectrum.axis]) != 1):
        return 1
    if not stage.heat_every or measures_one_direction(stage):
        return 0
    return int(stage.heat_every) if stage.heat_is_instantaneous else 1


def is_driven(stage: Stage) -> bool:
    return any(stage.driving_force_per_A or ())


def measures_one_direction(stage: Stage) -> bool:
    return is_driven(stage) and not stage.transverse_heat


def force_axes(stage: Stage) -> np.ndarray:
    """Orthonormal rows, of which the first lies along the driving force, or else the spectrum."""
    if not is_driven(stage):
        return np.roll(np.eye(3), -stage.spectrum.axis if stage.spectrum else 0, axis=0)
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
