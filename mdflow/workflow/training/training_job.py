"""The training job: one step, from its description to its result.json."""

from importlib import import_module
from pathlib import Path

from mdflow.store.files import try_lock, write_json
from mdflow.workflow.jobs.description import TrainingJob

# Imported on demand, so that a short job does not wait for the others' libraries.
_MODULES = {
    **dict.fromkeys(("read", "rattle", "pinch", "explore", "label", "reference"), "frame_tasks"),
    **dict.fromkeys(("fit", "sweep"), "fit_tasks"),
    **dict.fromkeys(("heat", "stability"), "hot_tasks"),
    "gate": "gate",
}


def run_training_job(out: Path, job: TrainingJob, threads: int) -> None:
    """Run the step unless its result is stored. `out` must be the working directory."""
    (folder,) = job.folders(out)
    # A job of an earlier launch may still be at work here; then its result serves.
    lock = try_lock(folder.lock, patience_s=float("inf"))
    assert lock
    with lock:
        if not folder.is_complete():
            task = getattr(import_module(f"{__package__}.{_MODULES[job.task]}"), job.task)
            write_json(folder.result, task(job, threads))
