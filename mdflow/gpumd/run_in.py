"""Read GPUMD's `run.in`."""

import math
from dataclasses import dataclass, field, replace
from difflib import get_close_matches
from pathlib import Path
from typing import Literal

import numpy as np

from mdflow.core.errors import InputError
from mdflow.core.protocol import Barostat, Protocol, Stage, Thermostat
from mdflow.core.system import System
from mdflow.core.textfile import numbered_words, parse_integer, parse_number, read_text

MAX_BYTES = 1024**2
MAX_STEPS = 2**31 - 1
MAX_ROWS = 20_000_000
"""Of thermo.out and kappa.out together: the engine holds them in memory."""
MAX_TEMPERATURE_K = 1e7
DEFAULT_TEMPERATURE_K = 300.0
RIGID_MODULUS_GPA = 2000.0
"""GPUMD holds a component of the cell still if its modulus is above this."""

_USAGE = {
    "potential": "FILE",
    "velocity": "TEMPERATURE [seed SEED]",
    "time_step": "FS",
    "ensemble": "NAME ...",
    "fix": "[GROUPING_METHOD] GROUP",
    "dump_thermo": "INTERVAL",
    "dump_restart": "INTERVAL",
    "compute_hnemd": "INTERVAL FE_X FE_Y FE_Z",
    "run": "STEPS",
}
_THERMOSTATS: dict[str, Literal["nose-hoover", "berendsen", "bussi", "langevin"]] = {
    "nvt_ber": "berendsen",
    "nvt_nhc": "nose-hoover",
    "nvt_bdp": "bussi",
    "nvt_lan": "langevin",
    "npt_ber": "berendsen",
    "npt_scr": "bussi",
}
_BAROSTATS: dict[str, Literal["berendsen", "stochastic"]] = {
    "npt_ber": "berendsen",
    "npt_scr": "stochastic",
}


@dataclass(frozen=True)
class Run:
    """One `run` line, with all that is in force for it."""

    line: int
    stage: Stage
    restart_every: int
    """Steps between writes of restart.xyz; 0 for none."""
    kappa_temperature_K: float | None
    """The T in κ = J/(T V Fe): the final temperature of the latest thermostat."""


@dataclass(frozen=True)
class RunIn:
    potential: Path
    runs: tuple[Run, ...]
    seeds: tuple[int, ...]
    """From the `velocity` lines."""
    notes: tuple[str, ...]
    """What is allowed but may not be meant."""

    @property
    def protocol(self) -> Protocol:
        return Protocol(tuple(run.stage for run in self.runs), count_drift=True)


@dataclass(frozen=True)
class _Command:
    """One line of the file."""

    path: Path
    line: int
    keyword: str
    words: list[str]

    def error(self, problem: str, remedy: str = "") -> InputError:
        remedy = remedy or f"Write: {self.keyword} {_USAGE[self.keyword]}"
        return InputError(problem, remedy, path=self.path, line=self.line)

    def expect(self, *counts: int) -> None:
        if len(self.words) not in counts:
            raise self.error(f"{self.keyword} cannot take {len(self.words)} values")

    def number(self, index: int, name: str, low: float, high: float, whole: bool = False) -> float:
        kind = "whole number" if whole else "number"
        remedy = f"Give a {kind} from {low:.10g} to {high:.10g}"
        try:
            value = (parse_integer if whole else parse_number)(self.words[index])
        except ValueError as error:
            raise self.error(f"cannot read the {name}: {error}", remedy) from None
        if not low <= value <= high:
            raise self.error(f"the {name} cannot be {value:.10g}", remedy)
        return value

    def integer(self, index: int, name: str, low: int) -> int:
        return int(self.number(index, name, low, MAX_STEPS, whole=True))

    def temperature(self, index: int) -> float:
        return self.number(index, "temperature in K", 1e-30, MAX_TEMPERATURE_K)


