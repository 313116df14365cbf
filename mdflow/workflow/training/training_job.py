"""The training job: one step, from its description to its result.json."""

import os
import signal
import time
from contextlib import ExitStack, suppress
from importlib import import_module
from pathlib import Path
from typing import Any

import psutil

from mdflow.core.errors import Verdict
from mdflow.store.files import STARTED_FILE, try_lock, write_json
from mdflow.workflow.jobs.description import TrainingJob

# Imported on demand, so that a short job does not wait for the others' libraries.
_MODULES = {
    **dict.fromkeys(("read", "rattle", "pinch", "explore"), "frame_tasks"),
    **dict.fromkeys(("label", "reference"), "label_tasks"),
    **dict.fromkeys(("fit", "sweep"), "fit_tasks"),
    **dict.fromkeys(("heat", "stability"), "hot_tasks"),
    "gate": "gate",
}
_PATIENCE_S = 5


def run_training_job(out: Path, job: TrainingJob, threads: int) -> None:
    """Run the step unless its result is stored. `out` must be the working directory."""
    (folder,) = job.folders(out)
    # A job of an earlier launch may still be at work here; then its result serves.
    lock = try_lock(folder.lock, patience_s=float("inf"))
    assert lock
    with lock, ExitStack() as held:
        held.callback(
            signal.signal, signal.SIGTERM, signal.signal(signal.SIGTERM, _end_with_helpers)
        )
        if not folder.is_complete():
            task = getattr(import_module(f"{__package__}.{_MODULES[job.task]}"), job.task)
            started = time.time()
            write_json(folder.path / STARTED_FILE, {"time": started})
            try:
                write_json(folder.result, task(job, threads) | {"seconds": time.time() - started})
            except Verdict as verdict:
                folder.set_failure(str(verdict), out / job.log, is_waiting=verdict.is_waiting)
                raise


def _end_with_helpers(number: int, _: Any) -> None:
    """End now, with the labeller and its programs. Labels and fits are stored as they go."""
    helpers = psutil.Process().children(recursive=True)
    for end in (psutil.Process.terminate, psutil.Process.kill):
        for process in helpers:
            with suppress(psutil.Error):
                end(process)
        helpers = psutil.wait_procs(helpers, _PATIENCE_S)[1]
    os._exit(128 + number)
