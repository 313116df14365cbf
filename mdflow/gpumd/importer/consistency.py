"""Whether a folder's outputs belong to its run.in and its structure."""

from collections.abc import Collection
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

MAX_TEMPERATURE_GAP = 0.03
MAX_WEAK_THERMOSTAT_GAP = 0.2
"""Only Nosé–Hoover has no offset when a force or a long time step heats the atoms."""


def check_consistency(
    attempt: Attempt, system: System | None, unread: Collection[str]
) -> list[str]:
    """Warnings about a folder's outputs. Raises InputError if none of them can be used."""
    problems = check_row_counts(list(attempt.outputs.values()))
    for name in (THERMO, SHC):
        if name not in (*attempt.outputs, *unread) and any(run.rows(name) for run in attempt.runs):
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
                attempt.thermo(index)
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


def check_temperatures(
    attempt: Attempt, index: int, run: Measurement, temperature_K: float
) -> list[str]:
    """Warnings of earlier runs that missed their thermostat's temperature.

    Raises StaleOutput if one missed it by more than it can, unless this run's own log is right.
    """
    own = _second_half(run.samples.temperature_K)
    own = own if len(own) else _bath_temperatures(run).mean(axis=1)
    is_right, warnings = len(own) and not _is_off(own, temperature_K, MAX_TEMPERATURE_GAP), []
    with suppress(NotFinite):
        for number, other in enumerate(attempt.runs):
            late, target = _settled_K(attempt, number), held_temperature(other.stage)
            if not (len(late) and target and _is_off(late, target, MAX_TEMPERATURE_GAP)):
                continue
            assert other.stage.thermostat
            is_exact = other.stage.thermostat.method == "nose-hoover"
            found = f"at {late.mean():.0f} K where run.in sets {target:g} K"
            if not is_right and (is_exact or _is_off(late, target, MAX_WEAK_THERMOSTAT_GAP)):
                raise StaleOutput(f"{THERMO} is {found}")
            if number < index:
                warnings.append(
                    f"equilibrated {found}, in the run on line {other.line}: "
                    "couple that thermostat more tightly, or use nvt_nhc"
                )
    return warnings


def _second_half(rows: np.ndarray) -> np.ndarray:
    return rows[len(rows) // 2 :]


def _is_off(kelvins: np.ndarray, target_K: float, share: float) -> bool:
    return bool(abs(kelvins.mean() - target_K) > share * target_K + 3 * kelvins.std())


def _settled_K(attempt: Attempt, index: int) -> np.ndarray:
    """The late temperatures of a run, if its thermostat should hold them by then; else none."""
    run = attempt.runs[index]
    stage, thermostat = run.stage, run.stage.thermostat
    if run.disturbed_by or not thermostat:
        return np.empty(0)
    logged = attempt.thermo(index).temperature_K
    has_settled = (
        len(logged) * stage.thermo_every * stage.time_step_fs > 50 * thermostat.coupling_fs
    )
    is_heated = stage.driving_force_per_A and thermostat.method != "nose-hoover"
    return (
        _second_half(logged) if has_settled and len(logged) > 6 and not is_heated else np.empty(0)
    )


def _bath_temperatures(run: Measurement) -> np.ndarray:
    """(rows, 2): of the source and the sink in the second half, from the bins that lie in them.

    There are no rows if a bath holds no whole bin.
    """
    baths, bins, profile, groups = (
        run.stage.baths,
        run.stage.profile,
        run.samples.profile,
        run.start.groups,
    )
    if not (baths and bins and profile) or groups is None:
        return np.empty((0, 2))
    means = []
    for bath in (baths.source, baths.sink):
        is_inside, labels = groups[:, baths.grouping] == bath, groups[:, bins.grouping]
        whole = np.setdiff1d(labels[is_inside], labels[~is_inside])
        if not len(whole):
            return np.empty((0, 2))
        atoms = [np.count_nonzero(labels == label) for label in whole]
        means.append(np.average(profile.temperature_K[:, whole], axis=1, weights=atoms))
    return _second_half(np.column_stack(means))


def check_baths(run: Measurement) -> list[str]:
    """Warnings if the baths missed the ΔT of run.in, by which the conductance is divided."""
    stage, baths, profile = run.stage, run.stage.baths, run.samples.profile
    if not (baths and profile) or stage.steps * stage.time_step_fs < 50 * baths.coupling_fs:
        return []
    if len(kelvins := _bath_temperatures(run)) < 8:
        return []
    hot, cold = kelvins.T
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
