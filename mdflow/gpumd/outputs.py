"""Write GPUMD's `thermo.out`, `kappa.out` and `restart.xyz`, in its layouts and units."""

import math
import shutil
from dataclasses import replace
from itertools import count
from pathlib import Path

import numpy as np

from mdflow.core.errors import MdflowError
from mdflow.core.extxyz import write_system
from mdflow.core.protocol import Stage, Vector
from mdflow.core.result import StageResult
from mdflow.core.system import System
from mdflow.core.units import W_MK_PER_EV_FS_A_K

THERMO, KAPPA, RESTART = "thermo.out", "kappa.out", "restart.xyz"
LAST_FRAME = "last-good-frame.xyz"
# GPUMD's other transport outputs would pass for part of the new run if they stayed.
_OUTPUTS = (THERMO, KAPPA, RESTART, LAST_FRAME, "shc.out", "hac.out", "compute.out")


def set_aside(folder: Path) -> Path | None:
    """Move an earlier run's outputs to a new folder inside this one, which is returned."""
    found = [folder / name for name in _OUTPUTS if (folder / name).exists()]
    if not found:
        return None
    aside = next(path for n in count(1) if not (path := folder / f"previous-{n}").exists())
    aside.mkdir()
    for path in found:
        if path.is_symlink():  # A relative link would break in another folder.
            (aside / path.name).symlink_to(path.resolve())
            path.unlink()
        elif path.resolve() == (folder / "model.xyz").resolve():
            shutil.copy2(path, aside)
        else:
            path.rename(aside / path.name)
    return aside


def thermo_header(stage: Stage, atoms: int) -> str:
    return (
        f"# dump_thermo {stage.thermo_every}\n"
        "# format_version 1\n"
        f"# num_atoms {atoms}\n"
        f"# dt_output {stage.thermo_every * stage.time_step_fs:.10e} fs\n"
        "# columns T KE PE sxx syy szz syz sxz sxy ax ay az bx by bz cx cy cz\n"
    )


def thermo_rows(result: StageResult, first: int) -> str:
    """The samples from `first` on, in K, eV, GPa and Å."""
    columns = (result.temperature_K, result.kinetic_eV, result.potential_eV, result.pressure_GPa)
    cells = result.cell_A[first:].reshape(-1, 9)
    return _format(np.column_stack([*(column[first:] for column in columns), cells]), " %19.10e")


def kappa_rows(
    heat_current: np.ndarray,
    temperature_K: float,
    volume_A3: float | np.ndarray,
    force_per_A: Vector,
) -> str:
    """κ = J/(T V |Fe|) in W/m/K, as x in, x out, y in, y out and z.

    "In" is the part carried by velocities in the xy plane, and "out" by those along z.
    """
    in_plane, out_of_plane = heat_current[:, :, :2].sum(axis=2), heat_current[:, :, 2]
    parts = (in_plane[:, 0], out_of_plane[:, 0], in_plane[:, 1], out_of_plane[:, 1])
    currents = np.column_stack([*parts, in_plane[:, 2] + out_of_plane[:, 2]])
    scale = W_MK_PER_EV_FS_A_K / (temperature_K * volume_A3 * math.hypot(*force_per_A))
    return _format(currents * np.reshape(scale, (-1, 1)), " %24.15f")


def _format(table: np.ndarray, number: str) -> str:
    if not np.isfinite(table).all():
        raise MdflowError("a result is not a finite number, so the run stopped without writing it")
    row = number * table.shape[1] + "\n"
    return "".join(row % tuple(values) for values in table.tolist())


def append(path: Path, text: str) -> None:
    """Add whole lines, so that the file can be read while the run goes on."""
    if text:
        with path.open("a", encoding="ascii", newline="") as file:
            file.write(text)


def write_restart(path: Path, system: System) -> None:
    """Positions wrapped into the cell, with masses, velocities and groups: a valid model.xyz."""
    images = np.floor(system.positions @ np.linalg.inv(system.cell)) * system.periodic
    positions = system.positions - images @ system.cell
    write_system(path, replace(system, positions=positions, custom_masses=system.masses))
