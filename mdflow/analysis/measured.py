"""Read a user's table of measured conductivities, as a spreadsheet or a person saved it."""

import csv
import re
import sys
import unicodedata
from collections.abc import Iterator
from dataclasses import dataclass
from itertools import islice, product
from pathlib import Path
from typing import NamedTuple

from mdflow.core.errors import InputError
from mdflow.core.textfile import parse_number, read_text

MAX_BYTES = 1024**2
MAX_TITLE_ROWS = 50
_LAYOUT = "Head the columns material, temperature_K, kappa_W_mK and, if known, kappa_err_W_mK"
_PLAINLY = {
    "temperature": "kelvin, and head it temperature_K",
    "kappa": "W/m/K, and head it kappa_W_mK",
    "error": "one standard error in W/m/K, and head it kappa_err_W_mK",
}
_CLOSE = "Close it at the end of its cell, or remove it"
_MISSING = {"", "-", "–", "—", "na", "n/a", "#n/a", "nan", "null", "none"}
_SUMMARIES = {"total", "sum", "average", "mean"}
_KAPPA = r"(measured|exp|experimental)?(kappa|κ|k|lambda|λ|(thermal)?conductivity)(exp|measured)?"
_ERROR = r"(error|err|uncertainty|sigma|σ|std|sd|stddev|stderr|±)"
_NAMES = {
    "error": rf"({_KAPPA})?{_ERROR}(σ|sigma|sd)?({_KAPPA})?|[dδ]{_KAPPA}",
    "kappa": _KAPPA,
    "temperature": r"temperatures?|temp|t",
    "material": r"material|sample|name|compound|composition",
    "source": r"source|reference|ref|citation|doi",
}
_CONDUCTIVITY_UNITS = {"": 1.0, "wmk": 1.0, "wkm": 1.0, "wcmk": 100.0, "mwmk": 1e-3, "mwcmk": 0.1}
_UNITS = {
    "error": {**_CONDUCTIVITY_UNITS, "%": 0.01},
    "kappa": _CONDUCTIVITY_UNITS,
    "temperature": {"": 0.0, "k": 0.0, "kelvin": 0.0, "c": 273.15, "degc": 273.15},
    "material": {"": 0.0},
    "source": {"": 0.0},
}
"""A factor to W/m/K, or for temperature what to add."""
_GROUPED = r"[+-]?[1-9][0-9]{{0,2}}\{}[0-9]{{3}}"
_NUMERIC = re.compile(r"[+−-]?[.,]?\d[\d\s.,'’eEdD+−±/-]*")
_RAISED = re.compile("[⁺⁻]?[⁰¹²³⁴-⁹]+")
_COVERAGE = re.compile(r"(?<![\d.,])([123]|1\.96) ?[*×·x-]? ?(?=σ|\\?sigma|sd|std)")
_IDLE_DIGITS = re.compile(r"\[\d+\]|(?<=[a-zκλ])([_#]?\{?\d+| \d)(?![\d.,^]| ?[-/%*×·a-z])")
"""A citation, or an index as in T1 or k_33."""
_ARITHMETIC = re.compile(r"[\d√∛‰]|(?![κλσδ])[α-ω]")


class _Row(NamedTuple):
    line: int
    cells: list[str]
    lines: list[str]
    """As they stand in the file. A quoted cell can span several."""


@dataclass(frozen=True)
class MeasuredValue:
    """One row of a user's CSV, to draw beside the results."""

    material: str
    """Empty if the file names none."""
    temperature_K: float
    kappa_W_mK: float
    error_W_mK: float | None = None
    source: str = ""


@dataclass(frozen=True)
class _Column:
    index: int
    unit: str
    sigmas: float
    """How many standard errors an error's column gives."""


def read_measured(path: Path) -> list[MeasuredValue]:
    lines = read_text(path, MAX_BYTES).split("\n")
    try:
        delimiter, columns, heading = _find_heading(lines, path)
        rows = _rows_below(heading, lines, delimiter, columns, path)
    except csv.Error as error:
        raise InputError(f"this is not a CSV file ({error})", _LAYOUT, path=path) from None
    numeric = [columns[name].index for name in ("temperature", "kappa", "error") if name in columns]
    words = [w for row in rows for i in numeric for c in row.cells[i : i + 1] for w in _parts(c)]
    mark, width = _decimal_mark(words, delimiter), len(heading.cells)
    values = []
    for line, cells, _ in rows:
        if any(cells[width:]):
            remedy = "Put quotes around a name or number that holds the separator"
            raise InputError("the row has more cells than headings", remedy, path=path, line=line)
        try:
            values += _value(cells + [""] * width, columns, mark)
        except ValueError as error:
            raise InputError(str(error), "Correct or remove it", path=path, line=line) from None
    if not values:
        raise InputError("the file holds no measured value", _LAYOUT, path=path)
    return values


