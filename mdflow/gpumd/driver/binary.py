"""Find GPUMD's programs, and run one on one GPU."""

import os
import re
import shlex
import shutil
import signal
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from mdflow.core.errors import InputError, MdflowError

LOG = "log.txt"
_STOP_STATUSES = (-signal.SIGTERM, -signal.SIGINT, 128 + signal.SIGTERM, 128 + signal.SIGINT)
_PATIENCE_S = 3.0
_LOG_TAIL_BYTES = 4000
# It reads a pipe that closes when mdflow dies, even by SIGKILL, and then ends its process group.
_GUARD = f"trap '' TERM; read line; kill -TERM 0; sleep {_PATIENCE_S:.0f}; kill -KILL 0"


@dataclass(frozen=True)
class Binary:
    command: tuple[str, ...]
    """It is run in the folder that holds the inputs."""
    origin: str = "PATH"

    @property
    def description(self) -> str:
        return f"{shlex.join(self.command)}, from {self.origin}"

    def version(self) -> str | None:
        """The version in GPUMD's banner, which it prints even without a GPU or inputs."""
        with tempfile.TemporaryDirectory() as folder, suppress(MdflowError):
            deadline = time.monotonic() + 30
            self._status(Path(folder), lambda: time.monotonic() > deadline, gpu="")
            return version_in(Path(folder))
        return None

    def run(self, folder: Path, should_stop: Callable[[], bool] = lambda: False) -> bool:
        """Run it in `folder`. Returns False if stopped on request; a failure quotes log.txt."""
        # GPUMD spreads over every GPU that it sees.
        status = self._status(folder, should_stop, gpu=_first_gpu())
        # A scheduler signals every process, and the child may be the first to hear.
        if status is None or (status in _STOP_STATUSES and _stop_follows(should_stop)):
            return False
        if status:
            end = (
                f"was killed by signal {-status}" if status < 0 else f"exited with status {status}"
            )
            raise MdflowError(f"{self.description}, {end} in {folder}. {_log_ending(folder)}")
        return True

    def _status(self, folder: Path, should_stop: Callable[[], bool], gpu: str) -> int | None:
        with _guarded_group() as group:
            child = self._start(folder, gpu, group)
            try:
                while not should_stop():
                    with suppress(subprocess.TimeoutExpired):
                        return child.wait(0.1)
                return 0 if child.poll() == 0 else None
            finally:
                _end(child, group)

    def _start(self, folder: Path, gpu: str, group: int) -> subprocess.Popen:
        try:
            with (folder / LOG).open("wb") as log:
                return subprocess.Popen(
                    self.command,
                    cwd=folder,
                    env=os.environ | {"CUDA_VISIBLE_DEVICES": gpu},
                    stdin=subprocess.DEVNULL,
                    stdout=log,
                    stderr=subprocess.STDOUT,
                    process_group=group,
                )
        except OSError as error:
            raise MdflowError(f"cannot start {self.description} ({error.strerror}).") from None


@contextmanager
def _guarded_group() -> Iterator[int]:
    """A process group that ends with the block or with mdflow, a wrapper's children and all."""
    quiet: Any = {"stdout": subprocess.DEVNULL, "stderr": subprocess.DEVNULL}
    guard = ["/bin/sh", "-c", _GUARD]
    with subprocess.Popen(guard, stdin=subprocess.PIPE, process_group=0, **quiet) as leader:
        try:
            yield leader.pid
        finally:
            with suppress(ProcessLookupError):
                os.killpg(leader.pid, signal.SIGKILL)


def _first_gpu() -> str:
    return os.environ.get("CUDA_VISIBLE_DEVICES", "0").split(",")[0].strip()


def _end(child: subprocess.Popen, group: int) -> None:
    for number in (signal.SIGTERM, signal.SIGKILL):
        if child.poll() is None:
            with suppress(ProcessLookupError, subprocess.TimeoutExpired):
                os.killpg(group, number)
                child.wait(_PATIENCE_S)


def _stop_follows(should_stop: Callable[[], bool]) -> bool:
    deadline = time.monotonic() + _PATIENCE_S
    while not should_stop() and time.monotonic() < deadline:
        time.sleep(0.05)
    return should_stop()


def _log_ending(folder: Path) -> str:
    with (folder / LOG).open("rb") as log:
        log.seek(max(0, log.seek(0, os.SEEK_END) - _LOG_TAIL_BYTES))
        text = log.read().decode(errors="replace")
    # Standard error is not buffered, so its complaint may stand above the last line.
    complaints = re.findall(r"Error text:\s*(.+)", text)
    lines = [line.strip() for line in text.splitlines() if line.strip(" \t-*")]
    said = " ".join(complaints[-1:] or lines[-4:]).rstrip(". ")[-600:]
    hint = ""
    if "illegal memory" in said:
        hint = " This is how GPUMD shows a run that blew up, or too many neighbours."
    return f"It said: {said}.{hint}" if said else "It printed nothing."


def version_in(folder: Path) -> str | None:
    """The version of GPUMD, from the log that it wrote in this folder."""
    with (folder / LOG).open("rb") as log:
        match = re.search(rb"\*\s+[Vv]ersion (\d+(?:\.\d+)+)\s", log.read(_LOG_TAIL_BYTES))
    return match[1].decode() if match else None


def variable_of(program: str) -> str:
    return f"MDFLOW_{program.upper()}"


def find_binary(configured: str | None = None, program: str = "gpumd") -> Binary:
    """The site file's command, else that in MDFLOW_GPUMD or MDFLOW_NEP, else the one on PATH."""
    variable = variable_of(program)
    choices = ((configured, "site.yaml"), (os.environ.get(variable), variable), (program, "PATH"))
    text, origin = next((text.strip(), origin) for text, origin in choices if text and text.strip())
    try:
        name, *arguments = [text] if shutil.which(text) else shlex.split(text)
    except ValueError as error:
        raise InputError(
            f"cannot read the command in {origin} ({error})", "Quote it as for a shell"
        ) from None
    if name == "mdflow":
        return Binary((sys.executable, "-m", "mdflow", *arguments), origin)
    if not (path := shutil.which(os.path.expanduser(name))):  # noqa: PTH111
        raise InputError(
            f"{program} is not on PATH"
            if origin == "PATH"
            else f"{origin} names {name[:200]}, which is not a program here",
            f"Give its path in {variable}, or as `{program}:` in site.yaml, or load its module",
        )
    if not Path(path).is_absolute():
        raise InputError(
            f"{origin} leads to {path[:200]}, but jobs start in another folder",
            f"Give the whole path, {Path(path).absolute()}",
        )
    return Binary((path, *arguments), origin)
