"""Read GPUMD's `run.in`, and check that the native engine can run it."""

import filecmp
import math
from dataclasses import dataclass, field, replace
from pathlib import Path

from mdflow.core.errors import InputError
from mdflow.core.protocol import Profile, Protocol
from mdflow.core.system import System
from mdflow.gpumd.formats import motions, requests
from mdflow.gpumd.formats.commands import USAGE, Command, read_commands
from mdflow.gpumd.formats.ensembles import Ensemble, read_ensemble
from mdflow.gpumd.formats.measurements import statics
from mdflow.gpumd.formats.output_folder import replicated
from mdflow.gpumd.formats.run_block import Action, RunBlock
from mdflow.gpumd.formats.run_checks import check_run, is_langevin_hnemd
from mdflow.gpumd.formats.vocabulary import refusal

MAX_ROWS = 20_000_000
"""Of all outputs together: the engine holds them in memory."""
DEFAULT_TEMPERATURE_K = 300.0

DUMPS = ("dump_position", "dump_exyz", "dump_xyz")
FLUID = ("compute_msd", "compute_sdc", "compute_viscosity", "compute_rdf")
_LAST_COUNTS = (
    "velocity",
    "time_step",
    "ensemble",
    "fix",
    "move",
    "deform",
    "correct_velocity",
)
STATICS = ("compute_elastic", "compute_phonon")
_ACT_AT_ONCE = ("potential", "replicate", "minimize", "change_box", *STATICS)


@dataclass(frozen=True)
class RunIn:
    potential: Path
    runs: tuple[RunBlock, ...]
    seeds: tuple[int, ...]
    """From the `velocity` lines."""
    notes: tuple[str, ...]
    """What is allowed but may not be meant."""
    repeats: tuple[int, ...] = (1, 1, 1)
    """From `replicate`."""
    after: tuple[Action, ...] = ()
    """What follows the last run."""

    @property
    def protocol(self) -> Protocol:
        return Protocol(tuple(run.stage for run in self.runs), count_drift=True)

    @property
    def dump_names(self) -> list[str]:
        return list(dict.fromkeys(dump.name for run in self.runs for dump in run.dumps))


