"""Runs one step of training, in the results folder."""

from importlib import import_module

from mdflow.store.files import read_json, try_lock, write_json
from mdflow.workflow.training import steps

# Imported on demand, so that a short job does not wait for the others' libraries.
_MODULES = {
    **dict.fromkeys(("read", "rattle", "pinch", "explore", "label", "reference"), "frame_tasks"),
    **dict.fromkeys(("fit", "sweep"), "fit_tasks"),
    **dict.fromkeys(("heat", "stability"), "hot_tasks"),
    "gate": "gate",
}


def run_task(name: str, arguments: list[str], threads: int) -> None:
    step = steps.thaw(arguments[0])
    # A job of an earlier launch may still be at work here; then its result serves.
    lock = try_lock(step.folder / ".lock", patience_s=float("inf"))
    assert lock
    with lock:
        if not read_json(steps.result_path(step.name)):
            task = getattr(import_module(f"{__package__}.{_MODULES[step.task]}"), step.task)
            write_json(steps.result_path(step.name), task(step, threads))
        step.marker.touch()
