"""Whether a finished run still had the lattice of its structure file."""

import numpy as np

from mdflow.core.result import StageResult
from mdflow.core.system import System
from mdflow.core.units import BOLTZMANN, GPA_PER_EV_A3
from mdflow.gpumd.formats.output_folder import Attempt
from mdflow.gpumd.importer.run_conditions import hottest_K

LEAST_ORDER = 0.3
"""A crystal near melting keeps about 0.7, and a liquid of N atoms 1/√N."""
MAX_VOLUME_RATIO = 1.25
"""Crystals swell by up to a fifth before they melt, and oxides by as much again as they do."""
MAX_EXCESS_KT = 1.0
"""For each atom. Anharmonicity stores about half of this, and melting 1.1 or more on top."""
MOLTEN_K, LOW_PRESSURE_GPA = 4000.0, 10.0
_EQUIPARTITION_FS = 300.0


def lattice_order(start: System, final: System, repeats: tuple[int, ...]) -> float:
    """|⟨exp(i q·u)⟩| of the atoms' moves u, with q the second reflection along each vector.

    It is 1 if the atoms kept their sites or hopped to like ones, however the whole drifted.
    """
    before, after = (each.positions @ np.linalg.inv(each.cell) for each in (start, final))
    return float(np.abs(np.exp(4j * np.pi * (after - before) * repeats).mean(axis=0)).mean())


def sign_of_melting(attempt: Attempt, index: int, system: System) -> str:
    """A clause on what shows that the crystal melted in this run or before it; else empty."""
    runs, elapsed_fs, first = attempt.runs[: index + 1], 0.0, None
    is_strained, highest_GPa = False, 0.0
    for number, run in enumerate(runs):
        logged, stage = attempt.thermo(number), run.stage
        is_strained |= run.moves_cell
        row_fs = stage.thermo_every * stage.time_step_fs
        times_fs = elapsed_fs + row_fs * np.arange(1, len(logged.temperature_K) + 1)
        elapsed_fs += run.duration_fs
        if stage.barostat:
            highest_GPa = max(highest_GPa, *stage.barostat.pressures_GPa)
        if not len(rows := np.flatnonzero(times_fs > _EQUIPARTITION_FS)):
            continue
        late = _mean_state(logged, rows[-len(rows) // 4 :])
        first = first or _mean_state(logged, rows[:1])
        highest_GPa = max(highest_GPa, late["pressure_GPa"])
        if is_strained:
            continue
        if stage.barostat and (ratio := late["volume_A3"] / system.volume) > MAX_VOLUME_RATIO:
            return f"its volume grew by {ratio - 1:.0%}"
        if (excess := _excess_kT(first, late, len(system))) > MAX_EXCESS_KT + 6 / len(
            system
        ) ** 0.5:
            return f"it took up a latent heat of {excess:.1f} kT an atom"
    if hottest_K(runs) >= MOLTEN_K and highest_GPa < LOW_PRESSURE_GPA:
        return f"it was at {hottest_K(runs):g} K"
    return ""


def _mean_state(logged: StageResult, rows: np.ndarray) -> dict[str, float]:
    series = {
        "temperature_K": logged.temperature_K[rows],
        "kinetic_eV": logged.kinetic_eV[rows],
        "potential_eV": logged.potential_eV[rows],
        "pressure_GPa": logged.pressure_GPa[rows, :3],
        "volume_A3": np.abs(np.linalg.det(logged.cell_A[rows])),
    }
    return {name: float(values.mean()) for name, values in series.items()}


def _excess_kT(first: dict[str, float], late: dict[str, float], atoms: int) -> float:
    """The rise in an atom's potential energy, beyond what heating and squeezing a solid store."""
    rise = {name: late[name] - first[name] for name in first}
    work_eV = abs(late["pressure_GPa"] * rise["volume_A3"]) / GPA_PER_EV_A3
    excess_eV = rise["potential_eV"] - max(rise["kinetic_eV"], 0) - work_eV
    return excess_eV / (atoms * BOLTZMANN * max(late["temperature_K"], 100))
