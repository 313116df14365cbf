"""The two syntaxes of `nep.txt`: lines in a fixed order, or named lines and blocks."""

import re
from collections.abc import Callable
from pathlib import Path
from typing import TypeVar

import numpy as np

from mdflow.core.errors import InputError
from mdflow.core.textfile import numbered_words, parse_integer, parse_number

MAX_PARAMETERS = 10_000_000
REMEDY = "Use the nep.txt as the trainer wrote it"

_MAX_RECORDS = 100
_Value = TypeVar("_Value", int, float)


class NepLines:
    """The file's lines in order, remembering the last one for error messages."""

    def __init__(self, path: Path, text: str) -> None:
        self.path, self.text = path, text
        self.remaining = numbered_words(self.text)
        self.line = 1
        self.unterminated_line = 0 if self.text.endswith("\n") else self.text.count("\n") + 1

    def truncated(self, detail: str) -> InputError:
        return self.error(f"the file is truncated: {detail}", "Copy it again")

    def error(self, problem: str, remedy: str = REMEDY) -> InputError:
        return InputError(problem, remedy, path=self.path, line=self.line)

    def has(self, keyword: str) -> bool:
        return bool(re.search(rf"(?im)^[^\S\n]*+{keyword}\b", self.text))

    def words(self, wanted: str) -> list[str]:
        try:
            self.line, words = next(self.remaining)
        except StopIteration:
            raise self.truncated(f"it ends before its '{wanted}' line") from None
        if self.line == self.unterminated_line and wanted.lower().startswith(words[0].lower()[:3]):
            raise self.truncated(f"it ends in its '{wanted}' line")
        return words

    def parse(self, parser: Callable[[str], _Value], word: str) -> _Value:
        try:
            return parser(word)
        except ValueError as error:
            raise self.error(str(error)) from None

    def header(
        self, keyword: str, parser: Callable[[str], _Value], counts: set[int]
    ) -> list[_Value]:
        found, *words = self.words(keyword)
        if found.lower() != keyword.lower():
            raise self.error(f"expected '{keyword}' but found {found[:40]!r}")
        if len(words) not in counts:
            allowed = " or ".join(map(str, sorted(counts)))
            raise self.error(f"'{keyword}' takes {allowed} numbers, not {len(words)}")
        return [self.parse(parser, word) for word in words]

    def parameter(self, word: str) -> float:
        if abs(value := self.parse(parse_number, word)) > 1e30:
            raise self.error(f"{word[:40]} is too large for a parameter")
        return value

    def parameters(self, sizes: list[int]) -> list[np.ndarray]:
        """The networks, bias, radial and angular coefficients, scales and flexible ZBL."""
        values: list[float] = []
        total, previous = sum(sizes), ""
        if total > MAX_PARAMETERS:
            raise self.error(f"{total:,} parameters are over the limit of {MAX_PARAMETERS:,}")
        for self.line, words in self.remaining:  # noqa: B020
            if len(words) > 1:
                raise self.error(f"expected one number but found {len(words)} words")
            if len(values) == total:
                raise self.error(f"the header describes {total} parameters, but more follow")
            if self.line == self.unterminated_line and _is_cut_short(words[0], previous):
                raise self.truncated(f"it ends inside parameter {len(values) + 1} of {total}")
            values.append(self.parameter(words[0]))
            previous = words[0]
        if len(values) < total:
            raise self.truncated(f"it holds {len(values)} of its {total} parameters")
        return np.split(np.array(values), np.cumsum(sizes)[:-1])


class NepRecords(NepLines):
    """A file with a `format_version`: named lines in any order, and `@ NAME COUNT` blocks."""

    def __init__(self, path: Path, text: str) -> None:
        super().__init__(path, text)
        self._fields = {"nep": next(self.remaining)}
        self._blocks: dict[str, tuple[int, list[float]]] = {}
        for self.line, words in self.remaining:  # noqa: B020
            line, is_block = self.line, words[0] == "@"
            if is_block and line == self.unterminated_line:
                raise self.truncated("it ends before the numbers of a block")
            if not (len(words) == 3 if is_block else words[0].isidentifier()):
                raise self.error("expected a named line, or a block as in '@ q_scaler 30'")
            name = words[is_block].lower()[:40]
            if name in self._fields or name in self._blocks:
                raise self.error(f"'{name}' is given twice")
            if is_block:
                self._blocks[name] = line, self._block(name, self.parse(parse_integer, words[2]))
            else:
                self._fields[name] = line, words
            if len(self._fields) + len(self._blocks) > _MAX_RECORDS:
                raise self.error(f"there are over {_MAX_RECORDS} named lines and blocks")

    def _block(self, name: str, count: int) -> list[float]:
        if not 0 <= count <= MAX_PARAMETERS - sum(len(own) for _, own in self._blocks.values()):
            raise self.error(f"the blocks may hold up to {MAX_PARAMETERS:,} numbers")
        values: list[float] = []
        # A number may lack its exponent by right, unless all the others have one.
        previous, is_fixed_format = "", True
        while len(values) < count:
            self.line, words = next(self.remaining, (self.line, []))
            if not words:
                raise self.truncated(f"'{name}' holds {len(values)} of its {count} numbers")
            if words[0] == "@" or len(values) + len(words) > count:
                raise self.error(f"'{name}' does not hold the {count} numbers that it declares")
            for place, word in enumerate(words, start=1):
                is_last = self.line == self.unterminated_line and place == len(words)
                if is_last and _is_cut_short(word, previous * is_fixed_format):
                    raise self.truncated(f"it ends inside a number of '{name}'")
                values.append(self.parameter(word))
                previous, is_fixed_format = word, is_fixed_format and "e" in word.lower()
        return values

    def has(self, keyword: str) -> bool:
        return keyword in self._fields

    def words(self, wanted: str) -> list[str]:
        if wanted.lower() not in self._fields:
            if not self._blocks:
                raise self.truncated(f"it ends before its '{wanted}' line")
            raise InputError(f"the file has no '{wanted}' line", REMEDY, path=self.path)
        self.line, words = self._fields.pop(wanted.lower())
        if self.line == self.unterminated_line and not self._blocks:
            raise self.truncated(f"it ends in its '{wanted}' line")
        return words

    def parameters(self, sizes: list[int]) -> list[np.ndarray]:
        *trained, scales, repulsion = sizes
        wanted = {"parameters": sum(trained), "q_scaler": scales, "zbl_parameters": repulsion}
        values: list[float] = []
        for name, count in wanted.items():
            if count and name not in self._blocks:
                self.line = self.text.rstrip().count("\n") + 1
                raise self.truncated(f"it has no block '{name}'")
            self.line, own = self._blocks.pop(name, (self.line, []))
            if len(own) != count:
                raise self.error(f"the header describes {count} numbers, not {len(own)}")
            values += own
        # What is left may change the energy, as a later term of the model would.
        for name, (self.line, _) in [*self._fields.items(), *self._blocks.items()]:  # noqa: B020
            raise self.error(f"a plain potential has no '{name}'")
        return np.split(np.array(values), np.cumsum(sizes)[:-1])


def _is_cut_short(word: str, previous: str) -> bool:
    """Whether the last number was cut: trainers write one fixed format, with an exponent."""
    if re.fullmatch(r"[+-]|[+-]?[0-9.]++[eEdD][+-]?", word):
        return True
    exponent = re.compile(r"\.[0-9]{6,}[eEdD][+-][0-9]{2,}$")
    cut = re.fullmatch(r"[+-]?[0-9](\.[0-9]*([eEdD][+-][0-9])?)?", word)
    return bool(exponent.search(previous) and cut)
