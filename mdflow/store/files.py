"""Versioned files, atomic writes and locks, for everything in a results folder."""

import errno
import fcntl
import json
import os
import tempfile
import time
from pathlib import Path
from typing import IO, Any

from mdflow.core.errors import InputError, MdflowError
from mdflow.core.textfile import write_bytes
from mdflow.render.ledger import set_aside

FORMAT_VERSION = 1
PLAN_FILE = "plan.json"
IMPORT_FILE = "imported.json"
JOBS_FOLDER = Path("jobs")
TRAINING_FOLDER = Path("training")
STARTED_FILE = "started.json"
"""In the folder of a training step: when its latest job began."""
TRAINING_PLAN_FILE = TRAINING_FOLDER / "plan.json"
CONTROLLER_LOCK = ".lock"
_NOT_OWN = "is damaged, or is not mdflow's"


class DamagedFile(OSError):
    """A stored file is no longer as it was written."""

    def __init__(self, path: Path) -> None:
        super().__init__(errno.EBADMSG, f"{path.name} is damaged", str(path))


def results_folder(folder: Path) -> Path:
    """The results folder, given that or the study folder that holds it as `results`."""
    return folder / "results" if (folder / "results" / JOBS_FOLDER).is_dir() else folder


def check_version(version: int, path: Path) -> None:
    if version > FORMAT_VERSION:
        raise InputError(
            f"a newer mdflow wrote this file, in format {version}", "Upgrade mdflow", path=path
        )


def write_json(path: Path, fields: dict[str, Any]) -> None:
    write_bytes(path, json.dumps({"format_version": FORMAT_VERSION, **fields}).encode())


def read_json(path: Path) -> dict[str, Any]:
    """The stored fields; none if the file is absent, damaged or not mdflow's."""
    try:
        fields = json.loads(path.read_bytes())
    except (OSError, ValueError):
        return {}
    if not isinstance(fields, dict) or not isinstance(fields.get("format_version"), int):
        return {}
    check_version(fields.pop("format_version"), path)
    return fields


def require_json(path: Path) -> dict[str, Any]:
    if not (fields := read_json(path)):
        raise InputError("the file is missing or damaged", "Run the study again", path=path)
    return fields


def free_name(path: Path, key: str) -> bool:
    """Set aside a file that is not mdflow's JSON with this key. True if mdflow's is there."""
    if key in read_json(path):
        return True
    if os.path.lexists(path):
        set_aside(path, _NOT_OWN)
    return False


def free_own_names(out: Path) -> None:
    """Set aside any other file under a name that a study cannot do without. Hold the lock.

    All the other private files have a hash in their path, which no user's file will share.
    """
    was_planned = free_name(out / PLAN_FILE, "points") | free_name(out / TRAINING_PLAN_FILE, "jobs")
    free_name(out / JOBS_FOLDER / "slurm.json", "name")
    # Snakemake deletes a rule's old log.
    if (log := out / JOBS_FOLDER / "tabulate.log").exists() and not was_planned:
        set_aside(log, _NOT_OWN)


def describe_disk_error(error: OSError) -> str:
    return (
        f"A file could not be read or written ({error.strerror or error}). "
        "Check the disk and your quota, then run the same command again."
    )


def find_disk_fault(folder: Path) -> str | None:
    """Why a megabyte cannot be written there, if it cannot."""
    try:
        with tempfile.TemporaryFile(dir=folder) as probe:
            probe.write(bytes(2**20))
            probe.flush()
            os.fsync(probe.fileno())
    except OSError as error:
        return describe_disk_error(error)
    return None


def try_lock(path: Path, patience_s: float = 0.0) -> IO[bytes] | None:
    """A lock that lasts until it is closed or its process dies; None if another holds it."""
    handle = path.open("ab")
    deadline = time.monotonic() + patience_s
    while True:
        try:
            fcntl.flock(handle, fcntl.LOCK_EX | fcntl.LOCK_NB)
        except BlockingIOError:
            if time.monotonic() >= deadline:
                handle.close()
                return None
            time.sleep(0.1)
        except OSError as error:
            handle.close()
            raise MdflowError(
                f"{path}: this file system cannot lock files ({error.strerror}). "
                "Put the results on one that can."
            ) from None
        else:
            return handle


def is_locked(path: Path) -> bool:
    try:
        with path.open("rb") as handle:
            fcntl.flock(handle, fcntl.LOCK_SH | fcntl.LOCK_NB)
    except OSError as error:
        return isinstance(error, BlockingIOError)
    return False
