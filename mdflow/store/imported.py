"""The stored form of imported GPUMD runs: an HDF5 file for each state point, and their list."""

import re
import secrets
from collections.abc import Iterator
from pathlib import Path

from mdflow.core.errors import InputError
from mdflow.core.evidence import Evidence
from mdflow.store import hdf5
from mdflow.store.files import IMPORT_FILE, free_name, read_json, write_json

IMPORT_FOLDER = "imported"
_POINT_FILE = re.compile(r"point-[0-9]{4,}-[0-9a-f]{8}\.h5")


def write_imported(out: Path, points: list[Evidence], notes: list[str]) -> None:
    """Store the points under new names, so an earlier import stays whole until they all are."""
    free_name(out / IMPORT_FILE, "points")
    token = secrets.token_hex(4)
    names = [f"point-{number:04}-{token}.h5" for number in range(1, len(points) + 1)]
    for name, point in zip(names, points, strict=True):
        with hdf5.writing(out / IMPORT_FOLDER / name) as file:
            hdf5.store(file, "evidence", point)
    write_json(out / IMPORT_FILE, {"points": names, "notes": notes})
    for path in (out / IMPORT_FOLDER).iterdir():
        if _POINT_FILE.fullmatch(path.name) and not path.stem.endswith(token):
            path.unlink()


def read_imported(out: Path) -> tuple[Iterator[Evidence], list[str]]:
    """The state points, one at a time, and the notes on what was left out."""
    stored = read_json(out / IMPORT_FILE)
    if not {"points", "notes"} <= stored.keys():
        raise _damaged(out / IMPORT_FILE)
    return (_read_point(out / IMPORT_FOLDER / name) for name in stored["points"]), stored["notes"]


def _read_point(path: Path) -> Evidence:
    try:
        with hdf5.reading(path) as file:
            return hdf5.load(file, "evidence")
    except OSError:
        raise _damaged(path) from None


def _damaged(path: Path) -> InputError:
    return InputError("the file is missing or damaged", "Run mdflow import again", path=path)
