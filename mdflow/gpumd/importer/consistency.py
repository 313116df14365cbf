"""Whether a folder's outputs belong to its run.in and its structure."""

from contextlib import suppress
from dataclasses import replace

import numpy as np

from mdflow.core.errors import InputError
from mdflow.core.evidence import Measurement
from mdflow.core.system import System
from mdflow.gpumd.formats.appended_runs import StaleOutput, check_row_counts
from mdflow.gpumd.formats.output_folder import GIVE_STRUCTURE, Attempt, is_same_count
from mdflow.gpumd.formats.output_table import NotFinite
from mdflow.gpumd.formats.run_block import COMPUTE, HAC, KAPPA, SHC, THERMO, group_count
from mdflow.gpumd.importer.run_conditions import held_temperature


def check_consistency(attempt: Attempt, system: System | None) -> list[str]:
    """Warnings about a folder's outputs. Raises InputError if none of them can be used."""
    problems = check_row_counts(list(attempt.outputs.values()))
    for name in (THERMO, SHC):
        if name not in attempt.outputs and any(run.rows(name) for run in attempt.runs):
            problems.append(f"lacks the {name} that run.in asks for")
    atoms = attempt.atom_count()
    if system and atoms and not is_same_count(atoms, len(system)):
        raise InputError(
            f"its outputs are of {atoms:,} atoms, and the structure has {len(system):,}",
            GIVE_STRUCTURE,
        )
    # A blow-up spoils only the runs from there on, which fail when they are read.
    with suppress(NotFinite):
        for index, run in enumerate(attempt.runs):
            if not run.disturbed_by:
                _check_wall(attempt, index, system)
                _check_temperature(attempt, index)
    return problems


def _check_wall(attempt: Attempt, index: int, system: System | None) -> None:
    fixed = attempt.runs[index].stage.fixed_group
    if not (fixed and system and system.groups is not None and group_count(system, fixed[0])):
        return
    free = int(np.count_nonzero(system.groups[:, fixed[0]] != fixed[1]))
    if (moving := attempt.moving_atoms(index)) and not is_same_count(moving, free):
        raise InputError(
            f"{moving:,} atoms moved in it, and the structure has {free:,} outside the fixed group",
            GIVE_STRUCTURE,
        )


def _check_temperature(attempt: Attempt, index: int) -> None:
    stage, logged = attempt.runs[index].stage, attempt.thermo(index).temperature_K
    target, late = held_temperature(stage), logged[len(logged) // 2 :]
    if not (target and stage.thermostat) or len(late) < 4:
        return
    # Only Nosé–Hoover holds its target however much a driving force heats.
    if stage.driving_force_per_A and stage.thermostat.method != "nose-hoover":
        return
    logged_fs = len(logged) * stage.thermo_every * stage.time_step_fs
    has_settled = logged_fs > 50 * stage.thermostat.coupling_fs
    if has_settled and abs(late.mean() - target) > 0.03 * target + 3 * late.std():
        raise StaleOutput(f"{THERMO} is at {late.mean():.0f} K where run.in sets {target:g} K")


def check_baths(run: Measurement) -> list[str]:
    """Warnings if the baths missed the ΔT of run.in, by which the conductance is divided."""
    stage, baths, profile = run.stage, run.stage.baths, run.samples.profile
    if not (baths and profile) or stage.steps * stage.time_step_fs < 50 * baths.coupling_fs:
        return []
    if (rows := len(profile.temperature_K) // 2) < 8:
        return []
    hot, cold = profile.temperature_K[-rows:, [baths.source, baths.sink]].T
    middle, gap, asked = (hot + cold) / 2, hot - cold, 2 * baths.offset_K
    leeway = 4 * np.std([block.mean() for block in np.array_split(gap, 8)], ddof=1) / np.sqrt(8)
    found = (
        f"its source and sink are at {hot.mean():.0f} and {cold.mean():.0f} K in {COMPUTE}, where "
        f"run.in sets {baths.temperature_K + asked / 2:g} and {baths.temperature_K - asked / 2:g} K"
    )
    is_off = abs(middle.mean() - baths.temperature_K) > 0.05 * baths.temperature_K + middle.std()
    if is_off or not -leeway <= gap.mean() <= 1.2 * asked + leeway:
        raise StaleOutput(found)
    if gap.mean() < 0.75 * asked - leeway:
        return [f"has stale outputs or baths too weak, either of which makes κ too low: {found}"]
    return []


def check_like_the_latest(attempt: Attempt, index: int) -> None:
    """Refuse an earlier execution whose noise shows another Fe or T than the latest one's."""
    latest = replace(attempt, age=0)
    if len(rows := attempt.rows(KAPPA, index, 5)) >= 20:
        noise, usual = rows.std(axis=0).sum(), latest.rows(KAPPA, index, 5).std(axis=0).sum()
        if abs(noise - usual) > usual * (0.1 + 3 / np.sqrt(len(rows))):
            raise StaleOutput(
                f"its noise in {KAPPA} shows another driving force than the latest run's"
            )
    if len(rows := attempt.rows(HAC, index, 11)) and attempt.runs[index].stage.steps >= 100_000:
        size, usual = rows[0, 1:6].sum(), latest.rows(HAC, index, 11)[0, 1:6].sum()
        if not usual / 2 < size < usual * 2:
            raise StaleOutput(f"its {HAC} shows another temperature or cell than the latest run's")
