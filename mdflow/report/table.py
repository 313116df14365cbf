"""kappa.csv, and the same table for a terminal."""

import csv
import io
import math
from collections.abc import Sequence
from dataclasses import astuple, dataclass, fields
from pathlib import Path

from mdflow.core.textfile import write_text


@dataclass(frozen=True)
class Row:
    """The columns, in order. A result that does not exist is None, and an empty cell."""

    material: str
    formula: str
    potential: str
    supercell: str
    temperature_K: float
    target_pressure_GPa: float | None
    method: str
    direction: str
    driving_force_per_A: float
    engine: str
    kappa_W_mK: float | None = None
    kappa_err_W_mK: float | None = None
    pressure_GPa: float | None = None
    lattice_constant_A: float | None = None
    atoms: int = 0
    sampled_ps: float = 0.0
    mean_temperature_K: float | None = None
    arrangement_scatter_W_mK: float | None = None
    runs: int = 0
    missing_runs: int = 0
    folder: str = ""
    warnings: str = ""


_SETTINGS = {
    "potential": "{}",
    "supercell": "{}",
    "target_pressure_GPa": "{:g} GPa",
    "method": "{}",
    "direction": "along {}",
    "driving_force_per_A": "Fe = {:g}/Å",
    "engine": "{}",
}


def series_labels(rows: Sequence[Row]) -> list[str]:
    """Each row's material, with whichever settings other than temperature tell it apart."""
    varied = [name for name in _SETTINGS if len({getattr(row, name) for row in rows}) > 1]

    def setting(row: Row, name: str) -> str:
        value = getattr(row, name)
        return "cell kept" if value is None else _SETTINGS[name].format(value)

    return [", ".join([row.material, *(setting(row, name) for name in varied)]) for row in rows]


def write_csv(path: Path, rows: Sequence[Row]) -> None:
    text = io.StringIO()
    writer = csv.writer(text, lineterminator="\n")
    writer.writerow(field.name for field in fields(Row))
    writer.writerows(map(_cell, astuple(row)) for row in rows)
    write_text(path, text.getvalue())


def _cell(value: str | float | None) -> str:
    if isinstance(value, str):
        # A spreadsheet would run these as formulas.
        return f"'{value}" if value.lstrip().startswith(("=", "+", "-", "@")) else value
    return "" if value is None or not math.isfinite(value) else f"{value:.8g}"


def format_kappa(row: Row) -> str:
    """With two digits of the error."""
    if row.kappa_W_mK is None or not row.kappa_err_W_mK:
        return "none yet"
    decimals = max(0, 1 - math.floor(math.log10(row.kappa_err_W_mK)))
    return f"{row.kappa_W_mK:.{decimals}f} ± {row.kappa_err_W_mK:.{decimals}f}"


def align(lines: Sequence[Sequence[str]]) -> list[str]:
    widths = [max(map(len, column)) for column in zip(*lines, strict=True)]
    return ["  ".join(map(str.ljust, line, widths)).rstrip() for line in lines]
