"""Read VASP's POSCAR and CONTCAR.

ASE and pymatgen refuse blank lines, comments and Fortran exponents. They also round a scaled cell's
positions differently, which would change the hash that names a stored run.
"""

import re
from collections.abc import Iterator
from pathlib import Path

import numpy as np

from mdflow.core.elements import ATOMIC_NUMBERS
from mdflow.core.errors import InputError
from mdflow.core.structure_checks import MAX_LENGTH_A
from mdflow.core.system import System
from mdflow.core.textfile import numbered_lines, parse_integer, parse_number, read_text
from mdflow.crystals.supercell import check_size

MAX_BYTES = 512 * 1024**2


class _PoscarLines:
    """The lines that hold more than a comment."""

    def __init__(self, text: str) -> None:
        self.number, self.wanted = 1, ""
        self.rest: Iterator[tuple[int, list[str]]] = (
            (number, words)
            for number, line in numbered_lines(text)
            if (words := re.sub("[!#].*", "", line).split()) or number == 1
        )

    def words(self, wanted: str) -> list[str]:
        self.wanted = wanted
        if (found := next(self.rest, None)) is None:
            raise ValueError("the file ends")
        self.number = found[0]
        return found[1]

    def vector(self, wanted: str) -> list[float]:
        words = self.words(wanted)
        if len(words) < 3:
            raise ValueError("the line has fewer than three numbers")
        return [_bounded(word) for word in words[:3]]


def _bounded(word: str, limit: float = MAX_LENGTH_A) -> float:
    if abs(value := parse_number(word)) > limit:
        raise ValueError(f"{word[:40]} is too large")
    return value


def _is_number(word: str) -> bool:
    return re.fullmatch(r"[-+−]?[0-9.,]+([eEdD][-+]?[0-9]+)?", word) is not None


def read_poscar(path: Path) -> System:
    lines = _PoscarLines(read_text(path, MAX_BYTES))
    try:
        return _read(lines)
    except InputError as error:
        raise InputError(error.problem, error.remedy, path=path, line=lines.number) from None
    except ValueError as error:
        raise InputError(
            f"{error}, where a POSCAR has {lines.wanted}",
            "Correct the line, and check that the file is complete",
            path=path,
            line=lines.number,
        ) from None


def _read(lines: _PoscarLines) -> System:
    title, words = lines.words("its title"), lines.words("the scale")
    if not title and not _is_number(words[0]):
        title, words = words, lines.words("the scale")
    is_three = len(words) > 2 and all(map(_is_number, words[:3]))
    scale = np.array([_bounded(word, 1e12) for word in words[: 3 if is_three else 1]])
    cell = np.array([lines.vector("a lattice vector") for _ in range(3)])
    if not is_three and scale[0] < 0:  # A volume.
        scale = np.cbrt(-scale / max(abs(np.linalg.det(cell)), 1e-12))
    numbers = _numbers(lines, title)
    mode = lines.words("Direct or Cartesian")[0].lower()
    if mode[0] == "s":
        mode = lines.words("Direct or Cartesian")[0].lower()
    if mode[0] not in "dfck":
        raise ValueError(f"the line says {mode[:20]!r}")
    wanted = f"one of its {len(numbers)} positions"
    positions = np.array([lines.vector(wanted) for _ in numbers])
    # Velocities come after a blank line.
    number, words = next(lines.rest, (0, []))
    if number == lines.number + 1 and _is_number(words[0]):
        lines.number = number
        raise InputError(f"there are more than {len(numbers)} positions", "Correct the counts")
    return System(
        numbers, (positions if mode[0] in "ck" else positions @ cell) * scale, cell * scale
    )


def _numbers(lines: _PoscarLines, title: list[str]) -> np.ndarray:
    names = counted = lines.words("its elements")
    if _is_number(names[0]):  # VASP 4 leaves the elements to the title.
        names = title
    else:
        counted = lines.words("the count of each element")
    counts = [parse_integer(word) for word in counted]
    check_size(sum(map(abs, counts)))
    symbols = [re.sub("[_/].*", "", name).capitalize() for name in names]
    if len(symbols) != len(counts) or not set(symbols) <= ATOMIC_NUMBERS.keys():
        raise InputError(
            f"{' '.join(names)[:40]!r} does not name an element for each of {len(counts)} counts",
            "List the elements on the line above their counts",
        )
    if min(counts) < 0 or not sum(counts):
        raise ValueError("a count is negative, or all are zero")
    return np.repeat([ATOMIC_NUMBERS[symbol] for symbol in symbols], counts)
