"""Find virials and stresses that are in another unit, or have the other sign."""

from collections.abc import Sequence

import numpy as np
from scipy import sparse
from scipy.sparse.linalg import lsqr

from mdflow.core.system import cell_widths
from mdflow.core.units import GPA_PER_EV_A3
from mdflow.pair_search import find_pairs
from mdflow.training.data.frames import LabelledFrame

HIGH_STRESS_GPA = 150.0
"""Few data sets lie mostly above this, and most do whose stress is not in eV/Å³."""

_PER_GPA = {"GPa": 1, "kbar": 10, "MPa": 1e3, "bar": 1e4}
_RULE = (
    "Give virial in eV and positive under compression, "
    "or stress in eV/Å³ and positive under tension"
)
_TOLERATED, _NEVER = 10.0, 30.0
"""Factors by which virials may differ from an estimate: one that follows them, and any."""
_LEAST_CORRELATION, _LEAST_FOR_FEW = 0.55, 0.95
_FRAMES, _ATOMS, _LEAST_FRAMES = 40, 4000, 4
_REACH_A, _SPACING_A = 5.0, 0.35
_UPPER = np.triu_indices(3)


def virial_doubt(frames: Sequence[LabelledFrame], predicted: float | None = None) -> str | None:
    """What is wrong with these frames' virials, if anything.

    `predicted` is their `scale_against` a potential's. Without it their own forces are the judge.
    """
    frames = [frame for frame in frames if frame.virial is not None and frame.system.volume]
    if not frames:
        return None
    scale, judge = predicted, "the potential's"
    if scale is None:
        scale, judge = _scale_against_forces(frames), "what the forces imply"
    if scale is None:
        stresses = [abs(_virial(frame)).max() / frame.system.volume for frame in frames]
        if (typical := np.median(stresses) * GPA_PER_EV_A3) < HIGH_STRESS_GPA:
            return None
        return (
            f"half of the stresses are above {typical:.0f} GPa, so their unit may be wrong, "
            f"as when it is GPa or kbar. {_RULE}"
        )
    size, faults = abs(scale), []
    if size > _TOLERATED:
        unit = min(_PER_GPA, key=lambda own: abs(np.log(size / GPA_PER_EV_A3 / _PER_GPA[own])))
        faults.append(f"are about {size:.0f} times {judge}, as if their unit were {unit}")
    elif size < 1 / _TOLERATED:
        faults.append(
            f"are about 1/{1 / size:.0f} of {judge}, so their unit seems wrong, "
            "as when a stress or a virial per atom is called virial"
        )
    if scale < 0:
        faults.append("have the wrong sign" if faults else f"have the opposite sign to {judge}")
    return f"the virials or stresses {', and '.join(faults)}. {_RULE}" if faults else None


def scale_against(labels: np.ndarray, estimates: np.ndarray) -> float | None:
    """The factor from the estimates to the labels, both (frames, 6), if they are proportional."""
    correlation, size = _compare(labels, estimates)
    least = _LEAST_CORRELATION if len(labels) >= 2 * _LEAST_FRAMES else _LEAST_FOR_FEW
    return float(np.copysign(size, correlation)) if abs(correlation) > least else None


def _compare(labels: np.ndarray, estimates: np.ndarray) -> tuple[float, float]:
    """Their correlation and the ratio of their sizes.

    An estimate may be off by a constant pressure, so changes between frames are compared where
    there are any. They count by their signed roots, so that a few large ones do not decide.
    """
    if len(labels) > 1:
        labels, estimates = (own - np.median(own, axis=0) for own in (labels, estimates))
    x, y = (np.ravel(np.sign(own) * np.sqrt(abs(own))) for own in (estimates, labels))
    if not (x.any() and y.any()):
        return 0.0, 1.0
    return float(x @ y / np.sqrt((x @ x) * (y @ y))), float(y @ y / (x @ x))


def _virial(frame: LabelledFrame) -> np.ndarray:
    assert frame.virial is not None
    return (frame.virial + frame.virial.T)[_UPPER] / 2


def _scale_against_forces(frames: Sequence[LabelledFrame]) -> float | None:
    """Fit a pair potential to the forces alone, and compare its virials with the labels."""
    usable = [frame for frame in frames if _is_usable(frame)]
    if len(usable) < _LEAST_FRAMES:
        return None
    typical = np.mean([len(frame.system) for frame in usable])
    count = min(len(usable), int(np.clip(_ATOMS / typical, 2 * _LEAST_FRAMES, _FRAMES)))
    sample = [usable[index] for index in np.linspace(0, len(usable) - 1, count).astype(int)]
    elements = np.unique(np.concatenate([frame.system.numbers for frame in sample]))
    terms = [_pair_terms(frame, elements) for frame in sample]
    weights = [1 / frame.forces.std() for frame in sample]
    design = sparse.vstack([w * forces for w, (forces, _) in zip(weights, terms, strict=True)])
    wanted = np.concatenate([w * f.forces.ravel() for w, f in zip(weights, sample, strict=True)])
    slopes = lsqr(design, wanted, damp=0.1, iter_lim=300)[0]
    sizes = np.array([[len(frame.system)] for frame in sample])
    estimates = np.array([virials @ slopes for _, virials in terms]) / sizes
    labels = np.array([_virial(frame) for frame in sample]) / sizes
    size = _compare(labels, estimates)[1]
    return scale_against(labels, estimates) or (size if size > _NEVER else None)


def _is_usable(frame: LabelledFrame) -> bool:
    """Whether it is a periodic cell of a size and density that are quick, with forces to fit."""
    system = frame.system
    return bool(
        all(system.periodic)
        and len(system) <= _ATOMS / _LEAST_FRAMES
        and system.volume > 3 * len(system)
        and cell_widths(system.cell).min() > 1.5
        and frame.forces.std() > 0.01
    )


def _pair_terms(
    frame: LabelledFrame, elements: np.ndarray
) -> tuple[sparse.csr_array, sparse.csr_array]:
    """The forces and the virial from each Gaussian in the slope dφ/dr of each pair of elements."""
    system = frame.system
    pairs = find_pairs(system.positions @ np.linalg.inv(system.cell), system.cell, _REACH_A)
    first, second, _, vectors, distances = pairs.where(pairs.distances > 0.1)
    low, high = np.sort(np.searchsorted(elements, system.numbers)[[first, second]], axis=0)
    centres = np.arange(0.5, _REACH_A, _SPACING_A)
    values = np.exp(-(((distances[:, None] - centres) / _SPACING_A) ** 2) / 2)
    values *= 1 - (distances[:, None] / _REACH_A) ** 4
    columns = (low * len(elements) + high)[:, None] * len(centres) + np.arange(len(centres))
    slopes = sparse.csr_array(
        (values.ravel(), columns.ravel(), np.arange(len(values) + 1) * len(centres)),
        shape=(len(values), len(elements) ** 2 * len(centres)),
    )
    units = vectors / distances[:, None]
    rows = 3 * np.concatenate([first, second])[:, None] + np.arange(3)
    places = (rows.ravel(), np.tile(np.arange(len(values)), 2).repeat(3))
    pulls = sparse.csr_array(
        (np.concatenate([units, -units]).ravel(), places), shape=(3 * len(system), len(values))
    )
    moments = sparse.csr_array(-(vectors[:, _UPPER[0]] * units[:, _UPPER[1]]).T)
    return pulls @ slopes, moments @ slopes
