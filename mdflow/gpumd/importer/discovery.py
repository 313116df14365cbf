"""Find finished GPUMD folders, and read each with its structure and potential."""

import os
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field, replace
from functools import lru_cache
from pathlib import Path

import numpy as np

from mdflow.core.errors import InputError
from mdflow.core.formats.extxyz import read_frame
from mdflow.core.system import System
from mdflow.gpumd.formats.appended_runs import Output
from mdflow.gpumd.formats.columns import THERMO_WIDTHS
from mdflow.gpumd.formats.finished_run_in import read_finished_run_in
from mdflow.gpumd.formats.output_folder import Attempt, files_in, read_outputs, replicated
from mdflow.gpumd.formats.run_block import (
    COMPUTE,
    HAC,
    KAPPA,
    RESTART,
    SHC,
    TABLES,
    THERMO,
    RunBlock,
)
from mdflow.gpumd.importer.consistency import (
    check_baths,
    check_consistency,
    check_like_the_latest,
    check_temperatures,
)
from mdflow.gpumd.importer.exclusion import Exclusion
from mdflow.gpumd.importer.measurements import ImportedRun, is_left_alone, read_run
from mdflow.gpumd.importer.melting import sign_of_melting
from mdflow.gpumd.importer.potentials import PotentialFile, driving_potential, read_potential
from mdflow.gpumd.importer.run_conditions import MAIN_OUTPUT, RunSetting, measured_runs, setting_of

MAX_FOLDERS = 1_000_000
MAX_RUNS = 2000
"""In one folder, counting every attempt."""
_PACKED = (".gz", ".xz", ".bz2", ".zst", ".zip")


@dataclass(frozen=True, eq=False)
class FoundRun:
    """One run that was meant to measure something."""

    folder: Path
    name: str
    setting: RunSetting
    structure: System | None
    potential: PotentialFile
    earlier_ps: float
    """The length of the runs before it."""
    reading: ImportedRun | None = None
    left_out: str = ""
    """Why there is no reading."""


@dataclass
class FolderSearch:
    """Iterates over the runs below `roots`, and adds to `notes` whatever it has to skip."""

    roots: Sequence[Path]
    structure: Path | None = None
    exclude: Sequence[str] = ()
    notes: list[str] = field(default_factory=list)

    def __post_init__(self) -> None:
        # Replicas mostly share their files, and lie side by side.
        self._structure = lru_cache(4)(_read_structure)
        self._potential = lru_cache(64)(read_potential)

    def __iter__(self) -> Iterator[FoundRun]:
        for root in self.roots:
            if not root.exists():
                raise InputError("there is no such folder", "Give folders of GPUMD runs", path=root)
            if not root.is_dir():  # A shell's * takes files too.
                self.notes.append(f"Skipped {valid_unicode(root)}: it is a file, and not a folder.")
        if self.structure:
            self._structure(self.structure)
        exclusion = Exclusion(self.exclude, self.roots)
        for root, folder, name in self._folders(exclusion):
            try:
                yield from self._read(root, folder, name)
            except InputError as error:
                self.notes.append(f"Skipped {name}: {_as_sentence(error, folder)}")
            except OSError as error:
                self.notes.append(f"Skipped {name}: it cannot be read ({error.strerror}).")
        self.notes[:0] = exclusion.notes()

    def _folders(self, exclusion: Exclusion) -> Iterator[tuple[Path, Path, str]]:
        """Each folder, after its root and before its name."""
        base = Path(os.path.commonpath([root.resolve().parent for root in self.roots]))
        seen: set[Path] = set()
        for root in filter(Path.is_dir, self.roots):
            waiting = [root]
            while waiting:
                folder = waiting.pop()
                name = valid_unicode((root.resolve() / folder.relative_to(root)).relative_to(base))
                if (real := folder.resolve()) in seen or exclusion.takes(folder, name):
                    continue
                seen.add(real)
                if len(seen) > MAX_FOLDERS:
                    raise InputError(
                        f"there are more than {MAX_FOLDERS:,} folders", "Give fewer", path=root
                    )
                yield root, folder, name
                try:
                    inside = [path for path in folder.iterdir() if path.is_dir()]
                except OSError:
                    continue  # Reading the folder has said so.
                hidden = (".", "__MACOSX")
                waiting += sorted(
                    (p for p in inside if not p.name.startswith(hidden)), reverse=True
                )

    def _read(self, root: Path, folder: Path, name: str) -> Iterator[FoundRun]:
        files = files_in(folder)
        if "run.in" not in files:
            if any(table in files for table in TABLES):
                raise InputError("it has outputs but no run.in", "Put back the one that made them")
            return
        script = read_finished_run_in(files["run.in"])
        if not (methods := measured_runs(script.runs)):
            raise InputError("its run.in has no HNEMD, Green–Kubo or NEMD, and logs no NPT run")
        path = files.get("model.xyz") or self.structure or self._shared_structure(root, folder)
        system = replicated(self._structure(path), script.repeats) if path else None
        potential = driving_potential(files["run.in"], self._potential)
        mains = {MAIN_OUTPUT[method] for method in methods.values()}
        outputs, unread = _readable_outputs(folder, script.runs, system, mains)
        if packed := {name + end for name in mains - files.keys() for end in _PACKED} & set(files):
            raise InputError(f"its {min(packed)} is packed", "Import an unpacked copy")
        most = max((outputs[main].attempts for main in mains & outputs.keys()), default=1)
        if most * len(script.runs) > MAX_RUNS:
            raise InputError(f"it holds more than the limit of {MAX_RUNS:,} runs", "Split it")
        attempts = [Attempt(script.runs, outputs, age) for age in range(most)]
        problems = [_inconsistencies(attempt, system, unread) for attempt in attempts]
        for index, method in methods.items():
            label = f"{name} (line {script.runs[index].line})" if len(methods) > 1 else name
            try:
                setting = setting_of(script.runs, index, method, system)
            except InputError as error:
                self.notes.append(f"Skipped {label}: {_as_sentence(error, folder)}")
                continue
            earlier_ps = sum(run.duration_fs for run in script.runs[:index]) / 1000
            found = FoundRun(folder, label, setting, system, potential, earlier_ps)
            main = outputs.get(MAIN_OUTPUT[method])
            count = main.attempts if main else 1
            for age in reversed(range(count)):
                which = f"{label}, attempt {count - age}" if count > 1 else label
                read = _with_reading(
                    replace(found, name=which), attempts[age], index, problems[age], name
                )
                restart = None if age else files.get(RESTART)
                yield _with_last_frame(read, script.runs, index, restart)

    def _shared_structure(self, root: Path, folder: Path) -> Path | None:
        """The nearest model.xyz above a folder, within the one that the user gave."""
        for parent in folder.parents[: len(folder.parts) - len(root.parts)]:
            files = files_in(parent)
            if "model.xyz" in files:
                shared = valid_unicode(files["model.xyz"])
                self.notes.append(f"{shared} serves the runs below it that have none.")
                return files["model.xyz"]
        return None


