"""What is doubtful in a data set: duplicates, outliers, unconverged frames and leaks."""

from collections import Counter, defaultdict
from collections.abc import Iterator, Sequence

import numpy as np
from scipy.cluster.hierarchy import DisjointSet
from scipy.spatial import KDTree

from mdflow.engine.layout import working_cell
from mdflow.training.data.frames import LabelledFrame, fit_offsets, located_at
from mdflow.training.data.virial_checks import virial_doubt

SAME_A = 0.01
"""Frames are the same if no atom and no lattice vector differs by more than this."""
CONFLICT_EV_ATOM = 0.005
OUTLIER_SPREADS = 8.0
LEAST_OUTLIER = {"energy": 0.1, "force": 5.0, "virial": 1.0}
"""In eV/atom or eV/Å: a frame this near the median is no outlier, however tight the rest are."""
NET_FORCE_EV_A = 0.01
"""For each atom. Forces that sum to more than this were not converged, or were constrained."""

_LISTED, _NEAREST, _TRIED = 5, 4, 8
_LIKE_EV_A = 0.01
_WAVES = np.array([[1, 0, 0], [0, 1, 0], [0, 0, 1], [1, 1, 1], [2, 1, 0], [0, 3, 1]]).T


def label_doubts(frames: Sequence[LabelledFrame], virial_scale: float | None = None) -> list[str]:
    """For the frames of one file: keys that are not standard, and virials of another unit or sign.

    `virial_scale` is that of `virial_doubt`.
    """
    name = frames[0].path.name if frames[0].path else "the data"
    notes = Counter(note for frame in frames for note in frame.notes)
    found = [
        f"In {name}, {note} ({count} of {len(frames)} frames)"
        for note, count in notes.most_common(2 * _LISTED)
    ]
    if doubt := virial_doubt(frames, virial_scale):
        found.insert(0, f"In {name}, {doubt}")
    return found


def audit(train: Sequence[LabelledFrame], test: Sequence[LabelledFrame] = ()) -> list[str]:
    """Describe duplicates, leaks, outliers and unconverged frames, in a sentence for each kind."""
    frames = [*train, *test]
    parts = (("training", train), ("test", test))
    names = [
        f"{frame.path.name} frame {frame.number}" if frame.path else f"{part} frame {index + 1}"
        for part, own in parts
        for index, frame in enumerate(own)
    ]
    found: dict[str, list[str]] = defaultdict(list)
    for later, earlier in _repeats(frames):
        gap = abs(frames[later].energy - frames[earlier].energy) / len(frames[later].system)
        kind = "Leaks from training into test" if earlier < len(train) <= later else "Duplicates"
        found[kind].append(f"{names[later]} repeats {names[earlier]}")
        if gap > CONFLICT_EV_ATOM:
            text = f"{names[later]} and {names[earlier]}, by {1000 * gap:.0f} meV/atom"
            found["Equal structures whose energies differ"].append(text)
    for quantity, index, text in _outliers(frames):
        found[f"Outliers in {quantity}"].append(f"{names[index]} ({text})")
    for frame, name in zip(frames, names, strict=True):
        net = np.linalg.norm(frame.forces.sum(axis=0))
        if not frame.converged:
            found["Unconverged frames"].append(name)
        elif net > NET_FORCE_EV_A * len(frame.system):
            kind = "Frames whose forces do not sum to zero, so perhaps unconverged"
            found[kind].append(f"{name} ({net:.2f} eV/Å)")
    return [f"{kind}: {_listing(items)}" for kind, items in found.items()]


def _listing(items: list[str]) -> str:
    more = [f"and {len(items) - _LISTED} more"] if len(items) > _LISTED else []
    return "; ".join(items[:_LISTED] + more)


def _fingerprint(frame: LabelledFrame) -> np.ndarray:
    """Numbers that barely change between equal frames: the cell, and structure factors.

    They do not change with the order of atoms, their wrapping, or a shift of them all.
    """
    system = frame.system
    with located_at(frame):
        cell = working_cell(system)
    waves = np.exp(2j * np.pi * system.positions @ np.linalg.inv(cell) @ _WAVES)
    widths = np.linalg.norm(np.linalg.inv(cell) @ _WAVES, axis=0)
    # Scaled so that moving every atom by d changes each by at most d.
    sizes = [abs(waves[system.numbers == z].mean(axis=0)) for z in np.unique(system.numbers)]
    return np.concatenate([cell.ravel(), *(size / (2 * np.pi * widths) for size in sizes)])


