"""The description of a job, for MD or for training. It is stored before the job is launched.

A job reads only this, so the study file may change while the job waits in a queue.
"""

from abc import ABC, abstractmethod
from collections.abc import Sequence
from dataclasses import asdict, dataclass, field
from pathlib import Path
from typing import Any

from mdflow.store.files import JOBS_FOLDER, TRAINING_FOLDER, require_json, write_json
from mdflow.store.points import Run, with_conditions
from mdflow.store.run_folder import RunFolder, WorkFolder

MD_TASK = "md"


@dataclass(frozen=True, kw_only=True)
class Job(ABC):
    """Paths are relative to the results folder, which methods take as `out`."""

    name: str
    task: str
    """The name of the Snakemake rule that runs it."""
    threads: int = 1
    resources: dict[str, Any] = field(default_factory=dict)

    @property
    @abstractmethod
    def description(self) -> Path: ...

    @abstractmethod
    def folders(self, out: Path) -> Sequence[WorkFolder]:
        """Where it works. They tell its progress and its failures."""

    @property
    def marker(self) -> Path:
        """The only output that Snakemake knows of, because it deletes outputs on failure."""
        return self.description.with_suffix(".done")

    @property
    def log(self) -> Path:
        return self.marker.with_suffix(".log")

    def is_complete(self, out: Path) -> bool:
        return all(folder.is_complete() for folder in self.folders(out))

    def prepare(self, out: Path) -> None:
        """Store the description, and forget how any earlier attempt ended."""
        (out / self.description).parent.mkdir(parents=True, exist_ok=True)
        write_json(out / self.description, asdict(self))
        for folder in self.folders(out):
            folder.clear_failure()
        (out / self.marker).unlink(missing_ok=True)


@dataclass(frozen=True, kw_only=True)
class MdJob(Job):
    task: str = MD_TASK
    runs: list[Run]
    """Of one size. On a GPU they may be of several points, and of several lengths."""
    label: str
    device: str
    checkpoint_s: float
    atom_steps: int
    """Those still to do."""
    seconds: float
    on_trial: list[str]
    """The names of the runs whose driving force may prove too strong."""

    @property
    def description(self) -> Path:
        return JOBS_FOLDER / f"{self.name}.json"

    def folders(self, out: Path) -> list[RunFolder]:
        return [RunFolder(out, run) for run in self.runs]


@dataclass(frozen=True)
class Cost:
    """What a training job needs, on any machine."""

    minutes: float = 10.0
    memory_mb: float = 2000.0
    gpu: bool = False
    cores: int | None = 1
    """None takes as many as one job may."""
    expected_s: float = 5.0
    """A rough guess of its time on one core, which finished steps then correct."""


@dataclass(frozen=True, kw_only=True)
class TrainingJob(Job):
    """One step of training. Its name holds a hash of whatever decides its numbers."""

    spec: dict[str, Any]
    """The arguments of its task."""
    needs: list[str]
    """The names of the steps whose results it reads."""
    cost: Cost

    @property
    def folder(self) -> Path:
        return TRAINING_FOLDER / self.name

    @property
    def description(self) -> Path:
        return self.folder / "spec.json"

    @property
    def marker(self) -> Path:
        return self.folder / f"{self.task}.done"

    def folders(self, out: Path) -> list[WorkFolder]:
        return [WorkFolder(out, self.folder)]


def read_job(out: Path, name: str) -> Job:
    if (folder := out / TRAINING_FOLDER / name).is_dir():
        fields = require_json(folder / "spec.json")
        return TrainingJob(cost=Cost(**fields.pop("cost")), **fields)
    fields = require_json(out / JOBS_FOLDER / f"{name}.json")
    runs = [Run(**with_conditions(run)) for run in fields.pop("runs")]
    # Release 0.1 stored no name, and one flag for all the runs.
    is_on_trial = fields.pop("may_be_too_strong", False)
    fields.setdefault("on_trial", [run.name for run in runs if is_on_trial])
    fields.setdefault("name", name)
    return MdJob(runs=runs, **fields)