@dataclass
class RunInParser:
    """Reads a run.in line by line. The method named after each keyword handles it."""

    velocities_override: bool = False
    system: System | None = None
    """The structure, with its cell as far as the lines so far foretell it."""
    potential_path: Path | None = None
    time_step_fs: float = 1.0
    current_ensemble: Ensemble | None = None
    last_temperature_K: float | None = None
    pending: RunBlock = field(default_factory=RunBlock)
    """The settings so far of the next run, which last for that run only."""
    pending_lines: dict[str, Command] = field(default_factory=dict)
    rows: int = 0
    runs: list[RunBlock] = field(default_factory=list)
    seeds: list[int] = field(default_factory=list)
    notes: list[str] = field(default_factory=list)
    repeats: tuple[int, ...] = (1, 1, 1)
    replicating: Command | None = None
    """The latest line that made copies."""

    def read(self, path: Path, system: System | None) -> RunIn:
        self.system = system
        for command in read_commands(path, system):
            self.take(replace(command, system=self.system))
        if not (self.runs or self.pending.before) or not self.potential_path:
            raise InputError("there are no steps to run", "End the file like: run 1000", path=path)
        if any(isinstance(a, motions.Minimize) and a.fixed_group for a in self.pending.before):
            self.pending_lines.pop("fix", None)
        for command in self.pending_lines.values():
            self.note(command, "no run follows, so this has no effect")
        return RunIn(
            self.potential_path,
            tuple(self.runs),
            tuple(self.seeds),
            tuple(self.notes),
            self.repeats,
            self.pending.before,
        )

    def take(self, command: Command) -> None:
        keyword = command.keyword
        if keyword not in USAGE:
            raise refusal(command, "keyword", keyword, USAGE)
        earlier = self.pending_lines.get(keyword)
        once = keyword.startswith(("dump_", "compute")) and keyword != "dump_xyz"
        if once and earlier:
            raise command.error(
                f"{keyword} is already set for this run, on line {earlier.line}", "Keep one"
            )
        if earlier and keyword in _LAST_COUNTS and earlier.words != command.words:
            self.note(command, f"this cancels the {keyword} on line {earlier.line}, as in GPUMD")
        if keyword not in _ACT_AT_ONCE:
            self.pending_lines[keyword] = command
        getattr(self, "dump" if keyword in DUMPS else keyword)(command)

    def note(self, command: Command, text: str) -> None:
        self.notes.append(f"{command.path.name}, line {command.line}: {text}")

    def set_stage(self, **settings: object) -> None:
        self.pending.stage = replace(self.pending.stage, **settings)  # type: ignore[arg-type]

    def potential(self, command: Command) -> None:
        # A last x, y or z tells GPUMD how to share the cell between GPUs. Up to 3.3, the line
        # ended with the numbers of the atom types.
        command.word(0, "file")
        if not all(word.isdigit() or word.lower() in ("x", "y", "z") for word in command.words[1:]):
            command.expect(1)
        path = potential_named(command)
        try:
            path.stat()
        except OSError as error:
            raise command.error(
                f"cannot find the potential {command.words[0][:200]} ({error.strerror})",
                "Give its path from the folder of run.in",
            ) from None
        if self.potential_path and not filecmp.cmp(path, self.potential_path, shallow=False):
            raise command.error(
                "this is a second potential, and GPUMD would go on with the first",
                "Keep one. To change potentials, continue from restart.xyz in another folder",
            )
        self.potential_path = self.potential_path or path

    def velocity(self, command: Command) -> None:
        command.expect(1, 3)
        temperature = command.temperature(0)
        if command.words[1:]:
            if command.words[1].lower() != "seed":
                raise command.error(f"expected 'seed' but found {command.words[1][:40]!r}")
            self.seeds.append(command.integer(2, "seed", 0))
        if self.velocities_override:
            self.note(command, "the velocities in model.xyz override this line, as in GPUMD")
            self.pending.overridden_K = temperature
        else:
            self.set_stage(new_velocities_K=temperature)

    def time_step(self, command: Command) -> None:
        if len(command.words) == 2:
            raise command.error("mdflow md does not limit the distance moved in a step")
        command.expect(1)
        self.time_step_fs = command.number(0, "time step in fs", 0, 1000)

    def ensemble(self, command: Command) -> None:
        self.set_ensemble(read_ensemble(command))

    def set_ensemble(self, ensemble: Ensemble) -> None:
        self.current_ensemble = ensemble
        if thermostat := ensemble.thermostat:
            self.last_temperature_K = thermostat.final_temperature_K or thermostat.temperature_K

    def fix(self, command: Command) -> None:
        command.expect(1, 2)
        self.set_stage(fixed_group=motions.read_held_group(command, len(command.words)))

    def move(self, command: Command) -> None:
        self.set_stage(moved_group=motions.read_move(command))

    def deform(self, command: Command) -> None:
        self.set_stage(lengthening_A=motions.read_deform(command))

    def correct_velocity(self, command: Command) -> None:
        self.set_stage(momentum_correction=motions.read_correct_velocity(command))

    def replicate(self, command: Command) -> None:
        repeats = motions.read_repeats(command)
        self.repeats = tuple(old * new for old, new in zip(self.repeats, repeats, strict=True))
        if not self.system:
            return
        if self.runs or self.pending.before:
            raise command.error("replicate comes too late", "Move it to the top of the file")
        try:
            self.system = replicated(self.system, repeats)
            motions.check_copies_apart(self.system, repeats)
        except InputError as error:
            raise command.error(error.problem, "Use smaller repeat counts") from None
        if max(repeats) > 1:
            self.replicating = command

    def minimize(self, command: Command) -> None:
        asked = motions.read_minimize(command)
        if command.words[0].lower() == "sd":
            asked = replace(asked, fixed_group=self.pending.stage.fixed_group)
        elif self.pending.stage.fixed_group:
            self.note(command, "fire moves the fixed group too, as in GPUMD, and sd holds it")
        self.pending.before += (asked,)

    def change_box(self, command: Command) -> None:
        assert self.system
        change = motions.read_change_box(command)
        self.system = change.applied_to(self.system)
        self.pending.before += (change,)
        # Once the atoms have moved, their places cannot be foretold.
        if not self.runs and not any(isinstance(a, motions.Minimize) for a in self.pending.before):
            change.check_result(self.system)

    def dump_thermo(self, command: Command) -> None:
        command.expect(1)
        self.pending.thermo_every = command.integer(0, "interval", 1)
        self.set_stage(thermo_every=self.pending.thermo_every)

    def dump_restart(self, command: Command) -> None:
        command.expect(1)
        self.pending.restart_every = command.integer(0, "interval", 1)

    def dump(self, command: Command) -> None:
        self.pending.dumps += (requests.read_dump(command),)

    def compute_hnemd(self, command: Command) -> None:
        command.expect(4)
        every = command.integer(0, "interval", 1)
        x, y, z = (command.number(index, "driving force in 1/Å", -1, 1) for index in (1, 2, 3))
        if math.hypot(x, y, z) < 1e-30:
            raise command.error("the driving force is zero, and κ is divided by it")
        self.set_stage(driving_force_per_A=(x, y, z), heat_every=every, transverse_heat=True)

    def compute_hac(self, command: Command) -> None:
        self.pending.hac = requests.read_hac(command)

    def compute_shc(self, command: Command) -> None:
        self.pending.shc = shc = requests.read_shc(command)
        self.set_stage(spectrum=shc.correlation)

    def compute_dos(self, command: Command) -> None:
        self.pending.dos = dos = requests.read_dos(command)
        group = dos.correlation.group
        summed = group if group and group[1] >= 0 else None
        self.set_stage(vibrations=replace(dos.correlation, group=summed))

    def measure_fluid(self, command: Command) -> None:
        self.pending.fluid.take(command)

    compute_msd = compute_sdc = compute_viscosity = compute_rdf = measure_fluid

    def compute_elastic(self, command: Command) -> None:
        self.pending.before += (statics.read_elastic(command),)

    def compute_phonon(self, command: Command) -> None:
        self.pending.before += (statics.read_phonons(command, self.repeats),)

    def compute(self, command: Command) -> None:
        self.pending.compute = asked = requests.read_compute(command)
        if "temperature" in asked.quantities:
            self.set_stage(profile=Profile(asked.grouping, asked.sample_every, asked.samples))

    def run(self, command: Command) -> None:
        command.expect(1)
        steps = command.integer(0, "number of steps", 0)
        if not self.potential_path:
            raise command.error("no potential is set before this run", "Add: potential nep.txt")
        if not self.current_ensemble:
            raise command.error("no ensemble is set before this run", "Add one, like: ensemble nve")
        self.set_stage(steps=steps, time_step_fs=self.time_step_fs)
        run = self.pending
        if run.hac and not run.stage.driving_force_per_A:
            self.set_stage(heat_every=run.hac.sample_every, heat_is_instantaneous=True)
        run.line, run.kappa_temperature_K = command.line, self.last_temperature_K
        run.stage = self.current_ensemble.applied_to(run.stage)
        self.complete(command)
        self.pending, self.pending_lines = RunBlock(), {}
        if steps:
            self.runs.append(run)
        else:
            self.pending.before, self.pending.overridden_K = run.before, run.overridden_K
            self.pending.moves_cell = run.moves_cell
            self.set_stage(new_velocities_K=run.stage.new_velocities_K)

    def complete(self, command: Command) -> None:
        """Check the pending run as a whole, and supply velocities if none were given."""
        assert command.system is not None
        for about, text in check_run(self.pending, self.pending_lines, command.system):
            self.note(about, text)
        if lengthening := self.pending.stage.lengthening_A:
            whole = tuple(step * self.pending.stage.steps for step in lengthening)
            change = motions.ChangeBox(self.pending_lines["deform"], whole)
            self.system = change.applied_to(command.system)
        if is_langevin_hnemd(self.pending.stage):
            self.set_stage(adds_noise=True)
        self.pending.stage = self.pending.fluid.applied_to(self.pending.stage)
        self.rows += self.pending.rows_held(command.system)
        if self.rows > MAX_ROWS:
            raise command.error(
                f"the outputs would pass the limit of {MAX_ROWS:,} rows", "Use longer intervals"
            )
        if self.runs or self.pending.stage.new_velocities_K is not None:
            return
        if command.system.velocities is None:
            self.set_stage(new_velocities_K=DEFAULT_TEMPERATURE_K)
            self.note(
                command,
                f"no velocities are given, so they are drawn at {DEFAULT_TEMPERATURE_K:g} K",
            )
        elif self.replicating and self.pending.stage.steps:
            self.note(
                self.replicating,
                "every copy starts with the velocities of model.xyz, so all move alike unless "
                "the ensemble is a random one",
            )


def potential_named(command: Command) -> Path:
    return command.path.parent / command.word(0, "file").replace("\\", "/")


def read_run_in(path: Path, system: System, velocities_override: bool = False) -> RunIn:
    """Check every line against the structure. Raises InputError for the first that cannot run.

    With `velocities_override`, `velocity` lines leave the structure's velocities as they are.
    """
    return RunInParser(velocities_override).read(path, system)
