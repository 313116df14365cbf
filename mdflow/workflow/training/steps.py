"""One job of training: a folder, named by a hash of whatever decides its numbers."""

from dataclasses import asdict, dataclass, field
from pathlib import Path
from typing import Any

from mdflow.core.errors import InputError
from mdflow.store.files import read_json, write_json

FOLDER = Path("training")
LABELS = FOLDER / "labels"
PUBLISHED = Path("potential")
"""A link to the folder of the current gate."""
MELT_FRAMES = 6
"""Of a stability run that melts, for the labeller to confirm."""


@dataclass(frozen=True)
class Cost:
    minutes: float = 10.0
    memory_mb: float = 2000.0
    gpu: bool = False
    cores: int | None = 1
    """None takes as many as one job may."""


@dataclass(frozen=True)
class Step:
    name: str
    task: str
    spec: dict[str, Any]
    needs: list[str] = field(default_factory=list)
    cost: Cost = Cost()

    @property
    def folder(self) -> Path:
        return folder(self.name)

    @property
    def marker(self) -> Path:
        """The only output that Snakemake knows of, because it deletes outputs on failure."""
        return self.folder / f"{self.task}.done"


def folder(name: str) -> Path:
    """Relative to the results folder, where every job runs."""
    return FOLDER / name


def result_path(name: str) -> Path:
    return folder(name) / "result.json"


def result(name: str) -> dict[str, Any]:
    return _read(result_path(name))


def freeze(step: Step, out: Path) -> None:
    (out / folder(step.name)).mkdir(parents=True, exist_ok=True)
    write_json(out / folder(step.name) / "spec.json", asdict(step))


def thaw(name: str) -> Step:
    fields = _read(folder(name) / "spec.json")
    fields["cost"] = Cost(**fields["cost"])
    return Step(**fields)


def _read(path: Path) -> dict[str, Any]:
    if not (fields := read_json(path)):
        raise InputError("the file is missing or damaged", "Run the study again", path=path)
    return fields