def _is_comment(line: str) -> bool:
    return line.lstrip().startswith("#")


def _rows(lines: list[str], delimiter: str, first: int = 1) -> Iterator[_Row]:
    """The rows of these lines, of which the first has the number `first`."""
    if delimiter == " ":
        within = r"\s+(?=[(\[±]|[^()\[\]]{0,40}[)\]])|(?<=±)\s+"
        lines = [re.sub(within, "", " ".join(line.split())) for line in lines]
    reader = csv.reader((f"{line}\n" for line in lines), delimiter=delimiter, skipinitialspace=True)
    start = 0
    for cells in reader:
        if any(cells := [" ".join(cell.split()) for cell in cells]):
            yield _Row(first + start, cells, lines[start : reader.line_num])
        start = reader.line_num


def _split(line: str, delimiter: str) -> list[str]:
    return next((row.cells for row in _rows([line], delimiter)), [])


def _find_heading(lines: list[str], path: Path) -> tuple[str, dict[str, _Column], _Row]:
    """The separator under which some early row is a heading, its columns, and that row."""
    # A comment may hold a stray quote, which would swallow the rows after it.
    plain = ["" if _is_comment(line) else line for line in lines]
    # NumPy writes its heading as a comment, and a spreadsheet may head its first column #.
    commented = [line.lstrip()[1:] if _is_comment(line) else "" for line in lines]
    for candidates, delimiter in product((plain, commented), ";\t,| "):
        for row in islice(_rows(candidates, delimiter), MAX_TITLE_ROWS):
            if columns := _columns(row.cells, path, row.line):
                return delimiter, columns, row
    unpaired = (n for n, line in enumerate(plain[:MAX_TITLE_ROWS], 1) if line.count('"') % 2)
    if line := next(unpaired, None):
        problem = "no row heads the columns, perhaps because of this line's open quote"
        raise InputError(problem, _CLOSE, path=path, line=line)
    raise InputError(
        "no row heads a temperature column and a conductivity column, in units that are known",
        _LAYOUT,
        path=path,
    )


def _rows_below(
    heading: _Row, lines: list[str], delimiter: str, columns: dict[str, _Column], path: Path
) -> list[_Row]:
    """The rows of values. None that has the look of one is passed over in silence."""

    def numbers(cells: list[str]) -> int:
        """How many of the temperature and the conductivity look like numbers."""
        places = (columns[name].index for name in ("temperature", "kappa"))
        return sum(bool(_NUMERIC.fullmatch(cells[i])) for i in places if i < len(cells))

    first = heading.line + len(heading.lines)
    below = lines[first - 1 :]
    is_named = all(
        column.index or name in ("material", "source") for name, column in columns.items()
    )
    starts = {
        cell for line in below if not _is_comment(line) for cell in _split(line, delimiter)[:1]
    }
    # Among rows that start 1, 2 and 4, a #3 was commented out.
    has_numbered_rows = any(map(str.isdigit, starts))
    doubtful = []
    for index, line in enumerate(below):
        if not _is_comment(line):
            continue
        is_row = is_named and numbers(cells := _split(line, delimiter))
        if is_row and re.match(r"#\d", cells[0]) and not has_numbered_rows:
            continue
        below[index] = ""
        if is_row and re.match(r"#\S|# \d", cells[0]) and cells[0].lstrip("# ") not in starts:
            doubtful.append(first + index)
    if doubtful:
        more = f", with {len(doubtful) - 1} more like it" * (len(doubtful) > 1)
        problem = f"this row is left out as a comment{more}"
        remedy = "If the # is part of a name, put the name in quotes"
        print("Warning:", InputError(problem, remedy, path=path, line=doubtful[0]), file=sys.stderr)
    rows = list(_rows(below, delimiter, first))
    for row in [heading, *rows]:
        if len(row.lines) > 1 or len(row.cells) == 1:
            unquoted = (_split(line.replace('"', ""), delimiter) for line in row.lines)
            if sum(numbers(cells) == 2 for cells in unquoted) > (numbers(row.cells) == 2):
                problem = "a quote that opens here takes in a row of values"
                raise InputError(problem, _CLOSE, path=path, line=row.line)
    return [row for row in rows if _columns(row.cells, path, row.line) != columns]


def _meaning(heading: str) -> tuple[str, str, float | None] | None:
    """The kind of column, its unit, and what `_sigmas` makes of it."""
    text = _RAISED.sub(lambda raised: f"^{raised[0]}", heading[:100])
    text = unicodedata.normalize("NFKC", text).lower().replace("+/-", "±")
    text = re.sub("[−–]", "-", text)
    plain = re.sub(r"\bper\b|\bin\b|[^a-zκλσδ±%]", "", text)
    for name, pattern in _NAMES.items():
        for unit in _UNITS[name]:
            if plain.endswith(unit) and re.fullmatch(pattern, plain.removesuffix(unit)):
                return name, unit, 1.0 if name in ("material", "source") else _sigmas(text)
    return None


