"""Ask a controller or a job to stop, from any machine that sees the results folder.

Each holds a lock file while it lives, and reads it every second. A word in that file asks it to
stop. Unlike a signal, this needs no process number, which could be stale or another machine's.
"""

import os
import secrets
import signal
import threading
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

from mdflow.store.files import JOBS_FOLDER, is_locked, try_lock

POLL_S = 1.0
GRACE_S = 40
"""A job that has not reached a checkpoint by then ends without one, as it would under SLURM."""
_RUNNING = JOBS_FOLDER / "running"


def ask_to_stop(lock: Path) -> None:
    with suppress(FileNotFoundError), lock.open("r+b") as file:
        file.write(b"stop\n")


def is_asked_to_stop(lock: Path) -> bool:
    """True too if the lock has gone, as when its folder has been moved."""
    try:
        return bool(lock.read_bytes())
    except OSError as error:
        return isinstance(error, FileNotFoundError)


def running_jobs(out: Path) -> dict[Path, str]:
    """The name of each job that is running, here or on another machine, by its lock."""
    return {lock: lock.stem for lock in (out / _RUNNING).glob("*") if is_locked(lock)}


def forget_killed_jobs(out: Path) -> None:
    for lock in (out / _RUNNING).glob("*." + "[0-9a-f]" * 8):
        if not is_locked(lock):
            lock.unlink(missing_ok=True)


@contextmanager
def stoppable(out: Path, name: str) -> Iterator[None]:
    """List this process as running that job, and turn a request to stop into SIGTERM."""
    relative, ended = out / _RUNNING / f"{name}.{secrets.token_hex(4)}", threading.Event()
    relative.parent.mkdir(parents=True, exist_ok=True)
    absolute, lock = relative.absolute(), try_lock(relative, patience_s=float("inf"))
    assert lock

    def listen() -> None:
        while not ended.wait(POLL_S):
            if is_asked_to_stop(absolute):
                os.kill(os.getpid(), signal.SIGTERM)
                if not ended.wait(GRACE_S):
                    os.kill(os.getpid(), signal.SIGKILL)

    threading.Thread(target=listen, daemon=True).start()
    with lock:
        try:
            yield
        finally:
            ended.set()
            relative.unlink(missing_ok=True)
