"""Kept for copies of the training.smk of release 0.1, which import it."""

from typing import Any


def TrainingRules(controller: Any) -> Any:
    """The controller now answers for training too."""
    return controller