def _sigmas(heading: str) -> float | None:
    """1, or 2 for 2σ. None if there is any other number or symbol, as in 1000/T or 10⁻² W/m/K."""
    quantity, watt, unit = heading.partition("w")
    rest = (
        quantity
        + watt
        + re.sub(r"([mk}]|\([^()]*\))[\^{($ ]{0,4}[-_ ]1(?![\d.,])|(?<=m)-1(?=[.,]k)", "", unit)
    )
    if _ARITHMETIC.search(_IDLE_DIGITS.sub("", _COVERAGE.sub("", rest))):
        return None
    return float(coverage[1]) if (coverage := _COVERAGE.search(rest)) else 1.0


def _columns(cells: list[str], path: Path, line: int) -> dict[str, _Column] | None:
    found = [(index, *meaning) for index, cell in enumerate(cells) if (meaning := _meaning(cell))]
    if not {"temperature", "kappa"} <= {name for _, name, _, _ in found}:
        return None
    columns: dict[str, _Column] = {}
    for index, name, unit, sigmas in found:
        if sigmas and name in columns and name in ("temperature", "kappa", "error"):
            raise InputError(f"two columns hold the {name}", "Keep one", path=path, line=line)
        if sigmas:
            columns.setdefault(name, _Column(index, unit, sigmas))
    # A column of 1000/T beside one of T does no harm.
    for index, name, _, _ in found:
        if name not in columns:
            raise InputError(
                f"the heading {cells[index][:100]!r} has a factor, a power or another symbol, "
                f"so the column is not plainly the {name.replace('kappa', 'conductivity')}",
                f"Convert it to {_PLAINLY[name]}",
                path=path,
                line=line,
            )
    return columns


def _parts(cell: str) -> list[str]:
    """The value and the error of `2.5 ± 0.1`, without any spaces between thousands."""
    parts = re.split(r"±|\+/?-", cell)
    return [re.sub(r"(?<=\d)[\s'’](?=\d{3}\b)", "", part.strip()) for part in parts]


def _decimal_mark(words: list[str], delimiter: str) -> str | None:
    """Going by numbers that can be read in only one way, or else by the separator."""
    seen = {
        max(".,", key=word.rfind)
        for word in words
        if re.search(r"[.,]\d", word)
        and not any(re.fullmatch(_GROUPED.format(m), word) for m in ".,")
    }
    if len(seen) == 1:
        return seen.pop()
    if not any("," in word for word in words):
        return "."
    return "," if delimiter == ";" and not any("." in word for word in words) else None


def _number(word: str, mark: str | None) -> float:
    other = {".": ",", ",": ".", None: ".,"}[mark]
    if mark and re.fullmatch(rf"[1-9]\d{{0,2}}(\{other}\d{{3}})+\{mark}\d+", word):
        word = word.replace(other, "")
    elif any(re.fullmatch(_GROUPED.format(each), word) for each in other):
        plain = re.sub("[.,]", "", word)
        raise ValueError(
            f"{word!r} could be {plain} or a thousandth of that (leave thousands unmarked)"
        )
    return parse_number(word.replace(",", "."))


def _value(cells: list[str], columns: dict[str, _Column], mark: str | None) -> list[MeasuredValue]:
    """Empty for a row whose conductivity was not measured, or that sums up the others."""
    text = {name: cells[column.index] for name, column in columns.items()}
    unit = {name: _UNITS[name][column.unit] for name, column in columns.items()}
    if text["kappa"].lower() in _MISSING or cells[0].lower().rstrip(":") in _SUMMARIES:
        return []
    kelvin = _number(_parts(text["temperature"])[0], mark) + unit["temperature"]
    kappa, *errors = (_number(word, mark) * unit["kappa"] for word in _parts(text["kappa"]))
    if text.get("error", "").lower() not in _MISSING:
        given, word = columns["error"].unit, _parts(text["error"])[-1]
        if given == "%" or word.endswith("%"):
            factor = kappa / 100
        else:
            factor = unit["error" if given else "kappa"]
        errors = [_number(word.removesuffix("%").strip(), mark) * factor / columns["error"].sigmas]
    if kelvin <= 0 or kappa <= 0 or any(error < 0 for error in errors):
        raise ValueError("a temperature, conductivity or error is not positive")
    material, source = text.get("material", ""), text.get("source", "")
    return [MeasuredValue(material, kelvin, kappa, errors[0] if errors else None, source)]
