"""The files of one run, and what they say about its state."""

import time
from contextlib import suppress
from pathlib import Path
from typing import Any

from mdflow.store.files import read_json, write_json
from mdflow.store.points import Run
from mdflow.store.record import recorded_steps


class RunFolder:
    def __init__(self, out: Path, run: Run) -> None:
        self.out, self.run = out, run
        self.path = out / "runs" / run.name

    @property
    def result(self) -> Path:
        return self.path / "result.h5"

    @property
    def log(self) -> Path:
        return self.path / "log.txt"

    @property
    def lock(self) -> Path:
        return self.path / ".lock"

    def is_complete(self) -> bool:
        return recorded_steps(self.result) >= self.run.production_steps

    def progress(self) -> dict[str, Any]:
        """`step`, `saved_step` and `steps_per_s`, as the run's last job left them."""
        blank = {"step": 0, "saved_step": 0, "steps_per_s": 0.0}
        return blank | read_json(self.path / "progress.json")

    def set_progress(self, step: int, saved_step: int, steps_per_s: float) -> None:
        fields = {"step": step, "saved_step": saved_step, "steps_per_s": steps_per_s}
        write_json(self.path / "progress.json", fields)

    def failure(self) -> dict[str, Any]:
        """`cause`, and `log` relative to the results; nothing unless the run has failed."""
        return read_json(self.path / "failure.json")

    def has_failed(self) -> bool:
        """A force that was on trial and proved too strong is an answer, and not a failure."""
        return bool(failure := self.failure()) and not failure.get("too_strong")

    def set_failure(self, cause: str, log: Path | None = None, too_strong: bool = False) -> None:
        """`too_strong` tells the search for a driving force to pass over this one."""
        where = str((log or self.log).relative_to(self.out))
        fields = {"cause": cause, "log": where, "too_strong": too_strong}
        # The cause may be a full disk.
        with suppress(OSError):
            self.path.mkdir(parents=True, exist_ok=True)
            write_json(self.path / "failure.json", fields)

    def clear_failure(self) -> None:
        (self.path / "failure.json").unlink(missing_ok=True)

    def write_log(self, message: str) -> None:
        with suppress(OSError), self.log.open("a", encoding="utf-8") as log:
            print(time.strftime("%Y-%m-%d %H:%M:%S"), message, file=log)

    def remove_half_written(self) -> None:
        """What a killed job left of its atomic writes. Hold the lock."""
        for path in self.path.glob(f".{'[0-9a-f]' * 12}.*"):
            path.unlink(missing_ok=True)
