"""Whether the lines in force for one `run` can be run together."""

import math
from collections.abc import Iterator

import numpy as np

from mdflow.core.protocol import Barostat, Stage
from mdflow.core.system import VOIGT, System
from mdflow.gpumd.formats.commands import Command
from mdflow.gpumd.formats.ensembles import RIGID_MODULUS_GPA
from mdflow.gpumd.formats.requests import SpectrumRequest, check_history
from mdflow.gpumd.formats.run_block import RESTART, TABLES, RunBlock
from mdflow.gpumd.formats.writers import MEASURED

MAX_TRANSFORM = 1_000_000_000
"""Lags times frequencies."""
WEAK_FRICTION_FS = 1000.0
"""Under a driving force, a Langevin coupling this slow is taken to be noise added on purpose."""

_Notes = Iterator[tuple[Command, str]]


def check_run(run: RunBlock, lines: dict[str, Command], system: System) -> _Notes:
    """Raises InputError, or yields the lines that are allowed but may not be meant."""
    stage = run.stage
    if (stage.thermostat or stage.baths) and stage.time_step_fs < 1e-9:
        raise lines["run"].error("a thermostat needs a time step above 0", "Use ensemble nve")
    if (run.hac or run.shc or run.dos) and stage.time_step_fs < 1e-9:
        raise lines["run"].error("a correlation needs a time step above 0", "Set one")
    if stage.barostat and stage.time_step_fs < 1e-9:
        raise lines["run"].error("a barostat needs a time step above 0", "Use ensemble nve")
    _check_held_groups(stage, lines, system)
    if stage.lengthening_A:
        yield from _check_deform(stage, lines["deform"])
    if stage.barostat and not _barostat_acts(stage.barostat, system):
        yield (
            lines.get("ensemble", lines["run"]),
            "the barostat has no effect, as each of its directions is open or has a modulus "
            f"above {RIGID_MODULUS_GPA:g} GPa",
        )
    if command := lines.get("compute_hnemd"):
        yield from _check_hnemd(run, command)
    if run.hac:
        _check_hac(run, lines["compute_hac"])
    if run.shc:
        _check_spectrum(run.shc, lines["compute_shc"])
    if run.dos:
        _check_spectrum(run.dos, lines["compute_dos"])
        _check_dos(run, run.dos, lines["compute_dos"], system)
        yield lines["compute_dos"], "the columns for x, y and z will each hold their mean"
    yield from run.fluid.check(stage, lines)
    _check_dump_names(run, lines)
    intervals = {
        "dump_thermo": stage.thermo_every,
        "compute_hnemd": stage.heat_every,
        "dump_restart": run.restart_every,
        "compute": run.compute.row_every if run.compute else 0,
    }
    for name, asked in (("hac", run.hac), ("shc", stage.spectrum), ("dos", stage.vibrations)):
        intervals[f"compute_{name}"] = asked.sample_every * asked.lags if asked else 0
    for keyword, every in intervals.items():
        if keyword in lines and every > stage.steps:
            yield lines[keyword], "the run ends before this writes anything"
    for dump in run.dumps:
        if dump.every > stage.steps:
            yield lines["run"], f"the run ends before anything is written to {dump.name}"


def _check_held_groups(stage: Stage, lines: dict[str, Command], system: System) -> None:
    if system.groups is None:
        return
    held = {"fix": stage.fixed_group, "move": stage.moved_group and stage.moved_group.group}
    is_free, baths = np.ones(len(system), bool), stage.baths
    for keyword, group in held.items():
        if not group:
            continue
        remedy = f"{keyword.capitalize()} another group"
        if baths and group in ((0, baths.source), (0, baths.sink)):
            raise lines[keyword].error("this group is a heat bath", remedy)
        members = system.groups[:, group[0]] == group[1]
        if not is_free[members].all():
            raise lines[keyword].error("some atoms of this group are fixed", remedy)
        is_free &= ~members
    if baths and baths.method != "langevin":
        for label in (baths.source, baths.sink):
            if np.count_nonzero(is_free & (system.groups[:, 0] == label)) < 2:
                raise lines.get("ensemble", lines["run"]).error(
                    f"the bath in group {label} has fewer than two free atoms",
                    "Use a larger group, or heat_lan",
                )


