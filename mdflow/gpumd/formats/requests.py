"""The lines of a `run.in` that ask for correlations, group averages and trajectories."""

from dataclasses import dataclass
from pathlib import PurePosixPath

import numpy as np

from mdflow.core.protocol import Correlation
from mdflow.gpumd.formats.commands import Command

MAX_LAGS = 1_000_000
MAX_FREQUENCIES = 100_000
MAX_HISTORY = 500_000_000
"""Atoms times lags of a correlation, which are held in memory."""
MAX_GROUP_FREQUENCIES = 10_000_000
_ATOMS_FOR_A_GROUP = 64
"""What a group that is kept apart costs in memory."""

QUANTITY_WIDTHS = {
    "temperature": 1,
    "potential": 1,
    "force": 3,
    "virial": 9,
    "jp": 3,
    "jk": 3,
    "momentum": 3,
}
"""The components of each quantity, in the order of compute.out. Each has a column a group."""

DUMP_COLUMNS = {
    "mass": "mass",
    "velocity": "vel",
    "force": "forces",
    "potential": "energy_atom",
    "unwrapped_position": "unwrapped_position",
    "virial": "virial",
    "group_labels": "group",
}


@dataclass(frozen=True)
class Hac:
    """A `compute_hac` line: the heat current's autocorrelation, for Green–Kubo."""

    sample_every: int
    lags: int
    lags_per_row: int

    @property
    def rows(self) -> int:
        return self.lags // self.lags_per_row


@dataclass(frozen=True)
class SpectrumRequest:
    """A correlation, with the frequencies at which its transform is written."""

    correlation: Correlation
    frequencies: int
    max_omega: float
    """In rad/ps."""


@dataclass(frozen=True)
class Compute:
    grouping: int
    sample_every: int
    samples: int
    quantities: tuple[str, ...]
    """In the order of compute.out."""

    @property
    def row_every(self) -> int:
        return self.sample_every * self.samples


@dataclass(frozen=True)
class Dump:
    every: int
    name: str
    """If it ends in *, each frame has a file, with the step in place of the star."""
    quantities: tuple[str, ...] = ()
    group: tuple[int, int] | None = None
    with_totals: bool = True
    """The time, energy, virial and stress in the comment line."""


def read_hac(command: Command) -> Hac:
    command.expect(3)
    every, lags = command.integer(0, "interval", 1), command.integer(1, "lag count", 1, MAX_LAGS)
    return Hac(every, lags, command.integer(2, "number of lags in a row", 1, lags))


def optional_group(command: Command, index: int, lowest_label: int = 0) -> tuple[int, int] | None:
    if not command.words[index:]:
        return None
    if command.words[index].lower() != "group":
        raise command.error(f"expected 'group' but found {command.words[index][:40]!r}")
    return command.group(index + 1, lowest_label)


def check_history(correlation: Correlation, command: Command) -> None:
    if (system := command.system) is None:
        return
    atoms = len(system)
    if correlation.group and system.groups is not None:
        labels, label = system.groups[:, correlation.group[0]], correlation.group[1]
        if label >= 0:
            atoms = int(np.count_nonzero(labels == label))
        elif command.keyword != "compute_dos":
            atoms += _ATOMS_FOR_A_GROUP * (int(labels.max()) + 1)
    if correlation.lags * atoms > MAX_HISTORY:
        raise command.error(
            f"atoms times lags pass the limit of {MAX_HISTORY:,}", "Use a group, or fewer lags"
        )


def read_shc(command: Command) -> SpectrumRequest:
    command.expect(5, 8)
    group = optional_group(command, 5, lowest_label=-1)
    correlation = Correlation(
        command.integer(0, "interval", 1),
        command.integer(1, "lag count", 2, MAX_LAGS),
        command.integer(2, "axis", 0, 2),
        group,
    )
    frequencies = command.integer(3, "number of frequencies", 0, MAX_FREQUENCIES)
    if group and group[1] < 0 and command.system and command.system.groups is not None:
        if not (groups := int(command.system.groups[:, group[0]].max())):
            raise command.error(
                "−1 stands for every group but 0, and model.xyz has no other", "Name group 0"
            )
        if groups * frequencies > MAX_GROUP_FREQUENCIES:
            raise command.error(
                f"groups times frequencies pass the limit of {MAX_GROUP_FREQUENCIES:,}",
                "Ask for fewer",
            )
    return SpectrumRequest(correlation, frequencies, _max_omega(command, 4))


