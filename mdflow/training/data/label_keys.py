"""The labels of an extended XYZ frame, under the names that data sets give them."""

import re
from collections.abc import Mapping
from functools import lru_cache
from typing import Any

import numpy as np

from mdflow.core.errors import InputError
from mdflow.core.formats.extxyz import Frame
from mdflow.training.data.frames import LabelledFrame, as_matrix

_SPELLINGS = {
    "energy": {"energy", "energies", "totenergy", "totalenergy", "toten", "epot"},
    "forces": {"force", "forces"},
    "virial": {"virial", "virials"},
    "stress": {"stress", "stresses"},
}
_REFERENCE = {"ref", "reference", "true", "target", "label", "dft"}
_SOURCES = _REFERENCE | {
    *("total", "tot", "free", "potential", "tensor", "ev"),
    *("vasp", "qe", "castep", "cp2k", "aims", "abacus", "gpaw"),
    *("lda", "pbe", "pbesol", "scan", "r2scan", "hse", "hse06"),
}
"""The words that may go with a label's name. Any other may mark a prediction, or another unit."""
_NO_LABELS = {"weight", "weights", "sigma", "kinetic", "error", "std"}
_AGREEMENT_EV_ATOM = 1e-3
_AGREEMENT_SHARE = 0.01


def labelled(frame: Frame) -> LabelledFrame:
    notes: list[str] = []
    energy, forces = _energy(frame, notes), _forces(frame, notes)
    converged = frame.info.get("converged", "T").lower()
    if converged not in ("t", "true", "1", "f", "false", "0"):
        raise _error(frame, "converged must be T or F", "Correct it")
    weight, energy_weight = (_weight(frame, key) for key in ("weight", "energy_weight"))
    if not weight:
        raise _error(frame, "weight must be above 0", "Remove the frame to leave it out")
    virial = _virial(frame, notes)
    return LabelledFrame(
        frame.system,
        energy,
        forces,
        virial,
        weight,
        energy_weight,
        converged[0] in "t1",
        line=frame.line,
        notes=tuple(notes),
    )


def _error(frame: Frame, problem: str, remedy: str) -> InputError:
    return InputError(problem, remedy, path=frame.path, line=frame.line + 1)


@lru_cache(maxsize=1024)
def _qualifiers(name: str, label: str) -> frozenset[str] | None:
    """The other words of a name such as `ref_energy`; None if it is no name of this label."""
    words = frozenset(re.findall(r"[a-z0-9]+", name))
    is_named = words & _SPELLINGS[label] and not words & _NO_LABELS
    return words - _SPELLINGS[label] if is_named else None


def _like(label: str, given: Mapping[str, Any]) -> dict[str, frozenset[str]]:
    return {name: words for name in given if (words := _qualifiers(name, label)) is not None}


def _name_of(label: str, given: Mapping[str, Any], notes: list[str]) -> str | None:
    """The standard name, or else the one other that surely holds this label."""
    like = _like(label, given)
    known = [name for name, words in like.items() if words <= _SOURCES]
    references = [name for name in known if like[name] & _REFERENCE]
    if standard := next((own for own in (label, label.removesuffix("s")) if own in given), None):
        notes += [
            f"{name} is ignored, as {standard} is there too and differs"
            for name in references
            if not np.array_equal(given[name], given[standard])
        ]
        return standard
    names = references or known
    if not names or not all(np.array_equal(given[name], given[names[0]]) for name in names):
        return None
    notes.append(f"{names[0]} is read as {label}")
    return names[0]


def _missing(frame: Frame, label: str, given: Mapping[str, Any], remedy: str) -> InputError:
    if like := ", ".join(name[:40] for name in list(_like(label, given))[:5]):
        problem = f"the frame has no {label} under that name, only {like}"
        return _error(frame, problem, f"If one is the label, in eV and Å, rename it {label}")
    return _error(frame, f"the frame has no {label}", remedy)


def _energy(frame: Frame, notes: list[str]) -> float:
    name = _name_of("energy", frame.info, notes)
    if name is None or (energy := frame.numbers(name, 1)) is None:
        raise _missing(frame, "energy", frame.info, "Add energy=..., in eV, to this line")
    return float(energy[0])


def _forces(frame: Frame, notes: list[str]) -> np.ndarray:
    columns = {
        name: column
        for name, column in frame.columns.items()
        if column.shape[1:] == (3,) and column.dtype.kind in "fi"
    }
    if not (name := _name_of("forces", columns, notes)):
        raise _missing(frame, "forces", columns, "Add the column forces:R:3, in eV/Å")
    forces = columns.get("force", columns[name])
    if not np.allclose(forces, columns[name], atol=1e-5):
        raise _error(frame, "the columns force and forces disagree", "Keep one")
    return forces.astype(float)


def _weight(frame: Frame, key: str) -> float:
    given = frame.numbers(key, 1)
    if given is not None and not 0 <= given[0] <= 100:
        raise _error(frame, f"{key} must be from 0 to 100", "Correct it")
    return 1.0 if given is None else float(given[0])


def _virial(frame: Frame, notes: list[str]) -> np.ndarray | None:
    labels, info = ("virial", "stress"), frame.info
    virial, read_as = _from_keys(frame, *labels), list[str]()
    keys = [_name_of(label, info, notes if label in info else read_as) or label for label in labels]
    why = "If it is the label, rename it virial, in eV, or stress, in eV/Å³"
    try:
        found = _from_keys(frame, *keys)
    except InputError as error:  # The frame is of use without the other key.
        found, why = None, f"With it, {error.problem.partition(':')[0]}"
    if virial is not None:
        others = [key for key in keys if key not in labels and found is None]
        notes += [f"{key[:40]} is ignored. {why}" for key in others]
        return virial
    like = [name for label in labels for name in _like(label, info | frame.columns)]
    ignored = [f"{name[:40]} is ignored, so the frame has no virial. {why}" for name in like]
    notes += ignored if found is None else read_as
    return found


def _from_keys(frame: Frame, virial_key: str, stress_key: str) -> np.ndarray | None:
    virial, stress = frame.numbers(virial_key, 9), frame.numbers(stress_key, 6, 9)
    volume, atoms = frame.system.volume, len(frame.system)
    # In GPUMD's dumps, which give the Time, `stress` is the pressure with its kinetic part.
    if stress is None or (virial is not None and (not volume or "time" in frame.info)):
        return None if virial is None else virial.reshape(3, 3)
    if not volume:
        raise _error(frame, "the frame has a stress but no volume", "Give a Lattice, or a virial")
    implied = -as_matrix(stress) * volume
    if virial is None:
        return implied
    virial = virial.reshape(3, 3)
    allowed = _AGREEMENT_EV_ATOM * atoms + _AGREEMENT_SHARE * abs(virial).max()
    if (gap := abs(implied - virial)).max() > allowed:
        at = gap.argmax()
        hint = ", which looks like a wrong sign" if abs(implied + virial).max() <= allowed else ""
        raise _error(
            frame,
            f"virial and stress disagree: the virial has {virial.flat[at]:.6g} eV where "
            f"−stress × volume is {implied.flat[at] + 0:.6g} eV{hint}",
            "Keep the right one: virial in eV, or stress in eV/Å³ and positive under tension",
        )
    return virial