@dataclass
class _Script:
    """The settings as the lines go by. Each keyword has the method of its name."""

    system: System
    velocities_override: bool
    potential_path: Path | None = None
    time_step_fs: float = 1.0
    has_ensemble: bool = False
    # GPUMD counts couplings in steps, so these two hold them as for a time step of 1 fs.
    thermostat: Thermostat | None = None
    barostat: Barostat | None = None
    last_temperature_K: float | None = None
    stage: Stage = field(default_factory=lambda: Stage(0, 0.0))
    """Collects what lasts for one run."""
    restart_every: int = 0
    since_run: dict[str, _Command] = field(default_factory=dict)
    rows: int = 0
    runs: list[Run] = field(default_factory=list)
    seeds: list[int] = field(default_factory=list)
    notes: list[str] = field(default_factory=list)

    def take(self, command: _Command) -> None:
        keyword = command.keyword
        if keyword not in _USAGE:
            close = get_close_matches(keyword[:40], _USAGE, n=1, cutoff=0.85)
            raise command.error(
                f"mdflow md does not have the keyword {keyword[:40]!r}",
                f"Correct it to {close[0]}, if you meant that, or remove the line"
                if close
                else f"Remove the line, or run GPUMD itself. The keywords are {', '.join(_USAGE)}",
            )
        if keyword in self.since_run and keyword.startswith(("dump_", "compute_")):
            raise command.error(
                f"{keyword} is already set for this run, on line {self.since_run[keyword].line}",
                "Keep one",
            )
        self.since_run[keyword] = command
        getattr(self, keyword)(command)

    def note(self, command: _Command, text: str) -> None:
        self.notes.append(f"{command.path.name}, line {command.line}: {text}")

    def potential(self, command: _Command) -> None:
        # A last x, y or z only tells GPUMD how to share the cell between GPUs.
        if not (len(command.words) == 2 and command.words[1].lower() in ("x", "y", "z")):
            command.expect(1)
        if self.potential_path:
            raise command.error("this is a second potential", "Keep one")
        self.potential_path = command.path.parent / command.words[0].replace("\\", "/")
        try:
            self.potential_path.stat()
        except OSError as error:
            raise command.error(
                f"cannot find the potential {command.words[0][:200]} ({error.strerror})",
                "Give its path from the folder of run.in",
            ) from None

    def velocity(self, command: _Command) -> None:
        command.expect(1, 3)
        temperature = command.temperature(0)
        if command.words[1:]:
            if command.words[1].lower() != "seed":
                raise command.error(f"expected 'seed' but found {command.words[1][:40]!r}")
            self.seeds.append(command.integer(2, "seed", 0))
        if self.velocities_override:
            self.note(command, "the velocities in model.xyz override this line, as in GPUMD")
        else:
            self.stage = replace(self.stage, new_velocities_K=temperature)

    def time_step(self, command: _Command) -> None:
        if len(command.words) == 2:
            raise command.error("mdflow md does not limit the distance moved in a step")
        command.expect(1)
        self.time_step_fs = command.number(0, "time step in fs", 0, 1000)

    def ensemble(self, command: _Command) -> None:
        name = command.words[0].lower() if command.words else ""
        if name != "nve" and name not in _THERMOSTATS:
            raise command.error(
                f"mdflow md does not have the ensemble {name[:40]!r}",
                f"Use one of nve, {', '.join(_THERMOSTATS)}, or run GPUMD itself",
            )
        counts, usage = [1], ""
        if name in _THERMOSTATS:
            counts, usage = [4], " T_START T_END T_COUPLING"
        if name in _BAROSTATS:
            counts = [7, 11, 17]
            usage += " PRESSURES MODULI P_COUPLING, with 1, 3 or 6 pressures and as many moduli"
        if len(command.words) not in counts:
            raise command.error(
                f"{name} cannot take {len(command.words) - 1} values",
                f"Write: ensemble {name}{usage}",
            )
        self.has_ensemble, self.thermostat, self.barostat = True, None, None
        if name in _THERMOSTATS:
            start, end = command.temperature(1), command.temperature(2)
            coupling = command.number(3, "temperature coupling in steps", 1, 1e30)
            final = None if end == start else end
            self.thermostat = Thermostat(_THERMOSTATS[name], start, coupling, final)
            self.last_temperature_K = end
        if name in _BAROSTATS:
            self.barostat = _read_barostat(command, _BAROSTATS[name], self.system)

    def fix(self, command: _Command) -> None:
        command.expect(1, 2)
        method = command.integer(0, "grouping method", 0) if len(command.words) == 2 else 0
        label = command.integer(-1, "group", 0)
        groups = self.system.groups
        if groups is None or method >= groups.shape[1]:
            raise command.error(
                f"model.xyz has no grouping method {method}",
                "Give it a group column for each method; they count from 0",
            )
        members = np.count_nonzero(groups[:, method] == label)
        if members in (0, len(groups)):
            raise command.error(
                f"{'every' if members else 'no'} atom of model.xyz is in group {label} "
                f"of grouping method {method}",
                "Fix a group that holds some of the atoms",
            )
        self.stage = replace(self.stage, fixed_group=(method, label))

    def dump_thermo(self, command: _Command) -> None:
        command.expect(1)
        self.stage = replace(self.stage, thermo_every=command.integer(0, "interval", 1))

    def dump_restart(self, command: _Command) -> None:
        command.expect(1)
        self.restart_every = command.integer(0, "interval", 1)

    def compute_hnemd(self, command: _Command) -> None:
        command.expect(4)
        every = command.integer(0, "interval", 1)
        x, y, z = (command.number(index, "driving force in 1/Å", -1, 1) for index in (1, 2, 3))
        if math.hypot(x, y, z) < 1e-30:
            raise command.error("the driving force is zero, and κ is divided by it")
        self.stage = replace(
            self.stage, driving_force_per_A=(x, y, z), heat_every=every, transverse_heat=True
        )

    def run(self, command: _Command) -> None:
        command.expect(1)
        steps = command.integer(0, "number of steps", 0)
        if not self.potential_path:
            raise command.error("no potential is set before this run", "Add: potential nep.txt")
        if not self.has_ensemble:
            raise command.error("no ensemble is set before this run", "Add one, like: ensemble nve")
        if self.thermostat and self.time_step_fs < 1e-9:
            raise command.error("a thermostat needs a time step above 0", "Use ensemble nve")
        if hnemd := self.since_run.get("compute_hnemd"):
            self._check_hnemd(hnemd)
        self._check_intervals(command, steps)
        temperature = self.stage.new_velocities_K
        if temperature is None and not self.runs and self.system.velocities is None:
            temperature = DEFAULT_TEMPERATURE_K
            self.note(command, f"no velocities are given, so they are drawn at {temperature:g} K")
        if steps:
            time_step, thermostat, barostat = self.time_step_fs, self.thermostat, self.barostat
            if thermostat:
                thermostat = replace(thermostat, coupling_fs=thermostat.coupling_fs * time_step)
            if barostat:
                barostat = replace(barostat, coupling_fs=barostat.coupling_fs * time_step)
            stage = replace(
                self.stage,
                steps=steps,
                time_step_fs=time_step,
                thermostat=thermostat,
                barostat=barostat,
                new_velocities_K=temperature,
            )
            self.runs.append(Run(command.line, stage, self.restart_every, self.last_temperature_K))
        self.stage = Stage(0, 0.0, new_velocities_K=None if steps else temperature)
        self.restart_every, self.since_run = 0, {}

    def _check_hnemd(self, command: _Command) -> None:
        remedy = "Use a global thermostat, like: ensemble nvt_nhc 300 300 100"
        if self.thermostat and self.thermostat.method == "langevin":
            raise command.error(
                "HNEMD under nvt_lan gives a wrong κ, as Langevin friction damps the heat current",
                remedy,
            )
        if self.last_temperature_K is None:
            raise command.error("κ needs a temperature, and no ensemble has set one", remedy)
        if not self.thermostat or self.thermostat.final_temperature_K:
            self.note(
                command,
                f"the temperature is not held constant, yet κ is divided by "
                f"{self.last_temperature_K:g} K, as in GPUMD",
            )

    def _check_intervals(self, command: _Command, steps: int) -> None:
        sampled = {"dump_thermo": self.stage.thermo_every, "compute_hnemd": self.stage.heat_every}
        for keyword, every in {**sampled, "dump_restart": self.restart_every}.items():
            if every > steps:
                self.note(self.since_run[keyword], "the run ends before this writes anything")
        self.rows += sum(steps // every for every in sampled.values() if every)
        if self.rows > MAX_ROWS:
            raise command.error(
                f"the outputs would pass the limit of {MAX_ROWS:,} rows", "Use longer intervals"
            )


def _read_barostat(
    command: _Command, method: Literal["berendsen", "stochastic"], system: System
) -> Barostat:
    count = (len(command.words) - 5) // 2
    pressures = [command.number(4 + i, "pressure in GPa", -1e6, 1e6) for i in range(count)]
    moduli = [command.number(4 + count + i, "modulus in GPa", 1e-9, 1e30) for i in range(count)]
    coupling = command.number(-1, "pressure coupling in steps", 1, 1e30)
    if count != 3 and not all(system.periodic):
        raise command.error(
            "model.xyz is not periodic in every direction",
            "Give three pressures and three moduli; open directions are left alone",
        )
    # A little shear is only the rounding of whatever wrote the cell.
    if count != 6 and np.abs(system.cell[~np.eye(3, dtype=bool)]).max() > 1e-9:
        raise command.error("the cell of model.xyz is triclinic", "Give six pressures and moduli")
    moduli = [math.inf if modulus > RIGID_MODULUS_GPA else modulus for modulus in moduli]
    return Barostat(method, tuple(pressures), tuple(moduli), coupling)


def read_run_in(path: Path, system: System, velocities_override: bool = False) -> RunIn:
    """Check every line against the structure. Raises InputError for the first that cannot run.

    With `velocities_override`, `velocity` lines leave the structure's velocities as they are.
    """
    script = _Script(system, velocities_override)
    for line, (keyword, *words) in numbered_words(read_text(path, MAX_BYTES)):
        script.take(_Command(path, line, keyword.lower(), words))
    if not script.runs or not script.potential_path:
        raise InputError("there are no steps to run", "End the file like: run 1000", path=path)
    for command in script.since_run.values():
        script.note(command, "no run follows, so this has no effect")
    return RunIn(
        script.potential_path, tuple(script.runs), tuple(script.seeds), tuple(script.notes)
    )