def _check_deform(stage: Stage, command: Command) -> _Notes:
    barostat = stage.barostat
    if barostat and len(barostat.pressures_GPa) == 1:
        raise command.error(
            "one axis cannot be deformed while the barostat scales all three alike",
            "Give the ensemble three pressures, or aniso",
        )
    if not barostat or barostat.method == "mttk" or len(barostat.pressures_GPa) == 6:
        yield (
            command,
            "the box is deformed, which GPUMD 5.6 does only under npt_ber and npt_scr with three "
            "pressures",
        )


def _barostat_acts(barostat: Barostat, system: System) -> bool:
    moduli = barostat.moduli_GPa * (3 if len(barostat.moduli_GPa) == 1 else 1)
    return any(
        modulus < math.inf and system.periodic[a] and system.periodic[b]
        for modulus, (a, b) in zip(moduli, VOIGT, strict=False)
    )


def is_langevin_hnemd(stage: Stage) -> bool:
    thermostat = stage.thermostat
    return bool(stage.driving_force_per_A and thermostat and thermostat.method == "langevin")


def _check_hnemd(run: RunBlock, command: Command) -> _Notes:
    thermostat = run.stage.thermostat
    remedy = "Use a global thermostat, like: ensemble nvt_nhc 300 300 100"
    if thermostat and is_langevin_hnemd(run.stage) and thermostat.coupling_fs >= WEAK_FRICTION_FS:
        yield command, "Langevin friction lowers κ, which is of use only to measure that effect"
    elif run.stage.baths and run.stage.baths.method != "langevin":
        raise command.error("HNEMD between heat baths gives a wrong κ", remedy)
    elif run.stage.baths or is_langevin_hnemd(run.stage):
        raise command.error(
            f"HNEMD under {'heat_lan' if run.stage.baths else 'nvt_lan'} gives a wrong κ, "
            "as Langevin friction damps the heat current",
            remedy,
        )
    if run.kappa_temperature_K is None:
        raise command.error("κ needs a temperature, and no ensemble has set one", remedy)
    if not thermostat or thermostat.final_temperature_K:
        yield (
            command,
            f"the temperature is not held constant, yet κ is divided by "
            f"{run.kappa_temperature_K:g} K, as in GPUMD",
        )


def _check_hac(run: RunBlock, command: Command) -> None:
    if run.stage.driving_force_per_A:
        raise command.error(
            "Green–Kubo needs equilibrium, and compute_hnemd drives this run",
            "Give each a run of its own",
        )
    if run.kappa_temperature_K is None:
        raise command.error(
            "κ needs a temperature, and no ensemble has set one",
            "Equilibrate first, in a run under a thermostat",
        )


def _check_spectrum(spectrum: SpectrumRequest, command: Command) -> None:
    check_history(spectrum.correlation, command)
    if spectrum.correlation.lags * spectrum.frequencies > MAX_TRANSFORM:
        raise command.error(
            f"lags times frequencies pass the limit of {MAX_TRANSFORM:,}", "Ask for fewer"
        )


def _check_dos(run: RunBlock, dos: SpectrumRequest, command: Command, system: System) -> None:
    interval_ps = dos.correlation.sample_every * run.stage.time_step_fs / 1000
    if dos.max_omega * interval_ps > math.pi:
        raise command.error(
            f"samples this far apart resolve only {math.pi / interval_ps:.6g} rad/ps",
            "Sample more often, or lower the highest frequency",
        )
    if (group := dos.correlation.group) and group[1] < 0 and system.groups is not None:
        labels = system.groups[:, group[0]]
        pairs = np.unique(np.column_stack([labels, system.numbers]), axis=0)
        if not len(pairs) == labels.max() + 1 == len(set(labels)) == len(set(system.numbers)):
            raise command.error(
                "mdflow md takes every group at once only if each is one whole element",
                "Name one group",
            )


def _check_dump_names(run: RunBlock, lines: dict[str, Command]) -> None:
    taken = {"run.in", "model.xyz", "kpoints.in", "basis.in", RESTART, *TABLES, *MEASURED}
    for dump in run.dumps:
        if dump.name in taken:
            raise lines.get("dump_xyz", lines["run"]).error(
                f"{dump.name} is in use already", "Dump to another file"
            )
        taken.add(dump.name)
