"""Read the `run.in` of a finished run, to learn what GPUMD did."""

from dataclasses import replace
from pathlib import Path

from mdflow.gpumd.formats.commands import USAGE, Command
from mdflow.gpumd.formats.ensembles import read_any_ensemble
from mdflow.gpumd.formats.run_in import DUMPS, RunIn, RunInParser, potential_named

_ONLY_OBSERVE = ("dump_", "compute_", "correct_velocity", "active", "minimize", "kspace")
_DRIVE_THE_ATOMS = ("compute_hnemdec", "compute_hnema")


class _FinishedRunParser(RunInParser):
    """Accepts any keyword of GPUMD's, and records those that mdflow could not run itself."""

    def take(self, command: Command) -> None:
        keyword = command.keyword
        if keyword == "replicate":
            self.repeats = tuple(
                count * command.integer(axis, "repeat count", 1)
                for axis, count in enumerate(self.repeats)
            )
        elif keyword == "dftd3":
            self.additions.append(" ".join([keyword, *command.words]).lower()[:40])
        elif keyword == "change_box":
            self.pending = replace(self.pending, moves_cell=True)
        elif keyword in USAGE and keyword not in (*DUMPS, "velocity"):
            self.since_run.clear()  # Older versions let a line repeat, and obey the last.
            super().take(command)
        elif keyword in _DRIVE_THE_ATOMS or not keyword.startswith((*_ONLY_OBSERVE, "velocity")):
            self.disturb(keyword[:40], moves_cell=keyword == "deform")
        elif keyword == "minimize" and command.words[3:4] == ["1"]:
            self.pending = replace(self.pending, moves_cell=True)

    def disturb(self, cause: str, moves_cell: bool) -> None:
        moves_cell = moves_cell or self.pending.moves_cell
        self.pending = replace(self.pending, disturbed_by=cause, moves_cell=moves_cell)

    def potential(self, command: Command) -> None:
        if self.potential_path:
            self.additions.append(potential_named(command).name)
        else:
            self.potential_path = potential_named(command)

    def time_step(self, command: Command) -> None:
        command.expect(1, 2)
        self.time_step_fs = command.number(0, "time step in fs", 0, 1000)
        if command.words[1:]:
            self.disturb("a varying time step", moves_cell=False)

    def ensemble(self, command: Command) -> None:
        self.set_ensemble(read_any_ensemble(command))

    def complete(self, command: Command) -> None:
        if self.in_force and self.in_force.unknown:
            self.disturb(f"the ensemble {self.in_force.unknown}", moves_cell=True)
        if self.time_step_fs < 1e-9:
            self.disturb("a time step of 0", moves_cell=False)


def read_finished_run_in(path: Path) -> RunIn:
    """What GPUMD was asked to do, with any of its keywords and without the other input files."""
    return _FinishedRunParser().read(path, None)
