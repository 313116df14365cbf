"""The files of a folder that GPUMD has run, and the samples in them."""

import math
from collections.abc import Iterable
from dataclasses import dataclass, replace
from pathlib import Path

import numpy as np

from mdflow.core.errors import InputError
from mdflow.core.formats.extxyz import MAX_ATOMS
from mdflow.core.result import ProfileResult, SpectrumResult, StageResult
from mdflow.core.system import System
from mdflow.core.textfile import parse_number
from mdflow.gpumd.formats import columns
from mdflow.gpumd.formats.appended_runs import Output, StaleOutput
from mdflow.gpumd.formats.output_table import GIVE_ORIGINAL, read_table
from mdflow.gpumd.formats.requests import QUANTITY_WIDTHS
from mdflow.gpumd.formats.run_block import COMPUTE, HAC, KAPPA, SHC, THERMO, RunBlock, group_count

GIVE_STRUCTURE = "Give its model.xyz with --structure"
_GPUMD_BOLTZMANN = 8.617343e-5


def files_in(folder: Path) -> dict[str, Path]:
    """The folder's files by name in lower case, as copying may change it. An exact name wins."""
    paths = sorted(path for path in folder.iterdir() if path.is_file())
    return {path.name.lower(): path for path in paths}


def read_outputs(
    folder: Path,
    runs: tuple[RunBlock, ...],
    system: System | None,
    names: Iterable[str] = (THERMO, KAPPA, HAC, COMPUTE, SHC),
) -> dict[str, Output]:
    """Those of the named output tables that run.in asks for and that exist, by file name."""
    files, outputs = files_in(folder), {}
    for name in names:
        asked = [run.rows(name, _spectrum_groups(run, system)) for run in runs]
        if any(asked) and name in files:
            outputs[name] = Output(read_table(files[name]), asked)
    return outputs


def _spectrum_groups(run: RunBlock, system: System | None) -> int:
    """The number of spectra in shc.out. A group of −1 asks for one of every group but 0."""
    group = run.stage.spectrum.group if run.stage.spectrum else None
    if group and group[1] < 0:
        return max(0, group_count(system, group[0]) - 1) if system else 0
    return 1


