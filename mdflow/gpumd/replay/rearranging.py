"""`minimize` and `change_box`, which move the atoms and the box between runs."""

from typing import TYPE_CHECKING

import numpy as np

from mdflow.core.nep import NepModel
from mdflow.core.progress import Say
from mdflow.core.system import System
from mdflow.gpumd.formats.motions import Minimize

if TYPE_CHECKING:
    from mdflow.engine import Backend


def minimized(
    asked: Minimize, system: System, model: NepModel, backend: "Backend", say: Say
) -> System:
    from mdflow.engine.md.stages import atoms_in
    from mdflow.minimiser import Relaxer

    say(f"Minimising the energy, in at most {asked.steps} steps.")
    minimum = Relaxer(model, system, backend).relax(
        system,
        0.0 if asked.moves_cell else None,
        keeps_shape=asked.keeps_shape,
        is_fixed=atoms_in(system, asked.fixed_group),
        tolerance_eV_A=asked.tolerance_eV_A,
        iterations=asked.steps,
    )
    is_short = 0 < asked.tolerance_eV_A <= minimum.force_eV_A
    say(
        f"The energy is {minimum.energy_eV:.6f} eV, the pressure "
        f"{np.mean(minimum.pressures_GPa[:3]):.4f} GPa, and the largest force "
        f"{minimum.force_eV_A:.2g} eV/Å{', which is above the tolerance' * is_short}."
    )
    return minimum.system
