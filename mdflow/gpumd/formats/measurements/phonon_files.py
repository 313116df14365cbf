"""Read `kpoints.in` and `basis.in`."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from itertools import pairwise
from pathlib import Path

import numpy as np

from mdflow.core.errors import InputError
from mdflow.core.system import System
from mdflow.core.textfile import (
    numbered_lines,
    numbered_words,
    parse_integer,
    parse_number,
    read_text,
)

KPOINTS, BASIS = "kpoints.in", "basis.in"
MAX_BYTES = 8 * 1024**2
MAX_WAVE_VECTORS = 100_000
STEPS_IN_SEGMENT = 100
_CORNER = "Write each as three fractions of the reciprocal vectors and a name, like: 0.5 0 0.5 X"


@dataclass(frozen=True, eq=False)
class Basis:
    """The atoms of one unit cell."""

    atoms: np.ndarray
    masses: np.ndarray
    labels: np.ndarray
    """For each atom of the structure, the place in `atoms` of the one that it repeats."""


@dataclass(frozen=True, eq=False)
class WaveVectors:
    points: np.ndarray
    """(k, 3). Along paths they are fractions of the reciprocal vectors, and otherwise in rad/Å."""
    paths: tuple[tuple[str, ...], ...] = ()
    """The names of each path's corners."""
    segments: np.ndarray | None = None
    """(segments, 3): from each corner to the next, in the same fractions."""


class _Numbers:
    """A file's numbers in turn, however they are spread over its lines."""

    def __init__(self, path: Path, text: str, remedy: str) -> None:
        self._path, self._remedy, self._line = path, remedy, 1
        self._words = ((line, word) for line, words in numbered_words(text) for word in words)

    def error(self, problem: str) -> InputError:
        return InputError(problem, self._remedy, path=self._path, line=self._line)

    def number(self, name: str, low: float, high: float, whole: bool = False) -> float:
        self._line, word = next(self._words, (self._line, ""))
        if not word:
            raise self.error(f"the file ends where {name} should be")
        try:
            value = (parse_integer if whole else parse_number)(word)
        except ValueError as error:
            raise self.error(f"cannot read {name}: {error}") from None
        if not low <= value <= high:
            raise self.error(f"{name} must be from {low:.10g} to {high:.10g}, not {value:.10g}")
        return value

    def integer(self, name: str, low: int, high: int) -> int:
        return int(self.number(name, low, high, whole=True))

    def expect_end(self, problem: str) -> None:
        self._line, word = next(self._words, (self._line, ""))
        if word:
            raise self.error(problem)


def read_kpoints(path: Path) -> WaveVectors:
    text = read_text(path, MAX_BYTES)
    if len(next(numbered_words(text), (0, []))[1]) != 1:
        return _along_paths(path, _read_paths(path, text))
    numbers = _Numbers(path, text, "Give the number of wave vectors, and then each one in 1/Å")
    count = numbers.integer("the number of wave vectors", 1, MAX_WAVE_VECTORS)
    points = [numbers.number("a wave vector's component", -1e6, 1e6) for _ in range(3 * count)]
    numbers.expect_end(f"there are more wave vectors than the {count} that the first line gives")
    return WaveVectors(np.reshape(points, (-1, 3)))


_Corner = tuple[int, list[float], str]
"""Its line, its place and its name."""


def _read_paths(path: Path, text: str) -> list[list[_Corner]]:
    """A blank line ends a path, and a comment does not."""
    paths: list[list[_Corner]] = [[]]
    corners = 0
    for line, content in numbered_lines(text):
        if not content.strip() and paths[-1]:
            paths.append([])
        if not (words := content.partition("#")[0].split(maxsplit=4)):
            continue
        try:
            if len(words) < 4:
                raise ValueError("it needs three numbers and a name")
            if max(map(abs, place := [*map(parse_number, words[:3])])) > 1e3:
                raise ValueError("it is over 1000 zones away")
            if (corners := corners + 1) * STEPS_IN_SEGMENT > MAX_WAVE_VECTORS:
                raise ValueError(f"the limit is {MAX_WAVE_VECTORS // STEPS_IN_SEGMENT} points")
        except ValueError as error:
            problem = f"cannot take this point: {error}"
            raise InputError(problem, _CORNER, path=path, line=line) from None
        paths[-1].append((line, place, words[3][:40]))
    if not corners:
        raise InputError("there are no points", _CORNER, path=path)
    return [*filter(None, paths)]


def _along_paths(path: Path, paths: list[list[_Corner]]) -> WaveVectors:
    """As in GPUMD, a later path lacks its first point, which shares a row with the last before."""
    for (line, _, _), *others in paths:
        if not others and len(paths) > 1:
            raise InputError(
                "this point is alone in its path, since a blank line ends a path",
                "Remove the blank lines within a path",
                path=path,
                line=line,
            )
    ends = [(a[1], b[1]) for corners in paths for a, b in pairwise(corners)]
    starts, stops = np.reshape(ends, (-1, 2, 3)).swapaxes(0, 1)
    between = np.linspace(starts, stops, STEPS_IN_SEGMENT + 1, axis=1)[:, 1:]
    names = tuple(tuple(name for _, _, name in corners) for corners in paths)
    return WaveVectors(np.vstack([paths[0][0][1], between.reshape(-1, 3)]), names, stops - starts)


def read_basis(path: Path, system: System) -> Basis:
    numbers = _Numbers(
        path,
        read_text(path, MAX_BYTES),
        "Give the number of atoms in the unit cell, the index and mass of each, and then for "
        f"each of the structure's {len(system)} atoms the one that it repeats, counting from 0",
    )
    count = numbers.integer("the number of atoms in the unit cell", 1, len(system))
    places: dict[int, int] = {}
    masses, labels = [], []
    for place in range(count):
        if places.setdefault(numbers.integer("an index", 0, len(system) - 1), place) != place:
            raise numbers.error("this atom is in the unit cell twice")
        masses.append(numbers.number("a mass in amu", 1e-6, 1e12))
    for atom in range(len(system)):
        labels.append(numbers.integer(f"the label of atom {atom}", 0, count - 1))
        if places.get(atom, labels[-1]) != labels[-1]:
            raise numbers.error(f"atom {atom} is in the unit cell, so its label is {places[atom]}")
    numbers.expect_end("there are more labels than atoms")
    return Basis(np.array(list(places)), np.array(masses), np.array(labels))


def first_cell_basis(system: System, repeats: Sequence[int]) -> Basis:
    """Of a structure that lists one whole unit cell after another."""
    count = len(system) // math.prod(repeats)
    return Basis(np.arange(count), system.masses[:count], np.arange(len(system)) % count)
