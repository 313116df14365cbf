"""Read the `run.in` of a finished run, to learn what GPUMD did."""

from pathlib import Path

from mdflow.gpumd.formats.commands import USAGE, Command
from mdflow.gpumd.formats.ensembles import read_any_ensemble
from mdflow.gpumd.formats.run_in import DUMPS, FLUID, STATICS, RunIn, RunInParser, potential_named

_HARMLESS = ("dump_", "compute_", "velocity", "correct_velocity", "active", "minimize", "kspace")
_DRIVE_THE_ATOMS = ("compute_hnemdec", "compute_hnema", "deform", "move")
_NOT_READ = (
    *DUMPS,
    *FLUID,
    *STATICS,
    *_DRIVE_THE_ATOMS,
    "velocity",
    "correct_velocity",
    "minimize",
)


class _FinishedRunParser(RunInParser):
    """Accepts any keyword of GPUMD's, and records those that mdflow could not run itself."""

    def take(self, command: Command) -> None:
        keyword = command.keyword
        # The first only tuned the lists of early versions, and the second is part of the potential.
        if keyword in ("neighbor", "dftd3"):
            return
        if keyword == "change_box" or (keyword == "minimize" and command.words[3:4] == ["1"]):
            self.pending.moves_cell = True
        elif keyword in USAGE and keyword not in _NOT_READ:
            self.pending_lines.clear()  # Older versions let a line repeat, and obey the last.
            super().take(command)
        elif keyword in _DRIVE_THE_ATOMS or not keyword.startswith(_HARMLESS):
            self.pending.disturbed_by = keyword[:40]
            self.pending.moves_cell |= keyword == "deform"

    def potential(self, command: Command) -> None:
        """The first drives the atoms, so naming it again changes nothing."""
        self.potential_path = self.potential_path or potential_named(command)

    def time_step(self, command: Command) -> None:
        command.expect(1, 2)
        self.time_step_fs = command.number(0, "time step in fs", 0, 1000)
        if command.words[1:]:
            self.pending.disturbed_by = "a varying time step"

    def ensemble(self, command: Command) -> None:
        self.set_ensemble(read_any_ensemble(command))

    def complete(self, command: Command) -> None:
        if self.current_ensemble and self.current_ensemble.unknown:
            self.pending.disturbed_by = f"the ensemble {self.current_ensemble.unknown}"
            self.pending.moves_cell = True
        if self.time_step_fs < 1e-9:
            self.pending.disturbed_by = "a time step of 0"


def read_finished_run_in(path: Path) -> RunIn:
    """What GPUMD was asked to do, with any of its keywords and without the other input files."""
    return _FinishedRunParser().read(path, None)
