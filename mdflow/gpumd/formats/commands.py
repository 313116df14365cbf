"""The lines of a `run.in`, and checks of their values."""

from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from mdflow.core.errors import InputError
from mdflow.core.system import System
from mdflow.core.textfile import numbered_words, parse_integer, parse_number, read_text

MAX_BYTES = 1024**2
MAX_STEPS = 2**31 - 1
MAX_TEMPERATURE_K = 1e7

USAGE = {
    "potential": "FILE",
    "velocity": "TEMPERATURE [seed SEED]",
    "time_step": "FS",
    "ensemble": "NAME ...",
    "fix": "[GROUPING_METHOD] GROUP",
    "move": "[GROUPING_METHOD] GROUP VX VY VZ",
    "replicate": "N_A N_B N_C",
    "minimize": "sd|fire FORCE_TOLERANCE STEPS, and after fire [BOX_CHANGE [HYDROSTATIC]]",
    "change_box": "DELTA, or DELTA_X DELTA_Y DELTA_Z [STRAIN_YZ STRAIN_XZ STRAIN_XY]",
    "deform": "RATE X Y Z, or RATE_X RATE_Y RATE_Z X Y Z, where X, Y and Z are 0 or 1",
    "correct_velocity": "INTERVAL [GROUPING_METHOD]",
    "dump_thermo": "INTERVAL",
    "dump_restart": "INTERVAL",
    "dump_position": "INTERVAL [group METHOD GROUP] [precision single|double]",
    "dump_exyz": "INTERVAL [VELOCITY [FORCE [POTENTIAL [SEPARATE]]]], each of these 0 or 1",
    "dump_xyz": "INTERVAL FILE [group METHOD GROUP] [QUANTITY ...]",
    "compute_hnemd": "INTERVAL FE_X FE_Y FE_Z",
    "compute_hac": "INTERVAL LAGS LAGS_PER_ROW",
    "compute_shc": "INTERVAL LAGS AXIS FREQUENCIES MAX_OMEGA [group METHOD GROUP]",
    "compute_dos": "INTERVAL LAGS MAX_OMEGA [group METHOD GROUP] [num_dos_points COUNT]",
    "compute_msd": "INTERVAL LAGS [group METHOD GROUP | all_groups METHOD] [save_every STEPS]",
    "compute_sdc": "INTERVAL LAGS [group METHOD GROUP]",
    "compute_viscosity": "INTERVAL LAGS",
    "compute_rdf": "CUTOFF BINS INTERVAL [atom TYPE TYPE ...]",
    "compute_elastic": "STRAIN [cubic]",
    "compute_phonon": "[CUTOFF] DISPLACEMENT",
    "compute": "GROUPING_METHOD INTERVAL SAMPLES_PER_ROW QUANTITY ...",
    "run": "STEPS",
}


@dataclass(frozen=True)
class Command:
    """One line of the file."""

    path: Path
    line: int
    keyword: str
    words: list[str]
    system: System | None
    """The structure that the line must fit, if it is to be checked against one."""

    def error(self, problem: str, remedy: str = "") -> InputError:
        remedy = remedy or f"Write: {self.keyword} {USAGE.get(self.keyword, '...')}"
        return InputError(problem, remedy, path=self.path, line=self.line)

    def expect(self, *counts: int) -> None:
        if len(self.words) not in counts:
            raise self.error(f"{self.keyword} cannot take {len(self.words)} values")

    def word(self, index: int, name: str) -> str:
        if index >= len(self.words):
            raise self.error(f"the {name} is missing")
        return self.words[index]

    def number(self, index: int, name: str, low: float, high: float, whole: bool = False) -> float:
        kind = "whole number" if whole else "number"
        remedy = f"Give a {kind} from {low:.10g} to {high:.10g}"
        word = self.word(index, name)
        try:
            value = (parse_integer if whole else parse_number)(word)
        except ValueError as error:
            raise self.error(f"cannot read the {name}: {error}", remedy) from None
        if not low <= value <= high:
            raise self.error(f"the {name} cannot be {value:.10g}", remedy)
        return value

    def integer(self, index: int, name: str, low: int, high: int = MAX_STEPS) -> int:
        return int(self.number(index, name, low, high, whole=True))

    def temperature(self, index: int) -> float:
        return self.number(index, "temperature in K", 1e-30, MAX_TEMPERATURE_K)

    def group(self, index: int, lowest_label: int = 0) -> tuple[int, int]:
        """The grouping method at `index` and the label after it. −1 stands for every label."""
        method = self.integer(index, "grouping method", 0)
        label = self.integer(index + 1, "group", lowest_label)
        self.check_group(method, label)
        return method, label

    def check_group(self, method: int, label: int = -1) -> None:
        if self.system is None:
            return
        groups = self.system.groups
        if groups is None or method >= groups.shape[1]:
            raise self.error(
                f"model.xyz has no grouping method {method}",
                "Give it a group column for each method; they count from 0",
            )
        if label < 0 and not 0 <= groups[:, method].min() <= groups[:, method].max() < len(groups):
            raise self.error(
                f"grouping method {method} of model.xyz has a label below 0 or past the atom count",
                "Number the groups from 0",
            )
        if label >= 0 and not np.any(groups[:, method] == label):
            raise self.error(
                f"no atom of model.xyz is in group {label} of grouping method {method}",
                "Name a group that holds some of the atoms",
            )


def read_commands(path: Path, system: System | None) -> Iterator[Command]:
    for line, (keyword, *words) in numbered_words(read_text(path, MAX_BYTES)):
        yield Command(path, line, keyword.lower(), words, system)
