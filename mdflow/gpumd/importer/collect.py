"""Pool the runs of finished GPUMD folders into state points."""

import os
from collections import Counter, defaultdict
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path

import numpy as np

from mdflow.core.elements import format_counts
from mdflow.core.evidence import Evidence, Measurement
from mdflow.core.system import System
from mdflow.gpumd.importer.discovery import FolderSearch, FoundRun, valid_unicode
from mdflow.gpumd.importer.material_names import name_by_shares
from mdflow.gpumd.importer.melting import LEAST_ORDER, lattice_order
from mdflow.gpumd.importer.unit_cells import cubic_cells, find_repeats

_SHOWN_WARNINGS = 6
_SHARED_ROWS = 4


def collect_evidence(
    folders: Sequence[Path], structure: Path | None = None, exclude: Sequence[str] = ()
) -> tuple[list[Evidence], list[str]]:
    """A state point for each set of replicas, and notes on what belongs to no point.

    `structure` serves the folders that have no model.xyz, and `exclude` holds patterns of folders.
    """
    search = FolderSearch(folders, structure, exclude)
    alike: dict[tuple, list[list[FoundRun]]] = defaultdict(list)
    for found in _without_duplicates(list(search)):
        points = alike[_state_point_key(found)]
        if point := next((point for point in points if _share_cell(point[0], found)), None):
            point.append(found)
        else:
            points.append([found])
    points = [point for group in alike.values() for point in group]
    potentials = {(p[0].potential.name, p[0].potential.sha256) for p in points}
    namesakes = Counter(name for name, _ in potentials)
    evidence = [each for p in points for each in _evidence(p, namesakes[p[0].potential.name] > 1)]
    evidence = _named_by_shares(evidence, [point[0].structure for point in points])
    notes = search.notes + [note for each in evidence for note in each.warnings[_SHOWN_WARNINGS:]]
    return list(map(_with_few_warnings, evidence)), list(dict.fromkeys(notes))


def _without_duplicates(every: list[FoundRun]) -> list[FoundRun]:
    """The runs, with each copy of a longer run marked as left out."""
    judged = list(every)
    owners: dict[str | bytes, int] = {}
    for number in sorted(range(len(every)), key=lambda n: _longest_first(every[n])):
        if not (reading := (found := every[number]).reading):
            continue
        shared = Counter(owners[row] for row in reading.sampled_rows if row in owners)
        often = (owner for owner, rows in shared.items() if rows >= _SHARED_ROWS)
        first = owners.get(reading.first_rows, min(often, default=None))
        if first is None:
            owners |= dict.fromkeys([reading.first_rows, *reading.sampled_rows], number)
            continue
        reason = f"it duplicates {every[first].name}: it is a copy, or had the same velocities."
        judged[number] = replace(found, reading=None, left_out=reason)
        if (kept := judged[first].reading) and found.setting != every[first].setting:
            doubt = (
                f"{every[first].name} has the same outputs as {found.name} but another run.in, so "
                "those of one are stale: remove the folder that never ran."
            )
            kept = replace(kept, warnings=[*kept.warnings, doubt])
            judged[first] = replace(judged[first], reading=kept)
    # Those with a reading come first, and so stand for their point.
    return sorted(judged, key=lambda found: not found.reading)


def _longest_first(found: FoundRun) -> tuple[int, int]:
    """A sort key: the longest run first, and then the one with the fewest warnings."""
    reading = found.reading
    return (-reading.measurement.stage.steps, len(reading.warnings)) if reading else (0, 0)


def _counts(system: System | None) -> dict[str, int]:
    return dict(sorted(Counter(system.symbols).items())) if system else {}


def _state_point_key(found: FoundRun) -> tuple:
    potential, system = found.potential, found.structure
    if system is None:
        # Nothing says that two such runs are of one material, unless they lie side by side.
        atoms: tuple = (found.folder.parent,)
    else:
        atoms = (*_counts(system).items(), round(float(system.masses.sum()), 1), system.periodic)
    return found.setting, potential.sha256 or potential.name, potential.additions, atoms


def _share_cell(one: FoundRun, other: FoundRun) -> bool:
    if one.reading and other.reading:
        first, second = one.reading.measurement.start, other.reading.measurement.start
    elif one.structure and other.structure:
        first, second = one.structure, other.structure
    else:
        return True
    # A barostat leaves each replica at a cell of its own. Otherwise 0.1% is already 0.5 GPa.
    tolerance = [0.001 if target is None else 0.02 for target in one.setting.relaxed_GPa]
    misfit = np.linalg.norm(first.cell - second.cell, axis=1) / np.linalg.norm(first.cell, axis=1)
    return len(first) == len(second) and bool((misfit < tolerance).all())


