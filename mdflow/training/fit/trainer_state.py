"""All that changes while a model trains, and the file that lets a killed run carry on."""

import hashlib
import zipfile
from collections.abc import Iterable
from dataclasses import dataclass, field, fields, is_dataclass
from pathlib import Path
from typing import Any

import numpy as np

from mdflow.core.textfile import atomic_path
from mdflow.training.fit.soap import Soap

FORMAT = 1
_NOT_IN_KEY = {"path", "line", "number", "notes", "given", "memory_mb", "fine_tune"}
_IN_KEY_IF_SET = {"cutoff_factors"}
"""Fields that the keys of stored checkpoints lack."""


@dataclass(eq=False)
class TrainerState:
    values: list[np.ndarray]
    """The layers, in the optimiser's coordinates."""
    offsets: np.ndarray
    """Each kind's constant energy, in eV."""
    squares: np.ndarray
    """A moving estimate of the whole set's weighted sums of squares."""
    history: np.ndarray = field(default_factory=lambda: np.zeros((0, 8)))
    """A row an epoch: the loss and three RMSEs for training, then for testing."""

    def __post_init__(self) -> None:
        self.optimisers = [Soap(layer.shape) for layer in self.values]
        self.best = [array.copy() for array in (*self.values, self.offsets)]

    def _arrays(self) -> dict[str, np.ndarray]:
        """The arrays of the state whose shapes never change, by their names in the checkpoint."""
        arrays = [*self.values, self.offsets, self.squares, *self.best]
        arrays += [array for optimiser in self.optimisers for array in vars(optimiser).values()]
        return {f"array_{index}": array for index, array in enumerate(arrays)}

    def save(self, path: Path, key: str) -> None:
        stored: dict[str, Any] = {"format": FORMAT, "key": key, "history": self.history}
        stored |= self._arrays()
        with atomic_path(path) as temporary:
            np.savez(temporary, **stored)

    def restore(self, path: Path, key: str) -> str | None:
        """Take up a stored state, or return why not."""
        try:
            with path.open("rb") as file, np.load(file) as stored:
                if stored["format"] != FORMAT:
                    return "is from another version of mdflow"
                if stored["key"] != key:
                    return "is for other data, settings or seed"
                found = {name: stored[name] for name in ("history", *self._arrays())}
        except (OSError, ValueError, KeyError, EOFError, zipfile.BadZipFile):
            return "is damaged"
        self.history = found["history"]
        for name, array in self._arrays().items():
            array[...] = found[name]
        return None


def run_key(*inputs: Any) -> str:
    """A digest of everything that decides a run's numbers."""
    digest = hashlib.sha256()
    for piece in _pieces(inputs):
        digest.update(piece)
    return digest.hexdigest()


def _pieces(value: Any) -> Iterable[bytes]:
    if is_dataclass(value):
        named = {each.name: getattr(value, each.name) for each in fields(value)}
        left_out = _NOT_IN_KEY | {name for name in _IN_KEY_IF_SET if not named.get(name)}
        value = [own for name, own in named.items() if name not in left_out]
    if isinstance(value, list | tuple):
        yield b"[%d]" % len(value)
        for item in value:
            yield from _pieces(item)
    else:
        yield value.tobytes() if isinstance(value, np.ndarray) else f"{value},".encode()
