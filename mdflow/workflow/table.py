"""Pool what a results folder holds into the table and figures."""

import math
from collections import defaultdict
from dataclasses import replace
from pathlib import Path
from typing import Any

from mdflow.analysis.checks import find_warnings
from mdflow.analysis.hnemd import summarise
from mdflow.core.errors import InputError
from mdflow.core.result import StageResult
from mdflow.report.table import Row, align, format_kappa, series_labels, write_csv
from mdflow.workflow.points import SAMPLE_STEPS, Point, with_conditions
from mdflow.workflow.record import read_record, recorded_steps
from mdflow.workflow.run_folder import RunFolder
from mdflow.workflow.storage import PLAN_FILE, read_json

SHOWN_ROWS = 40


def read_plan(out: Path) -> tuple[list[Point], dict[str, Any]]:
    """The points and plot settings of the latest launch."""
    if not (stored := read_json(out / PLAN_FILE)):
        raise InputError(
            "no study has been started here", "Give the results folder of `mdflow run`", path=out
        )
    return [Point(**with_conditions(point)) for point in stored["points"]], stored["plot"]


def pool_point(out: Path, point: Point, unfinished_too: bool = False) -> Row:
    conditions, folders = point.conditions, [RunFolder(out, run) for run in point.runs]
    least = 2 * SAMPLE_STEPS if unfinished_too else point.production_steps
    arrangements: dict[int, list[StageResult]] = defaultdict(list)
    missing, run_warnings = [], []
    for folder in folders:
        if recorded_steps(folder.result) < least:
            missing.append(folder)
            continue
        record = read_record(folder.result, point.production_steps)
        arrangements[folder.run.arrangement if point.mixed else 1].append(record.production)
        run_warnings += record.warnings
    row = Row(
        material=point.material,
        formula=point.formula,
        potential=point.potential,
        supercell="x".join(map(str, conditions.recipe.repeats)),
        temperature_K=conditions.temperature_K,
        target_pressure_GPa=conditions.pressure_GPa,
        method=conditions.method,
        direction=conditions.direction,
        driving_force_per_A=conditions.driving_force_per_A,
        engine=conditions.engine,
        atoms=conditions.recipe.atoms,
        runs=len(folders) - len(missing),
        missing_runs=len(missing),
        folder=f"runs/{conditions.name}",
    )
    warnings = [
        *_missing_warning(missing, len(folders)),
        *point.warnings,
        *dict.fromkeys(run_warnings),
    ]
    if arrangements:
        summary = summarise(
            list(arrangements.values()),
            "xyz".index(conditions.direction),
            conditions.temperature_K,
            conditions.driving_force_per_A,
            SAMPLE_STEPS * conditions.time_step_fs / 1000,
        )
        kappa, cells = summary.kappa_W_mK, point.unit_cells
        if math.isfinite(kappa.mean + kappa.error):
            warnings += find_warnings(
                summary,
                conditions.temperature_K,
                conditions.pressure_GPa,
                conditions.driving_force_per_A,
            )
            row = replace(
                row,
                kappa_W_mK=kappa.mean,
                kappa_err_W_mK=kappa.error,
                pressure_GPa=summary.pressure_GPa.mean,
                lattice_constant_A=(summary.volume_A3 / cells) ** (1 / 3) if cells else None,
                sampled_ps=summary.sampled_ps,
                mean_temperature_K=summary.temperature_K.mean,
                arrangement_scatter_W_mK=kappa.arrangement_scatter,
            )
        else:
            warnings.append("The heat current is not finite: use a shorter time step.")
    return replace(row, warnings=" ".join(warnings))


def _missing_warning(missing: list[RunFolder], planned: int) -> list[str]:
    if not missing:
        return []
    causes = [failure["cause"] for failure in map(RunFolder.failure, missing) if failure]
    count = f"Missing {len(missing)} of {planned} runs"
    return [
        f"{count}, after a failure. {causes[0]}" if causes else f"{count}: run the study again."
    ]


def write_outputs(out: Path) -> str:
    """Write kappa.csv and figures/, and return a summary for the terminal."""
    from mdflow.report.figures import write_figures

    points, plot = read_plan(out)
    rows = [pool_point(out, point) for point in points]
    write_csv(out / "kappa.csv", rows)
    write_figures(out / "figures", rows, **plot)
    shown = list(zip(series_labels(rows), rows, strict=True))[:SHOWN_ROWS]
    cells = [(label, f"{row.temperature_K:g}", format_kappa(row)) for label, row in shown]
    heading, *aligned = align([("Material", "T (K)", "κ (W/m/K)"), *cells])
    lines = ["", heading]
    for line, (_, row) in zip(aligned, shown, strict=True):
        lines += [line, f"    Warning: {row.warnings}"] if row.warnings else [line]
    if len(rows) > SHOWN_ROWS:
        lines.append(f"and {len(rows) - SHOWN_ROWS} more rows")
    return "\n".join([*lines, f"Table: {out / 'kappa.csv'}", f"Figures: {out / 'figures'}"])
