"""Long, hot MD, and the frames that show a potential where it leads.

A crystal that melts takes a potential far from its data, where it may find a hole in the energy.
Labels from the way there, and from the hole, either confirm that state or close the way.
"""

from collections.abc import Sequence

import numpy as np

from mdflow.core.system import System
from mdflow.training.data.starting_frames import UnitCell, blend
from mdflow.training.exploration import MELTED_SHARE, VOLUME_RANGE, Trajectory, off_site_share

LOST_SHARE = 0.5
"""Of novel atoms. Frames from beyond would spend the potential on states that never occur."""


def departure(start: System, run: Trajectory, share: float = 0.0) -> int | None:
    """The last snapshot before over `share` of the atoms are off their sites, or before a failure.

    None if the run ends well, with the crystal whole.
    """
    is_off = [off_site_share(start, snapshot) > share for snapshot in run.snapshots]
    if not run.failure and not is_off[-1]:
        return None
    return max(0, [*is_off, True].index(True) - 1)


def to_confirm(start: System, run: Trajectory, count: int) -> list[System]:
    """Frames of a run that melted or swelled: along its way, and at its largest volume.

    There are none if it stayed a crystal, or if it failed.
    """
    if run.failure:
        return []
    volumes = np.array([snapshot.volume for snapshot in run.snapshots])
    first = departure(start, run, MELTED_SHARE)
    if first is None and volumes.max() < VOLUME_RANGE[1] * start.volume:
        return []
    largest = run.snapshots[volumes.argmax()]
    way = evenly(run.snapshots[first:], count - 1)
    return [*(snapshot for snapshot in way if snapshot is not largest), largest]


def evenly(frames: Sequence[System], count: int) -> list[System]:
    """At most `count` evenly spaced frames, always with the last."""
    places = np.linspace(len(frames) - 1, 0, min(count, len(frames)))
    return [frames[index] for index in places[::-1].round().astype(int)]


def rich_in(crystal: UnitCell, crystals: Sequence[UnitCell], rng: np.random.Generator) -> UnitCell:
    """A random blend of which `crystal` is over a half."""
    share = rng.uniform(0.5, 1)
    rest = blend(crystal, crystals, rng)
    return UnitCell(
        share * crystal.cell + (1 - share) * rest.cell,
        crystal.sites,
        share * crystal.occupancy + (1 - share) * rest.occupancy,
    )
