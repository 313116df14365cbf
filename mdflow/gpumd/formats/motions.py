"""The lines of a `run.in` that move atoms or the box, other than by an ensemble."""

from dataclasses import dataclass, replace

import numpy as np

from mdflow.core.errors import InputError
from mdflow.core.protocol import MomentumCorrection, MovedGroup, Vector
from mdflow.core.structure_checks import MAX_LENGTH_A, check_system
from mdflow.core.system import System
from mdflow.gpumd.formats.commands import Command

MAX_SPEED_A_FS = 10.0


@dataclass(frozen=True)
class Minimize:
    tolerance_eV_A: float
    steps: int
    moves_cell: bool = False
    keeps_shape: bool = False
    fixed_group: tuple[int, int] | None = None


@dataclass(frozen=True)
class ChangeBox:
    command: Command
    lengthening_A: tuple[float, ...]
    """Of the cell's xx, yy and zz."""
    shears: tuple[float, ...] = (0.0, 0.0, 0.0)
    """The entries yz, xz and xy of the symmetric strain tensor."""

    def applied_to(self, system: System) -> System:
        added, (yz, xz, xy) = np.array(self.lengthening_A), self.shears
        xx, yy, zz = 1 + added / np.where(added, system.cell.diagonal(), 1)
        stretch = np.array([[xx, xy, xz], [xy, yy, yz], [xz, yz, zz]])
        if np.linalg.eigvalsh(stretch).min() < 1e-3:
            raise self.command.error("this would flatten the box", "Change it by less")
        return replace(system, positions=system.positions @ stretch, cell=system.cell @ stretch)

    def check_result(self, system: System) -> None:
        try:
            check_system(system)
        except InputError as error:
            raise self.command.error(
                f"after this, {error.problem}", "Give the change of each length, in Å"
            ) from None


def read_repeats(command: Command) -> tuple[int, ...]:
    command.expect(3)
    return tuple(command.integer(axis, "repeat count", 1) for axis in range(3))


def check_copies_apart(supercell: System, repeats: tuple[int, ...]) -> None:
    """Along a periodic direction, copies are as far apart as the images that were checked."""
    if np.any(np.greater(repeats, 1) & ~np.array(supercell.periodic)):
        check_system(supercell)


def read_minimize(command: Command) -> Minimize:
    method = command.word(0, "method").lower()
    if method not in ("sd", "fire"):
        raise command.error(f"there is no method {method[:40]!r}")
    command.expect(*((3,) if method == "sd" else (3, 4, 5)))
    tolerance = command.number(1, "force tolerance in eV/Å", -1e30, 1e30)
    switches = [bool(command.integer(i, "switch", 0, 1)) for i in range(3, len(command.words))]
    moves_cell, keeps_shape = (*switches, False, False)[:2]
    steps = command.integer(2, "number of steps", 1)
    return Minimize(tolerance, steps, moves_cell, keeps_shape)


def read_change_box(command: Command) -> ChangeBox:
    command.expect(1, 3, 6)
    count = len(command.words)
    lengths = [_length(command, index, "change of length in Å") for index in range(min(count, 3))]
    shears = tuple(command.number(index, "shear strain", -1, 1) for index in range(3, count))
    lengthening = tuple(lengths * 3)[:3]
    _check_edges(command, lengthening)
    return ChangeBox(command, lengthening, shears or (0.0, 0.0, 0.0))


def read_deform(command: Command) -> Vector | None:
    """The lengthening of x, y and z in one step, in Å."""
    command.expect(4, 6)
    rates = [_length(command, i, "rate in Å a step") for i in range(len(command.words) - 3)] * 3
    x, y, z = (rates[axis] * bool(command.integer(axis - 3, "switch", 0)) for axis in range(3))
    _check_edges(command, (x, y, z))
    if command.system and np.any(np.array([x, y, z])[~np.array(command.system.periodic)]):
        raise command.error("an open direction cannot be deformed", "Make it periodic in model.xyz")
    return (x, y, z) if any((x, y, z)) else None


def _length(command: Command, index: int, name: str) -> float:
    return command.number(index, name, -MAX_LENGTH_A, MAX_LENGTH_A)


def _check_edges(command: Command, lengthening: tuple[float, ...]) -> None:
    if command.system and np.any(np.array(lengthening)[command.system.cell.diagonal() < 1e-6]):
        raise command.error(
            "the cell's vectors a, b and c do not point along x, y and z, so it has no such length",
            "Turn the cell in model.xyz so that they do",
        )


def read_move(command: Command) -> MovedGroup:
    command.expect(4, 5)
    group = read_held_group(command, len(command.words) - 3)
    limit = MAX_SPEED_A_FS
    x, y, z = (command.number(index, "velocity in Å/fs", -limit, limit) for index in (-3, -2, -1))
    return MovedGroup(group, (x, y, z))


def read_held_group(command: Command, words: int) -> tuple[int, int]:
    """The first one or two words of `fix` or `move`."""
    method = command.integer(0, "grouping method", 0) if words == 2 else 0
    label = command.integer(words - 1, "group", 0)
    command.check_group(method, label)
    groups = command.system.groups if command.system else None
    if groups is not None and (groups[:, method] == label).all():
        raise command.error(
            f"every atom of model.xyz is in group {label} of grouping method {method}",
            f"{command.keyword.capitalize()} a group that holds some of the atoms",
        )
    return method, label


def read_correct_velocity(command: Command) -> MomentumCorrection:
    command.expect(1, 2)
    grouping = command.integer(1, "grouping method", 0) if command.words[1:] else None
    if grouping is not None:
        command.check_group(grouping)
    return MomentumCorrection(command.integer(0, "interval", 1), grouping)