def _readable_outputs(
    folder: Path, runs: tuple[RunBlock, ...], system: System | None, needed: set[str]
) -> tuple[dict[str, Output], dict[str, str]]:
    """The tables by name, and what is wrong with each that cannot be read and is not needed."""
    outputs: dict[str, Output] = {}
    unread = {}
    for name in (THERMO, KAPPA, HAC, COMPUTE, SHC):
        try:
            found = read_outputs(folder, runs, system, [name])
            if thermo := found.get(THERMO):
                thermo.table.check_widths(*THERMO_WIDTHS)
            outputs |= found
        except InputError as error:
            if name in needed:
                raise
            unread[name] = _as_sentence(error, folder).rstrip(".")
    return outputs, unread


def _with_reading(
    found: FoundRun,
    attempt: Attempt,
    index: int,
    problems: list[str] | InputError,
    folder_name: str,
) -> FoundRun:
    try:
        if isinstance(problems, InputError):
            raise problems
        reading = read_run(attempt, index, found.setting, found.structure, found.name)
        run, kelvin = reading.measurement, found.setting.temperature_K
        doubts = [*check_temperatures(attempt, index, run, kelvin), *check_baths(run)]
        if found.structure:
            sign = sign_of_melting(attempt, index, found.structure)
            reading = replace(reading, sign_of_melting=sign)
        if attempt.age:
            check_like_the_latest(attempt, index)
    except InputError as error:
        return replace(found, left_out=_as_sentence(error, found.folder))
    main, problems = attempt.outputs[MAIN_OUTPUT[found.setting.method]], list(problems)
    if main.attempts > 1:
        problems.append(
            f"has {main.attempts} runs appended in {main.name}, which count as replicas: "
            "check that run.in was not edited between them"
        )
    elif again := [output for output in attempt.outputs.values() if output.attempts > 1]:
        problems.append(f"may have a stale {main.name}, as {again[0].tally()}")
    warnings = [f"{folder_name} {problem}." for problem in (*problems, *reading.warnings, *doubts)]
    return replace(found, reading=replace(reading, warnings=warnings))


def _with_last_frame(
    found: FoundRun, runs: tuple[RunBlock, ...], index: int, path: Path | None
) -> FoundRun:
    """Adds restart.xyz, which shows whether the atoms kept their sites, if these runs wrote it."""
    reading, writers = found.reading, [n for n, run in enumerate(runs) if run.restart_every]
    if not (reading and path and writers and is_left_alone(runs[index:], found.setting)):
        return found
    try:
        final = _read_structure(path)
    except (InputError, OSError):  # GPUMD may be in the middle of writing it.
        return found
    if not np.array_equal(final.numbers, reading.measurement.start.numbers):
        return found
    final = replace(final, velocities=None, groups=None)
    if is_left_alone(runs, found.setting):
        reading = replace(reading, measurement=replace(reading.measurement, final=final))
    return replace(
        found, reading=replace(reading, last_frame=final if writers[-1] >= index else None)
    )


def _inconsistencies(
    attempt: Attempt, system: System | None, unread: dict[str, str]
) -> list[str] | InputError:
    try:
        problems = [f"is read without its {why}" for why in unread.values()]
        return problems + check_consistency(attempt, system, unread)
    except InputError as error:
        return error


def _as_sentence(error: InputError, folder: Path) -> str:
    return valid_unicode(str(error).removeprefix(f"{folder}{os.sep}").rstrip(".") + ".")


def valid_unicode(text: str | Path) -> str:
    """The text as valid Unicode, which a file name from another code page may not be."""
    return os.fsencode(text).decode(errors="replace")


def _read_structure(path: Path) -> System:
    system = read_frame(path).system
    with np.errstate(over="ignore"):
        is_sound = 1e-6 < system.volume < 1e18 and np.abs(system.cell).max() < 1e6
    if not is_sound or np.abs(system.positions).max() > 1e6:
        raise InputError(
            "the cell is missing or flat, or a length is above 10⁶ Å",
            "Give the model.xyz that GPUMD read",
            path=path,
        )
    return system
