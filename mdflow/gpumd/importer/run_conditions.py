"""What a finished folder's run.in says of each run: its method and its state point."""

import math
import statistics
from dataclasses import dataclass, replace

import numpy as np

from mdflow.core.errors import InputError
from mdflow.core.protocol import Stage
from mdflow.core.system import System
from mdflow.gpumd.formats.output_folder import GIVE_STRUCTURE
from mdflow.gpumd.formats.run_block import COMPUTE, HAC, KAPPA, THERMO, RunBlock, group_count

MAIN_OUTPUT = {"hnemd": KAPPA, "green-kubo": HAC, "nemd": COMPUTE, "npt": THERMO}


@dataclass(frozen=True)
class RunSetting:
    """What run.in says of the state point of one run."""

    method: str
    temperature_K: float
    target_pressure_GPa: float | None
    directions: str
    driving_force_per_A: float | None = None
    baths: tuple[float, ...] = ()
    """ΔT and the layout of the groups, in which NEMD replicas must agree."""
    friction_fs: float | None = None
    """The coupling of a Langevin thermostat, which changes κ."""
    relaxed_GPa: tuple[float | None, ...] = (None, None, None)
    """The pressure at which a barostat left each of x, y and z; None for one that it did not."""


def _method_of(run: RunBlock) -> str | None:
    if run.stage.driving_force_per_A:
        return "hnemd"
    if run.stage.baths:
        return "nemd" if run.stage.profile else None
    return "green-kubo" if run.hac else None


def measured_runs(runs: tuple[RunBlock, ...]) -> dict[int, str]:
    """The method of each run that measures κ, by index; if none does, the NPT runs instead."""
    found = {index: method for index, run in enumerate(runs) if (method := _method_of(run))}
    return found or {
        index: "npt"
        for index, run in enumerate(runs)
        if run.stage.barostat and run.rows(THERMO) and held_temperature(run.stage)
        if not any(_same_ensemble(run.stage, later.stage) for later in runs[index + 1 : index + 2])
    }


def held_temperature(stage: Stage) -> float | None:
    thermostat = stage.thermostat
    return thermostat.temperature_K if thermostat and not thermostat.final_temperature_K else None


def hottest_K(runs: tuple[RunBlock, ...]) -> float:
    held = [run.stage.thermostat for run in runs if run.stage.thermostat]
    return max((max(t.temperature_K, t.final_temperature_K or 0) for t in held), default=0)


def _same_ensemble(one: Stage, other: Stage) -> bool:
    return (one.thermostat, one.barostat) == (other.thermostat, other.barostat)


def setting_of(
    runs: tuple[RunBlock, ...], index: int, method: str, system: System | None
) -> RunSetting:
    """The state point of one run. Raises InputError if no outputs of it could be analysed."""
    run, stage = runs[index], runs[index].stage
    if run.disturbed_by:
        raise InputError(f"it uses {run.disturbed_by}, which mdflow's analysis does not allow for")
    temperature = stage.baths.temperature_K if stage.baths else run.kappa_temperature_K
    if temperature is None:
        raise InputError("no thermostat sets its temperature")
    relaxed = _relaxed_GPa(runs[: index + 1])
    held = [target for target in relaxed if target is not None]
    pressure = statistics.mean(held) if held else None
    setting = RunSetting(method, temperature, pressure, "", relaxed_GPa=relaxed)
    if method != "npt" and stage.thermostat and stage.thermostat.method == "langevin":
        setting = replace(setting, friction_fs=stage.thermostat.coupling_fs)
    if force := stage.driving_force_per_A:
        if np.count_nonzero(force) > 1 or stage.baths:
            raise InputError("its driving force is not along one axis, or acts beside heat baths")
        axis = int(np.flatnonzero(force)[0])
        return replace(setting, directions="xyz"[axis], driving_force_per_A=abs(force[axis]))
    if baths := stage.baths:
        direction = "xyz"[_bath_axis(stage, system)]
        assert system and stage.profile
        groups = (group_count(system, 0), stage.profile.grouping)
        layout = (abs(baths.offset_K), *sorted((baths.source, baths.sink)), *groups)
        return replace(setting, directions=direction, baths=layout)
    if method == "green-kubo":
        periodic = system.periodic if system else (True,) * 3
        return replace(setting, directions="".join(np.array(list("xyz"))[list(periodic)]) or "xyz")
    return setting


def _relaxed_GPa(runs: tuple[RunBlock, ...]) -> tuple[float | None, ...]:
    """The latest barostat's targets along x, y and z, unless the cell was strained since."""
    for run in reversed(runs):
        if (barostat := run.stage.barostat) and not (run.moves_cell and run.disturbed_by):
            targets = [
                pressure if math.isfinite(modulus) else None
                for pressure, modulus in zip(
                    barostat.pressures_GPa, barostat.moduli_GPa, strict=True
                )
            ]
            return tuple((targets * 3)[:3])
        if run.moves_cell:
            break
    return None, None, None


def _bath_axis(stage: Stage, system: System | None) -> int:
    assert stage.baths and stage.profile
    if system is None or system.groups is None:
        raise InputError("NEMD needs the structure, with its groups", GIVE_STRUCTURE)
    grouping, labels = stage.profile.grouping, system.groups[:, 0]
    if not (0 < group_count(system, grouping) <= len(labels)):
        raise InputError(f"the structure lacks the groups of {COMPUTE}", GIVE_STRUCTURE)
    # As phases, so that a slab may straddle the boundary.
    phases = np.exp(2j * np.pi * system.positions @ np.linalg.inv(system.cell))
    source, sink = (phases[labels == label] for label in (stage.baths.source, stage.baths.sink))
    if not (len(source) and len(sink) and 0 <= labels.min() <= labels.max() < len(labels)):
        raise InputError("the structure lacks the groups of its baths", GIVE_STRUCTURE)
    along = np.abs(source.mean(axis=0) - sink.mean(axis=0)).argmax()
    return int(np.abs(np.linalg.inv(system.cell)[:, along]).argmax())
