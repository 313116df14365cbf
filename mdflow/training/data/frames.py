"""A frame of training data: its atoms, its labels, and the file that it came from."""

from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field
from pathlib import Path

import numpy as np

from mdflow.core.elements import SYMBOLS
from mdflow.core.errors import InputError
from mdflow.core.nep import NepModel
from mdflow.core.system import System

_VOIGT = np.array([[0, 5, 4], [5, 1, 3], [4, 3, 2]])


@dataclass(frozen=True, eq=False)
class Structure:
    """Atoms, and where they were read."""

    system: System
    path: Path | None = field(default=None, kw_only=True)
    line: int | None = field(default=None, kw_only=True)
    number: int | None = field(default=None, kw_only=True)
    """Of the frame in its file, from 1."""


@dataclass(frozen=True, eq=False)
class LabelledFrame(Structure):
    energy: float
    """In eV."""
    forces: np.ndarray
    """(N, 3) in eV/Å."""
    virial: np.ndarray | None = None
    """(3, 3) in eV: −stress × volume, so positive under compression."""
    weight: float = 1.0
    """Multiplies the frame's errors in the loss."""
    energy_weight: float = 1.0
    """Multiplies its squared energy error besides."""
    converged: bool = True
    notes: tuple[str, ...] = field(default=(), kw_only=True)
    """For the user: which of its keys were read as others, or ignored."""

    @classmethod
    def from_stress(
        cls, system: System, energy: float, forces: np.ndarray, stress: np.ndarray | None
    ) -> "LabelledFrame":
        """`stress` is ASE's: in eV/Å³, positive under tension, 3×3 or in Voigt order."""
        virial = None if stress is None else -as_matrix(stress) * system.volume
        return cls(system, float(energy), np.asarray(forces, float), virial)


def as_matrix(tensor: np.ndarray) -> np.ndarray:
    """(3, 3), from nine numbers or from six in Voigt order."""
    tensor = np.asarray(tensor, float)
    return tensor[_VOIGT] if tensor.shape == (6,) else tensor.reshape(3, 3)


@contextmanager
def located_at(frame: Structure) -> Iterator[None]:
    """Give an InputError the frame's file and line."""
    try:
        yield
    except InputError as error:
        place = f"in frame {frame.number}, " if frame.number else ""
        problem = place + error.problem
        raise InputError(problem, error.remedy, path=frame.path, line=frame.line) from None


def elements_in(frames: Iterable[Structure]) -> list[str]:
    """In order of atomic number."""
    return [SYMBOLS[z] for z in np.unique(np.concatenate([f.system.numbers for f in frames]))]


def kinds_in(frame: Structure, model: NepModel) -> np.ndarray:
    with located_at(frame):
        return model.kinds_of(frame.system.numbers)


def fit_offsets(shares: np.ndarray, energies: np.ndarray, weights: np.ndarray) -> np.ndarray:
    """The constant energy of each kind that best explains these energies in eV/atom.

    Where the compositions leave a difference between kinds undecided, it is zero.
    """
    if not weights.any():
        weights = np.ones_like(weights)
    mean_share, mean = (np.average(x, axis=0, weights=weights) for x in (shares, energies))
    root = np.sqrt(weights / weights.sum())
    left, sizes, right = np.linalg.svd((shares - mean_share) * root[:, None], full_matrices=False)
    kept = sizes > 1e-9
    differences = (root * (energies - mean)) @ left[:, kept] / sizes[kept] @ right[kept]
    return differences + (mean - differences @ mean_share)
