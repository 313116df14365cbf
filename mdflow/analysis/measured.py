"""Read a user's table of measured conductivities, as a spreadsheet or a person saved it."""

import csv
import re
import unicodedata
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path

from mdflow.core.errors import InputError
from mdflow.core.textfile import parse_number, read_text

MAX_BYTES = 1024**2
MAX_TITLE_ROWS = 50
_LAYOUT = "Head the columns material, temperature_K, kappa_W_mK and, if known, kappa_err_W_mK"
_MISSING = {"", "-", "–", "—", "na", "n/a", "#n/a", "nan", "null", "none"}
_SUMMARIES = {"total", "sum", "average", "mean"}
_KAPPA = r"(measured|exp|experimental)?(kappa|κ|k|lambda|λ|(thermal)?conductivity)(exp|measured)?"
_ERROR = r"(error|err|uncertainty|sigma|σ|std|sd|stddev|stderr|±)"
_NAMES = {
    "error": rf"({_KAPPA})?{_ERROR}({_KAPPA})?|[dδ]{_KAPPA}",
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

Row = tuple[int, list[str]]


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


def read_measured(path: Path) -> list[MeasuredValue]:
    text = read_text(path, MAX_BYTES)
    try:
        delimiter, columns, width, rows = _find_table(text, path)
    except csv.Error as error:
        raise InputError(f"this is not a CSV file ({error})", _LAYOUT, path=path) from None
    rows = [row for row in rows if _columns(row[1], path, row[0]) != columns]
    numeric = [columns[name].index for name in ("temperature", "kappa", "error") if name in columns]
    words = [w for _, cells in rows for i in numeric for c in cells[i : i + 1] for w in _parts(c)]
    mark = _decimal_mark(words, delimiter)
    values = []
    for line, cells in rows:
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


def _rows(text: str, delimiter: str) -> Iterator[Row]:
    # A comment may hold a stray quote, which would swallow the rows after it.
    lines = ["\n" if line.lstrip().startswith("#") else line + "\n" for line in text.split("\n")]
    if delimiter == " ":
        lines = [re.sub(r"\s+(?=[(\[±])|(?<=±)\s+", "", line.strip()) + "\n" for line in lines]
    reader = csv.reader(lines, delimiter=delimiter, skipinitialspace=True, strict=False)
    for cells in reader:
        if any(cells := [" ".join(cell.split()) for cell in cells]):
            yield reader.line_num, cells


def _find_table(text: str, path: Path) -> tuple[str, dict[str, _Column], int, list[Row]]:
    """The separator under which some early row is a heading, its columns, and the rows below."""
    for delimiter in ";\t,| ":
        rows = list(_rows(text, delimiter))
        for place, (line, cells) in enumerate(rows[:MAX_TITLE_ROWS]):
            if columns := _columns(cells, path, line):
                return delimiter, columns, len(cells), rows[place + 1 :]
    raise InputError(
        "no row heads a temperature column and a conductivity column, in units that are known",
        _LAYOUT,
        path=path,
    )


def _meaning(heading: str) -> tuple[str, str] | None:
    """The kind of column and its unit."""
    plain = unicodedata.normalize("NFKC", heading[:100]).lower().replace("+/-", "±")
    plain = re.sub(r"\bper\b|\bin\b|[^a-zκλσδ±%]", "", plain)
    for name, pattern in _NAMES.items():
        for unit in _UNITS[name]:
            if plain.endswith(unit) and re.fullmatch(pattern, plain.removesuffix(unit)):
                return name, unit
    return None


def _columns(cells: list[str], path: Path, line: int) -> dict[str, _Column] | None:
    found = [(index, meaning) for index, cell in enumerate(cells) if (meaning := _meaning(cell))]
    names = [name for _, (name, _) in found]
    if "temperature" not in names or "kappa" not in names:
        return None
    for name in ("temperature", "kappa", "error"):
        if names.count(name) > 1:
            raise InputError(f"two columns hold the {name}", "Keep one", path=path, line=line)
    return {name: _Column(index, unit) for index, (name, unit) in reversed(found)}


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
        errors = [_number(word.removesuffix("%").strip(), mark) * factor]
    if kelvin <= 0 or kappa <= 0 or any(error < 0 for error in errors):
        raise ValueError("a temperature, conductivity or error is not positive")
    material, source = text.get("material", ""), text.get("source", "")
    return [MeasuredValue(material, kelvin, kappa, errors[0] if errors else None, source)]
