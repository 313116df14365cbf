"""Find, among imported runs, the short NEMD channel that gives each HNEMD point its G(ν)."""

import math
import os
from collections.abc import Sequence
from dataclasses import dataclass, replace
from pathlib import PurePath

from mdflow.analysis.runs import AXES, volume_of
from mdflow.core.evidence import Evidence
from mdflow.methods.hnemd.method import Hnemd
from mdflow.methods.hnemd.spectrum import spectral_kappa
from mdflow.methods.nemd.conductivity import channel_drop, conductance, has_samples, layout
from mdflow.methods.nemd.method import Nemd

MAX_SHARE_GAP = 0.005
"""Between an element's shares of two cells' atoms, beyond rounding to whole atoms."""
MAX_VOLUME_GAP = 0.1
"""It allows for thermal expansion, since the channel is often cold."""
LONG_A, DIFFUSIVE_DROP = 100.0, 0.5
SAME_LENGTH = 1.2


@dataclass(frozen=True, eq=False)
class _Channel:
    point: Evidence
    length_A: float
    atom_A3: float
    fault: str
    """Why it can serve no point; else empty."""


def pair_with_ballistic(points: Sequence[Evidence]) -> tuple[list[Evidence], list[str]]:
    """The points, with their ballistic runs found and marked, and notes on the pairs."""
    channels = [
        _channel(point)
        for point in points
        if point.method == Nemd.name and point.runs and all(map(has_samples, point.runs))
    ]
    paired, ballistic, notes = [], set(), []
    for point in points:
        is_driven = point.method == Hnemd.name and point.runs
        own = [each for each in channels if is_driven and _is_same_material(point, each.point)]
        obstacles = [_obstacle(point, each) for each in own]
        fitting = [each for each, obstacle in zip(own, obstacles, strict=True) if not obstacle]
        subject = f"{point.material} at {point.temperature_K:g} K"
        if fitting:
            shortest_A = min(each.length_A for each in fitting)
            short = [each.point for each in fitting if each.length_A < SAME_LENGTH * shortest_A]
            ballistic.update(short)
            chosen = _nearest(point, short)
            point = replace(point, ballistic=chosen.runs)
            notes.append(
                f"{subject} takes its mean free paths from the NEMD of {chosen.runs[0].name}, "
                "which counts as ballistic and so is no point of κ(T)."
            )
        elif own:
            notes.append(
                f"{subject} has no mean free paths from the NEMD of {own[0].point.runs[0].name}, "
                f"as {obstacles[0]}."
            )
        paired.append(point)
    marked = [replace(each, is_ballistic=True) if each in ballistic else each for each in paired]
    return marked, list(dict.fromkeys(notes))


def _channel(point: Evidence) -> _Channel:
    axis, fault = AXES[point.direction], ""
    shape = layout(point.runs[0], axis)
    if conductance(point.runs, axis) is None:
        fault = "that has no shc.out of a group between its baths"
    elif shape.length_A > LONG_A and (channel_drop(point.runs, axis) or 0) > DIFFUSIVE_DROP:
        fault = f"its channel of {shape.length_A / 10:.0f} nm is far from ballistic"
    return _Channel(point, shape.length_A, shape.atom_A3, fault)


def _is_same_material(one: Evidence, other: Evidence) -> bool:
    if one.counts.keys() != other.counts.keys():
        return False
    first, second = sum(one.counts.values()), sum(other.counts.values())
    return all(
        abs(count / first - other.counts[element] / second)
        <= min(MAX_SHARE_GAP, 0.1 * count / first) + 1 / min(first, second)
        for element, count in one.counts.items()
    )


def _force_law(point: Evidence) -> tuple[str, str]:
    """The potential's content, or else its name; and what was added to it."""
    name, _, additions = point.potential.partition(" + ")
    return point.potential_sha256 or name, additions


def _obstacle(point: Evidence, channel: _Channel) -> str:
    """Why a channel of the point's material cannot serve it; else empty."""
    other, run = channel.point, point.runs[0]
    pressures = {point.target_pressure_GPa, other.target_pressure_GPa} - {None}
    if _force_law(point) != _force_law(other):
        return "their potentials differ"
    if point.direction != other.direction:
        return f"its heat flows along {other.direction} and not {point.direction}"
    if len(pressures) > 1:
        return "their pressures differ"
    if not math.isclose(volume_of(run) / len(run.start), channel.atom_A3, rel_tol=MAX_VOLUME_GAP):
        return "their densities differ"
    if spectral_kappa(point.runs, AXES[point.direction]) is None:
        return "the HNEMD has no shc.out"
    return channel.fault


def _nearest(point: Evidence, channels: Sequence[Evidence]) -> Evidence:
    """In temperature, and then in the tree of folders."""

    def distance(other: Evidence) -> tuple[float, int]:
        shared = PurePath(os.path.commonpath([point.folder, other.folder]))
        return abs(other.temperature_K - point.temperature_K), -len(shared.parts)

    return min(channels, key=distance)
