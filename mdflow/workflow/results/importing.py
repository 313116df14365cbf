"""Store what finished GPUMD runs hold in a results folder, which then needs them no more."""

from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path

from mdflow.core.errors import InputError
from mdflow.core.evidence import Evidence
from mdflow.crystals.formula import read_formula, total_of
from mdflow.gpumd.importer.collect import collect_evidence
from mdflow.gpumd.importer.discovery import valid_unicode
from mdflow.methods.hnemd.pairing import pair_with_ballistic
from mdflow.render.wording import listed
from mdflow.store.files import CONTROLLER_LOCK, IMPORT_FILE, PLAN_FILE, try_lock
from mdflow.store.imported import IMPORT_FOLDER, write_imported
from mdflow.workflow.results import table

_SHOWN_NOTES = 30
_CHOOSE_ANOTHER = "Give --out a new folder"


def import_runs(
    folders: Sequence[Path],
    out: Path,
    structure: Path | None = None,
    exclude: Sequence[str] = (),
    names: Sequence[str] = (),
) -> str:
    """Write the tables and the report, and return a summary for the terminal.

    An earlier import in `out` is replaced. Each of `names` is like OLD=NEW.
    """
    if (out / IMPORT_FILE).exists():  # The second time, a shell's * takes the results too.
        folders = [folder for folder in folders if folder.resolve() != out.resolve()] or folders
    _check_out(out, folders)
    for pair in names:
        if not all(part.strip() for part in pair.rpartition("=")):
            raise InputError(f"cannot read --name {pair!r}", "Write it like --name Mg0.5Ni0.5O=MNO")
    points, notes = collect_evidence(folders, structure, exclude)
    if not points:
        raise InputError(
            "\n  ".join(["found no run to import.", *_first(notes)]).rstrip("."),
            "" if notes else "Give folders that hold a run.in and its outputs, at any depth",
        )
    points, pairs = pair_with_ballistic(_renamed(points, names))
    (out / IMPORT_FOLDER).mkdir(parents=True, exist_ok=True)
    if not (lock := try_lock(out / CONTROLLER_LOCK)):
        raise InputError("another mdflow is writing here", "Wait for it to end", path=out)
    with lock:
        write_imported(out, points, [*pairs, *notes])
        return table.write_outputs(out)


def _renamed(points: list[Evidence], names: Sequence[str]) -> list[Evidence]:
    new_names: dict[Evidence, str] = {}
    for pair in map(valid_unicode, names):
        # A folder's name, and so a material's, may hold = too.
        splits = [(pair[:n].strip(), pair[n + 1 :].strip()) for n, c in enumerate(pair) if c == "="]
        found = {point: new for old, new in splits for point in points if _is_called(point, old)}
        if not found:
            raise InputError(
                f"--name {pair!r} names no material of these runs",
                f"Before the =, give {listed((point.material for point in points), 20, last='or')}",
            )
        for point, new in found.items():
            if new_names.setdefault(point, new) != new:
                raise InputError(f"--name gives {point.material} two names", "Keep one")
    return [replace(point, material=new_names.get(point, point.material)) for point in points]


def _is_called(point: Evidence, name: str) -> bool:
    """Whether this is its name, or its formula in any order and at any scale."""
    if name == point.material:
        return True
    try:
        amounts = total_of(read_formula(name).terms)
    except InputError:
        return False
    scale = sum(point.counts.values()) / float(sum(amounts.values()))
    return amounts.keys() == point.counts.keys() and all(
        abs(float(amounts[element]) * scale - count) < 1 for element, count in point.counts.items()
    )


def _check_out(out: Path, folders: Sequence[Path]) -> None:
    real = out.resolve()
    for folder in folders:
        source = folder.resolve()
        if real.is_relative_to(source) or any(
            source.is_relative_to(real / name) for name in (IMPORT_FOLDER, "figures")
        ):
            raise InputError(
                f"the results would be written into {folder}, which is only read",
                f"Give --out a folder outside it, such as {source}-results",
                path=out,
            )
    if out.exists() and not out.is_dir():
        raise InputError("this is not a folder", _CHOOSE_ANOTHER, path=out)
    if (out / PLAN_FILE).exists():
        raise InputError("this folder holds the results of a study", _CHOOSE_ANOTHER, path=out)
    if not (out / IMPORT_FILE).exists():
        for name in ("run.in", "kappa.csv", "report.html", "figures"):
            if (out / name).exists():
                raise InputError(
                    f"this folder has a {name} that no import made", _CHOOSE_ANOTHER, path=out
                )


def _first(notes: list[str]) -> list[str]:
    more = len(notes) - _SHOWN_NOTES
    return notes[:_SHOWN_NOTES] + [f"And {more} more notes."] * (more > 0)