def _is_same(first: LabelledFrame, second: LabelledFrame) -> bool:
    cell, numbers = working_cell(first.system), first.system.numbers
    ours, theirs = (
        frame.system.positions @ np.linalg.inv(working_cell(frame.system))
        for frame in (first, second)
    )
    # To find a shift, look for the atom with the largest force among those with a like force.
    probe = abs(second.forces).sum(axis=1).argmax()
    unlike = abs(first.forces - second.forces[probe]).sum(axis=1)
    unlike[numbers != second.system.numbers[probe]] = np.inf
    matches = np.flatnonzero(unlike <= unlike.min() + _LIKE_EV_A)[:_TRIED]
    tree = KDTree(ours % 1 % 1, boxsize=1)
    for shift in (0, *(ours[matches] - theirs[probe])):
        nearest = tree.query((theirs + shift) % 1)[1]
        gaps = theirs + shift - ours[nearest]
        gaps -= gaps.round() * first.system.periodic
        gaps = (gaps - gaps.mean(axis=0)) @ cell
        if (numbers[nearest] == second.system.numbers).all() and abs(gaps).max() <= SAME_A:
            return True
    return False


def without_leaks(
    train: Sequence[LabelledFrame], test: Sequence[LabelledFrame]
) -> list[LabelledFrame]:
    """The test frames that repeat no training frame."""
    leaked = {later for later, earlier in _repeats([*train, *test]) if earlier < len(train)}
    return [frame for index, frame in enumerate(test, start=len(train)) if index not in leaked]


def _repeats(frames: Sequence[LabelledFrame]) -> list[tuple[int, int]]:
    """Each frame that repeats an earlier one, with the first such."""
    groups: dict[bytes, list[int]] = defaultdict(list)
    for index, frame in enumerate(frames):
        groups[np.sort(frame.system.numbers).astype(np.int16).tobytes()].append(index)
    same = DisjointSet(range(len(frames)))
    for members in groups.values():
        prints = np.array([_fingerprint(frames[index]) for index in members])
        # The nearest few are enough, and keep a set of near twins from taking N² time.
        found = KDTree(prints).query(prints, _NEAREST, p=np.inf, distance_upper_bound=SAME_A)[1]
        for index, near in zip(members, found, strict=True):
            for other in (members[place] for place in near if place < len(members)):
                if not same.connected(index, other) and _is_same(frames[index], frames[other]):
                    same.merge(index, other)
    ordered = map(sorted, same.subsets())
    return sorted((index, first) for first, *later in ordered for index in later)


def _outliers(frames: Sequence[LabelledFrame]) -> Iterator[tuple[str, int, str]]:
    """Frames that lie many robust standard deviations from the median."""
    sizes = np.array([len(frame.system) for frame in frames])
    elements = np.unique(np.concatenate([frame.system.numbers for frame in frames]))
    shares = np.array([(f.system.numbers[:, None] == elements).mean(axis=0) for f in frames])
    energies = np.array([frame.energy for frame in frames]) / sizes
    weights = np.ones(len(frames))
    for _ in range(10):  # Reweighted, so that an outlier does not drag the fit.
        excess = energies - shares @ fit_offsets(shares, energies, weights)
        weights = 1 / np.maximum(abs(excess), 0.01)
    forces = np.array([np.linalg.norm(frame.forces, axis=1).max() for frame in frames])
    virials = np.array([np.nan if f.virial is None else abs(f.virial).max() for f in frames])
    for quantity, values, text in (
        ("energy", excess, "{:+.2f} eV/atom for its composition"),
        ("force", forces, "{:.3g} eV/Å"),
        ("virial", virials / sizes, "{:.3g} eV/atom"),
    ):
        if np.isfinite(values).sum() >= 5:
            gaps = abs(values - np.nanmedian(values))
            limit = max(OUTLIER_SPREADS * 1.4826 * np.nanmedian(gaps), LEAST_OUTLIER[quantity])
            far = np.flatnonzero(gaps > limit)
            for index in far[np.argsort(-gaps[far])]:
                yield quantity, index, text.format(values[index])
