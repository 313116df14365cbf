"""Store what finished GPUMD runs hold in a results folder, which then needs them no more."""

import secrets
from collections.abc import Iterator, Sequence
from pathlib import Path

from mdflow.core.errors import InputError
from mdflow.core.evidence import Evidence
from mdflow.store import hdf5
from mdflow.store.files import (
    CONTROLLER_LOCK,
    IMPORT_FILE,
    PLAN_FILE,
    read_json,
    try_lock,
    write_json,
)

_STORE = "imported"
_SHOWN_NOTES = 30
_CHOOSE_ANOTHER = "Give --out a new folder"


def import_runs(folders: Sequence[Path], out: Path, structure: Path | None = None) -> str:
    """Write the tables and the report, and return a summary for the terminal.

    An earlier import in `out` is replaced.
    """
    from mdflow.crystals.formula import format_counts
    from mdflow.gpumd.importer.collect import collect_evidence
    from mdflow.workflow.results.table import write_outputs

    if (out / IMPORT_FILE).exists():  # The second time, a shell's * takes the results too.
        folders = [folder for folder in folders if folder.resolve() != out.resolve()] or folders
    _check_out(out, folders)
    points, notes = collect_evidence(folders, structure, format_counts)
    if not points:
        raise InputError(
            "\n  ".join(["found no run to import.", *_first(notes)]).rstrip("."),
            "" if notes else "Give folders that hold a run.in and its outputs, at any depth",
        )
    (out / _STORE).mkdir(parents=True, exist_ok=True)
    if not (lock := try_lock(out / CONTROLLER_LOCK)):
        raise InputError("another mdflow is writing here", "Wait for it to end", path=out)
    with lock:
        _store(out, points, notes)
        return write_outputs(out)


def _check_out(out: Path, folders: Sequence[Path]) -> None:
    real = out.resolve()
    for folder in folders:
        source = folder.resolve()
        if real.is_relative_to(source) or any(
            source.is_relative_to(real / name) for name in (_STORE, "figures")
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


def _store(out: Path, points: list[Evidence], notes: list[str]) -> None:
    """Under new names, so that an earlier import stays whole until the list is replaced."""
    token = secrets.token_hex(4)
    names = [f"point-{number:04}-{token}.h5" for number in range(1, len(points) + 1)]
    for name, point in zip(names, points, strict=True):
        with hdf5.writing(out / _STORE / name) as file:
            hdf5.store(file, "evidence", point)
    write_json(out / IMPORT_FILE, {"points": names, "notes": notes})
    for path in (out / _STORE).glob("point-*-*.h5"):
        if not path.stem.endswith(token):
            path.unlink()


def read_imported(out: Path) -> tuple[Iterator[Evidence], list[str]]:
    """The state points, one at a time, and the notes on what was left out."""
    stored = read_json(out / IMPORT_FILE)
    if not {"points", "notes"} <= stored.keys():
        raise _damaged(out / IMPORT_FILE)
    return (_read_point(out / _STORE / name) for name in stored["points"]), stored["notes"]


def _read_point(path: Path) -> Evidence:
    try:
        with hdf5.reading(path) as file:
            return hdf5.load(file, "evidence")
    except (OSError, KeyError):
        raise _damaged(path) from None


def _damaged(path: Path) -> InputError:
    return InputError("the file is missing or damaged", "Run mdflow import again", path=path)
