"""Read the rows of numbers in GPUMD's output files, however they were saved."""

import re
from dataclasses import dataclass
from itertools import groupby, islice
from pathlib import Path

import numpy as np

from mdflow.core.errors import InputError
from mdflow.core.textfile import numbered_lines, parse_number, read_text

MAX_BYTES = 1024**3
MAX_ROWS = 20_000_000
MAX_LINE_CHARACTERS = 2_000_000
MAX_LAYOUT_CHANGES = 10_000
GIVE_ORIGINAL = "Give the file as GPUMD wrote it"
_ROWS_AT_ONCE = 20_000
_NOT_FINITE = re.compile(r"[+-]?(nan(\(\w*\))?|inf(inity)?)", re.IGNORECASE)
_HEADERS = ("dump_thermo", "compute_shc", "num_atoms", "cell")

_Line = tuple[int, str]


class NotFinite(InputError):
    """The run that wrote the file blew up."""


@dataclass(frozen=True, eq=False)
class OutputTable:
    """The numbers of one output file, in pieces of equal width, as appended runs may differ."""

    path: Path
    pieces: list[np.ndarray]
    lines: np.ndarray
    """The line number of each row."""
    headers: dict[int, dict[str, list[str]]]
    """The `# key values` lines of GPUMD 5.6 and later, by the index of the row that follows."""
    is_cut: bool = False
    """The file ends in part of a row, which is left out."""

    def __len__(self) -> int:
        return len(self.lines)

    def error(self, row: int, problem: str, remedy: str) -> InputError:
        return InputError(problem, remedy, path=self.path, line=int(self.lines[row]))

    def check_widths(self, *widths: int) -> None:
        """Raises InputError at the first row that has none of these numbers of columns."""
        first = 0
        for piece in self.pieces:
            if piece.shape[1] not in widths:
                raise self._wrong_width(first, piece.shape[1], widths)
            first += len(piece)

    def _wrong_width(self, row: int, found: int, widths: tuple[int, ...]) -> InputError:
        return self.error(
            row,
            f"expected {' or '.join(map(str, widths))} columns but found {found}",
            "Check that the file is whole, and is from this run.in and structure",
        )

    def rows(self, span: range, *widths: int, finite: bool = True) -> np.ndarray:
        """Rows of one width, which is among `widths` if any are given."""
        found, first = [], 0
        for piece in self.pieces:
            part = piece[max(span.start - first, 0) : max(span.stop - first, 0)]
            if len(part):
                if widths and part.shape[1] not in widths:
                    raise self._wrong_width(max(first, span.start), part.shape[1], widths)
                widths = (part.shape[1],)
                found.append(part)
            first += len(piece)
        rows = np.concatenate(found) if found else np.empty((0, max(widths, default=0)))
        # Squares and products of anything larger overflow.
        if finite and not (is_good := (np.abs(rows) < 1e30).all(axis=1)).all():
            raise NotFinite(
                "a value is not finite, so the run blew up",
                "Run it again with a shorter time step or a sounder potential",
                path=self.path,
                line=int(self.lines[span.start + is_good.argmin()]),
            )
        return rows


def read_table(path: Path) -> OutputTable:
    text = read_text(path, MAX_BYTES)
    if text.count("\n") > MAX_ROWS:
        raise InputError(
            f"the file has more than the limit of {MAX_ROWS:,} lines", "Split the run", path=path
        )
    text, is_cut = _without_partial_row(text)
    pieces, numbers, count = [], [np.empty(0, int)], 0
    headers: dict[int, dict[str, list[str]]] = {}
    lines = numbered_lines(text)
    while batch := list(islice(lines, _ROWS_AT_ONCE)):
        rows: list[_Line] = []
        for number, line in batch:
            if len(line) > MAX_LINE_CHARACTERS:
                raise InputError(
                    f"the line is longer than the limit of {MAX_LINE_CHARACTERS:,} characters",
                    "Check that it is the file you meant",
                    path=path,
                    line=number,
                )
            data, _, comment = line.partition("#")
            if data.strip():
                rows.append((number, data))
            elif (words := comment.lower().split()) and words[0] in _HEADERS:
                headers.setdefault(count + len(rows), {})[words[0]] = words[1:]
        pieces += _parse(rows, path)
        if len(pieces) > MAX_LAYOUT_CHANGES:
            raise InputError(
                "the number of columns keeps changing", "Check that GPUMD wrote it", path=path
            )
        numbers.append(np.array([number for number, _ in rows], int))
        count += len(rows)
    return OutputTable(path, pieces, np.concatenate(numbers), headers, is_cut)


def _without_partial_row(text: str) -> tuple[str, bool]:
    """The text without a last row that a killed run cut short, and whether it had one."""
    *before, last = text[-3 * MAX_LINE_CHARACTERS :].rsplit("\n", 3)
    above = [words for line in before[-2:] if (words := line.partition("#")[0].split())]
    words = last.split()
    if not words or not above or "#" in last:
        return text, False
    # GPUMD writes a fixed number of decimals, and a spreadsheet drops zeros in every column.
    decimals = {len(word.partition(".")[2]) for row in (*above, words[:-1]) for word in row}
    is_short = len(decimals) == 1 and len(words[-1].partition(".")[2]) < min(decimals)
    if is_short or len(words) < len(above[-1]) or words[-1][-1] in "eE+-":
        return text[: -len(last)], True
    return text, False


def _parse(rows: list[_Line], path: Path) -> list[np.ndarray]:
    if not rows:
        return []
    try:
        return [np.loadtxt([text for _, text in rows], comments=None, ndmin=2)]
    except ValueError:
        values = [_parse_row(row, path) for row in rows]
        return [np.array(list(alike)) for _, alike in groupby(values, key=len)]


def _parse_row(row: _Line, path: Path) -> list[float]:
    try:
        return [np.nan if _NOT_FINITE.fullmatch(w) else parse_number(w) for w in row[1].split()]
    except ValueError as error:
        raise InputError(str(error), GIVE_ORIGINAL, path=path, line=row[0]) from None
