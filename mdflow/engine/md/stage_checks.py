"""Refuse a stage that would give wrong numbers."""

import numpy as np

from mdflow.core.errors import InputError
from mdflow.core.protocol import Stage
from mdflow.core.system import System
from mdflow.engine.md import stages


def check_stage(stage: Stage, system: System) -> None:
    thermostat, barostat = stage.thermostat, stage.barostat
    if stage.steps < 0 or not stage.time_step_fs >= 0:
        raise InputError("the time step and the number of steps cannot be negative")
    for coupling_fs in [
        control.coupling_fs for control in (thermostat, barostat, stage.baths) if control
    ]:
        if not coupling_fs >= stage.time_step_fs or not coupling_fs:
            raise InputError("a coupling time is shorter than the time step", "Lengthen it")
    if thermostat and not min(stages.temperatures(stage)) > 0:
        raise InputError("a thermostat's temperature must be above 0 K")
    has_friction = stage.baths or (thermostat and thermostat.method == "langevin")
    if has_friction and stage.driving_force_per_A and not stage.adds_noise:
        raise InputError(
            "Langevin friction scatters phonons, so HNEMD would give too low a κ",
            "Use a Nosé–Hoover chain",
        )
    if barostat and barostat.method == "stochastic" and not thermostat:
        raise InputError("stochastic cell rescaling needs a thermostat's temperature")
    if barostat and barostat.method == "mttk":
        if stage.baths or (thermostat and thermostat.method != "nose-hoover"):
            raise InputError("the MTTK barostat takes a Nosé–Hoover chain, or no thermostat")
        if not stage.time_step_fs:
            raise InputError("the MTTK barostat needs a time step above 0")
    elif barostat and barostat.final_pressures_GPa:
        raise InputError("only the MTTK barostat can change its target during a stage")
    if stage.momentum_correction and stage.momentum_correction.every < 1:
        raise InputError("corrections of the momentum must be at least one step apart")
    if thermostat and stages.mobile_atoms(stage, system).sum() < 2:
        raise InputError("a thermostat needs at least two atoms that move")
    _check_baths(stage, system)
    _check_measurements(stage, system)
    _check_deformation(stage, system)


def _check_baths(stage: Stage, system: System) -> None:
    if not (baths := stage.baths):
        return
    if stage.thermostat:
        raise InputError("a thermostat would carry off the baths' heat", "Use one or the other")
    if not abs(baths.offset_K) < baths.temperature_K < np.inf:
        raise InputError("a bath's temperature must be above 0 K", "Use a smaller offset")
    if baths.source == baths.sink:
        raise InputError("the source and the sink are the same group", "Choose two groups")
    for label, atoms in zip(
        (baths.source, baths.sink), stages.bath_atoms(stage, system), strict=True
    ):
        if not atoms.any():
            raise InputError(
                f"group {label} of grouping method {baths.grouping} has no atom that moves",
                "Put the baths on groups that exist and are not fixed",
            )
        if atoms.sum() < 2 and baths.method != "langevin":
            raise InputError("a bath that rescales velocities needs two atoms that move")


def _check_measurements(stage: Stage, system: System) -> None:
    if min(stage.thermo_every, stage.heat_every, stage.frames_every) < 0:
        raise InputError("the steps between samples cannot be negative")
    if profile := stage.profile:
        if min(profile.sample_every, profile.samples) < 1:
            raise InputError("a profile needs at least one sample, at least one step apart")
        if stages.labels(system, profile.grouping).min() < 0:
            raise InputError("a group's label is negative", "Number the groups from 0")
    motions = (stage.vibrations, stage.velocity_correlation, stage.squared_displacement)
    for wanted in filter(None, (stage.spectrum, *motions)):
        if min(wanted.sample_every, wanted.lags) < 1:
            raise InputError("a correlation needs at least one lag, at least one step long")
        if wanted.axis not in range(3):
            raise InputError(f"there is no axis {wanted.axis}", "Use 0, 1 or 2 for x, y or z")
        if wanted.group and wanted.group[1] < 0:
            labels = stages.labels(system, wanted.group[0])
            if labels.min() < 0 or not (wanted is stage.spectrum) <= labels.max() < len(system):
                raise InputError("the groups cannot be taken in turn", "Number them from 0")
            if wanted is stage.vibrations:
                raise InputError("vibrations are kept apart by element", "Choose one group")
        if wanted.group and not len(stages.chosen_atoms(wanted, system)):
            method, label = wanted.group
            raise InputError(
                f"group {label} of grouping method {method} has no atoms", "Choose one that has"
            )


def _check_deformation(stage: Stage, system: System) -> None:
    if stage.strain is not None:
        if len(stage.strain) != 6 or not np.isfinite(stage.strain).all():
            raise InputError("a strain needs six numbers", "Give xx, yy, zz, yz, xz and xy")
        if np.linalg.eigvalsh(stages.deformation(stage.strain)).min() <= 0:
            raise InputError("the strain would flatten the cell", "Use a smaller one")
    each_axis = (stages.stretch(stage), stages.lengthening(stage), system.periodic)
    for axis, strain, lengthening, periodic in zip("xyz", *each_axis, strict=True):
        if (strain or lengthening) and not periodic:
            raise InputError(f"{axis} is open, so it cannot be stretched", "Make it periodic")
        if not 0 < 1 + strain * stage.steps < np.inf:
            raise InputError(
                f"the strain rate would flatten the cell along {axis}",
                "Use a lower rate or fewer steps",
            )
