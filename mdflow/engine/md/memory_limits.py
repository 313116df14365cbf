"""How much memory a stage's measurements need, and how much there is."""

import os
from collections.abc import Sequence
from contextlib import suppress
from pathlib import Path

from mdflow.core.errors import InputError
from mdflow.core.protocol import Stage
from mdflow.core.system import System
from mdflow.engine.md import stages
from mdflow.engine.md.correlator import ring_slots

_COPIES = 3
"""The live arrays, a snapshot of them, and the file being written or read."""


def _host_bytes() -> float:
    """The machine's memory, or less if the scheduler or a container says so."""
    limits = [float("inf")]
    with suppress(AttributeError, ValueError, OSError):
        limits.append(os.sysconf("SC_PHYS_PAGES") * os.sysconf("SC_PAGE_SIZE"))
    with suppress(ValueError, OSError):
        limits.append(int(Path("/sys/fs/cgroup/memory.max").read_text()))
    with suppress(KeyError, ValueError):
        limits.append(int(os.environ["SLURM_MEM_PER_NODE"]) * 2**20 or float("inf"))
    return min(limits)


def _ring_bytes(stage: Stage, system: System) -> int:
    return sum(
        4 * channels * ring_slots(wanted.lags) * max(len(stages.chosen_atoms(wanted, system)), 64)
        for wanted, channels in ((stage.spectrum, 6), (stage.vibrations, 3))
        if wanted
    )


def _measurement_bytes(stage: Stage, system: System) -> int:
    """The most that one replica's rings, profiles and frames take on the host, copies included."""
    needed = _ring_bytes(stage, system)
    if stage.frames_every:
        needed += 12 * len(system) * (stage.steps // stage.frames_every)
    if profile := stage.profile:
        groups = int(stages.labels(system, profile.grouping).max()) + 1
        needed += 8 * groups * (1 + stage.steps // (profile.sample_every * profile.samples))
    return _COPIES * needed


def check_memory(stage: Stage, systems: Sequence[System], device_bytes: float) -> None:
    for needed, there, place in (
        (sum(_measurement_bytes(stage, system) for system in systems), _host_bytes(), "this job"),
        (1.25 * sum(_ring_bytes(stage, system) for system in systems), device_bytes, "the device"),
    ):
        if needed > there:
            raise InputError(
                f"the correlations, profiles and frames need {needed / 1e9:.3g} GB of memory, "
                f"and {place} has {there / 1e9:.3g} GB",
                "Use fewer lags, frames or replicas, or correlate one group of atoms",
            )
