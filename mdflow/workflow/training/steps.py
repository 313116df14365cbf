"""Where the steps of training keep their files, relative to the results folder."""

from pathlib import Path
from typing import Any

from mdflow.store.files import TRAINING_FOLDER, require_json

LABELS = TRAINING_FOLDER / "labels"
TO_LABEL = TRAINING_FOLDER / "to-label"
"""Frames that wait for labels from elsewhere."""
PUBLISHED = Path("potential")
"""A link to the folder of the current gate."""
MELT_FRAMES = 6
"""How many frames of a stability run that melts go to the labeller, to be confirmed."""


def folder(name: str) -> Path:
    return TRAINING_FOLDER / name


def result(name: str) -> dict[str, Any]:
    return require_json(folder(name) / "result.json")
