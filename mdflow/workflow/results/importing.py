"""Store what finished GPUMD runs hold in a results folder, which then needs them no more."""

from collections.abc import Sequence
from pathlib import Path

from mdflow.core.errors import InputError
from mdflow.store.files import CONTROLLER_LOCK, IMPORT_FILE, PLAN_FILE, try_lock
from mdflow.store.imported import IMPORT_FOLDER, write_imported
from mdflow.workflow.results import table

_SHOWN_NOTES = 30
_CHOOSE_ANOTHER = "Give --out a new folder"


def import_runs(folders: Sequence[Path], out: Path, structure: Path | None = None) -> str:
    """Write the tables and the report, and return a summary for the terminal.

    An earlier import in `out` is replaced.
    """
    from mdflow.gpumd.importer.collect import collect_evidence

    if (out / IMPORT_FILE).exists():  # The second time, a shell's * takes the results too.
        folders = [folder for folder in folders if folder.resolve() != out.resolve()] or folders
    _check_out(out, folders)
    points, notes = collect_evidence(folders, structure)
    if not points:
        raise InputError(
            "\n  ".join(["found no run to import.", *_first(notes)]).rstrip("."),
            "" if notes else "Give folders that hold a run.in and its outputs, at any depth",
        )
    (out / IMPORT_FOLDER).mkdir(parents=True, exist_ok=True)
    if not (lock := try_lock(out / CONTROLLER_LOCK)):
        raise InputError("another mdflow is writing here", "Wait for it to end", path=out)
    with lock:
        write_imported(out, points, notes)
        return table.write_outputs(out)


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
