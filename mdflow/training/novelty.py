"""How far an atom's surroundings lie from those in the training data.

Novelty is the Mahalanobis distance of the atom's descriptor from those of its element in the
data, in units of the distance that holds 99.9% of them. Above 1, the atom counts as novel.
"""

import zipfile
from collections.abc import Sequence
from dataclasses import dataclass, fields
from pathlib import Path

import numpy as np

from mdflow.core.errors import InputError
from mdflow.core.textfile import atomic_path
from mdflow.training.fit.prediction import Prediction

FORMAT = 1
KNOWN_SHARE = 0.999
_RIDGE = 1e-6
"""Of each descriptor's variance; keeps directions that the data never vary from dominating."""


@dataclass(frozen=True, eq=False)
class Coverage:
    """The region of descriptor space that a potential's training data fill."""

    centres: np.ndarray
    """(kinds, descriptors)."""
    whitening: np.ndarray
    """(kinds, descriptors, descriptors): turns a difference from the centre into novelty."""
    together: np.ndarray
    """(kinds, kinds): whether some training frame holds both."""

    @classmethod
    def of(cls, frames: Sequence[Prediction], kinds: int) -> "Coverage":
        kind_of = np.concatenate([frame.kinds for frame in frames])
        descriptors = np.concatenate([frame.descriptors for frame in frames]).astype(float)
        size = descriptors.shape[1]
        ridge = np.diag(_RIDGE * descriptors.var(axis=0) + 1e-20)
        centres, whitening = np.zeros((kinds, size)), np.zeros((kinds, size, size))
        for kind in np.unique(kind_of):
            own = descriptors[kind_of == kind]
            centres[kind] = own.mean(axis=0)
            own -= centres[kind]
            unit = np.linalg.inv(np.linalg.cholesky(own.T @ own / len(own) + ridge)).T
            radius = np.quantile(np.linalg.norm(own @ unit, axis=1), KNOWN_SHARE)
            whitening[kind] = unit / max(radius, 1.0)
        present = np.array([np.bincount(frame.kinds, minlength=kinds) > 0 for frame in frames])
        return cls(centres, whitening, present.T @ present)

    def whiten(self, frame: Prediction) -> np.ndarray:
        """(atoms, descriptors): vectors whose lengths are the atoms' novelties."""
        whitened = np.empty(frame.descriptors.shape)
        for kind in np.unique(frame.kinds):
            own = frame.kinds == kind
            whitened[own] = (frame.descriptors[own] - self.centres[kind]) @ self.whitening[kind]
        return whitened

    def novelty(self, frame: Prediction) -> np.ndarray:
        """Each atom's novelty, which is infinite for an element that the data lack."""
        known = self.together.diagonal()[frame.kinds]
        return np.where(known, np.linalg.norm(self.whiten(frame), axis=1), np.inf)

    def write(self, path: Path) -> None:
        with atomic_path(path) as temporary:
            np.savez_compressed(temporary, format=FORMAT, **vars(self))

    @classmethod
    def read(cls, path: Path) -> "Coverage":
        try:
            with path.open("rb") as file, np.load(file) as stored:
                if stored["format"] != FORMAT:
                    raise ValueError(f"its format is {stored['format']}, not {FORMAT}")
                return cls(*(stored[field.name] for field in fields(cls)))
        except (OSError, ValueError, KeyError, EOFError, zipfile.BadZipFile) as error:
            raise InputError(
                f"cannot read this summary of the training data ({error})",
                "Copy it again from the folder of its potential, or delete it",
                path=path,
            ) from None


def most_novel(coverage: Coverage, frames: Sequence[Prediction], count: int) -> list[int]:
    """Indices of `count` frames, each with the atom farthest from the data and the picks so far."""
    if not frames:
        return []
    whitened = np.concatenate([coverage.whiten(frame) for frame in frames])
    kinds = np.concatenate([frame.kinds for frame in frames])
    owners = np.repeat(np.arange(len(frames)), [len(frame.kinds) for frame in frames])
    distances = np.concatenate([coverage.novelty(frame) for frame in frames]) ** 2
    lengths = (whitened**2).sum(axis=1)
    picks = []
    for _ in range(min(count, len(frames))):
        picks.append(int(owners[distances.argmax()]))
        picked = owners == picks[-1]
        gaps = lengths[:, None] + lengths[picked] - 2 * whitened @ whitened[picked].T
        gaps[kinds[:, None] != kinds[picked]] = np.inf
        distances = np.where(picked, -np.inf, np.minimum(distances, gaps.min(axis=1)))
    return picks
