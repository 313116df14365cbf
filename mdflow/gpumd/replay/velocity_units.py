"""Whether the velocities of model.xyz suit the temperatures of run.in, and if not, their unit."""

import math

import numpy as np

from mdflow.core.system import System
from mdflow.core.units import BOLTZMANN, EV_PER_AMU_A2_FS2
from mdflow.gpumd.formats.run_in import RunIn

_ASE_UNIT_A_FS = EV_PER_AMU_A2_FS2**-0.5
_UNITS_A_FS = {
    "ASE's units": _ASE_UNIT_A_FS,
    "Å/ps": 1e-3,
    "nm/ps or km/s": 1e-2,
    "m/s": 1e-5,
    "nm/fs": 10.0,
    "bohr/fs": 0.529177,
    "atomic units": 21.8769,
}
_MOST_HEATING, _MOST_COOLING = 30.0, 2.5
"""Runs often start well below their temperature, and seldom well above it."""
_USUAL_K, _HOTTEST_USUAL_K = 300.0, 5000.0


def temperature_K(system: System) -> float:
    assert system.velocities is not None
    with np.errstate(over="ignore"):
        mass_times_square = (system.masses[:, None] * system.velocities**2).mean()
        return float(mass_times_square * EV_PER_AMU_A2_FS2 / BOLTZMANN)


def velocity_warning(system: System, script: RunIn, are_momenta: bool) -> str | None:
    """`are_momenta` says that the velocities were read from ASE's column."""
    overridden_K = None
    for run in script.runs:
        if system.velocities is None or run.stage.new_velocities_K is not None:
            return None
        overridden_K = run.overridden_K or overridden_K
        if (first := run.stage).time_step_fs:
            break
    else:
        return None
    found = temperature_K(system)
    held = first.thermostat or first.baths
    if asked := held.temperature_K if held else overridden_K:
        if asked / _MOST_HEATING < found < asked * _MOST_COOLING:
            return None
        text = f"amount to {found:.6g} K, but the first run is at {asked:g} K"
    elif found > _HOTTEST_USUAL_K:
        text = f"amount to {found:.6g} K"
    else:
        return None
    text = f"the velocities of model.xyz {text}"
    if are_momenta:
        return f"{text}. They come from its momenta, which must be in ASE's units"
    text += ". They must be in Å/fs"
    if not found:
        return f"{text}; remove the column vel to have them drawn"

    def misfit(unit: str) -> float:
        return abs(math.log(found * _UNITS_A_FS[unit] ** 2 / (asked or _USUAL_K)))

    if misfit(unit := min(_UNITS_A_FS, key=misfit)) < math.log(1.5 if asked else 5):
        factor = _UNITS_A_FS[unit]
        text += (
            f". If they are in {unit}, multiply them by {factor:.6g}, "
            f"which gives {found * factor**2:.0f} K"
        )
    return text