def read_dos(command: Command) -> SpectrumRequest:
    every, lags = command.integer(0, "interval", 1), command.integer(1, "lag count", 2, MAX_LAGS)
    max_omega, group, frequencies, index = _max_omega(command, 2), None, lags, 3
    while index < len(command.words):
        option = command.words[index].lower()
        if option == "group":
            group, index = command.group(index + 1, lowest_label=-1), index + 3
        elif option == "num_dos_points":
            frequencies = command.integer(index + 1, "number of frequencies", 1, MAX_FREQUENCIES)
            index += 2
        else:
            raise command.error(f"compute_dos has no option {option[:40]!r}")
    return SpectrumRequest(Correlation(every, lags, group=group), frequencies, max_omega)


def _max_omega(command: Command, index: int) -> float:
    return command.number(index, "highest angular frequency in rad/ps", 1e-9, 1e9)


def read_compute(command: Command) -> Compute:
    grouping = command.integer(0, "grouping method", 0)
    command.check_group(grouping)
    every, samples = command.integer(1, "interval", 1), command.integer(2, "sample count", 1)
    command.word(3, "quantity")
    asked = [word.lower() for word in command.words[3:]]
    _check_quantities(command, asked, QUANTITY_WIDTHS)
    return Compute(grouping, every, samples, tuple(q for q in QUANTITY_WIDTHS if q in asked))


def _check_quantities(command: Command, asked: list[str], known: dict) -> None:
    for quantity in asked:
        if quantity not in known:
            raise command.error(
                f"{command.keyword} has no quantity {quantity[:40]!r}",
                f"Choose from {', '.join(known)}",
            )


def read_dump(command: Command) -> Dump:
    if command.keyword == "dump_exyz":
        command.expect(1, 2, 3, 4, 5)
        flags = [command.integer(i, "switch", 0) for i in range(1, len(command.words))]
        names = ("velocity", "force", "potential")
        quantities = tuple(name for name, flag in zip(names, flags, strict=False) if flag)
        name = "dump.*.xyz" if any(flags[3:]) else "dump.xyz"
        return Dump(command.integer(0, "interval", 1), name, quantities)
    if command.keyword == "dump_position":
        group, others = _dump_options(command, 1)
        if others:
            raise command.error(f"dump_position has no option {others[0][:40]!r}")
        return Dump(command.integer(0, "interval", 1), "movie.xyz", (), group, with_totals=False)
    # Up to GPUMD 5.6, the line starts with a grouping method and a group.
    if len(command.words) >= 4 and all(word.lstrip("-").isdigit() for word in command.words[:3]):
        first, group = 2, None if command.words[0].startswith("-") else command.group(0)
        asked = [word.lower() for word in command.words[4:]]
        asked = ["group_labels" if word == "group" else word for word in asked]
    else:
        first, (group, asked) = 0, _dump_options(command, 2)
    every, name = command.integer(first, "interval", 1), command.word(first + 1, "file name")
    if PurePosixPath(name).name != name or "\\" in name or name == ".." or len(name) > 200:
        raise command.error(f"cannot dump to {name[:40]!r}", "Give a file name with no folder")
    _check_quantities(command, asked, DUMP_COLUMNS)
    if "group_labels" in asked:
        command.check_group(0)
    return Dump(every, name, tuple(q for q in DUMP_COLUMNS if q in asked), group)


def _dump_options(command: Command, index: int) -> tuple[tuple[int, int] | None, list[str]]:
    """The group, and the words that are no option. Every digit is written at either precision."""
    group = None
    others: list[str] = []
    while index < len(command.words):
        word = command.words[index].lower()
        if word == "group":
            group, index = command.group(index + 1), index + 3
        elif word == "precision":
            if command.word(index + 1, "precision").lower() not in ("single", "double"):
                raise command.error("the precision must be single or double")
            index += 2
        else:
            others.append(word)
            index += 1
    return group, others