@dataclass(frozen=True, eq=False)
class Attempt:
    """One execution of a run.in. Its readers raise StaleOutput if the rows contradict run.in."""

    runs: tuple[RunBlock, ...]
    outputs: dict[str, Output]
    age: int = 0
    """How many attempts followed it."""

    def span(self, name: str, index: int) -> range:
        return self.outputs[name].span(index, self.age) if name in self.outputs else range(0)

    def rows(self, name: str, index: int, *widths: int, finite: bool = True) -> np.ndarray:
        if not (span := self.span(name, index)):
            return np.empty((0, max(widths, default=0)))
        return self.outputs[name].table.rows(span, *widths, finite=finite)

    def header(self, name: str, index: int, key: str) -> list[float]:
        """The numbers that open a `#` line above the run's rows."""
        span, numbers = self.span(name, index), []
        header = self.outputs[name].table.headers.get(span.start, {}) if span else {}
        for word in header.get(key, []):
            try:
                numbers.append(parse_number(word))
            except ValueError:
                break
        return numbers

    def thermo(self, index: int) -> StageResult:
        stage = self.runs[index].stage
        samples = columns.thermo_samples(self.rows(THERMO, index, *columns.THERMO_WIDTHS))
        if self.header(THERMO, index, "dump_thermo") not in ([], [stage.thermo_every]):
            raise StaleOutput(f"the header of {THERMO} has another interval than run.in")
        if (is_flat := np.abs(np.linalg.det(samples.cell_A)) < 1e-6).any():
            row = self.span(THERMO, index)[int(is_flat.argmax())]
            raise self.outputs[THERMO].table.error(row, "the cell has no volume", GIVE_ORIGINAL)
        return samples

    def moving_atoms(self, index: int) -> int | None:
        """The number of atoms that are not fixed, from E_kin = 3 N k_B T/2."""
        rows = self.rows(THERMO, index, *columns.THERMO_WIDTHS)
        if not len(rows) or rows[-1, 0] < 1e-6:
            return None
        return round(rows[-1, 1] / (1.5 * _GPUMD_BOLTZMANN * rows[-1, 0]))

    def atom_count(self) -> int | None:
        """The number of atoms in all, or None if the outputs do not tell."""
        for index, run in enumerate(self.runs):
            stated = self.header(THERMO, index, "num_atoms") or self.header(SHC, index, "num_atoms")
            is_free = not (run.stage.fixed_group or run.disturbed_by)
            moving = self.moving_atoms(index) if is_free else None
            count = stated[0] if stated else moving
            if count is not None:
                if not 1 <= count <= MAX_ATOMS:
                    raise InputError(
                        f"its outputs claim {count:.0f} atoms, and the limit is {MAX_ATOMS:,}",
                        "Check that they are as GPUMD wrote them",
                    )
                if moving and not is_same_count(moving, count):
                    raise InputError(
                        f"a header claims {count:,.0f} atoms, and the energies are of {moving:,}",
                        "Check that the outputs are from one run",
                    )
                return int(count)
        return None

    def cell(self, index: int, first_cell: np.ndarray | None) -> np.ndarray | None:
        """The cell in Å of a run at constant volume, or None if a barostat left it unknown."""
        stated = self.header(SHC, index, "cell")
        if len(stated) == 9 and 1e-6 < abs(np.linalg.det(np.reshape(stated, (3, 3)))) < 1e30:
            return np.reshape(stated, (3, 3))
        for earlier in range(index, -1, -1):
            if len(cells := self.thermo(earlier).cell_A):
                return cells[len(cells) // 2 :].mean(axis=0) if earlier == index else cells[-1]
            if self.runs[earlier].stage.barostat or self.runs[earlier].moves_cell:
                return None
        return first_cell

    def spectrum(self, index: int, groups_before: int = 0) -> SpectrumResult | None:
        run, span = self.runs[index], self.span(SHC, index)
        size = run.rows(SHC)
        span = span[groups_before * size :][:size]
        if not run.shc or len(span) < size:
            return None
        rows = self.outputs[SHC].table.rows(span, 3)
        times = columns.lag_times_ps(run.shc, run.stage.time_step_fs)
        expected = np.concatenate([times, columns.angular_frequencies(run.shc)])
        stated = self.header(SHC, index, "compute_shc")[2:3]
        if not _match(rows[:, 0], expected) or stated not in ([], [run.shc.correlation.axis]):
            raise InputError("its times, frequencies or axis are not those of run.in")
        return columns.spectrum_samples(rows, run.shc, run.stage.time_step_fs, run.stage.steps)

    def hac(self, index: int) -> np.ndarray:
        run, rows = self.runs[index], self.rows(HAC, index, 11)
        assert run.hac
        if not _match(rows[:, 0], columns.hac_times_ps(run.hac, run.stage.time_step_fs)):
            raise StaleOutput(f"the times of {HAC} are not those of run.in")
        return rows

    def profile(self, index: int, system: System) -> ProfileResult:
        """The group temperatures in compute.out, and the baths' energies that end each row."""
        compute = self.runs[index].compute
        assert compute and system.groups is not None
        groups = group_count(system, compute.grouping)
        width = sum(QUANTITY_WIDTHS[quantity] for quantity in compute.quantities)
        # Before GPUMD 4.0 the virial has three components.
        widths = {width, width - 6 * ("virial" in compute.quantities)}
        rows = self.rows(COMPUTE, index, *(groups * n + 2 for n in widths), finite=False)
        # A group with no atoms has no temperature.
        used = [*np.unique(system.groups[:, compute.grouping]), -2, -1]
        if not (is_good := (np.abs(rows[:, used]) < 1e30).all(axis=1)).all():
            self.outputs[COMPUTE].table.rows(self.span(COMPUTE, index)[int(is_good.argmin()) :])
        rows[:, np.setdiff1d(np.arange(groups), used)] = np.nan
        return ProfileResult(rows[:, :groups], -rows[:, -2:])


def is_same_count(one: float, other: float) -> bool:
    """Whether two atom counts agree, to the five digits that the kinetic energy gives."""
    return math.isclose(one, other, rel_tol=2e-5)


def _match(written: np.ndarray, expected: np.ndarray) -> bool:
    return bool(np.allclose(written, expected[: len(written)], rtol=1e-3, atol=1e-9))


def with_cell(system: System, cell: np.ndarray) -> System:
    positions = system.positions @ np.linalg.solve(system.cell, cell)
    return replace(system, positions=positions, cell=cell, velocities=None)


def replicated(system: System, repeats: tuple[int, ...]) -> System:
    """In GPUMD's order, with the velocities of each copy alike."""
    if (copies := math.prod(repeats)) == 1:
        return system
    if copies * len(system) > MAX_ATOMS:
        raise InputError(f"replicate passes the limit of {MAX_ATOMS:,} atoms", "Check run.in")
    velocities = None if system.velocities is None else np.tile(system.velocities, (copies, 1))
    return replace(system.repeated(repeats), velocities=velocities)