def _evidence(point: list[FoundRun], has_namesake: bool) -> list[Evidence]:
    """One for each direction. `has_namesake` if another potential has the same file name."""
    first, setting, potential = point[0], point[0].setting, point[0].potential
    system, counts = first.structure, _counts(first.structure)
    runs = _numbered_by_arrangement(point)
    repeats = find_repeats(system) if system else (1, 1, 1)
    folder = valid_unicode(os.path.commonpath([found.folder.resolve() for found in point]))
    name = potential.name + f" {potential.sha256[:8]}".rstrip() * has_namesake
    melts = _melts(point, repeats)
    provenance = {
        "no_lattice": next(iter(melts), ""),
        "source": folder,
        "cutoff_A": potential.cutoff_A,
        "equilibration_ps": min(found.earlier_ps for found in point),
    }
    evidence = Evidence(
        material=Path(folder).name,
        formula=format_counts(counts),
        potential=" + ".join([name, *potential.additions]),
        supercell="x".join(map(str, repeats)) if max(repeats) > 1 else "",
        temperature_K=setting.temperature_K,
        target_pressure_GPa=setting.target_pressure_GPa,
        method=setting.method,
        direction="",
        driving_force_per_A=setting.driving_force_per_A,
        engine="gpumd",
        counts=counts,
        runs=runs,
        missing_runs=len(point) - len(runs),
        unit_cells=cubic_cells(system.cell, repeats) if system and not melts else None,
        potential_sha256=potential.sha256,
        folder=folder,
        warnings=_warnings(point),
        provenance={key: value for key, value in provenance.items() if value},
    )
    return [replace(evidence, direction=direction) for direction in setting.directions or [""]]


def _melts(point: list[FoundRun], repeats: tuple[int, ...]) -> list[str]:
    """A clause for each run whose crystal melted. Its last frame knows better than its log."""
    signs = []
    for found in point:
        if not (reading := found.reading) or max(repeats) == 1:
            continue
        if reading.last_frame is None:
            signs.append(reading.sign_of_melting)
        elif lattice_order(reading.measurement.start, reading.last_frame, repeats) < LEAST_ORDER:
            signs.append("its atoms have left the lattice in restart.xyz")
    return list(filter(None, signs))


def _named_by_shares(points: list[Evidence], structures: list[System | None]) -> list[Evidence]:
    """One structure of each formula names it, so that a melt is called as its crystal is."""
    examples = {format_counts(_counts(each)): each for each in reversed(structures) if each}
    names = {formula: name_by_shares(each) for formula, each in examples.items()}
    return [
        replace(point, material=name, provenance=point.provenance | {"shares": name})
        if (name := names.get(point.formula))
        else point
        for point in points
    ]


def _numbered_by_arrangement(point: list[FoundRun]) -> list[Measurement]:
    """Two structures are one arrangement if like atoms lie within thermal motion of each other."""
    known: list[System | None] = []
    runs = []
    for found in point:
        if found.reading:
            same = (_is_same_arrangement(found.structure, other) for other in known)
            number = next((n for n, is_same in enumerate(same, 1) if is_same), None)
            if number is None:
                known.append(found.structure)
            folder, run = valid_unicode(found.folder.resolve()), found.reading.measurement
            runs.append(replace(run, arrangement=number or len(known), folder=folder))
    return runs


def _is_same_arrangement(one: System | None, other: System | None) -> bool:
    if one is other or one is None or other is None:
        return True
    if not np.array_equal(one.numbers, other.numbers):
        return False
    fractions = [system.positions @ np.linalg.inv(system.cell) for system in (one, other)]
    moves = ((fractions[0] - fractions[1] + 0.5) % 1 - 0.5) @ one.cell
    return bool(np.quantile(np.linalg.norm(moves - np.median(moves, axis=0), axis=1), 0.95) < 1.2)


def _warnings(point: list[FoundRun]) -> list[str]:
    every = [f"Left out {found.name}: {found.left_out}" for found in point if found.left_out]
    every += [warning for found in point if found.reading for warning in found.reading.warnings]
    return list(dict.fromkeys(every))


def _with_few_warnings(evidence: Evidence) -> Evidence:
    if (more := len(evidence.warnings) - _SHOWN_WARNINGS) <= 0:
        return evidence
    rest = f"The report's notes hold {more} more like these."
    return replace(evidence, warnings=[*evidence.warnings[:_SHOWN_WARNINGS], rest])
