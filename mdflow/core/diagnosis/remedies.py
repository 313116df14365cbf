"""Which setting made a run heat up, melt or blow up, and what to do about it."""

from mdflow.core.diagnosis.plausibility import guess_top_THz, longest_step_fs, odd_bonds
from mdflow.core.protocol import Stage
from mdflow.core.system import System

DISRUPTIVE_FORCE_PER_A = 5e-3
"""Five times the strongest driving force that is taken for linear."""
HOT_K = 2000.0
USUAL_GPA = (-5.0, 50.0)

_WORDS = {
    "driving_force_per_A": "the driving force",
    "time_step_fs": "the time step",
    "temperatures_K": "the temperature",
    "pressure_GPa": "the pressure",
}


def setting(key: str, in_a_study: bool) -> str:
    """The study's key, or words for runs that have no study."""
    return key if in_a_study else _WORDS[key]


def step_remedy(top_THz: float, in_a_study: bool) -> str:
    return f"lower {setting('time_step_fs', in_a_study)} to {longest_step_fs(top_THz) / 2:.2g}" + (
        "" if in_a_study else " fs"
    )


def cell_remedy(in_a_study: bool) -> str:
    if in_a_study:
        return "correct lattice_constant_A, or the cell in the structure file"
    return "correct the cell of the starting structure"


def numerical_remedy(stage: Stage, top_THz: float, in_a_study: bool) -> str:
    """For a driving force or a time step that is enough to disrupt a solid; else empty."""
    force, remedies = max(map(abs, stage.driving_force_per_A or [0.0])), []
    if force > DISRUPTIVE_FORCE_PER_A:
        key = setting("driving_force_per_A", in_a_study)
        remedies.append(f"lower {key} from {force:g}/Å to 0.001 or less")
    if stage.time_step_fs > longest_step_fs(top_THz):
        remedies.append(step_remedy(top_THz, in_a_study))
    return ", and ".join(remedies)


def blow_up_remedy(
    stage: Stage, start: System, in_a_study: bool = False, pressure_GPa: float = 0.0
) -> str:
    """A sentence for a blow-up in this stage. `start` was relaxed at `pressure_GPa`, if at all."""
    top_THz = guess_top_THz(start.masses)
    remedies = [numerical_remedy(stage, top_THz, in_a_study)]
    if all(start.periodic) and (bonds := odd_bonds(start, pressure_GPa)):
        remedies.append(f"{cell_remedy(in_a_study)}, as its {bonds}")
    remedy = ", and ".join(filter(None, remedies)) or _beyond_the_potential(
        stage, top_THz, in_a_study, pressure_GPa
    )
    return f"{remedy[0].upper()}{remedy[1:]}."


def _beyond_the_potential(
    stage: Stage, top_THz: float, in_a_study: bool, pressure_GPa: float
) -> str:
    held = stage.thermostat or stage.baths
    kelvin = held.temperature_K if held else stage.new_velocities_K or 0.0
    if stage.barostat:
        pressure_GPa = max(stage.barostat.pressures_GPa, key=abs)
    extremes = {}
    if kelvin > HOT_K:
        extremes["temperatures_K"] = f"{kelvin:g} K"
    if not USUAL_GPA[0] <= pressure_GPa <= USUAL_GPA[1]:
        extremes["pressure_GPa"] = f"{pressure_GPa:g} GPa"
    if extremes:
        named = " and ".join(setting(key, in_a_study) for key in extremes)
        return f"use a potential that covers {' and '.join(extremes.values())}, or change {named}"
    # Neither is beyond reason, but the guess of the highest frequency may be too low.
    keys = ["driving_force_per_A"] * bool(stage.driving_force_per_A)
    keys += ["time_step_fs"] * (stage.time_step_fs > longest_step_fs(top_THz) / 2)
    otherwise = " or ".join(setting(key, in_a_study) for key in keys)
    check = "check that the potential covers this structure at these conditions"
    return f"{check}; if it does, lower {otherwise}" if keys else check
